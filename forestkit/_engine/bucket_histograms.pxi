# Bucketing by histograms, for criteria on the sums of boosting's descent and curvature.
#
# The smaller of two siblings is added up from its rows, and the larger is its parent less that.
# Threads add up their own shards of the rows, and then finish and scan their own features.

import numpy as np

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from forestkit._native._team cimport Team


cdef inline void run_feature(
    uint64_t* cells, Placement placement, uint64_t total, uint64_t* slots
) noexcept nogil:
    """Move one feature's buckets into running sums. Its last slot is never written."""
    cdef size_t n = placement.n_codes, code = 0, i
    cdef uint64_t reached = 0
    if n == 2:
        slots[0] = total - cells[1] if placement.common_code == 0 else cells[0]
        cells[0] = cells[1] = 0
        return
    if placement.common_code >= 0:
        for i in range(n):
            total -= cells[i]
        cells[placement.common_code] = total
    while code + 4 < n:
        for i in range(4):
            reached += cells[code + i]
            slots[code + i] = reached
        for i in range(4):
            cells[code + i] = 0
        code += 4
    for i in range(code, n - 1):
        reached += cells[i]
        slots[i], cells[i] = reached, 0
    cells[n - 1] = 0


@cython.final
cdef class Worker:
    """One thread's share: a shard of the rows, and a run of the features."""

    cdef Accumulator accumulator
    cdef Scan scan
    cdef double* sums
    cdef size_t first_feature, stop_feature, first_slot, stop_slot
    cdef Candidate[2] best


