"""Passes over the rows of a grown tree.

`leaves` is the builder's leaf of each row. A passenger's has the number of leaves added, and that
of any other row without weight is stale.
"""

import numpy as np

from libc.stdint cimport int32_t, uint32_t


cdef inline size_t leaf_of(int32_t noted, double weight, size_t n_leaves) noexcept nogil:
    """Rows without weight go to one more leaf, which nobody reads."""
    cdef size_t leaf = noted - (n_leaves & -<size_t>(<size_t>noted >= n_leaves))
    return leaf ^ (leaf ^ n_leaves) & -<size_t>(weight <= 0)


def sum_values(
    const int32_t[::1] leaves, size_t n_leaves, const double[::1] weight,
    const double[:, ::1] values,
):
    """Each leaf's weight, and then its weighted sum of each row of values: (1 + n, n_leaves)."""
    result = np.zeros((n_leaves + 1, 1 + len(values)))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t row, s
    cdef double* own
    with nogil:
        for row in range(leaves.shape[0]):
            own = &sums[leaf_of(leaves[row], weight[row], n_leaves), 0]
            own[0] += weight[row]
            for s in range(values.shape[0]):
                own[1 + s] += weight[row] * values[s, row]
    return result[:n_leaves].T.copy()


def sum_hot(
    const int32_t[::1] leaves, size_t n_leaves, const double[::1] weight,
    const int32_t[:, ::1] hot, size_t n_statistics,
):
    """The same for one-hot statistics."""
    result = np.zeros((1 + n_statistics, n_leaves + 1))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t row, output
    cdef size_t leaf
    with nogil:
        for row in range(leaves.shape[0]):
            leaf = leaf_of(leaves[row], weight[row], n_leaves)
            sums[0, leaf] += weight[row]
            for output in range(hot.shape[0]):
                sums[1 + hot[output, row], leaf] += weight[row]
    return result[:, :n_leaves].copy()


def sum_classes(
    const int32_t[::1] leaves, size_t n_leaves, const double[::1] weight, const int32_t[::1] y,
    size_t n_classes,
):
    """Each leaf's weight and kind, and sums for each kind. Pure leaves of a class are one kind."""
    cdef double[::1] weights = np.zeros(n_leaves + 1)
    # In a pure leaf, no bit is set in one row's class and clear in another's.
    cdef uint32_t[:, ::1] bits = np.zeros((n_leaves + 1, 2), np.uint32)
    cdef int32_t[::1] kind_of_class = np.full(n_classes, -1, np.int32)
    cdef uint32_t[::1] kinds = np.empty(n_leaves + 1, np.uint32)
    cdef size_t n_kinds = 0, row, leaf
    cdef bint has_mixed = False
    with nogil:
        for row in range(<size_t>leaves.shape[0]):
            leaf = leaf_of(leaves[row], weight[row], n_leaves)
            weights[leaf] += weight[row]
            bits[leaf, 0] |= y[row]
            bits[leaf, 1] |= ~y[row]
        for leaf in range(n_leaves):
            if bits[leaf, 0] & bits[leaf, 1]:
                kinds[leaf], n_kinds, has_mixed = n_kinds, n_kinds + 1, True
                continue
            if kind_of_class[bits[leaf, 0]] < 0:
                kind_of_class[bits[leaf, 0]], n_kinds = n_kinds, n_kinds + 1
            kinds[leaf] = kind_of_class[bits[leaf, 0]]
    result = np.zeros((1 + n_classes, n_kinds))
    cdef double[:, ::1] sums = result
    with nogil:
        bits[n_leaves, 0] = 0
        for row in range(<size_t>leaves.shape[0] if has_mixed else 0):
            leaf = leaf_of(leaves[row], weight[row], n_leaves)
            if bits[leaf, 0] & bits[leaf, 1]:
                sums[0, kinds[leaf]] += weight[row]
                sums[1 + y[row], kinds[leaf]] += weight[row]
        for row in range(n_classes):
            if kind_of_class[row] >= 0:
                sums[0, kind_of_class[row]] = sums[1 + row, kind_of_class[row]] = 1
    return np.asarray(weights)[:n_leaves], np.asarray(kinds)[:n_leaves], result


def group_rows(const int32_t[::1] leaves, size_t n_leaves, const double[::1] weight):
    """The rows that have weight, leaf by leaf, and where each leaf starts and the last ends."""
    cdef uint32_t[::1] starts = np.zeros(n_leaves + 3, np.uint32)
    cdef uint32_t[::1] rows = np.empty(len(leaves), np.uint32)
    cdef size_t row, leaf
    with nogil:
        for row in range(<size_t>leaves.shape[0]):
            starts[leaf_of(leaves[row], weight[row], n_leaves) + 2] += 1
        for leaf in range(n_leaves):
            starts[leaf + 2] += starts[leaf + 1]
        for row in range(<size_t>leaves.shape[0]):
            leaf = leaf_of(leaves[row], weight[row], n_leaves) + 1
            rows[starts[leaf]], starts[leaf] = row, starts[leaf] + 1
    return np.array(rows[:starts[n_leaves]]), np.asarray(starts)[:n_leaves + 1]
