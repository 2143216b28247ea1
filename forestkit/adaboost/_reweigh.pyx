"""AdaBoost's two passes over the rows, between one tree and the next.

Both read leaves as the builder notes them: a passenger's is its leaf plus the number of leaves.
"""

import numpy as np

from libc.stdint cimport int32_t

# Neighbours often share a leaf and a class, and taking turns keeps them from waiting on each other.
cdef enum:
    TURNS = 4

# A row that many trees got right must keep a weight, and products of weights must not vanish.
cdef double LEAST_EMPHASIS = 1e-50


def weigh_leaves(
    const int32_t[::1] leaves, const int32_t[::1] y, const double[::1] weight,
    const double[::1] emphasis, size_t n_leaves, size_t n_classes,
):
    """The weight of each class in each leaf: (n_leaves, n_classes)."""
    result = np.zeros((TURNS, 2 * n_leaves, n_classes))
    cdef double[:, :, ::1] tallies = result
    cdef size_t i
    with nogil:
        for i in range(<size_t>y.shape[0]):
            tallies[i % TURNS, leaves[i], y[i]] += weight[i] * emphasis[i]
    return result[:, :n_leaves].sum(axis=0)


def reweigh(
    const int32_t[::1] leaves, const int32_t[::1] y, factors, double[::1] emphasis,
    double[::1] signed_emphasis,
):
    """Multiply by the factor of each row's leaf and class. The sign is that of class 1 of 2."""
    cdef double[:, ::1] table = np.concatenate([factors, np.ones_like(factors)])
    cdef size_t i
    with nogil:
        for i in range(<size_t>y.shape[0]):
            emphasis[i] = max(emphasis[i] * table[leaves[i], y[i]], LEAST_EMPHASIS)
            signed_emphasis[i] = emphasis[i] * (2 * y[i] - 1)