@cython.final
cdef class HistogramBucketer(Bucketer):
    """A node's state is its histogram, for as long as subtracting from it would pay."""

    cdef Layout layout
    cdef FixedPoint fixed_point
    cdef Team team
    cdef list workers
    cdef void** worker_addresses
    cdef object arrays
    cdef Pool histograms
    cdef size_t n_slots
    cdef size_t* first_slots
    cdef uint64_t* tags
    cdef size_t* gappy_features  # those with missing values, and then n_features
    cdef double[2] mean_magnitudes
    cdef const Units* units
    # The work in hand: a node whose rows are added up, and its sibling or NULL.
    cdef Node* pair[2]
    cdef size_t node_id
    cdef bint was_packed  # the parent's histogram
    cdef uint8_t* dealt

    def __init__(self, Layout layout, Scorer scorer, limits, weight, Team team):
        super().__init__(layout.source, scorer, limits, team)
        cdef size_t n_features = self.source.n_features, f, code, n_gappy = 0
        self.layout, self.team = layout, team
        self.fixed_point = FixedPoint(self.source.n_rows, weight, team)
        self.units = &self.fixed_point.units
        self.first_slots = <size_t*>self.arena.take(8 * n_features)
        self.share_features()
        self.histograms = Pool(sizeof(Histogram) + 8 * HISTOGRAM_WIDTH * self.n_slots)
        self.dealt = <uint8_t*>self.arena.take(2 * n_features)
        self.tags = <uint64_t*>self.arena.take(8 * self.n_slots)
        self.gappy_features = <size_t*>self.arena.take(8 * (n_features + 1))
        for f in range(n_features):
            for code in range(layout.placements[f].n_codes):
                self.tags[self.first_slots[f] + code] = make_tag(f, code)
            self.gappy_features[n_gappy] = f
            n_gappy += self.source.features[f].has_missing
        self.gappy_features[n_gappy] = n_features

    cdef int share_features(self) except -1:
        """Give each worker about as many slots, between cache lines of zeros."""
        cdef size_t n_features = self.source.n_features, f = 0, n_shared = 0, i
        cdef size_t n_codes = sum([self.layout.placements[i].n_codes for i in range(n_features)])
        cdef Worker worker
        self.workers = [Worker() for _ in range(self.team.size)]
        self.worker_addresses = <void**>self.arena.take(self.team.size * sizeof(void*))
        for i, worker in enumerate(self.workers):
            self.worker_addresses[i] = <void*>worker
            worker.accumulator = Accumulator(self.layout, self.fixed_point)
            worker.scan = Scan(self.scorer, self.limits, HISTOGRAM_WIDTH)
            if getattr(self.scorer.criterion, "l2_regularization", 0):
                # Under a penalty, even a side without curvature takes a finite step.
                worker.scan.min_weight = 0
            worker.sums = <double*>self.arena.take(8 * (8 + HISTOGRAM_WIDTH * CUT_STRIDE)) + 8
            self.n_slots += 8
            worker.first_feature, worker.first_slot = f, self.n_slots
            while f < n_features and (
                n_shared + self.layout.placements[f].n_codes // 2 < n_codes * (i + 1) // self.team.size
            ):
                self.first_slots[f] = self.n_slots
                self.n_slots += self.layout.placements[f].n_codes
                n_shared += self.layout.placements[f].n_codes
                f += 1
            self.n_slots = worker.stop_slot = round_up(self.n_slots, 8)
            worker.stop_feature = f
        self.n_slots += 8 if self.n_slots % 16 == 0 else 16
        return 0

    def load(self, descent, curvature, double mean_descent, double mean_curvature):
        """Set the next tree's unweighted statistics, and their weighted mean magnitudes."""
        self.arrays = descent, curvature
        self.fixed_point.descent = <double*>address(descent, np.float64)
        self.fixed_point.curvature = <double*>address(curvature, np.float64)
        self.mean_magnitudes[0], self.mean_magnitudes[1] = mean_descent, mean_curvature

    cdef int search(self, Node* nodes, size_t start, size_t stop) except -1 nogil:
        if start == 0:
            self.fixed_point.quantise(self.mean_magnitudes[0], self.mean_magnitudes[1])
            return self.search_pair(nodes, 0, NULL) if nodes[0].wanted else 0
        cdef size_t smaller = start + (nodes[start + 1].count < nodes[start].count), node_id
        cdef Node* larger = &nodes[2 * start + 1 - smaller]
        cdef Node* parent = &nodes[larger.parent]
        if parent.state != NULL and larger.wanted:
            larger.state, parent.state = parent.state, NULL
            return self.search_pair(nodes, smaller, larger)
        for node_id in range(start, stop):
            if nodes[node_id].wanted:
                self.search_pair(nodes, node_id, NULL)
        return 0

    cdef int search_pair(self, Node* nodes, size_t node_id, Node* sibling) except -1 nogil:
        """The sibling, if any, arrives with its parent's histogram."""
        cdef size_t side
        self.pair[0], self.pair[1], self.node_id = &nodes[node_id], sibling, node_id
        nodes[node_id].state = self.histograms.take()
        self.team.run(accumulate_shard, <void*>self, self.team.size)
        self.add_totals()
        for side in range(1 if sibling == NULL else 2):
            if not self.feature_draw.deals_all():
                self.deal_features(nodes, side)
        self.team.run(finish_features, <void*>self, self.team.size)
        for side in range(1 if sibling == NULL else 2):
            self.settle(side)
        return 0

    cdef void add_totals(self) noexcept nogil:
        cdef Histogram* built = <Histogram*>self.pair[0].state
        cdef Histogram* rest
        cdef size_t i
        built.total, built.magnitude, built.n_slots = Integers(0, 0, 0), 0, self.n_slots
        for i in range(self.team.size):
            built.total = plus(built.total, (<Worker>self.worker_addresses[i]).accumulator.total)
            built.magnitude += (<Worker>self.worker_addresses[i]).accumulator.magnitude
        built.is_packed = can_pack(built)
        if self.pair[1] != NULL:
            rest = <Histogram*>self.pair[1].state
            rest.total, rest.magnitude = minus(rest.total, built.total), rest.magnitude - built.magnitude
            self.was_packed, rest.is_packed = rest.is_packed, can_pack(rest)

    cdef void deal_features(self, const Node* nodes, size_t side) noexcept nogil:
        cdef uint8_t* dealt = self.dealt + side * self.source.n_features
        cdef size_t n_dealt = 0
        cdef Py_ssize_t f
        memset(dealt, 0, self.source.n_features)
        self.feature_draw.begin(nodes, self.pair[side])
        while n_dealt < self.feature_draw.max_features:
            f = self.feature_draw.deal()
            if f < 0:
                break
            dealt[f] = True
            n_dealt += self.layout.placements[f].n_codes > 1

    cdef void accumulate_shard(self, Worker worker, size_t shard) noexcept nogil:
        cdef Span span = self.row_sets.span(self.node_id, shard)
        worker.accumulator.add_rows(self.row_sets.rows + span.start, span.stop - span.start)

    cdef inline uint64_t* cells_of(self, size_t shard, int plane) noexcept nogil:
        if plane < 0:
            return (<Worker>self.worker_addresses[shard]).accumulator.cells
        return (<Worker>self.worker_addresses[shard]).accumulator.planes + plane * self.layout.n_cells

    cdef void run_sums(self, Worker worker, size_t own, int plane, uint64_t total) noexcept nogil:
        """Turn all shards' packed cells, or one plane of theirs, into running sums."""
        cdef uint64_t* slots = (<Histogram*>self.pair[0].state).planes + max(plane, 0) * self.n_slots
        cdef uint64_t* own_cells = self.cells_of(own, plane)
        cdef const Placement* placements = self.layout.placements
        cdef const size_t* first_slots = self.first_slots
        cdef uint64_t* others
        cdef size_t f, shard, cell
        for shard in range(self.team.size):
            others = self.cells_of(shard, plane)
            for f in range(worker.first_feature, worker.stop_feature if shard != own else 0):
                for cell in range(placements[f].first_cell, placements[f].first_cell + placements[f].n_codes):
                    own_cells[cell], others[cell] = own_cells[cell] + others[cell], 0
        for f in range(worker.first_feature, worker.stop_feature):
            run_feature(own_cells + placements[f].first_cell, placements[f], total, slots + first_slots[f])

    cdef int finish_features(self, Worker worker, size_t own) except -1 nogil:
        cdef Histogram* built = <Histogram*>self.pair[0].state
        cdef size_t shard, side
        if built.is_packed:
            self.run_sums(worker, own, -1, pack(built.total))
        else:
            for shard in range(self.team.size):
                (<Worker>self.worker_addresses[shard]).accumulator.spill(
                    worker.first_feature, worker.stop_feature
                )
            self.run_sums(worker, own, COUNT, built.total.count)
            self.run_sums(worker, own, WEIGHT, built.total.curvature)
            self.run_sums(worker, own, DESCENT, built.total.descent)
        if self.pair[1] != NULL:
            subtract(
                <Histogram*>self.pair[1].state, self.was_packed, built, worker.first_slot,
                worker.stop_slot,
            )
        for side in range(2):
            worker.best[side].gain = -1
            if self.pair[side] != NULL and self.pair[side].wanted:
                self.offer_features(worker, side)
        return worker.scan.flush()

    cdef int offer_features(self, Worker worker, size_t side) except -1 nogil:
        cdef Histogram* histogram = <Histogram*>self.pair[side].state
        cdef const uint8_t* dealt = self.dealt + side * self.source.n_features
        cdef const size_t* gappy = self.gappy_features
        cdef bint deals_all = self.feature_draw.deals_all()
        cdef double[HISTOGRAM_WIDTH] sums
        cdef Integers present
        cdef size_t f
        to_doubles(histogram.total, self.units, sums)
        worker.scan.open(self.pair[side], &worker.best[side], sums, HISTOGRAM_WIDTH)
        if deals_all:
            self.offer_slots(worker, histogram, worker.first_slot, worker.stop_slot, NULL)
        else:
            for f in range(worker.first_feature, worker.stop_feature):
                if dealt[f]:
                    self.offer_slots(worker, histogram, self.first_slots[f], self.last_slot(f), NULL)
        while gappy[0] < worker.stop_feature:
            f, gappy = gappy[0], gappy + 1
            if f >= worker.first_feature and (deals_all or dealt[f]):
                present = slot_of(histogram, self.last_slot(f) - 1)
                to_doubles(minus(histogram.total, present), self.units, sums)
                if sums[COUNT]:
                    self.offer_slots(worker, histogram, self.first_slots[f], self.last_slot(f), sums)
        return 0

    cdef int offer_slots(
        self, Worker worker, const Histogram* histogram, size_t start, size_t stop,
        const double* missing_left,
    ) except -1 nogil:
        """A block at a time, so that the doubles never leave the first-level cache."""
        cdef Cuts cuts = Cuts(worker.sums, NULL, CUT_STRIDE, True)
        cdef size_t n
        while start < stop:
            n, cuts.tags = min(stop - start, <size_t>BLOCK), self.tags + start
            (cuts.sums - 1)[0] = slot_of(histogram, start - 1).count
            if histogram.is_packed:
                to_cuts(histogram, start, n, self.units, cuts.sums, True)
            else:
                to_cuts(histogram, start, n, self.units, cuts.sums, False)
            worker.scan.offer(&cuts, n, missing_left)
            start += n
        return 0

    cdef inline size_t last_slot(self, size_t f) noexcept nogil:
        return self.first_slots[f] + self.layout.placements[f].n_codes - 1

    cdef void settle(self, size_t side) noexcept nogil:
        """Pick the best of the workers' candidates, while the histogram can still place it."""
        cdef Node* node = self.pair[side]
        cdef Histogram* histogram = <Histogram*>node.state
        cdef const Candidate* candidate
        cdef size_t i, f, slot, last
        for i in range(self.team.size):
            candidate = &(<Worker>self.worker_addresses[i]).best[side]
            if candidate.gain >= 0 and beats(candidate.gain, candidate.tag, &node.best, node.key):
                node.best = candidate[0]
        node.weight = histogram.total.curvature * self.units.curvature
        if node.best.gain >= 0:
            f = feature_of(node.best.tag)
            slot, last = self.first_slots[f] + <uint32_t>node.best.tag, self.last_slot(f)
            while slot + 1 < last and slot_of(histogram, slot + 1).count == slot_of(histogram, slot).count:
                slot += 1
            self.place_threshold(
                node, slot + 1 - self.first_slots[f],
                self.source.features[f].has_missing and slot_of(histogram, last - 1).count < node.count,
            )
        # This also bounds the memory of all histograms by a multiple of the data's.
        if node.count * self.layout.adds_per_row < self.n_slots:
            self.retire(node)
            node.state = NULL

    cdef void retire(self, Node* node) noexcept nogil:
        self.histograms.give(node.state)


cdef int accumulate_shard(void* bucketer, size_t shard) except -1 nogil:
    (<HistogramBucketer>bucketer).accumulate_shard(
        <Worker>(<HistogramBucketer>bucketer).worker_addresses[shard], shard
    )
    return 0


cdef int finish_features(void* bucketer, size_t shard) except -1 nogil:
    return (<HistogramBucketer>bucketer).finish_features(
        <Worker>(<HistogramBucketer>bucketer).worker_addresses[shard], shard
    )
