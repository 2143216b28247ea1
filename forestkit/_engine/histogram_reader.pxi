# Offers the cuts in one portion of a node's histogram to the scan.

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

cdef enum:
    MANY_CUTS = 96

cdef enum Trait:
    GAPPY, ON_SETS, LONG

cdef struct Finding:
    Candidate best
    double weight
    uint32_t next_code, n_left
    bint has_missing
    size_t n_levels
    uint32_t[256] levels


@cython.final
cdef class HistogramReader:
    cdef char[CACHE_LINE] _before  # keeps other threads' writes out of its cache lines
    cdef Plan plan
    cdef Portion portion
    cdef Arena arena
    cdef FixedPoint fixed_point
    cdef FeatureDraw feature_draw
    cdef Scan scan
    cdef Levels levels
    cdef bint random_thresholds, is_symmetric
    cdef double* sums
    cdef uint64_t* tags
    cdef uint8_t* dealt
    cdef size_t* gappy_features  # those with missing values, and then one past the portion
    cdef size_t* set_features  # likewise, those that split on sets
    cdef size_t* long_features
    cdef char[CACHE_LINE] _after

    def __init__(self, Plan plan, size_t index, Scorer scorer, limits, FixedPoint fixed_point):
        self.plan, self.portion = plan, plan.portions[index]
        self.arena, self.fixed_point = Arena(), fixed_point
        self.random_thresholds = limits.random_thresholds
        self.is_symmetric = limits.grow_policy == "symmetric"
        self.feature_draw = FeatureDraw(plan.source.n_features, limits)
        self.scan = Scan(scorer, limits, HISTOGRAM_WIDTH)
        self.sums = <double*>self.arena.take(8 * (8 + HISTOGRAM_WIDTH * CUT_STRIDE)) + 8
        self.tags = <uint64_t*>self.arena.take(8 * CUT_STRIDE)
        self.dealt = <uint8_t*>self.arena.take(plan.source.n_features)
        self.gappy_features = self.list_features(GAPPY)
        self.set_features = self.list_features(ON_SETS)
        self.long_features = self.list_features(LONG)
        if plan.source.has_sets:
            self.levels = Levels(plan.source, scorer, HISTOGRAM_WIDTH)
        if self.is_symmetric:
            self.scan.first_numbers, self.scan.n_numbers = plan.first_slots, self.portion.n_slots
            self.scan.least_present = 0
            self.scan.tallies = <double*>self.arena.take(2 * 8 * self.portion.n_slots)

    cdef size_t* list_features(self, Trait trait) except NULL:
        cdef size_t* listed = <size_t*>self.arena.take(8 * (self.plan.source.n_features + 1))
        cdef const Feature* feature
        cdef size_t n = 0, f
        for f in range(self.portion.first_feature, self.portion.stop_feature):
            feature, listed[n] = &self.plan.source.features[f], f
            if feature.splits_on_sets:
                n += trait == ON_SETS
            elif trait == GAPPY:
                n += feature.has_missing
            elif trait == LONG:
                n += count_codes(feature) > MANY_CUTS
        listed[n] = self.portion.stop_feature
        return listed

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
        self, const Node* nodes, size_t node_id, const Histogram* histogram, Finding* finding
    ) except -1 nogil:
        cdef const size_t* gappy = self.gappy_features
        cdef const size_t* first_slots = self.plan.first_slots
        cdef bint deals_all = self.feature_draw.deals_all()
        cdef double[HISTOGRAM_WIDTH] sums
        cdef size_t f
        to_doubles(histogram.total, &self.fixed_point.units, sums)
        finding.weight = sums[WEIGHT]
        self.scan.open(&nodes[node_id], &finding.best, sums, HISTOGRAM_WIDTH)
        if not deals_all:
            self.deal_features(nodes, &nodes[node_id])
        if self.random_thresholds:
            self.offer_at_random(histogram, nodes[node_id].key, deals_all)
            return self.offer_sets(histogram, nodes[node_id].key, deals_all)
        if deals_all:
            self.offer_all(histogram)
        else:
            for f in range(self.portion.first_feature, self.portion.stop_feature):
                if self.dealt[f] and not self.plan.source.features[f].splits_on_sets:
                    self.offer_feature(histogram, f)
        while gappy[0] < self.portion.stop_feature:
            f, gappy = gappy[0], gappy + 1
            to_doubles(self.missing(histogram, f), &self.fixed_point.units, sums)
            if (sums[COUNT] or self.is_symmetric) and (deals_all or self.dealt[f]):
                self.offer_slots(histogram, first_slots[f], self.last_slot(f), sums)
        return self.offer_sets(histogram, nodes[node_id].key, deals_all)

    cdef int offer_all(self, const Histogram* histogram) except -1 nogil:
        """Neighbouring features of few codes go as one run."""
        cdef const size_t* listed = self.long_features
        cdef size_t start = 8, f
        while listed[0] < self.portion.stop_feature:
            f, listed = listed[0], listed + 1
            self.offer_slots(histogram, start, self.plan.first_slots[f], NULL)
            self.offer_feature(histogram, f)
            start = self.last_slot(f) + 1
        return self.offer_slots(histogram, start, self.portion.first_level_slot, NULL)

    cdef inline int offer_feature(self, const Histogram* histogram, size_t f) except -1 nogil:
        """In a small node, most of many cuts leave too few rows on one side."""
        cdef size_t start = self.plan.first_slots[f], stop = self.last_slot(f)
        cdef int64_t fewest = <int64_t>self.scan.min_count
        if stop - start >= MANY_CUTS:
            start = self.reaching(histogram, f, fewest)
            stop = self.reaching(histogram, f, histogram.total.count - fewest + 1)
        return self.offer_slots(histogram, start, stop, NULL)

    cdef int offer_at_random(
        self, const Histogram* histogram, uint64_t key, bint deals_all
    ) except -1 nogil:
        """One cut of each feature, drawn evenly among the bins that the node's values span."""
        cdef Cuts cuts = Cuts(self.sums, self.tags, CUT_STRIDE, False)
        cdef double[HISTOGRAM_WIDTH] sums
        cdef size_t n = 0, f, low, high, slot, q
        cdef Integers missing
        for f in range(self.portion.first_feature, self.portion.stop_feature):
            if self.plan.source.features[f].splits_on_sets or not (deals_all or self.dealt[f]):
                continue
            missing = self.missing(histogram, f)
            low = self.reaching(histogram, f, 1)
            high = self.reaching(histogram, f, histogram.total.count - missing.count)
            # The cut after the last value parts the missing rows from the others.
            high += missing.count > 0
            if high <= low:
                continue
            slot = low + ((draw(key, THRESHOLD, f) >> 32) * (high - low) >> 32)
            if n == BLOCK or n and missing.count:
                self.scan.offer(&cuts, n)
                n = 0
            to_doubles(slot_of(histogram, slot), &self.fixed_point.units, sums)
            for q in range(HISTOGRAM_WIDTH):
                cuts.sums[q * CUT_STRIDE + n] = sums[q]
            cuts.tags[n], n = self.portion.tags[slot], n + 1
            if missing.count:
                to_doubles(missing, &self.fixed_point.units, sums)
                self.scan.offer(&cuts, 1, sums)
        return self.scan.offer(&cuts, n)

    cdef inline size_t reaching(
        self, const Histogram* histogram, size_t f, int64_t count
    ) noexcept nogil:
        """The feature's first slot whose running count is at least that, or else its last."""
        cdef size_t slot = self.plan.first_slots[f], remaining = self.last_slot(f) - slot + 1, half
        while remaining > 1:
            half = remaining // 2
            slot += half & -<size_t>(slot_of(histogram, slot + half - 1).count < count)
            remaining -= half
        return slot

    cdef int offer_sets(
        self, const Histogram* histogram, uint64_t key, bint deals_all
    ) except -1 nogil:
        cdef Cuts cuts = Cuts(self.sums, self.tags, CUT_STRIDE, False)
        cdef const size_t* listed = self.set_features
        cdef double[HISTOGRAM_WIDTH] running
        cdef size_t n = 0, f, rank, q, drawn
        while listed[0] < self.portion.stop_feature:
            f, listed = listed[0], listed + 1
            if not deals_all and not self.dealt[f]:
                continue
            self.order_levels(histogram, f)
            if n + self.levels.n_ordered > BLOCK:
                self.scan.offer(&cuts, n)
                n = 0
            memset(running, 0, sizeof(running))
            drawn = (draw(key, THRESHOLD, f) >> 32) * (self.levels.n_ordered - 1) >> 32
            for rank in range(self.levels.n_ordered - 1):
                for q in range(HISTOGRAM_WIDTH):
                    running[q] += self.levels.bucket(self.levels.order[rank])[q]
                    cuts.sums[q * CUT_STRIDE + n] = running[q]
                cuts.tags[n] = make_tag(f, rank)
                n += rank == drawn or not self.random_thresholds
        return self.scan.offer(&cuts, n)

    cdef int order_levels(self, const Histogram* histogram, size_t f) except -1 nogil:
        cdef const Feature* feature = &self.plan.source.features[f]
        cdef size_t first = self.plan.first_slots[f], last = count_codes(feature) - 1, code
        cdef Units units = self.fixed_point.units
        cdef Integers below = Integers(0, 0, 0), reached
        self.levels.by_codes(feature, HISTOGRAM_WIDTH)
        cdef double* table = self.levels.table
        for code in range(last):
            reached = slot_of(histogram, first + code)
            to_doubles(add_times(reached, below, -1), &units, table + code * HISTOGRAM_WIDTH)
            below = reached
        to_doubles(add_times(histogram.total, below, -1), &units, table + last * HISTOGRAM_WIDTH)
        if has_many_levels(feature):
            self.levels.pool(min(self.scan.min_count, MIN_LEVEL_ROWS))
        return self.levels.sort(1)

    cdef int offer_slots(
        self, const Histogram* histogram, size_t start, size_t stop, const double* missing_left
    ) except -1 nogil:
        """A block at a time, so that the doubles never leave the first-level cache."""
        cdef Cuts cuts = Cuts(self.sums, NULL, CUT_STRIDE, not self.is_symmetric)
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
        cdef size_t f = feature_of(finding.best.tag)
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
        if self.is_symmetric or self.random_thresholds:
            # The cut stays where it is, and not halfway to the node's next value.
            slot += 1
        else:
            slot = self.reaching(histogram, f, n_below + 1)
        finding.next_code, finding.has_missing = slot - self.plan.first_slots[f], n_missing > 0
        finding.n_left = n_below + n_missing * (finding.best.tag >> MISSING_LEFT_BIT & 1)
        return 0

    cdef void take_tallies(self, uint64_t key, Candidate* best) noexcept nogil:
        """Let the cut that gained most over all nodes challenge `best`, and start afresh."""
        cdef size_t n_slots = self.portion.n_slots, missing_left, slot
        cdef double* tallies = self.scan.tallies
        cdef uint64_t tag
        for missing_left in range(2):
            for slot in range(n_slots):
                if tallies[slot] > 0.999 * max(best.gain, 0):
                    tag = self.portion.tags[slot] | missing_left << MISSING_LEFT_BIT
                    if beats(tallies[slot], tag, best, key):
                        best.gain, best.tag = tallies[slot], tag
            memset(tallies, 0, 8 * n_slots)
            tallies += n_slots

    cdef int try_cut(
        self, const Node* nodes, size_t node_id, const Histogram* histogram, uint64_t tag,
        Finding* finding,
    ) except -1 nogil:
        """Offer that cut alone, which is in our portion."""
        cdef size_t f = feature_of(tag), slot = self.plan.first_slots[f] + <uint32_t>tag
        cdef double* tallies = self.scan.tallies
        cdef double[HISTOGRAM_WIDTH] sums
        finding.best.gain = -1
        if self.feature_draw.allowed != NULL:
            self.feature_draw.find_allowed(nodes, &nodes[node_id])
            if not self.feature_draw.allowed[f]:
                return 0
        to_doubles(histogram.total, &self.fixed_point.units, sums)
        finding.weight, self.scan.tallies = sums[WEIGHT], NULL
        self.scan.open(&nodes[node_id], &finding.best, sums, HISTOGRAM_WIDTH)
        to_doubles(self.missing(histogram, f), &self.fixed_point.units, sums)
        self.offer_slots(
            histogram, slot, slot + 1, &sums[0] if tag >> MISSING_LEFT_BIT & 1 else NULL
        )
        self.scan.flush()
        self.scan.tallies = tallies
        if finding.best.gain >= 0:
            self.locate(histogram, finding)
        return 0
