# What the builder asks of each way to bucket.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint8_t, uint32_t

from forestkit._native._team cimport Team
from forestkit._native.search cimport midpoint

cdef enum:
    WORK_BETWEEN_INTERRUPT_CHECKS = 1 << 22  # rows times features


cdef inline uint32_t last_code_within(
    const double* bounds, uint32_t low, uint32_t high, double threshold
) noexcept nogil:
    """The last code in [low, high) whose bound is at most the threshold, as low's is."""
    cdef uint32_t middle
    while high - low > 1:
        middle = low + (high - low) // 2
        low, high = (middle, high) if bounds[middle] <= threshold else (low, middle)
    return low


cdef inline bint is_left_heavier(const Node* node) noexcept nogil:
    return level_of(2 * node.best.left_weight) > level_of(node.weight)


cdef int unimplemented() except -1 with gil:
    raise NotImplementedError


cdef class Bucketer:
    """Keeps each node's rows, and feeds the scan with their running sums."""

    cdef Source source
    cdef Scorer scorer
    cdef Arena arena
    cdef object limits
    cdef uint32_t* leaf_of_row
    cdef bint carries  # whether this tree has passengers
    cdef size_t max_batch  # how many splits' children to search at once
    cdef Team team  # the fit's, through which interrupts arrive
    cdef size_t work
    cdef bint is_remote  # whether a search takes so long to ask for that it should look ahead
    cdef Growable level_memory  # the left categories of this tree's splits on sets
    cdef size_t n_levels

    def __init__(self, Source source, Scorer scorer, limits):
        self.source, self.scorer, self.limits, self.arena = source, scorer, limits, Arena()
        self.max_batch, self.level_memory = 1, Growable()

    cdef Py_ssize_t count_root(self, const uint8_t* active) except -1 nogil:
        cdef size_t n_active = 0, row
        if active == NULL:
            return self.source.n_rows
        for row in range(self.source.n_rows):
            n_active += active[row]
        return n_active

    cdef int begin(self, const uint8_t* active) except -1 nogil:
        """Start a tree on the rows that are marked active, or on all for NULL."""
        return unimplemented()

    cdef int search(self, Node* nodes, size_t start, size_t stop) except -1 nogil:
        """Find the best candidate of each wanted node: the root, or pairs of siblings."""
        return unimplemented()

    cdef Py_ssize_t divide(self, Node* node, size_t node_id) except -1 nogil:
        """Share a node's rows between its children, and return the left one's count."""
        return unimplemented()

    cdef int label(self, const int32_t* leaves, size_t n_leaves) except -1 nogil:
        """Fill leaf_of_row, given the leaves' node numbers."""
        return unimplemented()

    cdef int search_level(self, Node* nodes, const int32_t* node_ids, size_t n) except -1 nogil:
        """Give searched nodes the cut that is best for them together, unless it is barred."""
        return unimplemented()

    cdef int search_again(self, Node* nodes, size_t node_id) except -1 nogil:
        """Let a node that took no cut have its say in the next level's."""
        return unimplemented()

    cdef void retire(self, Node* node) noexcept nogil:
        """Release a node's state, which neither it nor its children will need again."""

    cdef object describe(self, const int32_t* node_ids, size_t n):
        return None

    cdef inline int count_work(self, size_t work) except -1 nogil:
        self.work += work
        if self.work > WORK_BETWEEN_INTERRUPT_CHECKS:
            self.work = 0
            self.team.check_interrupt()
        return 0

    cdef inline uint32_t* levels_of(self, const Node* node) noexcept nogil:
        return <uint32_t*>self.level_memory.data + node.first_level if node.n_levels else NULL

    cdef uint32_t* room_for_levels(self, size_t n) except NULL nogil:
        return <uint32_t*>self.level_memory.reserve(4 * (self.n_levels + n)) + self.n_levels

    cdef inline void keep_levels(self, Node* node, size_t n) noexcept nogil:
        """Make the codes just written to that room the node's split."""
        node.first_level, node.n_levels, self.n_levels = self.n_levels, n, self.n_levels + n

    cdef inline Cut cut_of(self, const Node* node, size_t node_id) noexcept nogil:
        return Cut(
            node_id, node.left, feature_of(node.best.tag), node.cut, node.missing_left,
            self.levels_of(node), node.n_levels,
        )

    cdef inline double threshold_of(self, const Node* node) noexcept nogil:
        """Exact values are seldom in the cache, so they are looked up late, and many at a time."""
        cdef const double* values = self.source.features[feature_of(node.best.tag)].bounds
        if node.threshold == node.threshold:
            return node.threshold
        return midpoint(values[node.cut], values[node.next_code])

    cdef void place_threshold(
        self, Node* node, uint32_t next_code, bint has_missing
    ) noexcept nogil:
        """Cut halfway between the best candidate's code and the next one that the node holds."""
        cdef const Feature* feature = &self.source.features[feature_of(node.best.tag)]
        cdef uint32_t code = <uint32_t>node.best.tag
        if next_code == feature.missing_code:
            node.cut, node.threshold = feature.missing_code - 1, INFINITY
        elif self.source.exact:
            node.cut, node.next_code, node.threshold = code, next_code, NAN
            if self.carries:
                node.threshold = self.threshold_of(node)
                node.cut = last_code_within(feature.bounds, code, next_code, node.threshold)
        else:
            node.cut = code + (next_code - 1 - code) // 2
            node.threshold = feature.bounds[node.cut]
        if has_missing:
            node.missing_left = node.best.tag >> MISSING_LEFT_BIT & 1
        else:
            node.missing_left = is_left_heavier(node)
