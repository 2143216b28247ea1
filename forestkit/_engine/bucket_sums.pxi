# What each of a node's rows adds to the sums of a criterion's statistics.
#
# Nearly all nodes are narrow: pairs of numbers say what a row adds, and are summed four rows to a
# vector. A pair is the weights of two classes, or a weight and one statistic; further statistics
# come in further planes of pairs. In a wide node, each row adds its weight to one of many classes.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memset

from forestkit._native.quad cimport f64x2, f64x4, join_pairs, make_f64x2, pair_lane
from forestkit._native.vector cimport lowest_bit

cdef enum:
    COPIES = 4  # an add waits for the last one to its bucket, so rows take turns at so many


cdef inline void fold_copies(double* table, size_t size) noexcept nogil:
    cdef size_t i
    if size:
        for i in range(size):
            table[i] = (table[i] + table[size + i]) + (table[2 * size + i] + table[3 * size + i])
        memset(table + size, 0, 8 * (COPIES - 1) * size)


cdef class SumBucketer(RowBucketer):
    """Loads a node; its subclasses turn that into cuts."""

    cdef size_t full_width
    cdef size_t n_planes
    cdef size_t* read_statistics
    cdef size_t* output_starts
    cdef bint renumbers, restates, is_narrow
    cdef uint32_t* quantity_of_class
    cdef uint32_t* present_classes
    cdef uint8_t* is_paired  # by row
    cdef f64x2* pairs  # by plane and row
    cdef f64x2* node_pairs  # by position in the node, as are the next two
    cdef uint32_t* quantities  # for each output, which of the sums a row's class has
    cdef double* weights
    cdef double* class_weights  # in copies, and zero between nodes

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
        self.quantities = <uint32_t*>self.arena.take(4 * self.n_outputs * n_rows)
        self.weights = <double*>self.arena.take(8 * n_rows)
        self.class_weights = <double*>self.arena.take(8 * COPIES * self.full_width)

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
        cdef size_t turns = COPIES - 1 if n >= 8 * width else 0
        cdef const uint32_t* rows = self.rows
        cdef const uint32_t* quantity_of_class = self.quantity_of_class
        cdef const int32_t* hot = self.hot
        cdef const double* weight = self.weight
        cdef uint32_t* quantities = self.quantities
        cdef double* weights = self.weights
        cdef double* table = self.class_weights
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
        cdef const f64x2* own = self.node_pairs if rows == self.rows else NULL
        cdef const double* lane
        cdef double* bucket
        cdef f64x2 pair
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
                pair = own[i] if own != NULL else pairs[rows[i]]
                (<f64x4*>table)[buckets[i]] += join_pairs(
                    make_f64x2(1, pair_lane(pair, 0) + pair_lane(pair, 1)), pair
                )
        else:
            for i in range(n):
                bucket = table + buckets[i] * width
                (<f64x2*>bucket)[0] += make_f64x2(1, weight[rows[i]])
                self.add_classes(bucket, rows[i])
