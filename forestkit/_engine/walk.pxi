# Walking rows down trees of any size.
#
# Many walks take one step each in turn, with no branch that depends on the data, so their cache
# misses overlap. A walk that has reached its leaf gives up its lane.

from cython cimport floating
from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport labs

from forestkit._engine.split cimport Split

cdef enum:
    SMALL_WALK = 1024

cdef struct Lane:
    const Split* split
    uint32_t row
    uint32_t slot  # where its leaf is to be written


cdef inline size_t walked_rows(const Matrix* X) noexcept nogil:
    """Many rows get more use from a tree while it is in the cache, but must fit there too."""
    cdef size_t row_bytes = max(labs(X.row_stride), 64)
    return max((1 << 19) // row_bytes, <size_t>256)


cdef inline void advance(
    const floating* data, Py_ssize_t row_stride, Py_ssize_t column_stride, Lane* lanes, size_t n,
    uint32_t* leaves,
) noexcept nogil:
    cdef Lane* lane
    cdef Lane* kept
    cdef Lane* end = lanes + n
    cdef Lane current
    cdef double x
    cdef int32_t child
    while end != lanes:
        lane = kept = lanes
        while lane != end:
            current = lane[0]
            x = (<const floating*>(
                <const char*>data + current.row * row_stride + current.split.feature * column_stride
            ))[0]
            child = current.split.child[(x > current.split.threshold) + 2 * (x != x)]
            leaves[current.slot] = ~child
            current.split += max(child, 0)
            kept[0] = current
            kept += child > 0
            lane += 1
        end = kept


cdef void walk(
    const TreeView* trees, size_t n_trees, const Matrix* X, Lane* lanes, uint32_t* leaves
) noexcept nogil:
    """Write the leaf of row i in tree t to leaves[t * n_rows + i]."""
    cdef size_t n_rows = X.n_rows, n_lanes = 0, t, i
    for t in range(n_trees):
        for i in range(n_rows):
            lanes[n_lanes] = Lane(trees[t].splits, i, t * n_rows + i)
            leaves[t * n_rows + i] = 0
            n_lanes += trees[t].n_splits > 0
    if X.is_double:
        advance(<const double*>X.data, X.row_stride, X.column_stride, lanes, n_lanes, leaves)
    else:
        advance(<const float*>X.data, X.row_stride, X.column_stride, lanes, n_lanes, leaves)
