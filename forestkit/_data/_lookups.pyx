"""Tables of numbers by category, or by pair of categories: filling them in order, and reading."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

cnp.import_array()

cdef struct View:
    size_t first, second, n_values
    int64_t n_first, n_second  # the codes of missing values
    const int64_t* keys
    const uint32_t* slots
    size_t mask
    const float* values


cdef inline size_t find_slot(
    const uint32_t* slots, size_t mask, const int64_t* keys, int64_t key
) noexcept nogil:
    """Slots hold one more than a key's place, or zero."""
    cdef size_t slot = <uint64_t>key * 0x9E3779B97F4A7C15ULL >> 32 & mask
    while slots[slot] and keys[slots[slot] - 1] != key:
        slot = (slot + 1) & mask
    return slot


cdef tuple index_keys(const int64_t[::1] keys, size_t most_distinct):
    cdef size_t n = len(keys), mask = (<size_t>2 << int(most_distinct).bit_length()) - 1
    cdef uint32_t[::1] slots = np.zeros(mask + 1, np.uint32)
    cdef int64_t[::1] distinct = np.empty(most_distinct + 1, np.int64)
    cdef int32_t[::1] places = np.empty(n, np.int32)
    cdef size_t n_distinct = 0, i, slot
    with nogil:
        for i in range(n):
            slot = find_slot(&slots[0], mask, &distinct[0], keys[i])
            if not slots[slot]:
                distinct[n_distinct] = keys[i]
                n_distinct = slots[slot] = n_distinct + 1
            places[i] = slots[slot] - 1
    return np.array(distinct[:n_distinct]), np.asarray(places), np.asarray(slots)


def number_keys(keys):
    """The distinct keys in order of first appearance, and each key's place among them."""
    return index_keys(keys, min(len(keys), keys.max() + 1))[:2]


def ordered_ratios(
    const int32_t[::1] places, size_t n_places, const Py_ssize_t[::1] order,
    const double[:, ::1] terms, double prior,
):
    """Ratios of sums by place: for each row, over the rows before it; and over all, by place.

    `terms` holds a numerator and a denominator for each row of `order`, in that order. Rows that it
    leaves out come after all the others.
    """
    cdef double[:, ::1] sums = np.zeros((n_places, 2))
    cdef float[::1] by_row = np.full(len(places), np.nan, np.float32)
    cdef float[::1] by_place = np.empty(n_places, np.float32)
    cdef int32_t[::1] visited = np.take(places, order)
    cdef size_t i, place
    with nogil:
        for i in range(<size_t>order.shape[0]):
            place = visited[i]
            by_row[order[i]] = sums[place, 0] / (sums[place, 1] + prior)
            sums[place, 0] += terms[i, 0]
            sums[place, 1] += terms[i, 1]
        for place in range(n_places):
            by_place[place] = sums[place, 0] / (sums[place, 1] + prior)
        for i in range(<size_t>places.shape[0] if order.shape[0] < places.shape[0] else 0):
            if by_row[i] != by_row[i]:
                by_row[i] = by_place[places[i]]
    return np.asarray(by_row), np.asarray(by_place)


cdef inline int64_t code_of(double x, int64_t missing_code) noexcept nogil:
    return <int64_t>(x if x < missing_code else missing_code)


@cython.final
cdef class Reader:
    """Hashes some `Lookup`s, to append their numbers to rows of category codes."""

    cdef list arrays
    cdef View* views
    cdef size_t n_lookups

    def __init__(self, lookups):
        memory = np.zeros((len(lookups) + 1) * sizeof(View), np.uint8)
        self.arrays, self.n_lookups = [memory, *lookups], len(lookups)
        self.views = <View*>cnp.PyArray_DATA(memory)
        for i, lookup in enumerate(lookups):
            slots = index_keys(lookup.keys, len(lookup.keys))[2]
            self.arrays.append(slots)
            self.views[i] = View(
                lookup.columns[0], lookup.columns[1], lookup.values.shape[1], lookup.n_levels[0],
                lookup.n_levels[1], <int64_t*>cnp.PyArray_DATA(lookup.keys),
                <uint32_t*>cnp.PyArray_DATA(slots), len(slots) - 1,
                <float*>cnp.PyArray_DATA(lookup.values),
            )

    def fill(self, double[:, :] X, size_t column):
        """Write the columns from that one on."""
        cdef View view
        cdef size_t t, i, k, found
        cdef int64_t key
        with nogil:
            for t in range(self.n_lookups):
                view = self.views[t]
                for i in range(<size_t>X.shape[0]):
                    key = code_of(X[i, view.first], view.n_first)
                    if view.second != view.first:
                        key = key * (view.n_second + 1) + code_of(X[i, view.second], view.n_second)
                    found = view.slots[find_slot(view.slots, view.mask, view.keys, key)]
                    for k in range(view.n_values):
                        X[i, column + k] = (
                            view.values[(found - 1) * view.n_values + k] if found else 0
                        )
                column += view.n_values
