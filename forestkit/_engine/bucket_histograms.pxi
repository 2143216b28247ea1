# Bucketing by histograms, for criteria on the sums of boosting's descent and curvature.
#
# A histogram holds running sums, feature after feature, and each feature's last slot is reset to
# zero. So it is what the scan wants as it stands, and a sibling's is a plain subtraction away.
# Threads add up their own shards of the rows, and then finish and scan their own features.

import numpy as np

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from forestkit._native._team cimport Team
from forestkit._native.vector cimport LANES, as_bits, from_integer, load, store, u64v

cdef enum:
    DESCENT = FIRST_STATISTIC
    HISTOGRAM_WIDTH

cdef struct Histogram:
    double[8] totals
    double[1] sums  # HISTOGRAM_WIDTH rows of n_slots


@cython.final
cdef class Worker:
    """One thread's share: a shard of the rows, and a run of the features."""

    cdef Accumulator accumulator
    cdef Scan scan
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
    cdef uint64_t* running
    cdef size_t* gappy_features  # those with missing values, and then n_features
    cdef double[2] mean_magnitudes
    # The work in hand: a node whose rows are added up, and its sibling or NULL.
    cdef Node* pair[2]
    cdef size_t node_id
    cdef Integers total
    cdef bint is_packed
    cdef uint8_t* dealt

    def __init__(self, Layout layout, Scorer scorer, limits, weight, Team team):
        super().__init__(layout.source, scorer, limits, team)
        cdef size_t n_features = self.source.n_features, f, code, n_gappy = 0
        self.layout, self.team = layout, team
        self.fixed_point = FixedPoint(self.source.n_rows, weight, team)
        self.first_slots = <size_t*>self.arena.take(8 * n_features)
        self.share_features()
        self.histograms = Pool(sizeof(Histogram) + 8 * HISTOGRAM_WIDTH * self.n_slots)
        self.running = <uint64_t*>self.arena.take(8 * self.n_slots)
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
        cdef size_t side, q
        self.pair[0], self.pair[1], self.node_id = &nodes[node_id], sibling, node_id
        nodes[node_id].state = self.histograms.take()
        self.team.run(accumulate_shard, <void*>self, self.team.size)
        cdef double* totals = (<Histogram*>nodes[node_id].state).totals
        self.add_totals(totals)
        for q in range(HISTOGRAM_WIDTH if sibling != NULL else 0):
            (<Histogram*>sibling.state).totals[q] -= totals[q]
        for side in range(1 if sibling == NULL else 2):
            if not self.feature_draw.deals_all():
                self.deal_features(nodes, side)
        self.team.run(finish_features, <void*>self, self.team.size)
        for side in range(1 if sibling == NULL else 2):
            self.settle(side)
        return 0

    cdef void add_totals(self, double* totals) noexcept nogil:
        cdef Integers load = Integers(0, 0, 0)
        cdef size_t i
        self.total, self.is_packed = load, True
        for i in range(self.team.size):
            self.total = plus(self.total, (<Worker>self.worker_addresses[i]).accumulator.total)
            load = plus(load, (<Worker>self.worker_addresses[i]).accumulator.load)
            self.is_packed &= not (<Worker>self.worker_addresses[i]).accumulator.has_spilled
        self.is_packed &= fits_packed(load)
        totals[COUNT] = self.total.count
        totals[WEIGHT] = self.total.curvature * self.unit(WEIGHT)
        totals[DESCENT] = self.total.descent * self.unit(DESCENT)

    cdef inline double unit(self, size_t quantity) noexcept nogil:
        if quantity == COUNT:
            return 1
        return 1 / self.fixed_point.weight_scale / (
            self.fixed_point.curvature_scale if quantity == WEIGHT else self.fixed_point.descent_scale
        )

    cdef void deal_features(self, const Node* nodes, size_t side) noexcept nogil:
        cdef uint8_t* dealt = self.dealt + side * self.source.n_features
        cdef Py_ssize_t f
        memset(dealt, 0, self.source.n_features)
        self.feature_draw.begin(nodes, self.pair[side])
        for _ in range(self.feature_draw.max_features):
            f = self.feature_draw.deal()
            if f >= 0:
                dealt[f] = True

    cdef void accumulate_shard(self, Worker worker, size_t shard) noexcept nogil:
        cdef Span span = self.row_sets.span(self.node_id, shard)
        worker.accumulator.add_rows(self.row_sets.rows + span.start, span.stop - span.start)

    cdef inline uint64_t* cells_of(self, size_t shard, int plane) noexcept nogil:
        if plane < 0:
            return (<Worker>self.worker_addresses[shard]).accumulator.cells
        return (<Worker>self.worker_addresses[shard]).accumulator.planes + plane * self.layout.n_cells

    cdef void run_sums(self, Worker worker, size_t own, int plane, uint64_t total) noexcept nogil:
        """Turn all shards' packed cells, or one plane of theirs, into running sums."""
        cdef Placement placement
        cdef uint64_t* cells
        cdef uint64_t* others
        cdef uint64_t* running
        cdef uint64_t* own_cells = self.cells_of(own, plane)
        cdef uint64_t reached
        cdef size_t f, shard, code
        for f in range(worker.first_feature, worker.stop_feature):
            placement = self.layout.placements[f]
            cells, running = own_cells + placement.first_cell, self.running + self.first_slots[f]
            for shard in range(self.team.size):
                if shard != own:
                    others = self.cells_of(shard, plane) + placement.first_cell
                    for code in range(placement.n_codes):
                        cells[code], others[code] = cells[code] + others[code], 0
            if placement.common_code >= 0:
                reached = 0
                for code in range(placement.n_codes):
                    reached += cells[code]
                cells[placement.common_code] = total - reached
            reached = 0
            for code in range(placement.n_codes):
                reached += cells[code]
                running[code], cells[code] = reached, 0
            running[placement.n_codes - 1] = 0

    cdef inline void write_sums(
        self, Worker worker, size_t quantity, int shift, uint64_t mask, uint64_t sign
    ) noexcept nogil:
        """Move one field of the running sums to the histogram, and take it from the sibling's."""
        cdef double* sums = (<Histogram*>self.pair[0].state).sums + quantity * self.n_slots
        cdef double* others = NULL
        cdef const uint64_t* running = self.running
        cdef double unit = self.unit(quantity)
        cdef u64v field
        cdef size_t i
        if self.pair[1] != NULL:
            others = (<Histogram*>self.pair[1].state).sums + quantity * self.n_slots
        for i from worker.first_slot <= i < worker.stop_slot by LANES:
            field = ((as_bits(load(running + i)) >> shift & mask) ^ sign) - sign
            store(sums + i, from_integer(field) * unit)
            if others != NULL:
                store(others + i, load(others + i) - from_integer(field) * unit)

    cdef int finish_features(self, Worker worker, size_t own) except -1 nogil:
        cdef uint64_t[3] totals = [self.total.count, self.total.curvature, self.total.descent]
        cdef uint64_t everything = <uint64_t>-1
        cdef size_t shard, side, plane
        if self.is_packed:
            self.run_sums(worker, own, -1, pack(self.total))
            self.write_sums(worker, COUNT, 0, MAX_COUNT, 0)
            self.write_sums(worker, WEIGHT, CURVATURE_SHIFT, MAX_CURVATURE, 0)
            self.write_sums(worker, DESCENT, DESCENT_SHIFT, everything, MAX_DESCENT + 1)
        else:
            for shard in range(self.team.size):
                (<Worker>self.worker_addresses[shard]).accumulator.spill_features(
                    worker.first_feature, worker.stop_feature
                )
            for plane in range(HISTOGRAM_WIDTH):
                self.run_sums(worker, own, plane, totals[plane])
                self.write_sums(worker, plane, 0, everything, 0)
        for side in range(2):
            worker.best[side].gain = -1
            if self.pair[side] != NULL and self.pair[side].wanted:
                self.offer_features(worker, side)
        return worker.scan.flush()

    cdef int offer_features(self, Worker worker, size_t side) except -1 nogil:
        cdef Histogram* histogram = <Histogram*>self.pair[side].state
        cdef Cuts cuts = Cuts(&histogram.sums[0], self.tags, self.n_slots, True)
        cdef const uint8_t* dealt = self.dealt + side * self.source.n_features
        cdef const size_t* gappy = self.gappy_features
        cdef bint deals_all = self.feature_draw.deals_all()
        cdef double[HISTOGRAM_WIDTH] missing
        cdef size_t f, q, last
        worker.scan.open(self.pair[side], &worker.best[side], histogram.totals, HISTOGRAM_WIDTH)
        if deals_all:
            worker.scan.offer(&cuts, worker.first_slot, worker.stop_slot)
        else:
            for f in range(worker.first_feature, worker.stop_feature):
                if dealt[f]:
                    worker.scan.offer(&cuts, self.first_slots[f], self.last_slot(f))
        while gappy[0] < worker.stop_feature:
            f, gappy = gappy[0], gappy + 1
            if f >= worker.first_feature and (deals_all or dealt[f]):
                last = self.last_slot(f)
                for q in range(HISTOGRAM_WIDTH):
                    missing[q] = histogram.totals[q] - cuts.sums[q * self.n_slots + last - 1]
                if missing[COUNT]:
                    worker.scan.offer_missing_left(&cuts, self.first_slots[f], last, missing)
        return 0

    cdef inline size_t last_slot(self, size_t f) noexcept nogil:
        return self.first_slots[f] + self.layout.placements[f].n_codes - 1

    cdef void settle(self, size_t side) noexcept nogil:
        """Pick the best of the workers' candidates, while the histogram can still place it."""
        cdef Node* node = self.pair[side]
        cdef Histogram* histogram = <Histogram*>node.state
        cdef const Candidate* candidate
        cdef const double* counts
        cdef size_t i, f, code, last
        for i in range(self.team.size):
            candidate = &(<Worker>self.worker_addresses[i]).best[side]
            if candidate.gain >= 0 and beats(candidate.gain, candidate.tag, &node.best, node.key):
                node.best = candidate[0]
        node.weight = histogram.totals[WEIGHT]
        if node.best.gain >= 0:
            f, code = feature_of(node.best.tag), <uint32_t>node.best.tag
            counts, last = histogram.sums + self.first_slots[f], self.layout.placements[f].n_codes - 1
            while code < last and counts[code] == counts[<uint32_t>node.best.tag]:
                code += 1
            self.place_threshold(
                node, code, self.source.features[f].has_missing and counts[last - 1] < node.count
            )
        # This also bounds the memory of all histograms by a multiple of the data's.
        if node.count * self.layout.adds_per_row < 2 * self.n_slots:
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
