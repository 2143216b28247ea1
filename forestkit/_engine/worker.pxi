# One thread's part in the histograms of a tree.
#
# Workers that share the rows each add up their own, for all features, and then sum everyone's
# results for their own portion of the features. Otherwise each keeps all rows, and adds up its
# portion alone. Either way it scans that portion, and reports its best candidates.

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memset

# How a node gets its histogram.
cdef enum Method:
    SKIP, ADD_UP, SUBTRACT

cdef struct Assignment:
    Method method
    uint32_t node_id
    char* block  # to SUBTRACT from, it arrives with the parent's histogram

# What all workers are to do next: part the rows of a split, if any, and see to up to two nodes.
cdef struct Order:
    Node* nodes
    Cut cut
    Assignment[2] assignments
    const uint8_t* active  # for the root
    bint is_root, carries

# What the workers' tasks are given.
cdef struct Crew:
    Order order
    void** workers
    const int32_t* leaves
    size_t n_leaves
    uint32_t* leaf_of_row

cdef struct Finding:
    Candidate best
    double weight
    uint32_t next_code, n_left
    bint has_missing
    size_t n_levels
    uint32_t[256] levels


@cython.final
cdef class Worker:
    cdef char[CACHE_LINE] _before  # keeps other threads' writes out of its cache lines
    cdef Plan plan
    cdef Arena arena
    cdef FixedPoint fixed_point
    cdef RowSet row_set
    cdef Accumulator accumulator
    cdef FeatureDraw feature_draw
    cdef Scan scan
    cdef Levels levels
    cdef size_t index
    cdef Portion portion
    cdef char* partials  # two blocks for each worker, when they share the rows
    cdef Finding* findings
    cdef double* sums
    cdef uint8_t* dealt
    cdef size_t* gappy_features  # those with missing values, and then one past the portion
    cdef size_t* set_features  # likewise, those that split on sets
    cdef uint64_t* level_tags
    cdef char[CACHE_LINE] _after

    def __init__(self, Plan plan, size_t index, Scorer scorer, limits, FixedPoint fixed_point):
        cdef size_t n_rows = plan.source.n_rows
        self.plan, self.index, self.portion = plan, index, plan.portions[index]
        self.arena, self.fixed_point = Arena(), fixed_point
        cdef size_t n_shards = plan.n_workers if plan.by_rows else 1, shard = index % n_shards
        self.row_set = RowSet(
            plan.source, n_rows * shard // n_shards, n_rows * (shard + 1) // n_shards
        )
        self.accumulator = Accumulator(plan.layouts[index], fixed_point)
        self.feature_draw = FeatureDraw(plan.source.n_features, limits)
        self.scan = Scan(scorer, limits, HISTOGRAM_WIDTH)
        self.findings = <Finding*>self.arena.take(2 * sizeof(Finding))
        self.sums = <double*>self.arena.take(8 * (8 + HISTOGRAM_WIDTH * CUT_STRIDE)) + 8
        self.dealt = <uint8_t*>self.arena.take(plan.source.n_features)
        self.gappy_features = self.list_features(False)
        self.set_features = self.list_features(True)
        if plan.source.has_sets:
            self.levels = Levels(plan.source, scorer, HISTOGRAM_WIDTH)
            self.level_tags = <uint64_t*>self.arena.take(8 * CUT_STRIDE)

    cdef size_t* list_features(self, bint on_sets) except NULL:
        cdef size_t* listed = <size_t*>self.arena.take(8 * (self.plan.source.n_features + 1))
        cdef const Feature* feature
        cdef size_t n = 0, f
        for f in range(self.portion.first_feature, self.portion.stop_feature):
            feature, listed[n] = &self.plan.source.features[f], f
            n += feature.splits_on_sets == on_sets and (on_sets or feature.has_missing)
        listed[n] = self.portion.stop_feature
        return listed

    cdef inline bint owns_rows(self) noexcept nogil:
        """Whether this is the worker that speaks for its rows, where several hold the same."""
        return self.plan.by_rows or self.index == 0

    cdef inline Histogram* own(self, char* block) noexcept nogil:
        return <Histogram*>(block + self.portion.offset)

    cdef inline char* partial(self, size_t worker, size_t side) noexcept nogil:
        return self.partials + (2 * worker + side) * self.plan.block_bytes

    cdef int add_up(self, const Order* order) except -1 nogil:
        cdef const Assignment* assignment
        cdef size_t side, other
        cdef Span span
        if order.is_root:
            self.row_set.fill_root(order.active, order.carries and self.owns_rows())
            if self.plan.by_rows:
                self.fixed_point.pack(self.row_set.first_row, self.row_set.stop_row)
        else:
            self.row_set.divide(&order.cut)
        for side in range(2):
            assignment = &order.assignments[side]
            if assignment.method != SKIP:
                prefetch_lines(&order.nodes[assignment.node_id], sizeof(Node))
            if assignment.method != ADD_UP:
                continue
            span = self.row_set.span(assignment.node_id)
            self.accumulator.add_rows(self.row_set.rows + span.start, span.stop - span.start)
            if not self.plan.by_rows:
                self.write(&self.portion, assignment.block)
            for other in range(self.plan.n_workers if self.plan.by_rows else 0):
                self.write(
                    &self.plan.portions[other],
                    assignment.block if other == self.index else self.partial(self.index, side),
                )
        return 0

    cdef inline void write(self, const Portion* portion, char* block) noexcept nogil:
        cdef Histogram* histogram = <Histogram*>(block + portion.offset)
        histogram.n_slots = portion.n_slots
        self.accumulator.write(
            portion.first_feature, portion.stop_feature, self.plan.first_slots, histogram
        )

    cdef int finish(self, const Order* order) except -1 nogil:
        cdef const Assignment* assignments = &order.assignments[0]
        cdef size_t side, other
        for side in range(2):
            for other in range(self.plan.n_workers if self.plan.by_rows else 0):
                if assignments[side].method == ADD_UP and other != self.index:
                    combine(
                        self.own(assignments[side].block), self.own(self.partial(other, side)), 1
                    )
        for side in range(2):
            if assignments[side].method == SUBTRACT:
                combine(
                    self.own(assignments[side].block), self.own(assignments[1 - side].block), -1
                )
        for side in range(2):
            self.findings[side].best.gain = -1
            if assignments[side].method != SKIP and order.nodes[assignments[side].node_id].wanted:
                self.offer(order.nodes, &assignments[side], &self.findings[side])
        self.scan.flush()
        for side in range(2):
            if self.findings[side].best.gain >= 0:
                self.locate(self.own(assignments[side].block), &self.findings[side])
        return 0

    cdef void deal_features(self, const Node* nodes, const Node* node) noexcept nogil:
        cdef size_t n_dealt = 0
        cdef Py_ssize_t f
        memset(self.dealt, 0, self.plan.source.n_features)
        self.feature_draw.begin(nodes, node)
        while n_dealt < self.feature_draw.max_features:
            f = self.feature_draw.deal()
            if f < 0:
                break
            self.dealt[f] = True
            n_dealt += count_codes(&self.plan.source.features[f]) > 1

    cdef int offer(
        self, const Node* nodes, const Assignment* assignment, Finding* finding
    ) except -1 nogil:
        cdef const Histogram* histogram = self.own(assignment.block)
        cdef const size_t* gappy = self.gappy_features
        cdef const size_t* first_slots = self.plan.first_slots
        cdef bint deals_all = self.feature_draw.deals_all()
        cdef double[HISTOGRAM_WIDTH] sums
        cdef size_t f
        to_doubles(histogram.total, &self.fixed_point.units, sums)
        finding.weight = sums[WEIGHT]
        self.scan.open(&nodes[assignment.node_id], &finding.best, sums, HISTOGRAM_WIDTH)
        if deals_all:
            self.offer_slots(histogram, 8, self.portion.first_level_slot, NULL)
        else:
            self.deal_features(nodes, &nodes[assignment.node_id])
            for f in range(self.portion.first_feature, self.portion.stop_feature):
                if self.dealt[f] and not self.plan.source.features[f].splits_on_sets:
                    self.offer_slots(histogram, first_slots[f], self.last_slot(f), NULL)
        while gappy[0] < self.portion.stop_feature:
            f, gappy = gappy[0], gappy + 1
            to_doubles(self.missing(histogram, f), &self.fixed_point.units, sums)
            if sums[COUNT] and (deals_all or self.dealt[f]):
                self.offer_slots(histogram, first_slots[f], self.last_slot(f), sums)
        return self.offer_sets(histogram, deals_all)

    cdef int offer_sets(self, const Histogram* histogram, bint deals_all) except -1 nogil:
        cdef Cuts cuts = Cuts(self.sums, self.level_tags, CUT_STRIDE, False)
        cdef const size_t* listed = self.set_features
        cdef double[HISTOGRAM_WIDTH] running
        cdef size_t n = 0, f, rank, q
        while listed[0] < self.portion.stop_feature:
            f, listed = listed[0], listed + 1
            if not deals_all and not self.dealt[f]:
                continue
            self.order_levels(histogram, f)
            if n + self.levels.n_ordered > BLOCK:
                self.scan.offer(&cuts, n)
                n = 0
            memset(running, 0, sizeof(running))
            for rank in range(self.levels.n_ordered - 1):
                for q in range(HISTOGRAM_WIDTH):
                    running[q] += self.levels.bucket(self.levels.order[rank])[q]
                    cuts.sums[q * CUT_STRIDE + n] = running[q]
                cuts.tags[n], n = make_tag(f, rank), n + 1
        return self.scan.offer(&cuts, n)

    cdef int order_levels(self, const Histogram* histogram, size_t f) except -1 nogil:
        cdef const Feature* feature = &self.plan.source.features[f]
        cdef size_t first = self.plan.first_slots[f], last = count_codes(feature) - 1, code
        cdef Integers below = Integers(0, 0, 0), reached
        self.levels.by_codes(feature, HISTOGRAM_WIDTH)
        for code in range(last + 1):
            reached = slot_of(histogram, first + code) if code < last else histogram.total
            to_doubles(
                add_times(reached, below, -1), &self.fixed_point.units, self.levels.bucket(code)
            )
            below = reached
        if has_many_levels(feature):
            self.levels.pool(min(self.scan.min_count, MIN_LEVEL_ROWS))
        return self.levels.sort(1)

    cdef int offer_slots(
        self, const Histogram* histogram, size_t start, size_t stop, const double* missing_left
    ) except -1 nogil:
        """A block at a time, so that the doubles never leave the first-level cache."""
        cdef Cuts cuts = Cuts(self.sums, NULL, CUT_STRIDE, True)
        cdef size_t n
        while start < stop:
            n, cuts.tags = min(stop - start, <size_t>BLOCK), self.portion.tags + start
            (cuts.sums - 1)[0] = slot_of(histogram, start - 1).count
            to_cuts(histogram, start, n, &self.fixed_point.units, cuts.sums)
            self.scan.offer(&cuts, n, missing_left)
            start += n
        return 0

    cdef inline size_t last_slot(self, size_t f) noexcept nogil:
        return self.plan.first_slots[f] + count_codes(&self.plan.source.features[f]) - 1

    cdef inline Integers missing(self, const Histogram* histogram, size_t f) noexcept nogil:
        if not self.plan.source.features[f].has_missing:
            return Integers(0, 0, 0)
        return add_times(histogram.total, slot_of(histogram, self.last_slot(f) - 1), -1)

    cdef int locate(self, const Histogram* histogram, Finding* finding) except -1 nogil:
        """Note what the builder will need of the histogram, should this candidate win."""
        cdef size_t f = feature_of(finding.best.tag), last = self.last_slot(f)
        finding.n_levels = 0
        if self.plan.source.features[f].splits_on_sets:
            self.order_levels(histogram, f)
            finding.n_levels = self.levels.take_side(
                <uint32_t>finding.best.tag, finding.levels, &finding.n_left
            )
            return 0
        cdef size_t slot = self.plan.first_slots[f] + <uint32_t>finding.best.tag
        cdef uint32_t n_below = slot_of(histogram, slot).count
        cdef uint32_t n_missing = self.missing(histogram, f).count
        while slot < last and slot_of(histogram, slot).count == n_below:
            slot += 1
        finding.next_code, finding.has_missing = slot - self.plan.first_slots[f], n_missing > 0
        finding.n_left = n_below + n_missing * (finding.best.tag >> MISSING_LEFT_BIT & 1)
        return 0
