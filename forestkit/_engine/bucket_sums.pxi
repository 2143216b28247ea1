# Running sums of a criterion's statistics: by counting where codes are dense, else by sorting.
#
# Nearly all nodes are narrow: pairs of numbers say what a row adds, and are summed four rows to a
# vector. A pair is the weights of two classes, or a weight and one statistic; further statistics
# come in further planes of pairs. In a wide node, each row adds its weight to one of many classes.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from forestkit._native.quad cimport (
    f64x2, f64x4, first_of_pairs, join_pairs, keep_where_changes, keep_where_positive, make_f64x2,
    make_f64x4, pair_lane, second_of_pairs, store_tags,
)
from forestkit._native.vector cimport lowest_bit

cdef enum:
    TABLE_DOUBLES = 1 << 17
    # An add waits for the last one to its bucket, so rows take turns at copies of a small table.
    COPIES = 4
    MAX_COPIED_KEYS = 256
    SPARE_KEYS = 16  # beyond one for each row, and counting still beats sorting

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


cdef inline void write_plane(double* sums, size_t plane, Quads quads) noexcept nogil:
    (<f64x4*>(sums + (WEIGHT + 2 * plane) * CUT_STRIDE))[0] = quads.first
    (<f64x4*>(sums + (WEIGHT + 2 * plane + 1) * CUT_STRIDE))[0] = quads.second


cdef inline void fold_copies(double* table, size_t size) noexcept nogil:
    cdef size_t i
    if size:
        for i in range(size):
            table[i] = (table[i] + table[size + i]) + (table[2 * size + i] + table[3 * size + i])
        memset(table + size, 0, 8 * (COPIES - 1) * size)


