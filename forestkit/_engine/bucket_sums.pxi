# Running sums of a criterion's statistics: by counting where codes are dense, else by sorting.

import numpy as np

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from forestkit._native.vector cimport f64x4, lane4, make_f64x4

cdef enum:
    TABLE_DOUBLES = 1 << 17
    NARROW = 4  # up to this width, a row's count, weight and statistics are one vector

# What a row of a wide node adds to one of the sums.
cdef struct Entry:
    double amount
    size_t quantity


cdef inline void write_narrow(double* sums, size_t stride, f64x4 row, size_t width) noexcept nogil:
    cdef size_t q
    for q in range(width):
        sums[q * stride] = lane4(row, q)


@cython.final
cdef class SumBucketer(RowBucketer):
    cdef size_t n_entries  # of each row: one for each output if one-hot, else each statistic read
    cdef size_t* read_statistics
    cdef size_t* output_starts
    cdef bint renumbers
    cdef uint32_t* quantity_of_class
    cdef uint32_t* present_classes
    cdef f64x4* records
    cdef Entry* entries
    cdef double* table
    cdef double* running
    cdef double* missing
    cdef size_t full_width

    def __init__(self, Source source, Scorer scorer, limits, statistics):
        one_hot = statistics.hot is not None
        limit = scorer.n_gain_statistics if limits.monotone is None and not one_hot else None
        starts = statistics.starts.tolist()
        read = [range(start, stop)[:limit] for start, stop in zip(starts, starts[1:])]
        self.full_width = FIRST_STATISTIC + sum(map(len, read))
        super().__init__(source, scorer, limits, statistics, max(self.full_width, <size_t>NARROW))
        self.n_entries = self.n_outputs if one_hot else self.full_width - FIRST_STATISTIC
        self.read_statistics = <size_t*>self.arena.take(8 * self.full_width)
        self.output_starts = <size_t*>self.arena.take(8 * (self.n_outputs + 1))
        self.output_starts[0] = FIRST_STATISTIC
        for output, indices in enumerate(read):
            self.output_starts[output + 1] = self.output_starts[output] + len(indices)
            for q, s in enumerate(indices, self.output_starts[output]):
                self.read_statistics[q] = s
        self.scan.n_outputs, self.scan.output_starts = self.n_outputs, self.output_starts
        if one_hot:
            # Rounding must not make a class's share negative.
            self.scan.least_sum = 0
        self.renumbers = (
            one_hot and self.n_outputs == 1 and self.full_width > NARROW and scorer.is_symmetric
            and not scorer.in_numpy
        )
        self.quantity_of_class = <uint32_t*>self.arena.take(4 * self.full_width)
        self.present_classes = <uint32_t*>self.arena.take(4 * self.full_width)
        self.records = <f64x4*>self.arena.take(sizeof(f64x4) * source.n_rows)
        if self.full_width > NARROW:
            self.entries = <Entry*>self.arena.take(
                sizeof(Entry) * (self.n_entries + 1) * source.n_rows
            )
        self.table = <double*>self.arena.take(8 * TABLE_DOUBLES)
        self.running = <double*>self.arena.take(8 * self.full_width)
        self.missing = <double*>self.arena.take(8 * self.full_width)

    def sum_leaves(self, size_t n_leaves):
        """Each leaf's weight, and then its sum of each statistic: (1 + n_statistics, n_leaves)."""
        result = np.zeros((1 + self.n_statistics, n_leaves))
        cdef double* sums = <double*>address(result, np.float64)
        cdef const uint32_t* leaf_of_row = self.row_sets.leaf_of_row
        cdef size_t n_rows = self.source.n_rows, i, row, s
        cdef double* leaf
        with nogil:
            self.select_rows(0)
            for i in range(self.n):
                row = self.rows[i]
                leaf = sums + leaf_of_row[row]
                leaf[0] += self.weight[row]
                if self.hot != NULL:
                    for s in range(self.n_outputs):
                        leaf[(1 + self.hot[s * n_rows + row]) * n_leaves] += self.weight[row]
                else:
                    for s in range(self.n_statistics):
                        leaf[(1 + s) * n_leaves] += self.weight[row] * self.values[s * n_rows + row]
        return result

    cdef int load_node(self, Node* _node, size_t _node_id) except -1 nogil:
        cdef size_t i
        self.width = self.full_width
        if self.renumbers:
            self.renumber_classes()
        if self.width <= NARROW:
            self.load_records()
        else:
            self.load_entries()
        if self.renumbers:
            for i in range(FIRST_STATISTIC, self.width):
                self.quantity_of_class[self.present_classes[i]] = 0
        return 0

    cdef inline void renumber_classes(self) noexcept nogil:
        """Deep nodes hold few of the classes, and need sums for those alone."""
        cdef size_t i, label, width = FIRST_STATISTIC
        for i in range(self.n):
            label = self.hot[self.rows[i]]
            if not self.quantity_of_class[label]:
                self.quantity_of_class[label], self.present_classes[width] = width, label
                width += 1
        self.width = width

    cdef inline void load_records(self) noexcept nogil:
        cdef const uint32_t* rows = self.rows
        cdef const double* weights = self.weight
        cdef const double* first
        cdef const double* second
        cdef f64x4* records = self.records
        cdef f64x4 total = make_f64x4(0, 0, 0, 0)
        cdef f64x4[2] one_hot
        cdef double weight
        cdef size_t i, row
        cdef int first_class = self.present_classes[FIRST_STATISTIC]
        if self.hot != NULL:
            one_hot[0], one_hot[1] = make_f64x4(0, 1, 1, 0), make_f64x4(0, 1, 0, 1)
            for i in range(self.n):
                row = rows[i]
                records[i] = (
                    one_hot[self.hot[row] != first_class] * weights[row] + make_f64x4(1, 0, 0, 0)
                )
                total += records[i]
        else:
            first = self.values + self.read_statistics[FIRST_STATISTIC] * self.source.n_rows
            second = self.values + self.read_statistics[self.width - 1] * self.source.n_rows
            for i in range(self.n):
                row = rows[i]
                weight = weights[row]
                records[i] = make_f64x4(1, weight, weight * first[row], weight * second[row])
                total += records[i]
        (<f64x4*>self.totals)[0] = total

    cdef void load_entries(self) noexcept nogil:
        cdef size_t n_rows = self.source.n_rows, i, e, row, label
        cdef Entry* entry = self.entries
        cdef double weight
        memset(self.totals, 0, 8 * self.width)
        for i in range(self.n):
            row = self.rows[i]
            weight = self.weight[row]
            entry[0] = Entry(weight, WEIGHT)
            for e in range(self.n_entries):
                if self.hot == NULL:
                    label = self.read_statistics[FIRST_STATISTIC + e]
                    entry[1 + e] = Entry(weight * self.values[label * n_rows + row], FIRST_STATISTIC + e)
                elif self.renumbers:
                    entry[1 + e] = Entry(weight, self.quantity_of_class[self.hot[row]])
                else:
                    entry[1 + e] = Entry(weight, FIRST_STATISTIC + self.hot[e * n_rows + row])
            entry += self.n_entries + 1
            self.add_wide(self.totals, i)

    cdef inline void add_wide(self, double* sums, size_t i) noexcept nogil:
        cdef const Entry* entry = self.entries + i * (self.n_entries + 1)
        cdef size_t e
        sums[COUNT] += 1
        sums[WEIGHT] += entry[0].amount
        for e in range(1, self.n_entries + 1):
            sums[entry[e].quantity] += entry[e].amount

    cdef int bucket(self, size_t feature, KeyRange span, uint32_t missing_key) except -1 nogil:
        cdef size_t n_keys = <size_t>span.high - span.low + 1
        cdef bint counts = (
            n_keys <= 2 * self.n + 2 and n_keys * max(self.width, <size_t>NARROW) <= TABLE_DOUBLES
        )
        cdef const double* missing = NULL
        cdef uint64_t tag = make_tag(feature, 0)
        if span.high == missing_key:
            self.drain(NULL)
            missing = self.sum_missing(missing_key)
        if self.width > NARROW:
            self.bucket_wide(tag, span, counts, missing)
        elif self.width == NARROW:
            self.bucket_narrow(tag, span, counts, missing, NARROW)
        else:
            self.bucket_narrow(tag, span, counts, missing, NARROW - 1)
        return 0 if missing == NULL else self.drain(missing)

    cdef const double* sum_missing(self, uint32_t missing_key) noexcept nogil:
        cdef size_t i
        memset(self.missing, 0, 8 * max(self.width, <size_t>NARROW))
        for i in range(self.n):
            if self.keys[i] == missing_key:
                if self.width > NARROW:
                    self.add_wide(self.missing, i)
                else:
                    (<f64x4*>self.missing)[0] += self.records[i]
        return self.missing

    cdef inline int bucket_narrow(
        self, uint64_t tag, KeyRange span, bint counts, const double* missing, size_t width
    ) except -1 nogil:
        cdef const f64x4* records = self.records
        cdef const uint32_t* keys = self.keys
        cdef const uint64_t* items = NULL
        cdef f64x4* table = <f64x4*>self.table
        cdef double* sums = self.cuts.sums
        cdef uint64_t* tags = self.cuts.tags
        cdef f64x4 zero = make_f64x4(0, 0, 0, 0), running = zero, bucket
        cdef size_t i, start = 0, stop, n_cuts, n_steps
        if counts:
            for i in range(self.n):
                table[keys[i] - span.low] += records[i]
            n_steps = span.high - span.low
            table[n_steps] = zero
        else:
            items, n_steps = self.sorter.sort(keys, self.n, span.low, span.high), self.n - 1
        # Each step writes a cut, which is kept only where a key ends: there is no branch to miss.
        while start < n_steps:
            if self.n_cuts > WINDOW - 32:
                self.drain(missing)
            n_cuts = self.n_cuts
            stop = min(n_steps, start + WINDOW - n_cuts)
            if counts:
                for i in range(start, stop):
                    bucket, table[i] = table[i], zero
                    running += bucket
                    write_narrow(sums + n_cuts, CUT_STRIDE, running, width)
                    tags[n_cuts] = tag + span.low + i
                    n_cuts += lane4(bucket, COUNT) > 0
            else:
                for i in range(start, stop):
                    running += records[position_of(items[i])]
                    write_narrow(sums + n_cuts, CUT_STRIDE, running, width)
                    tags[n_cuts] = tag + key_of(items[i])
                    n_cuts += key_of(items[i]) != key_of(items[i + 1])
            self.n_cuts, start = n_cuts, stop
        return 0

    cdef int bucket_wide(
        self, uint64_t tag, KeyRange span, bint counts, const double* missing
    ) except -1 nogil:
        cdef size_t width = self.width, i, q
        cdef double* running = self.running
        cdef double* bucket = self.table
        cdef const uint64_t* items
        memset(running, 0, 8 * width)
        if not counts:
            items = self.sorter.sort(self.keys, self.n, span.low, span.high)
            for i in range(self.n - 1):
                self.add_wide(running, position_of(items[i]))
                if key_of(items[i]) != key_of(items[i + 1]):
                    self.append_wide(tag + key_of(items[i]), missing)
            return 0
        for i in range(self.n):
            self.add_wide(self.table + (self.keys[i] - span.low) * width, i)
        for i in range(span.low, span.high):
            if bucket[COUNT]:
                for q in range(width):
                    running[q] += bucket[q]
                self.append_wide(tag + i, missing)
            bucket += width
        memset(self.table, 0, 8 * width * (span.high - span.low + 1))
        return 0

    cdef inline int append_wide(self, uint64_t tag, const double* missing) except -1 nogil:
        cdef size_t q
        if self.n_cuts == WINDOW:
            self.drain(missing)
        cdef double* sums = self.cuts.sums + self.n_cuts
        cdef const double* running = self.running
        for q in range(self.width):
            sums[q * CUT_STRIDE] = running[q]
        self.cuts.tags[self.n_cuts] = tag
        self.n_cuts += 1
        return 0
