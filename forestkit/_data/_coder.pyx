# build: each instruction set
"""Turns feature values into codes: order-preserving unsigned integers."""

import numpy as np

cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint16_t, uint32_t

from forestkit._native.search cimport count_below, midpoint, read_column

cnp.import_array()

cdef enum:
    TILE_ROWS = 256
    TRANSPOSED_ROWS = 64
    LEAST_BINS = 12
    FINEST = 16  # beyond those, bins are at most so many times finer than a dense feature's

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t


def transpose(const floating[:, :] X):
    """A contiguous copy of each column. NumPy's would fetch a row's cache line for each."""
    cdef Py_ssize_t n_rows = X.shape[0], start, i, j
    result = np.empty((X.shape[1], n_rows), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] columns = result
    with nogil:
        for start from 0 <= start < n_rows by TRANSPOSED_ROWS:
            for j in range(X.shape[1]):
                for i in range(start, min(start + TRANSPOSED_ROWS, n_rows)):
                    columns[j, i] = X[i, j]
    return result


cdef size_t merge_equal(
    const floating* column, const double* weights, size_t n, double* values, double* masses
) noexcept nogil:
    """The distinct values of a sorted column, NaN aside, and the weight of each."""
    cdef size_t i, n_values = 0
    cdef double reached = 0
    while n and column[n - 1] != column[n - 1]:
        n -= 1
    for i in range(n):
        reached = <Py_ssize_t>i + 1 if weights == NULL else reached + weights[i]
        values[n_values], masses[n_values] = column[i] + 0.0, reached
        n_values += i + 1 == n or column[i] != column[i + 1]
    for i in range(n_values, 1, -1):
        masses[i - 1] -= masses[i - 2]
    return n_values


cdef double fair_share(const double* masses, size_t n, size_t max_bins) noexcept nogil:
    """The mass of a bin, once each value that is heavier than that has had a bin to itself."""
    cdef double share = INFINITY, light
    cdef size_t i, n_heavy, known_heavy = n
    while True:
        light, n_heavy = 0, 0
        for i in range(n):
            light += masses[i] if masses[i] < share else 0
            n_heavy += masses[i] >= share
        if n_heavy == known_heavy or n_heavy >= max_bins or light == 0:
            return share
        share, known_heavy = min(share, light / (max_bins - n_heavy)), n_heavy


cdef size_t bins_for(const double* masses, size_t n, size_t max_bins) noexcept nogil:
    """Fewer where one value has nearly all the mass, so that histograms follow the non-zeros."""
    cdef double total = 0, heaviest = 0
    cdef size_t i
    for i in range(n):
        total, heaviest = total + masses[i], max(heaviest, masses[i])
    return min(max_bins, LEAST_BINS + <size_t>(FINEST * max_bins * (1.0000001 - heaviest / total)))


cdef size_t place_edges(
    double* values, const double* masses, size_t n, size_t max_bins
) noexcept nogil:
    """Overwrite distinct values with the upper edges of bins of about equal mass."""
    cdef double share = fair_share(masses, n, max_bins) if n > max_bins else 0
    cdef double remaining = share * max_bins, target = share, filled = 0
    cdef size_t i, n_edges = 0
    cdef bint beside_heavy
    for i in range(n - 1):
        filled += min(masses[i], share)
        # A common value is kept apart from its neighbours, while bins can be spared for that.
        beside_heavy = max(masses[i], masses[i + 1]) >= share and target <= 1.5 * share
        if beside_heavy or filled + min(masses[i + 1], share) / 2 > target * (1 + 1e-9):
            if n_edges + 1 == max_bins:
                break
            values[n_edges] = midpoint(values[i], values[i + 1])
            n_edges += 1
            remaining -= filled
            target, filled = remaining / (max_bins - n_edges), 0
    values[n_edges] = INFINITY
    return n_edges + 1


cdef size_t bound_codes(
    const floating* column, const double* weights, size_t n, size_t max_bins, double* bounds,
    double* masses,
) noexcept nogil:
    cdef size_t n_codes = merge_equal(column, weights, n, bounds, masses)
    if n_codes == 0:
        bounds[0] = INFINITY
        return 1
    if max_bins:
        return place_edges(bounds, masses, n_codes, bins_for(masses, n_codes, max_bins))
    return n_codes


def find_bounds(const floating[:, ::1] columns, const double[:, ::1] weights, size_t max_bins):
    """The upper bound of each code, for each sorted column. No `max_bins` means exact codes."""
    cdef size_t n = columns.shape[1], n_codes, j
    cdef cnp.ndarray bounds = np.empty(n)
    cdef double* values = <double*>cnp.PyArray_DATA(bounds)
    cdef double[::1] masses = np.empty(n)
    cdef const double* weight = NULL
    found = []
    for j in range(<size_t>columns.shape[0]):
        if weights is not None:
            weight = &weights[j, 0]
        with nogil:
            n_codes = bound_codes(&columns[j, 0], weight, n, max_bins, values, &masses[0])
        found.append(bounds[:n_codes].copy())
    return found


cdef struct Column:
    const double* bounds
    size_t n_codes, code_size
    char* codes
    bint has_missing


cdef inline void write_codes(
    Column* column, const double* values, const uint32_t* ranks, size_t n, Code* codes
) noexcept nogil:
    cdef uint32_t missing_code = column.n_codes, has_missing = 0
    cdef size_t i
    for i in range(n):
        codes[i] = ranks[i] + missing_code * (values[i] != values[i])
        has_missing |= values[i] != values[i]
    column.has_missing |= has_missing


def encode(const floating[:, :] X, list bounds, list codes, size_t first_row):
    """Write the codes of X into `codes` from `first_row` on; say which columns have gaps."""
    cdef size_t n_rows = X.shape[0], n_columns = X.shape[1], start, n, j
    cdef char[::1] memory = np.zeros(n_columns * sizeof(Column), np.int8)
    cdef Column* columns = <Column*>&memory[0]
    cdef Column* column
    cdef double[TILE_ROWS] values
    cdef uint32_t[TILE_ROWS] ranks
    for j in range(n_columns):
        column = &columns[j]
        column.bounds, column.n_codes = <double*>cnp.PyArray_DATA(bounds[j]), len(bounds[j])
        column.code_size = cnp.PyArray_ITEMSIZE(codes[j])
        column.codes = cnp.PyArray_BYTES(codes[j]) + first_row * column.code_size
    with nogil:
        for j in range(TILE_ROWS):
            values[j] = 0
        # Tiles keep rows in the cache while their columns are read.
        for start from 0 <= start < n_rows by TILE_ROWS:
            n = min(n_rows - start, <size_t>TILE_ROWS)
            for j in range(n_columns):
                column = &columns[j]
                read_column(&X[start, j], X.strides[0], n, values)
                count_below(column.bounds, column.n_codes - 1, values, n, ranks)
                if column.code_size == 1:
                    write_codes(column, values, ranks, n, <uint8_t*>column.codes + start)
                elif column.code_size == 2:
                    write_codes(column, values, ranks, n, <uint16_t*>column.codes + start)
                else:
                    write_codes(column, values, ranks, n, <uint32_t*>column.codes + start)
    return [columns[j].has_missing for j in range(n_columns)]


include "rank_coder.pxi"
include "sparse_coder.pxi"
