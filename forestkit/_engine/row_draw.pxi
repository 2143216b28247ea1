# Which rows take part in a round of boosting. A row's position decides its draw.

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport uint8_t, uint32_t, uint64_t


cdef inline uint32_t row_lot(uint64_t key, uint32_t row) noexcept nogil:
    """31 random bits, by 32-bit steps that vectorise."""
    cdef uint32_t z = row * 0x9E3779B9U + <uint32_t>key
    z = (z ^ z >> 16) * 0x85EBCA6BU + <uint32_t>(key >> 32)
    z = (z ^ z >> 13) * 0xC2B2AE35U
    return (z ^ z >> 16) >> 1


def draw_rows(uint64_t key, double chance, size_t n_rows, uint32_t first=0):
    """A mask in which each row is set with that chance. The rows' positions begin at `first`."""
    mask = np.empty(n_rows, np.bool_)
    cdef uint8_t* marks = <uint8_t*>address(mask, np.bool_)
    cdef uint32_t limit = <uint32_t>(chance * 2147483648.0), row
    with nogil:
        for row in range(<uint32_t>n_rows):
            marks[row] = row_lot(key, first + row) < limit
    return mask


def favour_steep_rows(
    mask, const double[::1] sizes, double cutoff, double factor, double[:, ::1] descent,
    double[:, ::1] curvature,
):
    """Mark the rows whose size is beyond the cutoff, and scale the others' statistics."""
    cdef uint8_t* marks = <uint8_t*>address(mask, np.bool_)
    cdef size_t n_rows = sizes.shape[0], k, i
    cdef const double* size = &sizes[0]
    cdef double* descents
    cdef double* curvatures
    cdef double scale
    with nogil:
        for i in range(n_rows):
            marks[i] |= fabs(size[i]) > cutoff
        for k in range(<size_t>descent.shape[0]):
            descents, curvatures = &descent[k, 0], &curvature[k, 0]
            for i in range(n_rows):
                scale = 1 + (factor - 1) * <int>(fabs(size[i]) <= cutoff)
                curvatures[i] *= scale
                descents[i] *= scale
