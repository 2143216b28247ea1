# The one scan. It alone knows minimum sizes, the direction of missing values, constraints and ties.
#
# Bucketers offer running sums, one slot for each cut, of any number of features in a row. A
# compiled criterion scores them where they lie, a block at a time, and only a block that might hold
# a new best is checked against the limits. A NumPy criterion is costly to call, so the allowed cuts
# of many nodes first gather in a backlog.

import numpy as np

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, uint64_t

from forestkit._native.vector cimport (
    LANES, as_bits, at_most, compress, f64v, first_lanes, from_bits, lane, less, load, lowest_bit,
    mask_bits, maximum, minimum, popcount, select, splat, store, u64v,
)
from forestkit.criteria.kernel cimport FK_IGNORES_RIGHT, FK_PADDING, fk_sums

cdef enum:
    BLOCK = 256
    CUT_STRIDE = BLOCK + 8  # an odd number of cache lines, so that rows do not compete for sets

# For an ordered criterion, these stand in place of the statistics.
cdef enum:
    CUT_GAIN = FIRST_STATISTIC
    LEFT_VALUE, RIGHT_VALUE, ORDERED_WIDTH

cdef struct Cuts:
    double* sums  # of the rows up to each cut: quantity q of slot i is sums[q * stride + i]
    uint64_t* tags
    size_t stride
    # A slot with a count of zero is no cut. With this, neither is one that repeats the one before.
    bint has_repeats

cdef struct Block:
    size_t n, left_stride
    const double* left
    const double* right
    const uint64_t* tags
    uint64_t flag  # belongs in each tag
    double* gains
    double* left_values
    double* right_values
    const double* counts  # NULL where every candidate is allowed
    double least_count, most_count
    bint has_repeats

# The candidates of one node.
cdef struct Stretch:
    const Node* node
    Candidate* best
    size_t start

cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]


