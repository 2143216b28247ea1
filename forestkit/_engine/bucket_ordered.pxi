# For an ordered criterion: it scores the cuts itself, and its gains travel to the scan as sums do.

import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from forestkit.criteria.kernel cimport FK_PADDING, fk_rows


@cython.final
cdef class OrderedBucketer(RowBucketer):
    cdef object rank_array
    cdef const uint32_t* ranks  # of each output's first statistic, among all rows
    cdef fk_rows* views  # the node's rows as the criterion sees them, for each output
    cdef uint32_t* places  # by output and row: where it stands in the view
    cdef uint32_t* order
    cdef double* results
    cdef Growable description_memory
    cdef size_t n_values

    def __init__(self, Source source, Scorer scorer, limits, statistics):
        super().__init__(source, scorer, limits, statistics, ORDERED_WIDTH)
        cdef size_t stride = source.n_rows + FK_PADDING, output
        cdef void* scratch = self.arena.take(scorer.table.scratch_per_row * stride)
        cdef double* rows
        row = statistics.values.any(axis=0).argmax()  # weightless rows have no statistics
        first_output = statistics.values[:statistics.starts[1]]
        self.n_values = np.size(scorer.criterion.node_value(first_output[:, [row]], np.ones(1)))
        self.description_memory, self.width = Growable(), ORDERED_WIDTH
        self.bucket_width = FIRST_STATISTIC + self.n_outputs
        self.views = <fk_rows*>self.arena.take(self.n_outputs * sizeof(fk_rows))
        for output, n_statistics in enumerate(np.diff(statistics.starts).tolist()):
            rows = <double*>self.arena.take(8 * (1 + n_statistics) * stride)
            self.views[output] = fk_rows(0, n_statistics, stride, rows, rows + stride, scratch)
        self.places = <uint32_t*>self.arena.take(4 * self.n_outputs * source.n_rows)
        self.order = <uint32_t*>self.arena.take(4 * source.n_rows)
        self.results = <double*>self.arena.take(8 * 4 * stride)

    def load(self, statistics, weight, double min_weight=0):
        if statistics is not self.statistics:
            first = statistics.values[statistics.starts[:self.n_outputs]]
            self.rank_array = first.argsort(kind="stable").argsort().astype(np.uint32)
            self.ranks = <uint32_t*>address(self.rank_array, np.uint32)
        super().load(statistics, weight, min_weight)

    def describe_groups(self, const uint32_t[::1] rows, const uint32_t[::1] starts):
        """As `Draft` describes nodes, for groups of rows whose last start is their end."""
        cdef size_t n_groups = len(starts) - 1, group
        for group in range(n_groups):
            # A copy, because gathering reads a little past the end.
            self.rows, self.n = self.order, starts[group + 1] - starts[group]
            memcpy(self.order, &rows[starts[group]], 4 * self.n)
            self.load_node(NULL, group)
        ids = np.arange(n_groups, dtype=np.int32)
        return self.describe(<int32_t*>address(ids, np.int32), n_groups)

    cdef int load_node(self, Node* _node, size_t node_id) except -1 nogil:
        cdef size_t n_rows = self.source.n_rows, size = self.n_values + 1, output, i, s, row
        cdef double* description = <double*>self.description_memory.reserve(
            8 * (node_id + 1) * self.n_outputs * size
        ) + node_id * self.n_outputs * size
        cdef const uint32_t* by_rank
        cdef fk_rows* view
        cdef KeyRange span
        for output in range(self.n_outputs):
            span = gather_codes(self.ranks + output * n_rows, self.rows, self.n, self.keys)
            by_rank = self.sorter.sort(self.keys, self.rows, self.n, span).rows
            view = &self.views[output]
            view.n = self.n
            for i in range(self.n):
                row = by_rank[i]
                self.places[output * n_rows + row] = i
                (<double*>view.weight)[i] = self.weight[row]
                for s in range(view.n_statistics):
                    (<double*>view.statistics)[s * view.stride + i] = (
                        self.values[(self.starts[output] + s) * n_rows + row]
                    )
            self.scorer.check(self.scorer.table.describe(
                self.scorer.parameters, view, self.n_values, description,
                description + self.n_values
            ))
            description += size
        self.totals[COUNT], self.totals[WEIGHT] = self.n, 0
        for i in range(self.n):
            self.totals[WEIGHT] += self.weight[self.rows[i]]
        return 0

    cdef int reload_node(self, Node* _node, size_t _node_id) except -1 nogil:
        return 0

    cdef void add_rows(
        self, const uint32_t* rows, const uint32_t* buckets, size_t n, double* table
    ) noexcept nogil:
        """Categories go in the order of their mean first statistic."""
        cdef double* bucket
        cdef size_t i, output
        for i in range(n):
            bucket = table + buckets[i] * self.bucket_width
            bucket[COUNT] += 1
            bucket[WEIGHT] += self.weight[rows[i]]
            for output in range(self.n_outputs):
                bucket[FIRST_STATISTIC + output] += (
                    self.weight[rows[i]]
                    * self.values[self.starts[output] * self.source.n_rows + rows[i]]
                )

    cdef int bucket_levels(self, size_t feature, size_t start, size_t stop) except -1 nogil:
        cdef uint32_t* key_of_bucket = self.levels.cut_codes
        cdef size_t i
        for i in range(self.levels.n_ordered):
            key_of_bucket[self.levels.order[i]] = min(max(i, start), stop)
        for i in range(self.n):
            self.keys[i] = key_of_bucket[self.keys[i]]
        return self.cut_sequence(
            feature, self.sorter.sort(self.keys, self.rows, self.n, KeyRange(start, stop)), 0
        )

    cdef int bucket_sorted(
        self, size_t feature, Sorted order, uint32_t missing_key
    ) except -1 nogil:
        cdef size_t n_missing = count_last(order.keys, self.n, missing_key)
        self.cut_sequence(feature, order, 0)
        return self.cut_sequence(feature, order, n_missing) if n_missing else 0

    cdef int cut_sequence(self, size_t feature, Sorted order, size_t n_moved) except -1 nogil:
        """Offer the cuts between sorted rows, after moving the last few, if any, to the front."""
        cdef size_t n = self.n, stride = self.views[0].stride, output, stop, i
        cdef double* gains = self.results
        cdef double* more_gains = gains + stride
        cdef double* left_values = gains + 2 * stride
        cdef double* right_values = gains + 3 * stride
        cdef bint constrained = self.scan.monotone != NULL
        cdef uint64_t tag = make_tag(feature, 0) | <uint64_t>(n_moved > 0) << MISSING_LEFT_BIT
        cdef const uint32_t* places
        cdef const uint32_t* keys
        cdef const double* weights
        cdef double weight = 0, share = 1.0 / self.n_outputs
        cdef double* cut
        cdef uint64_t* tags
        for output in range(self.n_outputs):
            places = self.places + output * self.source.n_rows
            for i in range(n_moved):
                self.order[i] = places[order.rows[n - n_moved + i]]
            for i in range(n_moved, n):
                self.order[i] = places[order.rows[i - n_moved]]
            self.scorer.check(self.scorer.table.cut_gains(
                self.scorer.parameters, &self.views[output], self.order,
                more_gains if output else gains,
                left_values if constrained else NULL, right_values if constrained else NULL,
            ))
            for i in range(n - 1 if output else 0):
                gains[i] += more_gains[i]
        weights = self.views[self.n_outputs - 1].weight
        for i in range(n_moved):
            weight += weights[self.order[i]]
        # A slot for every row, with a count of zero where the key does not change.
        i = n_moved
        while i < n - 1:
            stop = i + self.take_slots(n - 1 - i, NULL, &cut, &tags)
            while i < stop:
                weight += weights[self.order[i]]
                keys = order.keys + i - n_moved
                cut[COUNT * CUT_STRIDE] = <Py_ssize_t>((i + 1) * (keys[0] != keys[1]))
                cut[WEIGHT * CUT_STRIDE], cut[CUT_GAIN * CUT_STRIDE] = weight, gains[i] * share
                if constrained:
                    cut[LEFT_VALUE * CUT_STRIDE] = left_values[i]
                    cut[RIGHT_VALUE * CUT_STRIDE] = right_values[i]
                tags[0] = tag + keys[0]
                cut, tags, i = cut + 1, tags + 1, i + 1
        return 0

    cdef object describe(self, const int32_t* node_ids, size_t n):
        ids = copy_out(node_ids, n, INT32)
        size = (int(ids.max(initial=0)) + 1) * self.n_outputs * (self.n_values + 1)
        every = copy_out(self.description_memory.data, size, FLOAT64)
        return every.reshape(-1, self.n_outputs, self.n_values + 1)[ids]
