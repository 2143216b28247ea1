# Running sums of a criterion's statistics: by counting where codes are dense, else by sorting.
#
# Nearly all nodes are narrow: a pair of numbers says what a row adds, be it a weight and one
# statistic, or the weights of two classes. Those are summed four rows to a vector.

import numpy as np

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from forestkit._native.quad cimport (
    f64x2, f64x4, first_of_pairs, join_pairs, keep_where_changes, keep_where_positive, make_f64x2,
    make_f64x4, pair_lane, second_of_pairs, store_tags,
)

cdef enum:
    TABLE_DOUBLES = 1 << 17
    # An add waits for the last one to its bucket, so rows take turns at copies of a small table.
    COPIES = 4

# What a row of a wide node adds to one of the sums.
cdef struct Entry:
    double amount
    size_t quantity

cdef struct Quads:
    f64x4 first, second


cdef inline Quads run_pairs(f64x2* running, f64x2 a, f64x2 b, f64x2 c, f64x2 d) noexcept nogil:
    """Continue a running sum over four pairs, of which only the last add waits for the previous."""
    cdef f64x2 ab = a + b, before = running[0]
    running[0] = before + (ab + (c + d))
    cdef f64x4 even = join_pairs(before + a, before + (ab + c))
    cdef f64x4 odd = join_pairs(before + ab, running[0])
    return Quads(first_of_pairs(even, odd), second_of_pairs(even, odd))


cdef inline void write_quads(double* sums, f64x4 counts, Quads quads, bint classes) noexcept nogil:
    (<f64x4*>(sums + COUNT * CUT_STRIDE))[0] = counts
    sums += WEIGHT * CUT_STRIDE
    if classes:
        (<f64x4*>sums)[0] = quads.first + quads.second
        sums += CUT_STRIDE
    (<f64x4*>sums)[0] = quads.first
    (<f64x4*>(sums + CUT_STRIDE))[0] = quads.second


cdef inline void add_entries(double* sums, const Entry* entries, size_t n) noexcept nogil:
    cdef size_t e
    sums[entries[0].quantity] += entries[0].amount
    for e in range(1, n):
        sums[entries[e].quantity] += entries[e].amount


cdef inline void fold_copies(double* table, size_t size) noexcept nogil:
    cdef size_t i
    if size:
        for i in range(size):
            table[i] = (table[i] + table[size + i]) + (table[2 * size + i] + table[3 * size + i])
        memset(table + size, 0, 8 * (COPIES - 1) * size)


