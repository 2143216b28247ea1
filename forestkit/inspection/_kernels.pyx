# build: each instruction set
"""Walks that explain a sum of trees."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint32_t, uintptr_t

from forestkit._engine.split cimport Split
from forestkit._engine.tree_view cimport TreeView, data_of, view_of
from forestkit._native._team cimport Team

cnp.import_array()

cdef enum:
    WORK_BETWEEN_CHECKS = 1 << 22  # visits of a row to a node that may pass before Ctrl-C is seen


cdef inline const double* values_at(const TreeView* tree, size_t leaf) noexcept nogil:
    return tree.values + tree.n_values * (tree.value_of_leaf[leaf] if tree.value_of_leaf else leaf)


cdef inline int32_t child_of(const TreeView* tree, int32_t node, size_t side) noexcept nogil:
    """A node is the number of a split, or `~leaf`."""
    cdef int32_t child = tree.splits[node].child[side]
    return child + (node & ~(child >> 31))


cdef inline int note_work(Team team, size_t* work, size_t more) except -1 nogil:
    work[0] += more
    if work[0] >= WORK_BETWEEN_CHECKS:
        work[0] = 0
        team.check_interrupt()
    return 0


cdef void* allocate(list owner, size_t n_bytes) except NULL:
    """Zeros, aligned to a cache line, that last as long as their owner."""
    owner.append(np.zeros(n_bytes + 64, np.uint8))
    return <void*>((<uintptr_t>data_of(owner[len(owner) - 1]) + 63) // 64 * 64)


@cython.final
cdef class Trees:
    """An ensemble's trees. Kernels take only the features in `used`, each at its place in that."""

    cdef readonly list trees
    cdef readonly object used, places
    cdef list memory
    cdef TreeView* views
    cdef const int32_t* place_of
    cdef size_t n_trees, n_outputs, n_splits, max_splits

    def __init__(self, ensemble):
        cdef uint8_t[::1] is_used = np.zeros(ensemble.n_features, np.uint8)
        cdef size_t first_output = 0, t, i
        self.trees, self.memory = list(ensemble.trees), []
        self.n_trees, self.n_outputs = len(self.trees), len(ensemble.baseline)
        self.views = <TreeView*>allocate(self.memory, self.n_trees * sizeof(TreeView))
        for t, tree in enumerate(self.trees):
            self.views[t] = view_of(tree, first_output)
            first_output = (first_output + self.views[t].n_values) % self.n_outputs
            self.n_splits += self.views[t].n_splits
            self.max_splits = max(self.max_splits, self.views[t].n_splits)
            for i in range(self.views[t].n_splits):
                is_used[self.views[t].splits[i].feature] = True
        self.used = np.flatnonzero(is_used)
        self.places = np.full(len(is_used), -1, np.int32)
        self.places[self.used] = np.arange(len(self.used))
        self.place_of = <int32_t*>data_of(self.places)


include "shapley.pxi"
include "dependence.pxi"
include "permutation.pxi"
