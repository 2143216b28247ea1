# The coded features.

import numpy as np

from forestkit._data.coding import SparseFeatures

cimport cython
cimport numpy as cnp
from libc.stdint cimport UINT32_MAX, uint8_t, uint16_t, uint32_t

cdef enum:
    # Each level of a categorical feature with no more than these is placed on its own merits.
    FEW_LEVELS = 32
    MAX_BYTES_PER_ENTRY = 16  # a sparse feature is spread out for speed, if it then takes no more

MOST_FEW_LEVELS = FEW_LEVELS

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t

cdef struct Feature:
    const void* codes  # of each row, or of each listed row
    const double* bounds
    const uint32_t* rows  # if sparse: those whose code is not the common one, in rising order
    uint32_t n_listed, common_code
    uint32_t missing_code  # one more than the last code of a value
    uint32_t column  # its number among those that the source was given
    uint8_t code_size
    uint8_t has_missing
    uint8_t splits_on_sets


cdef inline uint32_t code_at(const Feature* feature, size_t i) noexcept nogil:
    if feature.code_size == 1:
        return (<uint8_t*>feature.codes)[i]
    if feature.code_size == 2:
        return (<uint16_t*>feature.codes)[i]
    return (<uint32_t*>feature.codes)[i]


cdef inline KeyRange range_of(const uint32_t* keys, size_t n) noexcept nogil:
    cdef uint32_t low = UINT32_MAX, high = 0
    cdef size_t i
    for i in range(n):
        low, high = min(low, keys[i]), max(high, keys[i])
    return KeyRange(low, high)


cdef inline KeyRange gather_codes(
    const Code* codes, const uint32_t* rows, size_t n, uint32_t* keys
) noexcept nogil:
    """Reads and writes up to three past the end."""
    cdef uint32_t low = UINT32_MAX, high = 0, key
    cdef size_t i, j
    if n < 32:
        for i in range(n):
            key = keys[i] = codes[rows[i]]
            low, high = min(low, key), max(high, key)
        return KeyRange(low, high)
    for i in range(0, n, 4):
        for j in range(4):
            keys[i + j] = codes[rows[i + j]]
    return range_of(keys, n)


cdef inline KeyRange gather_keys(
    const Feature* feature, const uint32_t* rows, size_t n, uint32_t* keys
) noexcept nogil:
    """Of a dense feature."""
    if feature.code_size == 1:
        return gather_codes(<uint8_t*>feature.codes, rows, n, keys)
    if feature.code_size == 2:
        return gather_codes(<uint16_t*>feature.codes, rows, n, keys)
    return gather_codes(<uint32_t*>feature.codes, rows, n, keys)


cdef inline size_t count_codes(const Feature* feature) noexcept nogil:
    return feature.missing_code + feature.has_missing


cdef inline bint has_many_levels(const Feature* feature) noexcept nogil:
    return feature.missing_code > FEW_LEVELS


cdef void spread_out(Feature* feature, size_t n_rows, Code* codes) noexcept nogil:
    cdef size_t i
    for i in range(n_rows):
        codes[i] = feature.common_code
    for i in range(feature.n_listed):
        codes[feature.rows[i]] = (<Code*>feature.codes)[i]
    feature.codes, feature.rows = codes, NULL


cdef size_t count_off_zero(const Feature* feature, size_t n_rows, size_t most) noexcept nogil:
    """How many rows differ from zero, which sparse data tells at once. It may stop at `most`."""
    cdef size_t n_others = 0, row = 0
    cdef uint32_t zero = 0
    if count_codes(feature) == 1:
        return 0
    if feature.rows != NULL:
        return feature.n_listed
    while zero + 1 < feature.missing_code and feature.bounds[zero] < 0:
        zero += 1
    while row < n_rows and n_others < most:
        n_others, row = n_others + (code_at(feature, row) != zero), row + 1
    return n_others


