# Orders a node's rows by their codes, without comparisons that branch.

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, uint32_t, uint64_t
from libc.string cimport memset

from forestkit._native.vector cimport LANES, bit_length, i32v, less_i32, splat_i32

cdef enum:
    INT_LANES = 2 * LANES
    POSITION_BITS = 7
    MAX_RANKED = 96  # beyond this, radix passes cost less
    MAX_DIGIT_BITS = 11


cdef inline uint32_t key_of(uint64_t item) noexcept nogil:
    return item >> 32


cdef inline size_t position_of(uint64_t item) noexcept nogil:
    return <uint32_t>item


@cython.final
cdef class Sorter:
    cdef Arena arena
    cdef uint64_t* items
    cdef uint64_t* spare

    def __init__(self, size_t max_rows):
        self.arena = Arena()
        self.items = <uint64_t*>self.arena.take(8 * max_rows)
        self.spare = <uint64_t*>self.arena.take(8 * max_rows)

    cdef inline const uint64_t* sort(
        self, const uint32_t* keys, size_t n, uint32_t low, uint32_t high
    ) noexcept nogil:
        """Items that hold a key and its position, in stable order. Keys lie in [low, high]."""
        if n <= MAX_RANKED and high - low < 1u << (31 - POSITION_BITS):
            self.sort_by_rank(keys, n, low)
        else:
            self.sort_by_radix(keys, n, low, high)
        return self.items

    cdef inline void sort_by_rank(self, const uint32_t* keys, size_t n, uint32_t low) noexcept nogil:
        """A key's place is the number of smaller ones, which vectors count for many at once."""
        cdef int32_t[MAX_RANKED + 32] unique
        cdef int32_t[MAX_RANKED + 32] ranks
        cdef uint64_t* items = self.items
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
            items[ranks[i]] = <uint64_t>keys[i] << 32 | i

    cdef void sort_by_radix(
        self, const uint32_t* keys, size_t n, uint32_t low, uint32_t high
    ) noexcept nogil:
        cdef uint32_t[1 << MAX_DIGIT_BITS] starts
        cdef int key_bits = bit_length((high - low) | 1)
        # Each pass also walks its counters, so few rows get short digits.
        cdef int digit_bits = min(bit_length(n) + 1, <int>MAX_DIGIT_BITS)
        cdef int n_passes = (key_bits + digit_bits - 1) // digit_bits, shift = 0
        digit_bits = (key_bits + n_passes - 1) // n_passes
        cdef uint32_t mask = (1u << digit_bits) - 1, reached
        cdef uint64_t* source = self.spare
        cdef uint64_t* target = self.items
        cdef size_t i, digit
        while shift < key_bits:
            memset(starts, 0, 4 * (mask + 1))
            for i in range(n):
                starts[(keys[i] - low) >> shift & mask] += 1
            reached = 0
            for digit in range(min(mask, (high - low) >> shift) + 1):
                starts[digit], reached = reached, reached + starts[digit]
            if shift == 0:
                for i in range(n):
                    digit = (keys[i] - low) & mask
                    target[starts[digit]] = <uint64_t>keys[i] << 32 | i
                    starts[digit] += 1
            else:
                source, target = target, source
                for i in range(n):
                    digit = (key_of(source[i]) - low) >> shift & mask
                    target[starts[digit]] = source[i]
                    starts[digit] += 1
            shift += digit_bits
        self.items, self.spare = target, source
