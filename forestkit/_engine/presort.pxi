# Features whose rows are sorted once for a fit, and then kept in order through every partition.
#
# That costs a little for each such feature at each split, where sorting costs ten times as much
# but only for the features that a node draws.

import numpy as np

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from forestkit._native._team cimport Team

cdef enum:
    MAX_FEATURES_PER_DRAWN = 8
    MIN_PRESORTED_CODES = 24  # for each feature per drawn one; fewer are cheap to count


@cython.final
cdef class Presorted:
    """All rows in the order of each feature that gains by it. The builders of a fit share this."""

    cdef readonly Source source
    cdef list arrays
    cdef Arena arena
    cdef Sorted* orders
    cdef size_t* features
    cdef size_t n_features
    cdef size_t min_rows  # smaller nodes sort for themselves

    def __init__(self, Source source, limits, Team team):
        self.source, self.arena = source, Arena()
        self.orders = <Sorted*>self.arena.take(source.n_features * sizeof(Sorted))
        self.features = <size_t*>self.arena.take(8 * source.n_features)
        per_drawn = source.n_features / <double>limits.max_features
        most_leaves = min(limits.max_leaf_nodes, 2.0 ** min(limits.max_depth, 64))
        self.min_rows = int(6 * (per_drawn - 1))
        if limits.random_thresholds or per_drawn > MAX_FEATURES_PER_DRAWN:
            return
        for f in range(source.n_features):
            n_codes = source.features[f].missing_code
            if n_codes > MIN_PRESORTED_CODES * per_drawn and n_codes * most_leaves > 4 * source.n_rows:
                self.features[self.n_features] = f
                self.n_features += 1
        self.arrays = [None] * self.n_features
        team.each(self.sort_feature, self.n_features)

    def sort_feature(self, size_t index):
        cdef size_t n = self.source.n_rows, f = self.features[index]
        cdef Sorter sorter = Sorter(n)
        self.arrays[index] = order = np.zeros((2, n + LIST_PADDING), np.uint32)
        order[1, :n] = np.arange(n, dtype=np.uint32)
        cdef uint32_t* keys = <uint32_t*>address(order, np.uint32)
        cdef uint32_t* rows = keys + n + LIST_PADDING
        cdef Sorted result
        with nogil:
            result = sorter.sort(keys, rows, n, gather_keys(&self.source.features[f], rows, n, keys))
            memcpy(keys, result.keys, 4 * n)
            memcpy(rows, result.rows, 4 * n)
        self.orders[f] = Sorted(keys, rows)


@cython.final
cdef class SortedLists:
    """One tree's copy, in which a node's rows have the same span as in its RowSets."""

    cdef Presorted presorted
    cdef Arena arena
    cdef Sorted* lists  # NULL for the other features
    cdef Sorted spare
    cdef uint8_t* goes_right

    def __init__(self, Presorted presorted):
        cdef size_t n_rows = presorted.source.n_rows, i
        self.presorted, self.arena = presorted, Arena()
        self.lists = <Sorted*>self.arena.take(presorted.source.n_features * sizeof(Sorted))
        self.goes_right = <uint8_t*>self.arena.take(n_rows)
        self.spare = self.new_list(n_rows)
        for i in range(presorted.n_features):
            self.lists[presorted.features[i]] = self.new_list(n_rows)

    cdef Sorted new_list(self, size_t n_rows) except *:
        cdef size_t stride = round_up(n_rows + LIST_PADDING, 32) + 16
        cdef uint32_t* keys = <uint32_t*>self.arena.take(2 * 4 * stride)
        return Sorted(keys, keys + stride)

    cdef inline bint serves(self, size_t n_rows) noexcept nogil:
        return self.presorted.n_features and n_rows > self.presorted.min_rows

    cdef inline Sorted of_node(self, size_t f, size_t start) noexcept nogil:
        return Sorted(self.lists[f].keys + start, self.lists[f].rows + start)

    cdef inline void mark(self, const uint32_t* rows, size_t n, bint right) noexcept nogil:
        cdef uint8_t* goes_right = self.goes_right
        cdef size_t i
        for i in range(n):
            goes_right[rows[i]] = right

    cdef void fill_root(self, const uint32_t* rows, size_t n) noexcept nogil:
        cdef size_t n_rows = self.presorted.source.n_rows, i, f
        memset(self.goes_right, True, n_rows)
        self.mark(rows, n, False)
        for i in range(self.presorted.n_features):
            f = self.presorted.features[i]
            deal_rows(self.goes_right, 1, 1, self.presorted.orders[f], n_rows, self.lists[f], self.spare, True)

    cdef void divide(
        self, const uint32_t* rows, size_t start, size_t n_left, size_t n, const uint8_t* constant
    ) noexcept nogil:
        """Follow a partition of `rows`, except in the features that no child will look at."""
        cdef size_t i, f
        self.mark(rows, n_left, False)
        self.mark(rows + n_left, n - n_left, True)
        for i in range(self.presorted.n_features):
            f = self.presorted.features[i]
            if not has_bit(constant, f):
                partition_rows(self.goes_right, 1, 1, self.of_node(f, start), n, self.spare, True)