@cython.final
cdef class Source:
    """The engine's view of coded features, shared by all builders of a fit."""

    cdef object parts
    cdef Arena arena
    cdef Feature* features
    cdef readonly size_t n_rows, n_all_rows, n_features, n_columns
    cdef bint exact, has_sparse
    cdef readonly bint has_sets
    cdef object row_lists  # of the sparse features, once a bucketer has needed them

    def __init__(self, parts, size_t min_rows=0, Py_ssize_t unused=-1, whole=None):
        """The features of all parts in turn, less any that cannot fill a leaf of `min_rows`.

        The one numbered `unused` counts as constant. For a shard of a fit's rows, `whole` holds
        the number of them all, and their `count_off_zero`.
        """
        cdef Feature* feature
        cdef size_t f, n_others
        self.parts, self.exact, self.arena = parts, parts[0].exact, Arena()
        self.n_rows = parts[0].n_rows
        self.n_all_rows = whole[0] if whole else self.n_rows
        self.features = <Feature*>self.arena.take(
            sum([len(part.has_missing) for part in parts]) * sizeof(Feature)
        )
        for part in parts:
            if isinstance(part, SparseFeatures):
                self.add_sparse(part)
            else:
                self.add_dense(part)
        if unused >= 0:
            feature = &self.features[unused]
            feature.codes, feature.rows, feature.code_size = self.arena.take(self.n_rows), NULL, 1
            feature.missing_code, feature.has_missing, feature.splits_on_sets = 1, False, False
        for f in range(self.n_columns):
            n_others = (
                whole[1][f] if whole and f != <size_t>unused
                else count_off_zero(&self.features[f], self.n_rows, min_rows)
            )
            if n_others >= min_rows:
                self.features[self.n_features] = self.features[f]
                self.n_features += 1
        self.n_features = max(self.n_features, 1)
        for f in range(self.n_features):
            feature = &self.features[f]
            if feature.rows != NULL and (
                self.n_rows * feature.code_size <= MAX_BYTES_PER_ENTRY * <size_t>feature.n_listed
            ):
                self.make_dense(feature)
            self.has_sparse |= feature.rows != NULL
            self.has_sets |= feature.splits_on_sets

    def count_off_zero(self, size_t most):
        return np.array([
            count_off_zero(&self.features[f], self.n_rows, most) for f in range(self.n_features)
        ])

    @property
    def columns(self):
        """Which of the features given each one is."""
        return np.array([self.features[f].column for f in range(self.n_features)], np.intp)

    @property
    def n_codes(self):
        return np.array([count_codes(&self.features[f]) for f in range(self.n_features)])

    @property
    def fits_bytes(self):
        return all([self.features[f].code_size == 1 for f in range(self.n_features)])

    @property
    def densities(self):
        """The share of the rows that each feature lists; one where it is dense."""
        return np.array([
            self.features[f].n_listed / <double>self.n_rows if self.features[f].rows != NULL else 1
            for f in range(self.n_features)
        ])

    cdef int add_dense(self, part) except -1:
        for codes, bounds, gaps, is_categorical in zip(
            part.codes, part.bounds, part.has_missing, part.is_categorical
        ):
            # Thresholds and the direction of missing values part two levels in every way.
            self.features[self.n_columns] = Feature(
                cnp.PyArray_DATA(codes), <double*>cnp.PyArray_DATA(bounds), NULL, 0, 0, len(bounds),
                self.n_columns, cnp.PyArray_ITEMSIZE(codes), gaps,
                bool(is_categorical) and len(bounds) > 2,
            )
            self.n_columns += 1
        return 0

    cdef int add_sparse(self, part) except -1:
        cdef const Py_ssize_t[::1] starts = part.starts, bound_starts = part.bound_starts
        cdef const uint32_t[::1] zero_codes = part.zero_codes
        cdef const uint8_t[::1] has_missing = part.has_missing
        cdef const char* codes = cnp.PyArray_BYTES(part.codes)
        cdef const double* bounds = <double*>address(part.bounds, np.float64)
        cdef const uint32_t* rows = <uint32_t*>address(part.rows, np.uint32)
        cdef size_t code_size = part.codes.itemsize, j
        for j in range(len(has_missing)):
            self.features[self.n_columns] = Feature(
                codes + starts[j] * code_size, bounds + bound_starts[j], rows + starts[j],
                starts[j + 1] - starts[j], zero_codes[j], bound_starts[j + 1] - bound_starts[j],
                self.n_columns, code_size, has_missing[j], False,
            )
            self.n_columns += 1
        return 0

    cdef int make_dense(self, Feature* feature) except -1:
        cdef void* codes = self.arena.take(self.n_rows * feature.code_size)
        if feature.code_size == 1:
            spread_out(feature, self.n_rows, <uint8_t*>codes)
        elif feature.code_size == 2:
            spread_out(feature, self.n_rows, <uint16_t*>codes)
        else:
            spread_out(feature, self.n_rows, <uint32_t*>codes)
        return 0
