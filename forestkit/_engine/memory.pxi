# Working memory, freed with its owner.

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from forestkit._native.vector cimport prefetch

cnp.import_array()

cdef enum:
    CACHE_LINE = 64

cdef cnp.dtype FLOAT64 = np.dtype(np.float64), INT32 = np.dtype(np.int32)
cdef cnp.dtype UINT32 = np.dtype(np.uint32)


cdef inline size_t round_up(size_t n, size_t multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple


cdef inline void prefetch_lines(const void* start, size_t n_bytes) noexcept nogil:
    """Lines that another core wrote arrive together, instead of one after the other."""
    cdef size_t offset
    for offset from 0 <= offset < n_bytes + CACHE_LINE - 1 by CACHE_LINE:
        prefetch(<const char*>start + offset)


cdef cnp.ndarray copy_out(const void* data, size_t n, cnp.dtype dtype):
    cdef cnp.ndarray array = np.empty(n, dtype)
    memcpy(cnp.PyArray_DATA(array), data, cnp.PyArray_NBYTES(array))
    return array


cdef void* address(cnp.ndarray array, dtype) except? NULL:
    """The start of a contiguous array of that type, or NULL for None."""
    if array is None:
        return NULL
    if not cnp.PyArray_ISCARRAY_RO(array) or (<object>cnp.PyArray_DESCR(array)).type is not dtype:
        raise TypeError(f"The engine needs a contiguous {dtype} array, got {array.dtype}.")
    return cnp.PyArray_DATA(array)


cdef class Arena:
    """Hands out zeroed memory that starts on a cache line, with a spare one behind it.

    The spare line lets vector loops run past the end. NumPy asks for huge pages on our behalf.
    """

    cdef list arrays

    def __cinit__(self):
        self.arrays = []

    cdef void* take(self, size_t n_bytes) except NULL nogil:
        with gil:
            array = np.zeros(n_bytes + 2 * CACHE_LINE, np.uint8)
            self.arrays.append(array)
            return <void*>round_up(<uintptr_t>cnp.PyArray_DATA(array), CACHE_LINE)


cdef class Pool:
    """Blocks of one size, for reuse. A block is zeroed only when it is new."""

    cdef Arena arena
    cdef size_t block_bytes, batch
    cdef void** spare

    def __cinit__(self, size_t block_bytes):
        self.arena = Arena()
        self.block_bytes = round_up(block_bytes, CACHE_LINE)
        self.batch = max(1, 65536 // self.block_bytes)

    cdef void* take(self) except NULL nogil:
        cdef char* fresh
        cdef size_t i
        if self.spare == NULL:
            fresh = <char*>self.arena.take(self.batch * self.block_bytes)
            for i in range(self.batch):
                self.give(fresh + i * self.block_bytes)
        cdef void** block = self.spare
        self.spare = <void**>block[0]
        return block

    cdef inline void give(self, void* block) noexcept nogil:
        (<void**>block)[0] = self.spare
        self.spare = <void**>block


cdef class Growable:
    """Memory that keeps its contents when it grows, though not its address."""

    cdef void* data
    cdef size_t n_bytes

    def __dealloc__(self):
        free(self.data)

    cdef void* reserve(self, size_t n_bytes) except NULL nogil:
        cdef void* moved
        if n_bytes > self.n_bytes:
            moved = realloc(self.data, 2 * n_bytes)
            if moved == NULL:
                with gil:
                    raise MemoryError
            self.data, self.n_bytes = moved, 2 * n_bytes
        return self.data