cdef class SumBucketer(RowBucketer):
    cdef size_t full_width
    cdef size_t n_planes
    cdef size_t* read_statistics
    cdef size_t* output_starts
    cdef bint renumbers, restates, is_narrow
    cdef uint32_t* quantity_of_class
    cdef uint32_t* present_classes
    cdef uint8_t* is_paired  # by row
    cdef f64x2* pairs  # by plane and row
    cdef f64x2* plane_totals
    cdef f64x2* node_pairs  # by position in the node, as are the next two
    cdef uint32_t* quantities  # for each output, which of the sums a row's class has
    cdef double* weights
    cdef uint32_t* counts  # of a wide node's buckets, in two copies
    cdef size_t plane_stride  # of a narrow node's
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
        self.n_planes = 1 if one_hot else self.full_width // 2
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
        self.is_paired = <uint8_t*>self.arena.take(n_rows)
        for q in range(FIRST_STATISTIC, 0 if self.renumbers else self.full_width):
            self.quantity_of_class[q - FIRST_STATISTIC] = q
        self.pairs = <f64x2*>self.arena.take(sizeof(f64x2) * self.n_planes * n_rows)
        self.node_pairs = <f64x2*>self.arena.take(sizeof(f64x2) * self.n_planes * n_rows)
        self.plane_totals = <f64x2*>self.arena.take(sizeof(f64x2) * self.n_planes)
        self.quantities = <uint32_t*>self.arena.take(4 * self.n_outputs * n_rows)
        self.weights = <double*>self.arena.take(8 * n_rows)
        self.counts = <uint32_t*>self.arena.take(2 * 4 * (TABLE_DOUBLES // 4))
        self.zeros = <uint32_t*>self.arena.take(4 * n_rows)
        self.table = <double*>self.arena.take(
            8 * (TABLE_DOUBLES + self.full_width + 4 * COPIES * MAX_COPIED_KEYS)
        )
        self.missing = <double*>self.arena.take(8 * (self.full_width + 1))

    def keyed_among(self, statistics):
        """Which of an output's statistics order categories, unless the criterion has a key."""
        if self.scorer.n_gain_statistics <= len(statistics):
            return statistics[:self.scorer.n_gain_statistics]
        return statistics[self.scorer.criterion.predicted] or statistics

    cdef int load_node(self, Node* node, size_t _node_id) except -1 nogil:
        cdef bint has_pairs = node.depth > 0 and not self.restates
        if not self.renumbers:
            self.width = self.full_width
        else:
            if node.depth == 0:
                memset(self.is_paired, False, self.source.n_rows)
            # Below a node of two classes, each node that is not pure has those two.
            has_pairs = self.is_paired[self.rows[0]]
            self.width = FIRST_STATISTIC + (2 if has_pairs else self.number_classes())
        self.bucket_width = self.width
        if self.levels is not None and self.hot != NULL:
            # Of two classes, one's share says it all.
            self.levels.is_keyed[FIRST_STATISTIC] = self.width != FIRST_STATISTIC + 2
        self.is_narrow = self.hot == NULL or (
            self.n_outputs == 1 and self.width == FIRST_STATISTIC + 2
        )
        if not self.is_narrow:
            self.load_classes()
            return 0
        if not has_pairs:
            self.load_pairs()
        self.gather_pairs()
        return 0

    cdef size_t number_classes(self) noexcept nogil:
        """Deep nodes hold few of the classes, and need sums for those alone. Returns how many."""
        cdef uint32_t* quantity_of_class = self.quantity_of_class
        cdef uint32_t* present = self.present_classes
        cdef const uint32_t* rows = self.rows
        cdef const int32_t* hot = self.hot
        cdef size_t n_present = 0, i, label
        cdef uint32_t bits = 0
        if self.full_width <= FIRST_STATISTIC + 32:
            for i in range(self.n):
                bits |= 1u << hot[rows[i]]
            while bits:
                present[n_present], bits = lowest_bit(bits), bits & bits - 1
                n_present += 1
        else:
            for i in range(self.n):
                quantity_of_class[hot[rows[i]]] = 0
            for i in range(self.n):
                label = hot[rows[i]]
                if not quantity_of_class[label]:
                    quantity_of_class[label], present[n_present] = 1, label
                    n_present += 1
        for i in range(n_present):
            quantity_of_class[present[i]] = FIRST_STATISTIC + i
        return n_present

    cdef void load_pairs(self) noexcept nogil:
        cdef f64x2[2] one_hot
        cdef const double* statistic
        cdef double* lane
        cdef int32_t first_class = self.present_classes[0]
        cdef size_t i, row, q
        if self.hot != NULL:
            one_hot[0], one_hot[1] = make_f64x2(1, 0), make_f64x2(0, 1)
            for i in range(self.n):
                row = self.rows[i]
                self.pairs[row] = one_hot[self.hot[row] != first_class] * self.weight[row]
                self.is_paired[row] = True
            return
        for i in range(self.n):
            (<double*>self.pairs)[2 * self.rows[i]] = self.weight[self.rows[i]]
        for q in range(FIRST_STATISTIC, self.width):
            statistic = self.values + self.read_statistics[q] * self.source.n_rows
            lane = self.lane_of(q)
            for i in range(self.n):
                row = self.rows[i]
                lane[2 * row] = statistic[row] * self.weight[row]

    cdef inline double* lane_of(self, size_t quantity) noexcept nogil:
        """Where row 0 has it, unless the statistics are one-hot."""
        cdef size_t plane = (quantity - WEIGHT) // 2
        return <double*>(self.pairs + plane * self.source.n_rows) + (quantity - WEIGHT) % 2

    cdef inline void gather_pairs(self) noexcept nogil:
        cdef const f64x2* pairs = self.pairs
        cdef const uint32_t* rows = self.rows
        cdef f64x2* own = self.node_pairs
        cdef f64x2 even, odd
        cdef size_t n = self.n, plane, i
        for plane in range(self.n_planes):
            even = odd = make_f64x2(0, 0)
            for i in range(n):
                own[i] = pairs[rows[i]]
                even, odd = odd, even + own[i]
            self.spread_pair(even + odd, plane, self.totals)
            pairs, own = pairs + self.source.n_rows, own + n
        self.totals[COUNT] = n

    cdef inline void spread_pair(self, f64x2 pair, size_t plane, double* sums) noexcept nogil:
        if self.hot == NULL:
            (<f64x2*>(sums + WEIGHT))[plane] = pair
        else:
            (<f64x2*>(sums + FIRST_STATISTIC))[0] = pair
            sums[WEIGHT] = pair_lane(pair, 0) + pair_lane(pair, 1)

    cdef void load_classes(self) noexcept nogil:
        """Gather the classes and weights of a wide node, and add them up."""
        cdef size_t width = self.width, n = self.n, i, output
        cdef size_t turns = COPIES - 1 if n >= 8 * width <= TABLE_DOUBLES else 0
        cdef const uint32_t* rows = self.rows
        cdef const uint32_t* quantity_of_class = self.quantity_of_class
        cdef const int32_t* hot = self.hot
        cdef const double* weight = self.weight
        cdef uint32_t* quantities = self.quantities
        cdef double* weights = self.weights
        cdef double* table = self.table
        for i in range(n):
            weights[i] = weight[rows[i]]
        for output in range(self.n_outputs):
            for i in range(n):
                quantities[i] = quantity_of_class[hot[rows[i]]]
            for i in range(n):
                table[(i & turns) * width + quantities[i]] += weights[i]
            hot, quantities = hot + self.source.n_rows, quantities + n
        fold_copies(table, width if turns else 0)
        self.totals[COUNT] = n
        self.drain_bucket(table, self.totals, False)

    cdef inline void drain_bucket(self, double* bucket, double* sums, bint adds) noexcept nogil:
        """Move a bucket's classes to some sums, or add them, and make the weight theirs."""
        cdef double weight = 0
        cdef size_t q
        for q in range(FIRST_STATISTIC, self.width):
            sums[q], bucket[q] = sums[q] + bucket[q] if adds else bucket[q], 0
            weight += sums[q]
        sums[WEIGHT] = weight if self.n_outputs == 1 else weight / self.n_outputs

    cdef inline void add_classes(self, double* sums, size_t row) noexcept nogil:
        cdef size_t output
        sums[self.quantity_of_class[self.hot[row]]] += self.weight[row]
        for output in range(1, self.n_outputs):
            sums[FIRST_STATISTIC + self.hot[output * self.source.n_rows + row]] += self.weight[row]

    cdef void add_rows(
        self, const uint32_t* rows, const uint32_t* buckets, size_t n, double* table
    ) noexcept nogil:
        cdef size_t width = self.width, i, q
        cdef const f64x2* pairs = self.pairs
        cdef const double* weight = self.weight
        cdef const double* lane
        cdef double* bucket
        if self.hot == NULL:
            for i in range(n):
                bucket = table + buckets[i] * width
                bucket[COUNT] += 1
                (<f64x2*>(bucket + WEIGHT))[0] += pairs[rows[i]]
            for q in range(FIRST_STATISTIC + 1, width):
                lane = self.lane_of(q)
                for i in range(n):
                    table[buckets[i] * width + q] += lane[2 * rows[i]]
        elif self.is_narrow:
            for i in range(n):
                (<f64x4*>table)[buckets[i]] += join_pairs(
                    make_f64x2(1, weight[rows[i]]), pairs[rows[i]]
                )
        else:
            for i in range(n):
                bucket = table + buckets[i] * width
                (<f64x2*>bucket)[0] += make_f64x2(1, weight[rows[i]])
                self.add_classes(bucket, rows[i])

    cdef inline void fill_table(
        self, const uint8_t* codes, uint32_t low, size_t n_keys
    ) noexcept nogil:
        """Add each row of a wide node to the bucket of its code, or of its key for NULL."""
        cdef size_t width = self.width, size = n_keys * width, n = self.n, i, key, output
        cdef size_t step = size if n >= COPIES * size <= TABLE_DOUBLES else 0
        cdef const uint32_t* keys = self.keys
        cdef const uint32_t* rows = self.rows
        cdef const double* weights = self.weights
        cdef const uint32_t* quantities = self.quantities
        cdef uint32_t* counts = self.counts
        cdef double* table = self.table
        for i in range(n):
            key = keys[i] - low if codes == NULL else codes[rows[i]]
            counts[2 * key + i % 2] += 1
            table[i % COPIES * step + key * width + quantities[i]] += weights[i]
        for output in range(1, self.n_outputs):
            for i in range(n):
                key = keys[i] - low if codes == NULL else codes[rows[i]]
                table[i % COPIES * step + key * width + quantities[output * n + i]] += weights[i]
        fold_copies(table, step)

    cdef inline void fill_planes(
        self, const uint8_t* codes, uint32_t low, size_t n_keys
    ) noexcept nogil:
        """The same for a narrow node. A bucket holds a pair, and a count twice."""
        cdef size_t n = self.n, plane, i, j, key
        cdef const f64x2* pairs = self.node_pairs
        cdef const uint32_t* keys = self.keys
        cdef const uint32_t* rows = self.rows
        cdef f64x4* table = <f64x4*>self.table
        cdef f64x2 one = make_f64x2(1, 1)
        cdef size_t step = n_keys if n_keys <= MAX_COPIED_KEYS and n >= 4 * COPIES * n_keys else 0
        cdef size_t n_in_turns = n - n % COPIES if step else 0
        self.plane_stride = n_keys + 4
        for plane in range(self.n_planes):
            for i from 0 <= i < n_in_turns by COPIES:
                for j in range(COPIES):
                    key = keys[i + j] - low if codes == NULL else codes[rows[i + j]]
                    table[j * step + key] += join_pairs(pairs[i + j], one)
            for i in range(n_in_turns, n):
                key = keys[i] - low if codes == NULL else codes[rows[i]]
                table[key] += join_pairs(pairs[i], one)
            fold_copies(<double*>table, 4 * step)
            pairs, table = pairs + n, table + self.plane_stride

    cdef inline bint fits_table(self, size_t n_keys) noexcept nogil:
        return (n_keys + 4) * (4 * self.n_planes if self.is_narrow else self.width) <= TABLE_DOUBLES

    cdef inline size_t count_of(self, size_t bucket) noexcept nogil:
        if self.is_narrow:
            return <Py_ssize_t>self.table[4 * bucket + 2]
        return self.counts[2 * bucket] + self.counts[2 * bucket + 1]

    cdef int search_feature(self, const Node* node, size_t f) except -1 nogil:
        """Where a node has a row for each code, those are counted as they are read."""
        cdef const Feature* feature = &self.source.features[f]
        cdef size_t low = 0, high = count_codes(feature) - 1
        if (
            self.n < high or feature.code_size > 1 or feature.rows != NULL
            or feature.splits_on_sets or self.random_thresholds or not self.fits_table(high + 1)
        ):
            return RowBucketer.search_feature(self, node, f)
        self.count_work(self.n + 16)
        if self.is_narrow:
            self.fill_planes(<uint8_t*>feature.codes, 0, high + 1)
        else:
            self.fill_table(<uint8_t*>feature.codes, 0, high + 1)
        while not self.count_of(low):
            low += 1
        while not self.count_of(high):
            high -= 1
        self.offer_table(make_tag(f, 0), low, high, high == feature.missing_code)
        return low < high

    cdef int bucket(self, size_t feature, KeyRange span, uint32_t missing_key) except -1 nogil:
        cdef size_t n_keys = <size_t>span.high - span.low + 1
        if n_keys > self.n + SPARE_KEYS or not self.fits_table(n_keys):
            return RowBucketer.bucket(self, feature, span, missing_key)
        if self.is_narrow:
            self.fill_planes(NULL, span.low, n_keys)
        else:
            self.fill_table(NULL, span.low, n_keys)
        return self.offer_table(
            make_tag(feature, span.low), 0, n_keys - 1, span.high == missing_key
        )

    cdef int offer_table(
        self, uint64_t tag, size_t first, size_t last, bint last_is_missing
    ) except -1 nogil:
        """Offer the cuts between these buckets, and leave the table empty."""
        cdef double* missing = self.missing if last_is_missing else NULL
        cdef size_t plane
        if missing != NULL:
            # The next cuts are offered with these rows on either side, so earlier ones go first.
            self.drain(NULL)
            missing[COUNT] = self.count_of(last)
            if not self.is_narrow:
                self.drain_bucket(self.table + last * self.width, missing, False)
            for plane in range(self.n_planes if self.is_narrow else 0):
                self.spread_pair(
                    (<f64x2*>self.table)[2 * (plane * self.plane_stride + last)], plane, missing
                )
        if not self.is_narrow:
            self.count_wide(tag, first, last, missing)
        elif self.hot != NULL:
            self.count_narrow(<f64x4*>self.table, tag, first, last, missing, True)
        else:
            self.count_narrow(<f64x4*>self.table, tag, first, last, missing, False)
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
            if not classes and self.n_planes > 1:
                self.run_planes(rows, i, stop, sums)
            while i < stop:
                quads = run_pairs(
                    &running, pairs[rows[i]], pairs[rows[i + 1]],
                    pairs[rows[i + 2]], pairs[rows[i + 3]]
                )
                write_quads(sums, keep_where_changes(counts, order.keys + i), quads, classes)
                store_tags(tags, order.keys + i, tag)
                counts, sums, tags, i = counts + 4.0, sums + 4, tags + 4, i + 4
        return 0

    cdef void run_planes(
        self, const uint32_t* rows, size_t start, size_t stop, double* sums
    ) noexcept nogil:
        """The same for the planes after the first."""
        cdef const f64x2* pairs
        cdef f64x2 running
        cdef size_t plane, i
        for plane in range(1, self.n_planes):
            pairs = self.pairs + plane * self.source.n_rows
            running = self.plane_totals[plane] if start else make_f64x2(0, 0)
            for i from start <= i < stop by 4:
                write_plane(sums + i - start, plane, run_pairs(
                    &running, pairs[rows[i]], pairs[rows[i + 1]],
                    pairs[rows[i + 2]], pairs[rows[i + 3]]
                ))
            self.plane_totals[plane] = running

    cdef void count_planes(
        self, size_t start, size_t stop, bint continues, double* sums
    ) noexcept nogil:
        """Run over the buckets of the planes after the first."""
        cdef const f64x2* halves
        cdef f64x2 running
        cdef size_t plane, i
        for plane in range(1, self.n_planes):
            halves = <f64x2*>self.table + 2 * plane * self.plane_stride
            running = self.plane_totals[plane] if continues else make_f64x2(0, 0)
            for i from start <= i < stop by 4:
                write_plane(sums + i - start, plane, run_pairs(
                    &running, halves[2 * i], halves[2 * i + 2], halves[2 * i + 4], halves[2 * i + 6]
                ))
            self.plane_totals[plane] = running

    cdef inline int count_narrow(
        self, f64x4* table, uint64_t tag, size_t first, size_t last, const double* missing,
        bint classes,
    ) except -1 nogil:
        """A slot for every key. The buckets are left empty."""
        cdef f64x2* halves = <f64x2*>(table + first)
        cdef f64x2 running = make_f64x2(0, 0), reached = running
        cdef f64x4 own
        cdef size_t i = first, j, stop
        cdef bint has_planes = not classes and self.n_planes > 1
        cdef double* sums
        cdef uint64_t* tags
        cdef Quads quads, counts
        while i < last:
            stop = i + self.take_slots(round_up(last - i, 4), missing, &sums, &tags)
            if has_planes:
                self.count_planes(i, stop, i > first, sums)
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
        table[last] = make_f64x4(0, 0, 0, 0)
        if has_planes:
            memset(table, 0, sizeof(f64x4) * self.n_planes * self.plane_stride)
        return 0

    cdef int run_wide(self, uint64_t tag, Sorted order, const double* missing) except -1 nogil:
        cdef double* running = self.running
        cdef double weight = 0
        cdef size_t i
        memset(running, 0, 8 * self.width)
        for i in range(self.n - 1):
            weight += self.weight[order.rows[i]]
            self.add_classes(running, order.rows[i])
            if order.keys[i] != order.keys[i + 1]:
                running[COUNT], running[WEIGHT] = <Py_ssize_t>i + 1, weight
                self.append_running(tag + order.keys[i], missing)
        return 0

    cdef int count_wide(
        self, uint64_t tag, size_t first, size_t last, const double* missing
    ) except -1 nogil:
        cdef size_t count = 0, i
        for i in range(first, last):
            if self.counts[2 * i] | self.counts[2 * i + 1]:
                self.drain_bucket(self.table + i * self.width, self.running, i > first)
                count += self.count_of(i)
                self.running[COUNT] = <Py_ssize_t>count
                self.append_running(tag + i, missing)
        memset(self.table + last * self.width, 0, 8 * self.width)
        memset(self.counts + 2 * first, 0, 2 * 4 * (last - first + 1))
        return 0
