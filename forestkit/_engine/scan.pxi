# The one scan. It alone knows minimum sizes, the direction of missing values, constraints and ties.
#
# Bucketers offer running sums, one slot for each cut. The allowed ones are packed into a block,
# whatever feature they belong to, and the criterion scores the block in one call. A NumPy
# criterion gets larger blocks, which hold the candidates of many nodes.

import numpy as np

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, uint64_t
from libc.string cimport memcpy

from forestkit._native.vector cimport (
    LANES, as_bits, at_most, compress, f64v, first_lanes, from_bits, lane, less, load, lowest_bit,
    mask_bits, maximum, popcount, select, splat, store, u64v,
)
from forestkit.criteria.kernel cimport FK_PADDING, fk_sums

# For an ordered criterion, these stand in place of the statistics.
cdef enum:
    CUT_GAIN = FIRST_STATISTIC
    LEFT_VALUE, RIGHT_VALUE, ORDERED_WIDTH

cdef struct Cuts:
    double* sums  # of the rows up to each cut: quantity q of slot i is sums[q * stride + i]
    uint64_t* tags
    size_t stride
    bint has_repeats  # whether a slot may add no row to the one before, which is then readable

# The candidates of one node in the block.
cdef struct Stretch:
    const Node* node
    Candidate* best
    size_t start

cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]


