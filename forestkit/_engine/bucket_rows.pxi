# Bucketing from a node's rows alone, for any codes and any statistics.

import numpy as np

from libc.float cimport DBL_MAX, DBL_MIN
from libc.stdint cimport UINT32_MAX, UINT64_MAX, int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

cdef enum:
    MAX_ROWS_COMPARED = 96
    ROWS_PER_LOOK = 24
    UNPLACED = 0  # the next_code of a node whose threshold is yet to be found
    PYTHON_BATCH = 4096  # splits whose children are searched together, to share calls into Python

# With random thresholds, a feature's rows are bucketed under these keys instead of their codes.
cdef enum:
    BELOW, ABOVE, ABSENT

# A feature's latest random threshold, where no row was missing.
cdef struct Drawn:
    uint64_t search  # the count of searches when it was drawn
    double threshold
    uint32_t cut


cdef inline size_t count_last(const uint32_t* keys, size_t n, uint32_t key) noexcept nogil:
    """How often a key ends a sorted list, which holds others too."""
    cdef size_t count = 0
    while keys[n - 1 - count] == key:
        count += 1
    return count


cdef class RowBucketer(Bucketer):
    """Walks a node's features and finds each one's keys; subclasses turn those into cuts.

    A node's state is two bits for each feature: that it is constant there, and that it is sorted.
    """

    cdef RowSet row_set
    cdef FeatureDraw feature_draw
    cdef Scan scan
    cdef Sorter sorter
    cdef SortedLists sorted_lists
    cdef Levels levels
    cdef Picker picker
    cdef SparseBuckets sparse_buckets
    cdef Pool states
    cdef uint32_t* dealt
    cdef Drawn* drawn
    cdef uint64_t* distrusted  # for each feature, the last search that took its levels as numbers
    cdef uint64_t n_searches
    cdef size_t n_bit_bytes
    cdef bint random_thresholds
    cdef object statistics, weight_array
    cdef const double* weight
    cdef const double* values
    cdef const int32_t* hot
    cdef const int32_t* starts
    cdef size_t n_outputs, n_statistics
    cdef const double* originals  # the values that tell rows apart
    cdef size_t n_originals
    cdef Cuts cuts
    cdef size_t n_cuts
    # The node in hand.
    cdef const uint32_t* rows
    cdef uint8_t* sorted_bits
    cdef uint32_t* keys
    cdef size_t start, n, width
    cdef size_t n_keys  # fewer than its rows, if they are a sparse feature's and the common one
    cdef size_t bucket_width, n_keyed_statistics
    cdef double* totals
    cdef double* running

    def __init__(self, Source source, Scorer scorer, limits, statistics, size_t max_width):
        super().__init__(source, scorer, limits)
        self.row_set = RowSet(source, 0, source.n_rows)
        self.feature_draw = FeatureDraw(source.n_features, limits)
        self.scan, self.sorter = Scan(scorer, limits, max_width), Sorter(source.n_rows)
        self.sorted_lists = SortedLists(source, limits)
        self.n_bit_bytes = (source.n_features + 7) // 8
        self.states = Pool(2 * self.n_bit_bytes)
        self.random_thresholds = limits.random_thresholds
        self.max_batch = PYTHON_BATCH if scorer.in_numpy and not scorer.is_ordered else 1
        self.n_outputs = len(statistics.starts) - 1
        self.n_statistics = statistics.starts[self.n_outputs]
        self.leaf_of_row = <uint32_t*>self.arena.take(4 * source.n_rows)
        self.keys = <uint32_t*>self.arena.take(4 * source.n_rows)
        self.dealt = <uint32_t*>self.arena.take(4 * source.n_features)
        self.drawn = <Drawn*>self.arena.take(sizeof(Drawn) * source.n_features)
        self.distrusted = <uint64_t*>self.arena.take(8 * source.n_features)
        self.totals = <double*>self.arena.take(8 * (max_width + 1))
        self.running = <double*>self.arena.take(8 * max_width)
        if source.has_sets:
            self.levels = Levels(source, scorer, max_width + self.n_outputs)
        if source.has_sparse:
            self.picker, self.sparse_buckets = Picker(source, limits), SparseBuckets()
        self.cuts.stride = CUT_STRIDE
        self.cuts.sums = <double*>self.arena.take(8 * self.cuts.stride * (max_width + 1))
        self.cuts.tags = <uint64_t*>self.arena.take(8 * self.cuts.stride)

    def load(self, statistics, weight, double min_weight=0):
        """Set the next tree's statistics, which are shaped like the first's, and its weights."""
        self.statistics, self.weight_array = statistics, weight
        self.weight = <double*>address(weight, np.float64)
        self.values = <double*>address(statistics.values, np.float64)
        self.originals, self.n_originals = self.values, self.n_statistics
        self.hot = <int32_t*>address(statistics.hot, np.int32)
        self.starts = <int32_t*>address(statistics.starts, np.int32)
        self.scan.min_weight = max(min_weight * (1 - 1e-12), DBL_MIN)

    cdef int load_node(self, Node* node, size_t node_id) except -1 nogil:
        """Set totals and width, and gather whatever all features share."""
        return unimplemented()

    cdef int bucket(self, size_t feature, KeyRange span, uint32_t missing_key) except -1 nogil:
        """Offer the cuts between the keys, or leave them in `cuts`."""
        cdef Sorted order = self.sorter.sort(self.keys, self.rows, self.n, span)
        if self.sorted_lists.serves(self.n):
            self.sorted_lists.keep(feature, self.start, order, self.n)
            self.sorted_bits[feature >> 3] |= 1 << (feature & 7)
        return self.bucket_sorted(feature, order, missing_key)

    cdef int bucket_sorted(
        self, size_t feature, Sorted order, uint32_t missing_key
    ) except -1 nogil:
        """The same, for rows that are in order already."""
        return unimplemented()

    cdef int reload_node(self, Node* node, size_t node_id) except -1 nogil:
        """Prepare `add_rows` for a node that was searched earlier."""
        return self.load_node(node, node_id)

    cdef void add_rows(
        self, const uint32_t* rows, const uint32_t* buckets, size_t n, double* table
    ) noexcept nogil:
        """Add some of the node's rows to their buckets, of `bucket_width` sums each."""

    cdef int bucket_levels(self, size_t feature, size_t start, size_t stop) except -1 nogil:
        """Offer these cuts in the order of `levels`. `keys` holds each row's bucket."""
        return self.offer_buckets(feature, self.levels, start, stop, NULL)

    cdef inline void select_rows(self, size_t node_id) noexcept nogil:
        cdef Span span = self.row_set.span(node_id)
        self.rows = self.row_set.rows + span.start
        self.start = span.start
        self.n = span.stop - span.start
        if self.picker is not None:
            self.picker.begin(self.rows, self.n)

    cdef inline bint is_pure(self) noexcept nogil:
        cdef size_t n_rows = self.source.n_rows, s, i
        cdef const double* values
        if self.hot != NULL:
            for s in range(self.n_outputs):
                for i in range(1, self.n):
                    if self.hot[s * n_rows + self.rows[i]] != self.hot[s * n_rows + self.rows[0]]:
                        return False
            return True
        for s in range(self.n_originals):
            values = self.originals + s * n_rows
            for i in range(1, self.n):
                if values[self.rows[i]] != values[self.rows[0]]:
                    return False
        return True

    cdef inline bint is_sorted(self, size_t f) noexcept nogil:
        return has_bit(self.sorted_bits, f) and self.sorted_lists.serves(self.n)

    cdef inline KeyRange gather_keys(self, size_t f) noexcept nogil:
        """Find the node's range of codes; unless its rows are in order, put the codes in `keys`."""
        cdef const uint32_t* keys
        self.n_keys = self.n
        if self.is_sorted(f):
            keys = self.sorted_lists.of_node(f, self.start).keys
            return KeyRange(keys[0], keys[self.n - 1])
        if self.source.features[f].rows != NULL:
            return self.pick_keys(&self.source.features[f])
        return gather_keys(&self.source.features[f], self.rows, self.n, self.keys)

    cdef KeyRange pick_keys(self, const Feature* feature) noexcept nogil:
        cdef size_t n_picked = self.picker.pick(feature, self.keys)
        if n_picked and (self.scorer.is_ordered or 4 * n_picked >= self.n):
            self.picker.fill_in(n_picked, feature.common_code, self.keys)
        else:
            self.keys[n_picked], self.n_keys = feature.common_code, n_picked + 1
        return range_of(self.keys, self.n_keys)

    cdef int begin(self, const uint8_t* active) except -1 nogil:
        if self.picker is not None:
            self.picker.begin(NULL, 0)
        return self.row_set.fill_root(active, self.carries)

    cdef int label(self, const int32_t* leaves, size_t n_leaves) except -1 nogil:
        self.row_set.label(leaves, n_leaves, self.leaf_of_row)
        return 0

    cdef int search(self, Node* nodes, size_t start, size_t stop) except -1 nogil:
        cdef size_t node_id
        cdef Node* node
        if start == 0:
            self.feature_draw.begin_tree(nodes[0].key)
        for node_id in range(start, stop):
            node = &nodes[node_id]
            self.select_rows(node_id)
            node.wanted = node.wanted and not self.is_pure()
            if node.wanted or self.scorer.is_ordered:
                self.load_node(node, node_id)
            if node.wanted:
                node.weight, node.state = self.totals[WEIGHT], self.states.take()
                if node.depth:
                    memcpy(node.state, nodes[node.parent].state, self.states.block_bytes)
                else:
                    memset(node.state, 0, self.states.block_bytes)
                node.next_code = UNPLACED
                self.feature_draw.begin(nodes, node)
                self.scan.open(node, &node.best, self.totals, self.width)
                self.search_features(node)
        return self.scan.flush()

    cdef int search_features(self, Node* node) except -1 nogil:
        cdef uint8_t* constant = <uint8_t*>node.state
        cdef size_t wanted = self.feature_draw.max_features, n
        self.sorted_bits = constant + self.n_bit_bytes
        self.n_searches += 1
        if self.picker is not None:
            self.picker.mark_absent(constant)
        # As in scikit-learn, constant features count, but the search goes on until one is not.
        while True:
            n, wanted = self.feature_draw.deal_useful(wanted, constant, self.dealt), 1
            if n > 1 and self.n == 2 and self.scan.monotone == NULL:
                n = self.keep_tie_winner(node, n)
            if not n or self.search_listed(node, self.dealt, n):
                break
        self.drain(NULL)
        if node.best.gain < 0 or self.scorer.in_numpy:
            return 0
        if self.random_thresholds:
            self.place_drawn(node)
        elif self.distrusted[feature_of(node.best.tag)] == self.n_searches:
            self.find_threshold(node)  # later, it would take grouping the levels again to know
        return 0

    cdef inline size_t keep_tie_winner(self, const Node* node, size_t n) noexcept nogil:
        """Any feature parts two rows alike, so only the one that would win the tie is scored."""
        cdef uint64_t least = UINT64_MAX, rank
        cdef uint32_t winner = self.dealt[0], first = self.rows[0], second = self.rows[1]
        cdef const Feature* feature
        cdef bint is_constant
        cdef size_t i
        for i in range(n):
            feature = &self.source.features[self.dealt[i]]
            if feature.rows == NULL:
                is_constant = code_at(feature, first) == code_at(feature, second)
            else:
                is_constant = search_code(feature, first) == search_code(feature, second)
            rank = draw(node.key, TIE, self.dealt[i]) | -<uint64_t>is_constant
            winner ^= (winner ^ self.dealt[i]) & -<uint32_t>(rank < least)
            least = min(least, rank)
        self.dealt[0] = winner
        return 1

    cdef int search_listed(self, Node* node, uint32_t* features, size_t n) except -1 nogil:
        """Offer these features' cuts, and say whether any of them varies."""
        cdef uint8_t* constant = <uint8_t*>node.state
        cdef bint varies = False
        cdef size_t i, f
        for i in range(n):
            f = features[i]
            if self.search_feature(node, f):
                varies = True
            else:
                constant[f >> 3] |= 1 << (f & 7)
                self.sorted_bits[f >> 3] &= ~(1 << (f & 7))
        return varies

    cdef int search_feature(self, const Node* node, size_t f) except -1 nogil:
        cdef KeyRange span = self.gather_keys(f)
        self.count_work(self.n_keys + 16)
        if span.low < span.high:
            self.bucket_feature(node, f, span)
        return span.low < span.high

    cdef inline int bucket_feature(self, const Node* node, size_t f, KeyRange span) except -1 nogil:
        cdef uint32_t missing_code = self.source.features[f].missing_code, cut
        cdef uint32_t* keys = self.keys
        cdef double threshold
        cdef size_t i
        if self.source.features[f].splits_on_sets and self.order_levels(node, f):
            if self.random_thresholds:
                cut = draw(node.key, THRESHOLD, f) % (self.levels.n_ordered - 1)
                return self.bucket_levels(f, cut, cut + 1)
            return self.bucket_levels(f, 0, self.levels.n_ordered - 1)
        if self.source.features[f].splits_on_sets:
            self.distrusted[f] = self.n_searches
        if self.is_sorted(f):
            return self.bucket_sorted(f, self.sorted_lists.of_node(f, self.start), missing_code)
        if self.random_thresholds:
            cut = self.draw_cut(node, f, span, &threshold)
            for i in range(self.n_keys):
                keys[i] = (keys[i] > cut) + (keys[i] == missing_code)
            span = KeyRange(BELOW, ABSENT if span.high == missing_code else ABOVE)
            missing_code = ABSENT
        if self.n_keys < self.n:
            return self.bucket_sparse(f, span, missing_code)
        return self.bucket(f, span, missing_code)

    cdef int order_levels(self, const Node* node, size_t f) except -1 nogil:
        """After gather_keys. Many levels that cannot be trusted are left to split as numbers do."""
        cdef const Feature* feature = &self.source.features[f]
        cdef uint64_t shuffle_key = draw(node.key, THRESHOLD, f)
        cdef uint32_t* keys = self.keys
        cdef size_t i
        if not has_many_levels(feature):
            self.levels.by_codes(feature, self.bucket_width)
            self.add_rows(self.rows, self.keys, self.n, self.levels.table)
            self.levels.sort(
                self.n_keyed_statistics, &shuffle_key if self.random_thresholds else NULL
            )
            return True
        if self.random_thresholds or self.n < 2 * MIN_LEVEL_ROWS:
            return False
        if self.is_sorted(f):
            gather_keys(feature, self.rows, self.n, self.keys)
        if not self.levels.group(feature, self.keys, self.n, self.bucket_width):
            return False
        self.add_rows(self.rows, self.keys, self.n, self.levels.table)
        if not self.levels.join_halves():
            self.gather_keys(f)
            return False
        for i in range(self.n if self.scorer.is_ordered else 0):  # only those read them again
            keys[i] //= 2
        self.levels.sort(self.n_keyed_statistics)
        return True

    cdef int bucket_sparse(self, size_t f, KeyRange span, uint32_t missing_key) except -1 nogil:
        cdef size_t n = self.n_keys - 1, n_cuts
        cdef Sorted order = self.sorter.sort(self.keys, self.picker.rows, n, span)
        cdef const double* missing = NULL
        self.sparse_buckets.group(order.keys, n, self.keys[n], self.width)
        self.add_rows(order.rows, order.keys, n, self.sparse_buckets.table)
        self.sparse_buckets.complete(self.totals, self.scan.least_sum)
        n_cuts = self.sparse_buckets.n_ordered - 1
        if span.high == missing_key:
            missing = self.sparse_buckets.bucket(n_cuts)
            self.drain(NULL)
        self.offer_buckets(f, self.sparse_buckets, 0, n_cuts, missing)
        return 0 if missing == NULL else self.drain(missing)

    cdef int offer_buckets(
        self, size_t f, Buckets buckets, size_t start, size_t stop, const double* missing
    ) except -1 nogil:
        cdef const double* bucket
        cdef size_t rank, q
        memset(self.running, 0, 8 * self.width)
        for rank in range(stop):
            bucket = buckets.bucket(buckets.order[rank])
            for q in range(self.width):
                self.running[q] += bucket[q]
            if rank >= start:
                self.append_running(make_tag(f, buckets.cut_codes[rank]), missing)
        return 0

    cdef inline double draw_threshold(
        self, const Node* node, size_t f, size_t low, size_t high
    ) noexcept nogil:
        """Evenly between the values of two codes, or among the edges between two bins."""
        cdef const double* bounds = self.source.features[f].bounds
        cdef double share = to_unit_interval(draw(node.key, THRESHOLD, f))
        if not self.source.exact:
            return bounds[low + <Py_ssize_t>(share * <Py_ssize_t>(high - low))]
        cdef double threshold = min(bounds[low] * (1 - share) + bounds[high] * share, DBL_MAX)
        return threshold if bounds[low] <= threshold < bounds[high] else bounds[low]

    cdef uint32_t draw_cut(
        self, const Node* node, size_t f, KeyRange span, double* threshold
    ) noexcept nogil:
        """Draw a threshold within the node's keys, and return the last code at or below it."""
        cdef const Feature* feature = &self.source.features[f]
        cdef uint32_t high = span.high
        cdef size_t i
        if high == feature.missing_code:
            high = span.low
            for i in range(self.n_keys):
                high = max(high, self.keys[i] if self.keys[i] != feature.missing_code else 0)
        threshold[0] = self.draw_threshold(node, f, span.low, high)
        if self.n_keys > MAX_ROWS_COMPARED:
            return last_code_within(feature.bounds, span.low, high, threshold[0])
        # The rows' own values are in the cache, where a search would stray among others'.
        cdef const uint32_t* keys = self.keys
        cdef const double* values = feature.bounds
        cdef uint32_t cut = span.low, key
        cdef double limit = threshold[0]
        for i in range(self.n_keys):
            key = min(keys[i], high)
            cut = max(cut, key & -<uint32_t>(values[key] <= limit))
        return cut

    cdef inline Py_ssize_t take_slots(
        self, size_t wanted, const double* missing, double** sums, uint64_t** tags
    ) except -1 nogil:
        """Hand out the next slots of `cuts`, or as many fours as are free."""
        if self.n_cuts + 4 > BLOCK:
            self.drain(missing)
        sums[0], tags[0] = self.cuts.sums + self.n_cuts, self.cuts.tags + self.n_cuts
        wanted = min(wanted, (BLOCK - self.n_cuts) // 4 * 4)
        self.n_cuts += wanted
        return wanted

    cdef inline int append_running(self, uint64_t tag, const double* missing) except -1 nogil:
        cdef const double* running = self.running
        cdef double* sums
        cdef uint64_t* tags
        cdef size_t q
        self.take_slots(1, missing, &sums, &tags)
        tags[0] = tag
        for q in range(self.width):
            sums[q * CUT_STRIDE] = running[q]
        return 0

    cdef inline int drain(self, const double* missing) except -1 nogil:
        """Offer the gathered cuts; if `missing` holds sums, also with those on the left."""
        cdef size_t n_cuts = self.n_cuts
        self.n_cuts = 0
        self.scan.offer(&self.cuts, n_cuts)
        return 0 if missing == NULL else self.scan.offer(&self.cuts, n_cuts, missing)

    cdef inline void place_drawn(self, Node* node) noexcept nogil:
        """Straight after the search, while the winner's threshold may still be at hand."""
        cdef const Drawn* drawn = &self.drawn[feature_of(node.best.tag)]
        if drawn.search == self.n_searches:
            node.cut, node.next_code, node.threshold = drawn.cut, drawn.cut + 1, drawn.threshold
            node.missing_left = is_left_heavier(node)

    cdef inline uint32_t least_code(self, size_t f, size_t start, uint32_t floor) noexcept nogil:
        """Among the node's rows from `start` on, just after they went right on a dense feature."""
        cdef const Feature* feature = &self.source.features[f]
        cdef uint32_t least = UINT32_MAX
        cdef size_t i
        if self.is_sorted(f):
            return self.sorted_lists.of_node(f, self.start).keys[start]
        for i from start <= i < self.n by ROWS_PER_LOOK:
            least = min(least, gather_keys(
                feature, self.rows + i, min(self.n - i, <size_t>ROWS_PER_LOOK), self.keys
            ).low)
            if least == floor:
                break
        return least

    cdef inline void find_threshold(self, Node* node) noexcept nogil:
        cdef size_t f = feature_of(node.best.tag), i
        cdef uint32_t missing_code = self.source.features[f].missing_code
        cdef uint32_t code = <uint32_t>node.best.tag, gap = UINT32_MAX
        cdef const uint32_t* keys = self.keys
        cdef double threshold = 0
        cdef KeyRange span = self.gather_keys(f)
        if self.is_sorted(f):
            keys = self.sorted_lists.of_node(f, self.start).keys
        if self.random_thresholds:
            code = self.draw_cut(node, f, span, &threshold) if code == BELOW else missing_code - 1
            node.best.tag = node.best.tag >> 32 << 32 | code
        for i in range(self.n_keys):
            gap = min(gap, <uint32_t>(keys[i] - code - 1))
        self.place_threshold(node, code + 1 + gap, span.high == missing_code)
        if self.random_thresholds and code + 1 + gap != missing_code:
            node.cut, node.threshold = code, threshold

    cdef int find_set(self, Node* node, size_t node_id) except -1 nogil:
        """Order the levels again, as the search did; say whether that made a set."""
        cdef size_t f = feature_of(node.best.tag)
        if not self.source.features[f].splits_on_sets:
            return False
        self.reload_node(node, node_id)
        self.gather_keys(f)
        if not self.order_levels(node, f):
            return False
        cdef uint32_t* codes = self.room_for_levels(self.levels.n_ordered)
        self.keep_levels(node, self.levels.take_side(<uint32_t>node.best.tag, codes, &node.n_left))
        return True

    cdef Py_ssize_t divide(self, Node* node, size_t node_id) except -1 nogil:
        self.select_rows(node_id)
        self.sorted_bits = <uint8_t*>node.state + self.n_bit_bytes
        cdef size_t f = feature_of(node.best.tag)
        cdef const Feature* feature = &self.source.features[f]
        # Where the best code alone parts the rows, the next one is found among fewer afterwards.
        cdef bint is_plain = not (
            self.carries or self.random_thresholds or feature.has_missing or feature.splits_on_sets
            or feature.rows != NULL
        )
        if is_plain:
            node.cut, node.missing_left = <uint32_t>node.best.tag, False
        elif node.next_code == UNPLACED and not self.find_set(node, node_id):
            self.find_threshold(node)
        if self.carries and self.random_thresholds and not node.n_levels:
            # Passengers may have codes between the node's own and the threshold.
            node.cut = last_code_within(
                feature.bounds, node.cut, feature.missing_code, node.threshold
            )
        self.count_work(self.n)
        cdef Cut cut = self.cut_of(node, node_id)
        self.row_set.divide(&cut)
        cdef size_t n_left = self.row_set.span(node.left).stop - self.start
        if is_plain:
            self.place_threshold(node, self.least_code(f, n_left, node.cut + 1), False)
        if self.sorted_lists.serves(max(n_left, self.n - n_left)):
            self.sorted_lists.divide(self.rows, self.start, n_left, self.n, self.sorted_bits)
        return n_left

    cdef void retire(self, Node* node) noexcept nogil:
        self.states.give(node.state)
