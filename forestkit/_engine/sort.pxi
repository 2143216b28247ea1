# Orders a node's rows by their codes, without comparisons that branch.

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, uint32_t
from libc.string cimport memset

from forestkit._native.vector cimport LANES, bit_length, i32v, less_i32, splat_i32

cdef enum:
    INT_LANES = 2 * LANES
    POSITION_BITS = 7
    MAX_RANKED = 96  # beyond this, radix passes cost less
    MAX_DIGIT_BITS = 11

cdef struct KeyRange:
    uint32_t low, high

# Rows in stable order of their keys. Both arrays may be read a little past their end, where they
# hold other rows and keys.
cdef struct Sorted:
    uint32_t* keys
    uint32_t* rows


@cython.final
cdef class Sorter:
    cdef Arena arena
    cdef Sorted result, spare
    cdef uint32_t* ranks

    def __init__(self, size_t max_rows):
        cdef size_t stride = round_up(max_rows, 16) + 16
        self.arena = Arena()
        self.ranks = <uint32_t*>self.arena.take(4 * 5 * stride)
        self.result = Sorted(self.ranks + stride, self.ranks + 2 * stride)
        self.spare = Sorted(self.ranks + 3 * stride, self.ranks + 4 * stride)

    cdef inline Sorted sort(
        self, const uint32_t* keys, const uint32_t* rows, size_t n, KeyRange span
    ) noexcept nogil:
        """The result lasts until the next sort."""
        if n <= MAX_RANKED and span.high - span.low < 1u << (31 - POSITION_BITS):
            self.sort_by_rank(keys, rows, n, span.low)
        else:
            self.sort_by_radix(keys, rows, n, span)
        return self.result

    cdef inline void sort_by_rank(
        self, const uint32_t* keys, const uint32_t* rows, size_t n, uint32_t low
    ) noexcept nogil:
        """A key's place is the number of smaller ones, which vectors count for many at once."""
        cdef int32_t[MAX_RANKED + 32] unique
        cdef int32_t[MAX_RANKED + 32] ranks
        cdef Sorted result = self.result
        cdef i32v first, second, first_ranks, second_ranks, other
        cdef size_t i, j
        for i in range(n):
            unique[i] = (keys[i] - low) << POSITION_BITS | i
        (<i32v*>&unique[n])[0] = (<i32v*>&unique[n + INT_LANES])[0] = splat_i32(INT32_MAX)
        for i from 0 <= i < n by 2 * INT_LANES:
            first, second = (<i32v*>&unique[i])[0], (<i32v*>&unique[i + INT_LANES])[0]
            first_ranks = second_ranks = splat_i32(0)
            for j in range(n):
                other = splat_i32(unique[j])
                first_ranks -= less_i32(other, first)
                second_ranks -= less_i32(other, second)
            (<i32v*>&ranks[i])[0], (<i32v*>&ranks[i + INT_LANES])[0] = first_ranks, second_ranks
        for i in range(n):
            result.keys[ranks[i]], result.rows[ranks[i]] = keys[i], rows[i]

    cdef void sort_by_radix(
        self, const uint32_t* keys, const uint32_t* rows, size_t n, KeyRange span
    ) noexcept nogil:
        cdef uint32_t[1 << MAX_DIGIT_BITS] starts
        cdef int key_bits = bit_length((span.high - span.low) | 1)
        # Each pass also walks its counters, so few rows get short digits.
        cdef int digit_bits = min(bit_length(n) + 1, <int>MAX_DIGIT_BITS)
        cdef int n_passes = (key_bits + digit_bits - 1) // digit_bits, shift
        digit_bits = (key_bits + n_passes - 1) // n_passes
        cdef uint32_t mask = (1u << digit_bits) - 1, reached
        cdef uint32_t* ranks = self.ranks
        cdef Sorted target
        cdef size_t i, digit, place
        for shift from 0 <= shift < key_bits by digit_bits:
            target, self.spare = self.spare, self.result
            memset(starts, 0, 4 * (mask + 1))
            # Ranks within each digit are noted here, so that the scatter does not wait on counters.
            for i in range(n):
                digit = (keys[i] - span.low) >> shift & mask
                ranks[i], starts[digit] = starts[digit], starts[digit] + 1
            reached = 0
            for digit in range(min(mask, (span.high - span.low) >> shift) + 1):
                starts[digit], reached = reached, reached + starts[digit]
            for i in range(n):
                place = starts[(keys[i] - span.low) >> shift & mask] + ranks[i]
                target.keys[place], target.rows[place] = keys[i], rows[i]
            self.result, keys, rows = target, target.keys, target.rows