@cython.final
cdef class Scan:
    cdef Scorer scorer
    cdef Arena arena
    cdef object monotone_array
    cdef const int8_t* monotone
    cdef double min_count, min_weight, least_sum
    cdef size_t n_outputs
    cdef const size_t* output_starts
    cdef size_t width
    cdef double* totals
    cdef double* nothing
    cdef size_t capacity, stride, n_candidates, n_stretches
    cdef Stretch* stretches
    cdef uint64_t* tags
    cdef double* left
    cdef double* right
    cdef double* gains
    cdef double* left_values
    cdef double* right_values

    def __init__(self, Scorer scorer, limits, size_t max_width):
        self.scorer, self.arena = scorer, Arena()
        self.monotone_array = limits.monotone
        self.monotone = <int8_t*>address(limits.monotone, np.int8)
        self.min_count, self.min_weight = limits.min_samples_leaf, DBL_MIN
        self.least_sum, self.n_outputs = -INFINITY, 1
        self.capacity = 256 if max_width <= 8 else 128
        if scorer.in_numpy:
            self.capacity = round_up(max(self.capacity, 32768 // max_width), 128)
        # An odd number of cache lines, so that the quantities do not compete for cache sets.
        self.stride = self.capacity + FK_PADDING
        self.stretches = <Stretch*>self.arena.take((self.capacity + 2) * sizeof(Stretch))
        self.totals = <double*>self.arena.take(8 * max_width)
        self.nothing = <double*>self.arena.take(8 * max_width)
        self.left = <double*>self.arena.take(8 * self.stride * (2 * max_width + 4))
        self.right = self.left + max_width * self.stride
        self.gains = self.right + max_width * self.stride
        self.left_values = self.gains + self.stride
        self.right_values = self.left_values + self.stride
        self.tags = <uint64_t*>(self.right_values + self.stride)

    cdef int open(
        self, const Node* node, Candidate* best, const double* totals, size_t width
    ) except -1 nogil:
        """Start on a node. Its best candidate is final after the next flush."""
        cdef size_t q
        if not self.scorer.in_numpy or width != self.width:
            self.flush()
        if self.n_stretches and self.stretches[self.n_stretches - 1].start == self.n_candidates:
            self.n_stretches -= 1
        self.stretches[self.n_stretches] = Stretch(node, best, self.n_candidates)
        self.n_stretches += 1
        self.width = width
        for q in range(width):
            self.totals[q] = totals[q]
        return 0

    cdef inline int offer(self, const Cuts* cuts, size_t start, size_t stop) except -1 nogil:
        """Offer cuts that leave any missing rows on the right."""
        return self.offer_with(cuts, start, stop, self.nothing, 0)

    cdef inline int offer_missing_left(
        self, const Cuts* cuts, size_t start, size_t stop, const double* missing
    ) except -1 nogil:
        """Offer one feature's cuts again, with the sums of its missing rows on the left."""
        return self.offer_with(cuts, start, stop, missing, <uint64_t>1 << MISSING_LEFT_BIT)

    cdef int offer_with(
        self, const Cuts* cuts, size_t start, size_t stop, const double* extra, uint64_t flag
    ) except -1 nogil:
        cdef size_t end
        while start < stop:
            if self.capacity - self.n_candidates < 32:
                self.flush()
            end = min(stop, start + (self.capacity - self.n_candidates) // LANES * LANES)
            if self.width == 3:
                self.admit(cuts, start, end, extra, flag, 3)
            elif self.width == 4:
                self.admit(cuts, start, end, extra, flag, 4)
            else:
                self.admit(cuts, start, end, extra, flag, self.width)
            start = end
        return 0

    cdef inline void admit(
        self, const Cuts* cuts, size_t start, size_t stop, const double* extra, uint64_t flag,
        size_t width,
    ) noexcept nogil:
        """Append to the block the cuts that leave enough on both sides."""
        cdef const double* sums = cuts.sums
        cdef const uint64_t* cut_tags = cuts.tags
        cdef const double* totals = self.totals
        cdef double* left = self.left
        cdef double* right = self.right
        cdef uint64_t* tags = self.tags
        cdef size_t cut_stride = cuts.stride, stride = self.stride, n = self.n_candidates, i, q
        cdef f64v least_count = splat(self.min_count - extra[COUNT])
        cdef f64v most_count = splat(totals[COUNT] - self.min_count - extra[COUNT])
        cdef f64v min_weight = splat(self.min_weight), least_sum = splat(self.least_sum)
        cdef f64v count, side
        cdef u64v allowed
        cdef unsigned kept
        cdef bint has_repeats = cuts.has_repeats
        for i from start <= i < stop by LANES:
            count = load(sums + i)
            side = load(sums + cut_stride + i) + extra[WEIGHT]
            allowed = (
                at_most(least_count, count) & at_most(count, most_count)
                & at_most(min_weight, side) & at_most(min_weight, totals[WEIGHT] - side)
            )
            if has_repeats:
                allowed &= less(load(sums + i - 1), count)
            kept = mask_bits(allowed) & first_lanes(stop - i)
            store(tags + n, compress(from_bits(as_bits(load(cut_tags + i)) | flag), kept))
            for q in range(WEIGHT, width):
                side = compress(load(sums + q * cut_stride + i) + extra[q], kept)
                store(left + q * stride + n, side)
                store(right + q * stride + n, maximum(least_sum, totals[q] - side))
            n += popcount(kept)
        self.n_candidates = n

    cdef int flush(self) except -1 nogil:
        """Score the block, and let each node keep its best candidate."""
        cdef size_t i
        if self.n_candidates:
            self.score()
            self.stretches[self.n_stretches].start = self.n_candidates
            for i in range(self.n_stretches):
                self.choose(&self.stretches[i], self.stretches[i + 1].start)
            self.stretches[0] = self.stretches[self.n_stretches - 1]
            self.stretches[0].start, self.n_stretches, self.n_candidates = 0, 1, 0
        return 0

    cdef inline fk_sums view(
        self, const double* sums, size_t n, size_t stride, size_t first, size_t stop
    ) noexcept nogil:
        return fk_sums(n, stop - first, stride, sums + WEIGHT * stride, sums + first * stride)

    cdef inline int score(self) except -1 nogil:
        cdef size_t n = self.n_candidates, output, first, stop, i
        cdef fk_sums node, left, right
        if self.scorer.is_ordered:
            memcpy(self.gains, self.left + CUT_GAIN * self.stride, 8 * n)
            memcpy(self.left_values, self.left + LEFT_VALUE * self.stride, 8 * n)
            memcpy(self.right_values, self.left + RIGHT_VALUE * self.stride, 8 * n)
            return 0
        first = FIRST_STATISTIC
        for output in range(self.n_outputs):
            stop = self.output_starts[output + 1] if output + 1 < self.n_outputs else self.width
            node = self.view(self.totals, 1, 1, first, stop)
            left = self.view(self.left, n, self.stride, first, stop)
            right = self.view(self.right, n, self.stride, first, stop)
            # Several outputs have no constraints, which frees left_values for their gains.
            self.scorer.gain(&node, &left, &right, self.left_values if output else self.gains)
            if output:
                for i in range(n):
                    self.gains[i] += self.left_values[i]
            first = stop
        for i in range(n if self.n_outputs > 1 else 0):
            self.gains[i] /= self.n_outputs
        if self.monotone != NULL:
            self.scorer.value(&left, self.left_values)
            self.scorer.value(&right, self.right_values)
        return 0

    cdef void veto_violations(self, const Stretch* stretch, size_t stop) noexcept nogil:
        cdef size_t i
        cdef int direction
        cdef double low, high
        for i in range(stretch.start, stop):
            direction = self.monotone[feature_of(self.tags[i])]
            low = self.left_values[i] if direction > 0 else self.right_values[i]
            high = self.right_values[i] if direction > 0 else self.left_values[i]
            if direction and not stretch.node.lower <= low <= high <= stretch.node.upper:
                self.gains[i] = -INFINITY

    cdef inline int choose(self, const Stretch* stretch, size_t stop) except -1 nogil:
        cdef const double* gains = self.gains
        cdef Candidate* best = stretch.best
        cdef f64v infinity = splat(INFINITY), tops = -infinity, gain
        cdef u64v valid = less(tops, infinity)
        cdef double top = -INFINITY
        cdef size_t i, at
        cdef unsigned tying
        if self.monotone != NULL:
            self.veto_violations(stretch, stop)
        for i from stretch.start <= i < stop by LANES:
            gain = load(gains + i)
            if stop - i < LANES:
                gain = select(less(load(LANE_NUMBERS), splat(stop - i)), gain, -infinity)
            valid &= less(gain, infinity)
            tops = maximum(tops, gain)
        if mask_bits(valid) != first_lanes(LANES):
            self.scorer.reject_gain()
        for i in range(LANES):
            top = max(top, lane(tops, i))
        if top < 0 or level_of(top) < level_of(best.gain):
            return 0
        tops = splat(least_tying_gain(top))
        for i from stretch.start <= i < stop by LANES:
            tying = mask_bits(at_most(tops, load(gains + i))) & first_lanes(stop - i)
            while tying:
                at = i + lowest_bit(tying)
                tying &= tying - 1
                if beats(gains[at], self.tags[at], best, stretch.node.key):
                    best[0] = Candidate(
                        gains[at], self.tags[at], self.left[WEIGHT * self.stride + at],
                        self.left_values[at], self.right_values[at],
                    )
        return 0
