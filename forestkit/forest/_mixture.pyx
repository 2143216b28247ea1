"""Quantiles of the training targets that share a row's leaves.

Their weights are added up by rank. Two levels of bits mark the ranks that have any, so that they
are visited in order without a sort, and without a pass over all.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc

from forestkit._native.vector cimport lowest_bit, prefetch

cnp.import_array()

cdef struct Roster:
    const uint32_t* rows
    const uint32_t* starts
    size_t first_row


@cython.final
cdef class Rosters:
    """For each tree: its training rows leaf by leaf, where each leaf starts, and what row 0 is."""

    cdef list arrays
    cdef Roster* trees
    cdef size_t n_trees

    def __init__(self, list arrays):
        self.arrays, self.n_trees = arrays, len(arrays)
        self.trees = <Roster*>malloc(self.n_trees * sizeof(Roster))
        if self.trees == NULL:
            raise MemoryError
        for t, (rows, starts, first_row) in enumerate(arrays):
            self.trees[t] = Roster(
                <uint32_t*>cnp.PyArray_DATA(rows), <uint32_t*>cnp.PyArray_DATA(starts), first_row
            )

    def __dealloc__(self):
        free(self.trees)

    def __reduce__(self):
        return Rosters, (self.arrays,)

    def quantile_ranks(
        self, const Py_ssize_t[:, ::1] leaves, const uint32_t[::1] ranks, const double[::1] weight,
        const double[::1] levels,
    ):
        """For each row of leaves, the first rank to reach each of the rising shares `levels`."""
        cdef size_t n_levels = len(levels), n_blocks = len(ranks) // 1024 + 1, i, t
        cdef uint32_t[:, ::1] found = np.empty((len(leaves), n_levels), np.uint32)
        cdef double[::1] mass = np.zeros(len(ranks))
        cdef uint32_t[::1] marks = np.zeros(33 * n_blocks, np.uint32)
        cdef const double* weights = NULL
        if weight is not None:
            weights = &weight[0]
        with nogil:
            for i in range(<size_t>leaves.shape[0]):
                for t in range(self.n_trees):
                    prefetch(self.trees[t].rows + self.trees[t].starts[leaves[i, t]])
                for t in range(self.n_trees):
                    add_leaf(
                        &self.trees[t], leaves[i, t], &ranks[0], weights, &mass[0],
                        &marks[0], n_blocks,
                    )
                read_off(
                    &mass[0], &marks[0], n_blocks, self.n_trees, &levels[0], n_levels, &found[i, 0]
                )
        return np.asarray(found)


cdef inline void add_leaf(
    const Roster* tree, size_t leaf, const uint32_t* ranks, const double* weight, double* mass,
    uint32_t* marks, size_t n_blocks,
) noexcept nogil:
    """Share a weight of one among the leaf's rows. The marks of blocks precede those of ranks."""
    cdef const uint32_t* rows = tree.rows + tree.starts[leaf]
    cdef size_t n = tree.starts[leaf + 1] - tree.starts[leaf], i, row, rank
    cdef double total = <Py_ssize_t>n if weight == NULL else 0
    for i in range(0 if weight == NULL else n):
        total += weight[tree.first_row + rows[i]]
    cdef double share = 1 / total
    for i in range(n):
        row = tree.first_row + rows[i]
        rank = ranks[row]
        mass[rank] += share if weight == NULL else weight[row] / total
        marks[n_blocks + rank // 32] |= 1u << rank % 32
        marks[rank // 1024] |= 1u << rank // 32 % 32


cdef inline void read_off(
    double* mass, uint32_t* marks, size_t n_blocks, size_t n_trees, const double* levels,
    size_t n_levels, uint32_t* found,
) noexcept nogil:
    """Leaves the mass and the marks at zero."""
    cdef size_t n_found = 0, rank = 0, block, word
    # Rounding must not carry a quantile past a rank that reaches it exactly.
    cdef double scale = <Py_ssize_t>n_trees * (1 - 1e-12), reached = 0, wanted = levels[0] * scale
    cdef uint32_t words, bits
    for block in range(n_blocks):
        words, marks[block] = marks[block], 0
        while words:
            word, words = 32 * block + lowest_bit(words), words & words - 1
            bits, marks[n_blocks + word] = marks[n_blocks + word], 0
            while bits:
                rank, bits = 32 * word + lowest_bit(bits), bits & bits - 1
                reached, mass[rank] = reached + mass[rank], 0
                while reached >= wanted:
                    found[n_found], n_found = rank, n_found + 1
                    wanted = levels[n_found] * scale if n_found < n_levels else INFINITY
    for block in range(n_found, n_levels):
        found[block] = rank
