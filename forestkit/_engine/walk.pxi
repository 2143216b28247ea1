# Walking rows down trees of any size.
#
# Many walks take one step each in turn, with no branch that depends on the data, so their cache
# misses overlap. A walk that has reached its leaf gives up its lane.

from cython cimport floating
from libc.stdint cimport uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from forestkit._engine.split cimport MISSING, Split
from forestkit._native.vector cimport prefetch

cdef enum:
    WALK_LANES = 504  # few enough for the first-level cache, and no power of two

cdef struct Lanes:
    const Split* splits[WALK_LANES]
    uint64_t[WALK_LANES] places  # its row, and above that the slot for its leaf


cdef inline void advance(
    const floating* data, const Matrix* X, Lanes* lanes, size_t n, uint32_t* leaves
) noexcept nogil:
    cdef Py_ssize_t row_stride = X.row_stride, column_stride = X.column_stride, child
    cdef uint8_t[WALK_LANES] sides
    cdef const Split* split
    cdef uint64_t place
    cdef double x
    cdef size_t i, n_kept
    while n:
        # Two loops with short chains of dependence run faster than one with a long chain.
        for i in range(n):
            split = lanes.splits[i]
            x = (<const floating*>(
                <const char*>data + <uint32_t>lanes.places[i] * row_stride + split.feature * column_stride
            ))[0]
            sides[i] = (x > split.threshold) + MISSING * (x != x)
        n_kept = 0
        for i in range(n):
            split, place = lanes.splits[i], lanes.places[i]
            child = split.child[sides[i]]
            # At a leaf this points nowhere, and the next lane takes its place.
            split = <const Split*>(<uintptr_t>split + child * sizeof(Split))
            prefetch(split)
            leaves[place >> 32] = ~child
            lanes.splits[n_kept], lanes.places[n_kept] = split, place
            n_kept += <size_t>~child >> 63
        n = n_kept


cdef void walk(const TreeView* trees, size_t n_trees, const Matrix* X, uint32_t* leaves) noexcept nogil:
    """Write the leaf of row i in tree t to leaves[t * n_rows + i]; WALK_LANES of them at most."""
    cdef Lanes lanes
    cdef size_t n_rows = X.n_rows, n = 0, t, i
    cdef const Split* root
    for t in range(n_trees):
        if not trees[t].n_splits:
            memset(leaves + t * n_rows, 0, 4 * n_rows)
            continue
        root = trees[t].splits
        for i in range(n_rows):
            lanes.splits[n + i], lanes.places[n + i] = root, (t * n_rows + i) << 32 | i
        n += n_rows
    if X.is_double:
        advance(<const double*>X.data, X, &lanes, n, leaves)
    else:
        advance(<const float*>X.data, X, &lanes, n, leaves)
