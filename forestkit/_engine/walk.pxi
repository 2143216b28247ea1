# Walking rows down trees of any size.
#
# Many walks take one step each in turn, with no branch that depends on the data, so their cache
# misses overlap. A walk that has reached its leaf gives up its lane.

from cython cimport floating
from libc.stdint cimport uint32_t, uintptr_t
from libc.string cimport memset

from forestkit._engine.split cimport MISSING, Split
from forestkit._native.vector cimport prefetch, unlikely

cdef enum:
    WALK_LANES = 1024

cdef struct Lane:
    const Split* split
    const char* row


cdef inline void advance(
    const floating* _kind, Py_ssize_t column_stride, Lane* lanes, uint32_t* slots, size_t n,
    uint32_t* leaves,
) noexcept nogil:
    """Walk until each lane's leaf is written to its slot of `leaves`."""
    cdef const Split* split
    cdef const char* row
    cdef double x
    cdef Py_ssize_t child
    cdef size_t i, n_kept, slot
    while n:
        n_kept = 0
        for i in range(n):
            split, row, slot = lanes[i].split, lanes[i].row, slots[i]
            x = (<const floating*>(row + split.feature * column_stride))[0]
            child = split.child[x > split.threshold]
            if unlikely(x != x):
                child = split.child[MISSING]
            # At a leaf this points nowhere, and the next lane takes its place.
            split = <const Split*>(<uintptr_t>split + child * sizeof(Split))
            prefetch(split)
            leaves[slot] = ~child
            lanes[n_kept].split, lanes[n_kept].row, slots[n_kept] = split, row, slot
            n_kept += <size_t>~child >> 63
        n = n_kept


cdef void walk(const TreeView* trees, size_t n_trees, const Matrix* X, uint32_t* leaves) noexcept nogil:
    """Write the leaf of row i in tree t to leaves[t * n_rows + i]; WALK_LANES of them at most."""
    cdef Lane[WALK_LANES] lanes
    cdef uint32_t[WALK_LANES] slots
    cdef size_t n_rows = X.n_rows, n = 0, t, i
    for t in range(n_trees):
        if not trees[t].n_splits:
            memset(leaves + t * n_rows, 0, 4 * n_rows)
            continue
        for i in range(n_rows):
            lanes[n], slots[n] = Lane(trees[t].splits, X.data + <Py_ssize_t>i * X.row_stride), t * n_rows + i
            n += 1
    if X.is_double:
        advance(<double*>NULL, X.column_stride, lanes, slots, n, leaves)
    else:
        advance(<float*>NULL, X.column_stride, lanes, slots, n, leaves)
