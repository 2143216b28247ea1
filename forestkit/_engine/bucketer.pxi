# What the builder asks of each way to bucket.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint32_t

from forestkit._native._team cimport Team
from forestkit._native.search cimport midpoint


cdef inline uint32_t last_code_within(
    const double* bounds, uint32_t low, uint32_t high, double threshold
) noexcept nogil:
    """The last code in [low, high) whose bound is at most the threshold, as low's is."""
    cdef uint32_t middle
    while high - low > 1:
        middle = low + (high - low) // 2
        low, high = (middle, high) if bounds[middle] <= threshold else (low, middle)
    return low


cdef class Bucketer:
    """Feeds the scan with a node's running sums."""

    cdef Source source
    cdef Scorer scorer
    cdef RowSets row_sets
    cdef FeatureDraw feature_draw
    cdef Arena arena
    cdef object limits
    cdef size_t max_batch  # how many splits' children to search at once
    cdef size_t n_outputs

    def __init__(self, Source source, Scorer scorer, limits, Team team):
        self.source, self.scorer, self.limits, self.arena = source, scorer, limits, Arena()
        self.row_sets = RowSets(source, team)
        self.feature_draw = FeatureDraw(source.n_features, limits)
        self.max_batch = self.n_outputs = 1

    cdef int search(self, Node* nodes, size_t start, size_t stop) except -1 nogil:
        """Find the best candidate of each wanted node: the root, or pairs of siblings."""
        with gil:
            raise NotImplementedError

    cdef void prepare_split(self, Node* node, size_t node_id) noexcept nogil:
        """Call place_threshold, unless search has."""

    cdef void follow_split(self, const Node* nodes, size_t node_id) noexcept nogil:
        """Hear that a node's rows have been partitioned."""

    cdef void retire(self, Node* node) noexcept nogil:
        """Release a node's state, which neither it nor its children will need again."""

    cdef object describe(self, node_ids):
        return None

    cdef inline double threshold_of(self, const Node* node) noexcept nogil:
        """Exact values are seldom in the cache, so they are looked up late, and many at a time."""
        cdef const double* values = self.source.features[feature_of(node.best.tag)].bounds
        if node.threshold == node.threshold:
            return node.threshold
        return midpoint(values[node.cut], values[node.next_code])

    cdef void place_threshold(self, Node* node, uint32_t next_code, bint has_missing) noexcept nogil:
        """Cut halfway between the best candidate's code and the next one that the node holds."""
        cdef const Feature* feature = &self.source.features[feature_of(node.best.tag)]
        cdef uint32_t code = <uint32_t>node.best.tag
        if next_code == feature.missing_code:
            node.cut, node.threshold = feature.missing_code - 1, INFINITY
        elif self.source.exact:
            node.cut, node.next_code, node.threshold = code, next_code, NAN
            if self.row_sets.n_sets > self.row_sets.n_shards:
                node.threshold = self.threshold_of(node)
                node.cut = last_code_within(feature.bounds, code, next_code, node.threshold)
        else:
            node.cut = code + (next_code - 1 - code) // 2
            node.threshold = feature.bounds[node.cut]
        if has_missing:
            node.missing_left = node.best.tag >> MISSING_LEFT_BIT & 1
        else:
            node.missing_left = level_of(2 * node.best.left_weight) > level_of(node.weight)
