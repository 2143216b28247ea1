# A table of sums for groups of a node's rows, where the codes alone do not give their order.

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset


cdef class Buckets:
    cdef Growable table_memory, list_memory
    cdef double* table  # `width` sums for each bucket
    cdef size_t n_buckets, width
    cdef uint32_t* order  # the buckets that hold rows, as the scan is to take them
    cdef uint32_t* cut_codes  # what the tag says of the cut after each
    cdef size_t n_ordered

    def __init__(self):
        self.table_memory, self.list_memory = Growable(), Growable()

    cdef inline int begin(self, size_t n_buckets, size_t width) except -1 nogil:
        self.n_buckets, self.width = n_buckets, width
        self.table = <double*>self.table_memory.reserve(8 * n_buckets * width)
        self.order = <uint32_t*>self.list_memory.reserve(2 * 4 * n_buckets)
        self.cut_codes = self.order + n_buckets
        memset(self.table, 0, 8 * n_buckets * width)
        return 0

    cdef inline double* bucket(self, size_t i) noexcept nogil:
        return self.table + i * self.width


@cython.final
cdef class SparseBuckets(Buckets):
    """One for each key of the listed rows, and one for the common key, found by subtraction."""

    cdef size_t common

    cdef int group(self, uint32_t* keys, size_t n, uint32_t common, size_t width) except -1 nogil:
        """Replace the sorted keys by their buckets."""
        cdef size_t n_keys = 0, i = 0
        cdef bint has_common = False
        cdef uint32_t key
        self.begin(n + 1, width)
        while i < n or not has_common:
            key = keys[i] if has_common or i < n and keys[i] < common else common
            if key == common:
                self.common, has_common = n_keys, True
            while i < n and keys[i] == key:
                keys[i], i = n_keys, i + 1
            self.order[n_keys], self.cut_codes[n_keys] = n_keys, key
            n_keys += 1
        self.n_ordered = n_keys
        return 0

    cdef void complete(self, const double* totals, double least_sum) noexcept nogil:
        cdef double* common = self.bucket(self.common)
        cdef size_t i, q
        memcpy(common, totals, 8 * self.width)
        for i in range(self.n_ordered):
            for q in range(self.width if i != self.common else 0):
                common[q] -= self.bucket(i)[q]
        for q in range(self.width):
            common[q] = max(common[q], least_sum)
