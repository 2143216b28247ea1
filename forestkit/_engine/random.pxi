# Random numbers as functions of a key and a position, so no order of work can change them.

import numpy as np

from libc.stdint cimport uint64_t

# What a node draws numbers for.
cdef enum Purpose:
    CHILD, FEATURE, TIE, THRESHOLD, TREE_FEATURE


cpdef inline uint64_t derive_key(uint64_t key, uint64_t position) noexcept nogil:
    """The SplitMix64 sequence of `key`, at `position`."""
    cdef uint64_t z = key + (position + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint64_t draw(uint64_t key, Purpose purpose, uint64_t position) noexcept nogil:
    return derive_key(key, <uint64_t>purpose << 32 | position)


cdef inline double to_unit_interval(uint64_t bits) noexcept nogil:
    return <long long>(bits >> 11) * (1.0 / 9007199254740992.0)


def uniform(uint64_t key, size_t n):
    """The first n numbers of `key`, in [0, 1)."""
    numbers = np.empty(n)
    cdef double[::1] view = numbers
    cdef size_t i
    with nogil:
        for i in range(n):
            view[i] = to_unit_interval(derive_key(key, i))
    return numbers


def count_draws(uint64_t key, size_t n_draws, Py_ssize_t n):
    """How often each of n things comes up, in so many draws with replacement."""
    counts = np.zeros(n)
    cdef double[::1] view = counts
    cdef size_t i
    with nogil:
        for i in range(n_draws):
            view[<Py_ssize_t>(to_unit_interval(derive_key(key, i)) * n)] += 1
    return counts