@cython.final
cdef class Scan:
    cdef char[CACHE_LINE] _before  # keeps other threads' writes out of its cache lines
    cdef Scorer scorer
    cdef Arena arena
    cdef object monotone_array
    cdef const int8_t* monotone
    cdef double min_count, min_weight, least_sum
    cdef double least_present  # rows beside the missing on the left; alone, they repeat a cut
    cdef size_t n_outputs, block_size, stride
    cdef const size_t* output_starts
    cdef Block staged
    cdef bint fills_right, clips
    # The node in hand.
    cdef Stretch current
    cdef size_t width
    cdef double* totals
    # Without stretches, there is no backlog.
    cdef Block backlog
    cdef Stretch* stretches
    cdef size_t n_stretches
    # Unless NULL, no candidate is chosen: each adds its gain here, at its number, which is
    # n_numbers higher with missing rows on the left.
    cdef double* tallies
    cdef const size_t* first_numbers  # of each feature's cuts
    cdef size_t n_numbers
    cdef char[CACHE_LINE] _after

    def __init__(self, Scorer scorer, limits, size_t max_width):
        self.scorer, self.arena = scorer, Arena()
        self.monotone_array = limits.monotone
        self.monotone = <int8_t*>address(limits.monotone, np.int8)
        self.min_count, self.min_weight = limits.min_samples_leaf, DBL_MIN
        self.least_sum, self.n_outputs, self.least_present = -INFINITY, 1, 1
        self.totals = <double*>self.arena.take(8 * max_width)
        self.block_size = BLOCK if max_width <= 8 else BLOCK // 4
        self.stride = self.block_size + FK_PADDING
        if scorer.in_numpy and not scorer.is_ordered:
            self.stride += round_up(32768 // max_width, 16)
            self.backlog = self.new_block(max_width)
            self.stretches = <Stretch*>self.arena.take((self.stride + 1) * sizeof(Stretch))
        self.fills_right = not scorer.is_ordered and (
            self.monotone != NULL or not scorer.table.flags & FK_IGNORES_RIGHT
        )
        self.clips = limits.clips_to_bounds
        self.staged = self.new_block(max_width)

    cdef Block new_block(self, size_t width) except *:
        cdef size_t stride = self.stride
        cdef double* left = <double*>self.arena.take(8 * stride * (2 * width + 4))
        cdef double* rest = left + 2 * width * stride
        return Block(
            0, stride, left, left + width * stride, <uint64_t*>rest, 0, rest + stride,
            rest + 2 * stride, rest + 3 * stride, NULL, 0, 0, False,
        )

    cdef inline int open(
        self, const Node* node, Candidate* best, const double* totals, size_t width
    ) except -1 nogil:
        """Start on a node. Its best candidate is final after the next flush."""
        cdef size_t q
        if width != self.width:
            self.flush()
        self.current, self.width = Stretch(node, best, 0), width
        for q in range(width):
            self.totals[q] = totals[q]
        return 0

    cdef int offer(
        self, const Cuts* cuts, size_t n, const double* missing_left=NULL
    ) except -1 nogil:
        """Offer n slots. Missing rows lie right of each, unless their sums are given to move."""
        cdef size_t start
        cdef Block block
        for start from 0 <= start < n by self.block_size:
            block = self.stage(cuts, start, min(self.block_size, n - start), missing_left)
            if self.stretches != NULL:
                self.defer(&block)
                continue
            if not self.scorer.is_ordered:
                self.score(&block)
            if self.may_improve(&block):
                if self.monotone != NULL and not self.scorer.is_ordered:
                    self.evaluate(&block)
                self.choose(&block, &self.current, block.n)
        return 0

    cdef inline Block stage(
        self, const Cuts* cuts, size_t start, size_t n, const double* missing
    ) noexcept nogil:
        """Lay out both sides of some cuts."""
        cdef Block block = self.staged
        cdef const double* sums
        cdef double* side
        cdef f64v amount, least_sum = splat(self.least_sum)
        cdef size_t q, i
        block.n, block.tags, block.counts = n, cuts.tags + start, cuts.sums + start
        block.least_count, block.most_count = self.min_count, self.totals[COUNT] - self.min_count
        block.has_repeats = cuts.has_repeats
        if missing == NULL:
            block.left, block.left_stride = cuts.sums + start, cuts.stride
        else:
            block.flag = <uint64_t>1 << MISSING_LEFT_BIT
            block.least_count = max(block.least_count - missing[COUNT], self.least_present)
            block.most_count -= missing[COUNT]
            for q in range(WEIGHT, self.width):
                sums, side = block.counts + q * cuts.stride, <double*>block.left + q * self.stride
                amount = splat(missing[q])
                for i from 0 <= i < n by LANES:
                    store(side + i, load(sums + i) + amount)
        if self.scorer.is_ordered:
            block.gains = cuts.sums + start + CUT_GAIN * cuts.stride
            block.left_values = cuts.sums + start + LEFT_VALUE * cuts.stride
            block.right_values = cuts.sums + start + RIGHT_VALUE * cuts.stride
        for q in range(WEIGHT, self.width if self.fills_right else 0):
            sums, side = block.left + q * block.left_stride, <double*>block.right + q * self.stride
            amount = splat(self.totals[q])
            for i from 0 <= i < n by LANES:
                store(side + i, maximum(least_sum, amount - load(sums + i)))
        return block

    cdef inline u64v allowed(self, const Block* block, size_t i) noexcept nogil:
        """Which of a vector of cuts leave enough on both sides."""
        cdef f64v count = load(block.counts + i), min_weight = splat(self.min_weight)
        cdef f64v weight = load(block.left + WEIGHT * block.left_stride + i)
        cdef u64v mask = (
            at_most(splat(block.least_count), count) & at_most(count, splat(block.most_count))
            & at_most(min_weight, minimum(weight, self.totals[WEIGHT] - weight))
        )
        if block.has_repeats:
            mask &= less(load(block.counts + i - 1), count)
        return mask

    cdef int defer(self, const Block* block) except -1 nogil:
        cdef Block* backlog = &self.backlog
        cdef size_t i, q, at
        cdef unsigned kept
        if backlog.n + block.n + FK_PADDING > self.stride:
            self.flush()
        cdef size_t first = backlog.n
        for i from 0 <= i < block.n by LANES:
            kept = mask_bits(self.allowed(block, i)) & first_lanes(block.n - i)
            store(
                <uint64_t*>backlog.tags + backlog.n,
                compress(from_bits(as_bits(load(block.tags + i)) | block.flag), kept),
            )
            for q in range(WEIGHT, self.width):
                at = q * self.stride + backlog.n
                store(
                    <double*>backlog.left + at,
                    compress(load(block.left + q * block.left_stride + i), kept),
                )
                store(
                    <double*>backlog.right + at,
                    compress(load(block.right + q * self.stride + i), kept),
                )
            backlog.n += popcount(kept)
        if backlog.n > first:
            self.stretches[self.n_stretches] = Stretch(self.current.node, self.current.best, first)
            self.n_stretches += 1
        return 0

    cdef inline int flush(self) except -1 nogil:
        """Score the backlog, and let each node keep its best candidate."""
        cdef size_t n_stretches = self.n_stretches, i
        cdef Block block
        if not n_stretches:
            return 0
        block, self.backlog.n, self.n_stretches = self.backlog, 0, 0
        self.score(&block)
        if self.monotone != NULL:
            self.evaluate(&block)
        self.stretches[n_stretches].start = block.n
        for i in range(n_stretches):
            self.choose(&block, &self.stretches[i], self.stretches[i + 1].start)
        return 0

    cdef inline int score(self, const Block* block) except -1 nogil:
        cdef size_t first = FIRST_STATISTIC, stop, read, output, i
        cdef fk_sums node, left, right
        for output in range(self.n_outputs):
            stop = self.output_starts[output + 1] if output + 1 < self.n_outputs else self.width
            read = min(stop, first + self.scorer.n_gain_statistics)
            node = view(self.totals, 1, 1, first, read)
            left = view(block.left, block.n, block.left_stride, first, read)
            right = view(block.right, block.n, self.stride, first, read)
            # Several outputs have no constraints, which frees left_values for their gains.
            self.scorer.gain(&node, &left, &right, block.left_values if output else block.gains)
            for i in range(block.n if output else 0):
                block.gains[i] += block.left_values[i]
            first = stop
        for i in range(block.n if self.n_outputs > 1 else 0):
            block.gains[i] /= self.n_outputs
        return 0

    cdef int evaluate(self, const Block* block) except -1 nogil:
        cdef fk_sums left = view(
            block.left, block.n, block.left_stride, FIRST_STATISTIC, self.width
        )
        cdef fk_sums right = view(block.right, block.n, self.stride, FIRST_STATISTIC, self.width)
        self.scorer.value(&left, block.left_values)
        return self.scorer.value(&right, block.right_values)

    cdef inline bint may_improve(self, const Block* block) noexcept nogil:
        if self.current.best.gain < 0:
            return True
        cdef f64v least = splat(least_tying_gain(self.current.best.gain))
        cdef f64v least_count = splat(block.least_count), most_count = splat(block.most_count)
        cdef f64v count
        cdef u64v all_lose = at_most(least, least)
        cdef size_t i
        for i from 0 <= i < block.n by LANES:
            count = load(block.counts + i)
            all_lose &= (
                less(load(block.gains + i), least)
                | less(count, least_count) | less(most_count, count)
            )
        return mask_bits(all_lose) != first_lanes(LANES)

    cdef void veto_violations(
        self, const Block* block, const Stretch* stretch, size_t stop
    ) noexcept nogil:
        cdef size_t i
        cdef int direction
        cdef double low, high
        for i in range(stretch.start, stop):
            direction = self.monotone[feature_of(block.tags[i])]
            low = block.left_values[i] if direction > 0 else block.right_values[i]
            high = block.right_values[i] if direction > 0 else block.left_values[i]
            if direction and not stretch.node.lower <= low <= high <= stretch.node.upper:
                block.gains[i] = -INFINITY

    cdef void clip_violations(
        self, const Block* block, const Stretch* stretch, size_t stop
    ) noexcept nogil:
        """Under a quadratic loss a value may instead be held at its bound, for a known price."""
        cdef double lower = stretch.node.lower, upper = stretch.node.upper
        cdef double left, right, whole, left_weight, right_weight
        cdef size_t i
        for i in range(stretch.start, stop):
            left, right = block.left_values[i], block.right_values[i]
            if lower <= min(left, right) and max(left, right) <= upper:
                continue
            left_weight = block.left[WEIGHT * block.left_stride + i]
            right_weight = block.right[WEIGHT * self.stride + i]
            whole = (left * left_weight + right * right_weight) / (left_weight + right_weight)
            block.left_values[i] = min(max(left, lower), upper)
            block.right_values[i] = min(max(right, lower), upper)
            left, right = left - block.left_values[i], right - block.right_values[i]
            whole -= min(max(whole, lower), upper)
            block.gains[i] -= (
                left_weight * (left * left - whole * whole)
                + right_weight * (right * right - whole * whole)
            )
            if block.left_values[i] == block.right_values[i] or whole != whole:
                block.gains[i] = -INFINITY

    cdef void tally(
        self, const Block* block, const double* gains, size_t start, size_t stop
    ) noexcept nogil:
        cdef double* tallies = self.tallies + (block.flag != 0) * self.n_numbers
        cdef size_t i
        cdef uint64_t tag
        if block.counts != NULL:
            # Straight from a histogram, where they lie in the order of their numbers.
            tallies += self.first_numbers[feature_of(block.tags[0])] + <uint32_t>block.tags[0]
            for i in range(stop):
                tallies[i] += max(gains[i], 0)
            return
        for i in range(start, stop):
            tag = block.tags[i]
            self.tallies[
                (tag >> MISSING_LEFT_BIT & 1) * self.n_numbers
                + self.first_numbers[feature_of(tag)] + <uint32_t>tag
            ] += max(gains[i], 0)

    cdef inline int choose(
        self, const Block* shared, const Stretch* stretch, size_t stop
    ) except -1 nogil:
        cdef Block block = shared[0]
        cdef Candidate* best = stretch.best
        cdef double* masked = self.staged.gains
        cdef f64v infinity = splat(INFINITY), tops = -infinity, gain
        cdef u64v every = less(tops, infinity), valid = every, counts
        cdef double top = -INFINITY
        cdef size_t i, at
        cdef unsigned tying
        if self.monotone != NULL:
            if self.clips:
                self.clip_violations(shared, stretch, stop)
            self.veto_violations(shared, stretch, stop)
        for i from stretch.start <= i < stop by LANES:
            counts = self.allowed(&block, i) if block.counts != NULL else every
            if stop - i < LANES:
                counts &= less(load(LANE_NUMBERS), splat(<Py_ssize_t>(stop - i)))
            gain = select(counts, load(block.gains + i), -infinity)
            valid &= less(gain, infinity)
            tops = maximum(tops, gain)
            store(masked + i, gain)
        if mask_bits(valid) != first_lanes(LANES):
            self.scorer.reject_gain()
        if self.tallies != NULL:
            self.tally(shared, masked, stretch.start, stop)
            return 0
        for i in range(LANES):
            top = max(top, lane(tops, i))
        if top < 0 or level_of(top) < level_of(best.gain):
            return 0
        tops = splat(least_tying_gain(top))
        for i from stretch.start <= i < stop by LANES:
            tying = mask_bits(at_most(tops, load(masked + i)))
            while tying:
                at = i + lowest_bit(tying)
                tying &= tying - 1
                if beats(block.gains[at], block.tags[at] | block.flag, best, stretch.node.key):
                    best[0] = Candidate(
                        block.gains[at], block.tags[at] | block.flag,
                        block.left[WEIGHT * block.left_stride + at], block.left_values[at],
                        block.right_values[at],
                    )
        return 0


cdef inline fk_sums view(
    const double* sums, size_t n, size_t stride, size_t first, size_t stop
) noexcept nogil:
    return fk_sums(n, stop - first, stride, sums + WEIGHT * stride, sums + first * stride)