cdef class SumBucketer(RowBucketer):
    cdef size_t full_width
    cdef size_t n_entries  # of each row: one for each output if one-hot, else each statistic read
    cdef size_t* read_statistics
    cdef size_t* output_starts
    cdef bint renumbers, restates, is_narrow
    cdef uint32_t* quantity_of_class
    cdef uint32_t* present_classes
    cdef f64x2* pairs  # by row
    cdef f64x2* node_pairs  # by position in the node, as are entries and weights
    cdef Entry* entries
    cdef double* weights
    cdef uint32_t* position_of_row
    cdef const uint32_t* zeros
    cdef double* table
    cdef double* missing

    def __init__(self, Source source, Scorer scorer, limits, statistics):
        cdef size_t n_rows = source.n_rows
        one_hot = statistics.hot is not None
        has_own_key = source.has_sets and scorer.category_key != NULL
        reads_all = one_hot or has_own_key or limits.monotone is not None
        limit = None if reads_all else scorer.n_gain_statistics
        starts = statistics.starts.tolist()
        read = [range(start, stop)[:limit] for start, stop in zip(starts, starts[1:])]
        self.full_width = FIRST_STATISTIC + sum(map(len, read))
        super().__init__(source, scorer, limits, statistics, self.full_width)
        self.n_entries = self.n_outputs if one_hot else self.full_width - FIRST_STATISTIC
        self.read_statistics = <size_t*>self.arena.take(8 * self.full_width)
        self.output_starts = <size_t*>self.arena.take(8 * (self.n_outputs + 1))
        self.output_starts[0] = FIRST_STATISTIC
        for output, indices in enumerate(read):
            self.output_starts[output + 1] = self.output_starts[output] + len(indices)
            for q, s in enumerate(indices, self.output_starts[output]):
                self.read_statistics[q] = s
            if source.has_sets and not one_hot:
                keyed = self.keyed_among(indices)
                for q, s in enumerate(indices, self.output_starts[output]):
                    self.levels.is_keyed[q] = s in keyed
        self.n_keyed_statistics = len(read[0])
        self.scan.n_outputs, self.scan.output_starts = self.n_outputs, self.output_starts
        if one_hot:
            # Rounding must not make a class's share negative.
            self.scan.least_sum = 0
        self.renumbers = (
            one_hot and self.n_outputs == 1 and self.full_width > FIRST_STATISTIC + 2
            and scorer.is_symmetric and not scorer.in_numpy and not has_own_key
        )
        self.quantity_of_class = <uint32_t*>self.arena.take(4 * self.full_width)
        self.present_classes = <uint32_t*>self.arena.take(4 * self.full_width)
        self.pairs = <f64x2*>self.arena.take(sizeof(f64x2) * n_rows)
        self.node_pairs = <f64x2*>self.arena.take(sizeof(f64x2) * n_rows)
        self.entries = <Entry*>self.arena.take(sizeof(Entry) * self.n_entries * n_rows)
        self.weights = <double*>self.arena.take(8 * n_rows)
        self.position_of_row = <uint32_t*>self.arena.take(4 * n_rows)
        self.zeros = <uint32_t*>self.arena.take(4 * n_rows)
        self.table = <double*>self.arena.take(8 * (TABLE_DOUBLES + self.full_width + 16))
        self.missing = <double*>self.arena.take(8 * self.full_width)

    def keyed_among(self, statistics):
        """Which of an output's statistics order categories, unless the criterion has a key."""
        if self.scorer.n_gain_statistics <= len(statistics):
            return statistics[:self.scorer.n_gain_statistics]
        return statistics[self.scorer.criterion.predicted] or statistics

    def sum_leaves(self, size_t n_leaves):
        """Each leaf's weight, and then its sum of each statistic: (1 + n_statistics, n_leaves)."""
        result = np.zeros((1 + self.n_statistics, n_leaves))
        cdef double* sums = <double*>address(result, np.float64)
        cdef const uint32_t* leaf_of_row = self.leaf_of_row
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

    cdef int load_node(self, Node* node, size_t _node_id) except -1 nogil:
        self.width = self.load_classes() if self.renumbers else self.full_width
        self.bucket_width = self.width
        if self.levels is not None and self.hot != NULL:
            # Of two classes, one's share says it all.
            self.levels.is_keyed[FIRST_STATISTIC] = self.width != FIRST_STATISTIC + 2
        self.is_narrow = (
            self.n_entries == 1 and self.width == FIRST_STATISTIC + 1 + (self.hot != NULL)
        )
        if self.is_narrow and (node.depth == 0 or self.renumbers or self.restates):
            self.load_pairs()
        elif not self.is_narrow and not self.renumbers:
            self.load_entries()
        if self.is_narrow:
            self.gather_pairs()
        else:
            memset(self.keys, 0, 4 * self.n)
            self.fill_table(0, 1)
            memcpy(self.totals, self.table, 8 * self.width)
            memset(self.table, 0, 8 * self.width)
        return 0

    cdef size_t load_classes(self) noexcept nogil:
        """Deep nodes hold few of the classes, and need sums for those alone. Returns the width."""
        cdef uint32_t* quantity_of_class = self.quantity_of_class
        cdef size_t i, row, label, width = FIRST_STATISTIC
        cdef double weight
        for i in range(self.n):
            row = self.rows[i]
            label, weight = self.hot[row], self.weight[row]
            if not quantity_of_class[label]:
                quantity_of_class[label], self.present_classes[width] = width, label
                width += 1
            self.entries[i] = Entry(weight, quantity_of_class[label])
            self.weights[i], self.position_of_row[row] = weight, i
        for i in range(FIRST_STATISTIC, width):
            quantity_of_class[self.present_classes[i]] = 0
        return width

    cdef void load_pairs(self) noexcept nogil:
        cdef f64x2[2] one_hot
        cdef const double* statistic
        cdef int32_t first_class = self.present_classes[FIRST_STATISTIC]
        cdef size_t i, row
        if self.hot != NULL:
            one_hot[0], one_hot[1] = make_f64x2(1, 0), make_f64x2(0, 1)
            for i in range(self.n):
                row = self.rows[i]
                self.pairs[row] = one_hot[self.hot[row] != first_class] * self.weight[row]
        else:
            statistic = self.values + self.read_statistics[FIRST_STATISTIC] * self.source.n_rows
            for i in range(self.n):
                row = self.rows[i]
                self.pairs[row] = make_f64x2(1, statistic[row]) * self.weight[row]

    cdef inline void gather_pairs(self) noexcept nogil:
        cdef const f64x2* pairs = self.pairs
        cdef const uint32_t* rows = self.rows
        cdef f64x2* own = self.node_pairs
        cdef f64x2 total = make_f64x2(0, 0)
        cdef size_t n = self.n, i, j
        for i in range(0, n - n % 4, 4):
            for j in range(4):
                own[i + j] = pairs[rows[i + j]]
            total += (own[i] + own[i + 1]) + (own[i + 2] + own[i + 3])
        for i in range(n - n % 4, n):
            own[i] = pairs[rows[i]]
            total += own[i]
        self.spread_pair(total, n, self.totals)

    cdef inline void spread_pair(self, f64x2 pair, size_t count, double* sums) noexcept nogil:
        sums[self.width - 2], sums[self.width - 1] = pair_lane(pair, 0), pair_lane(pair, 1)
        sums[COUNT] = count
        if self.hot != NULL:
            sums[WEIGHT] = pair_lane(pair, 0) + pair_lane(pair, 1)

    cdef void load_entries(self) noexcept nogil:
        cdef size_t n_rows = self.source.n_rows, i, e, row, s
        cdef Entry* entry
        cdef double weight
        for i in range(self.n):
            row = self.rows[i]
            entry, weight = self.entries + i * self.n_entries, self.weight[row]
            self.weights[i], self.position_of_row[row] = weight, i
            for e in range(self.n_entries):
                if self.hot == NULL:
                    s = self.read_statistics[FIRST_STATISTIC + e]
                    entry[e] = Entry(weight * self.values[s * n_rows + row], FIRST_STATISTIC + e)
                else:
                    entry[e] = Entry(weight, FIRST_STATISTIC + self.hot[e * n_rows + row])

    cdef inline const Entry* entries_of(self, size_t row) noexcept nogil:
        return self.entries + self.position_of_row[row] * self.n_entries

    cdef void add_rows(
        self, const uint32_t* rows, const uint32_t* buckets, size_t n, double* table
    ) noexcept nogil:
        cdef size_t width = self.width, i
        cdef const f64x2* pairs = self.pairs
        cdef const double* weight = self.weight
        cdef double* bucket
        if self.is_narrow and self.hot != NULL:
            for i in range(n):
                (<f64x4*>table)[buckets[i]] += join_pairs(
                    make_f64x2(1, weight[rows[i]]), pairs[rows[i]]
                )
        elif self.is_narrow:
            for i in range(n):
                bucket = table + buckets[i] * width
                bucket[COUNT] += 1
                (<f64x2*>(bucket + WEIGHT))[0] += pairs[rows[i]]
        else:
            for i in range(n):
                bucket = table + buckets[i] * width
                (<f64x2*>bucket)[0] += make_f64x2(1, weight[rows[i]])
                add_entries(bucket, self.entries_of(rows[i]), self.n_entries)

    cdef void fill_table(self, uint32_t low, size_t n_keys) noexcept nogil:
        """Add each row of a wide node to the bucket of its key."""
        cdef size_t width = self.width, n_entries = self.n_entries, size = n_keys * width, i
        cdef size_t step = size if self.n >= COPIES * size <= TABLE_DOUBLES else 0
        cdef const uint32_t* keys = self.keys
        cdef const double* weights = self.weights
        cdef const Entry* entries = self.entries
        cdef double* table = self.table
        cdef double* bucket
        for i in range(self.n):
            bucket = table + i % COPIES * step + (keys[i] - low) * width
            (<f64x2*>bucket)[0] += make_f64x2(1, weights[i])
            add_entries(bucket, entries + i * n_entries, n_entries)
        fold_copies(table, step)

    cdef int bucket(self, size_t feature, KeyRange span, uint32_t missing_key) except -1 nogil:
        cdef size_t n_keys = <size_t>span.high - span.low + 1, n_missing = 0, i
        cdef const double* missing = NULL
        cdef uint32_t* missing_rows = self.sorter.ranks
        if n_keys > self.n + 2 or n_keys * max(self.width, <size_t>4) > TABLE_DOUBLES:
            return RowBucketer.bucket(self, feature, span, missing_key)
        if span.high == missing_key:
            for i in range(self.n):
                missing_rows[n_missing] = self.rows[i]
                n_missing += self.keys[i] == missing_key
            missing = self.begin_missing(missing_rows, n_missing)
        if not self.is_narrow:
            self.count_wide(make_tag(feature, 0), span, missing)
        elif self.hot != NULL:
            self.count_narrow(make_tag(feature, 0), span, missing, True)
        else:
            self.count_narrow(make_tag(feature, 0), span, missing, False)
        return 0 if missing == NULL else self.drain(missing)

    cdef int bucket_sorted(
        self, size_t feature, Sorted order, uint32_t missing_key
    ) except -1 nogil:
        cdef size_t n_missing = count_last(order.keys, self.n, missing_key)
        cdef const double* missing = NULL
        if n_missing:
            missing = self.begin_missing(order.rows + self.n - n_missing, n_missing)
        if not self.is_narrow:
            self.run_wide(make_tag(feature, 0), order, missing)
        elif self.hot != NULL:
            self.run_narrow(make_tag(feature, 0), order, missing, True)
        else:
            self.run_narrow(make_tag(feature, 0), order, missing, False)
        return 0 if missing == NULL else self.drain(missing)

    cdef const double* begin_missing(self, const uint32_t* rows, size_t n) except NULL nogil:
        """The next cuts are offered with these rows on either side, so earlier ones go first."""
        self.drain(NULL)
        memset(self.missing, 0, 8 * self.width)
        self.add_rows(rows, self.zeros, n, self.missing)
        return self.missing

    cdef inline int run_narrow(
        self, uint64_t tag, Sorted order, const double* missing, bint classes
    ) except -1 nogil:
        """A slot for every row. Those past the end count too many rows for the scan to allow."""
        cdef const f64x2* pairs = self.pairs
        cdef const uint32_t* rows = order.rows
        cdef f64x2 running = make_f64x2(0, 0)
        cdef f64x4 counts = make_f64x4(1, 2, 3, 4)
        cdef size_t i = 0, stop
        cdef double* sums
        cdef uint64_t* tags
        cdef Quads quads
        while i < self.n - 1:
            stop = i + self.take_slots(round_up(self.n - 1 - i, 4), missing, &sums, &tags)
            while i < stop:
                quads = run_pairs(
                    &running, pairs[rows[i]], pairs[rows[i + 1]],
                    pairs[rows[i + 2]], pairs[rows[i + 3]]
                )
                write_quads(sums, keep_where_changes(counts, order.keys + i), quads, classes)
                store_tags(tags, order.keys + i, tag)
                counts, sums, tags, i = counts + 4.0, sums + 4, tags + 4, i + 4
        return 0

    cdef inline int count_narrow(
        self, uint64_t tag, KeyRange span, const double* missing, bint classes
    ) except -1 nogil:
        """A slot for every key. A bucket of the table holds a pair, and a count twice."""
        cdef const f64x2* pairs = self.node_pairs
        cdef const uint32_t* keys = self.keys
        cdef f64x4* table = <f64x4*>self.table
        cdef f64x2 one = make_f64x2(1, 1)
        cdef size_t i, j, n_cuts = span.high - span.low
        cdef size_t step = n_cuts + 1 if n_cuts < 256 and self.n >= 4 * COPIES * (n_cuts + 1) else 0
        cdef size_t n = self.n, n_in_turns = n - n % COPIES if step else 0
        for i from 0 <= i < n_in_turns by COPIES:
            for j in range(COPIES):
                table[j * step + (keys[i + j] - span.low)] += join_pairs(pairs[i + j], one)
        for i in range(n_in_turns, n):
            table[keys[i] - span.low] += join_pairs(pairs[i], one)
        fold_copies(self.table, 4 * step)
        return self.run_table(table, tag + span.low, n_cuts, missing, classes)

    cdef inline int run_table(
        self, f64x4* table, uint64_t tag, size_t n_cuts, const double* missing, bint classes
    ) except -1 nogil:
        """Turn the buckets of `count_narrow` into cuts, and leave them empty."""
        cdef f64x2* halves = <f64x2*>table
        cdef f64x2 running = make_f64x2(0, 0), reached = running
        cdef f64x4 own
        cdef size_t i = 0, j, stop
        cdef double* sums
        cdef uint64_t* tags
        cdef Quads quads, counts
        while i < n_cuts:
            stop = i + self.take_slots(round_up(n_cuts - i, 4), missing, &sums, &tags)
            while i < stop:
                quads = run_pairs(&running, halves[0], halves[2], halves[4], halves[6])
                counts = run_pairs(&reached, halves[1], halves[3], halves[5], halves[7])
                own = first_of_pairs(
                    join_pairs(halves[1], halves[5]), join_pairs(halves[3], halves[7])
                )
                write_quads(sums, keep_where_positive(counts.first, own), quads, classes)
                for j in range(4):
                    tags[j], table[i + j] = tag + i + j, make_f64x4(0, 0, 0, 0)
                halves, sums, tags, i = halves + 8, sums + 4, tags + 4, i + 4
        table[n_cuts] = make_f64x4(0, 0, 0, 0)
        return 0

    cdef int run_wide(self, uint64_t tag, Sorted order, const double* missing) except -1 nogil:
        cdef double* running = self.running
        cdef double weight = 0
        cdef size_t i
        memset(running, 0, 8 * self.width)
        for i in range(self.n - 1):
            weight += self.weight[order.rows[i]]
            add_entries(running, self.entries_of(order.rows[i]), self.n_entries)
            if order.keys[i] != order.keys[i + 1]:
                running[COUNT], running[WEIGHT] = <Py_ssize_t>i + 1, weight
                self.append_running(tag + order.keys[i], missing)
        return 0

    cdef int count_wide(self, uint64_t tag, KeyRange span, const double* missing) except -1 nogil:
        cdef size_t width = self.width, i, q
        cdef double* running = self.running
        cdef double* bucket = self.table
        memset(running, 0, 8 * width)
        self.fill_table(span.low, span.high - span.low + 1)
        for i in range(span.low, span.high):
            if bucket[COUNT]:
                for q in range(width):
                    running[q] += bucket[q]
                self.append_running(tag + i, missing)
            bucket += width
        memset(self.table, 0, 8 * width * (span.high - span.low + 1))
        return 0
