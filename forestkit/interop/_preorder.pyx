# cython: boundscheck=True
"""Another library's nodes as splits in preorder. They are not trusted, so bounds are checked."""

import numpy as np

from forestkit._engine.records import SPLIT

from libc.math cimport INFINITY, ldexp, nextafter, nextafterf

from forestkit._engine.split cimport LEFT, MISSING, RIGHT, Split


def before_rounding(threshold):
    """The greatest float64 that is at most the threshold once it is rounded to float32."""
    result = np.array(threshold, np.float64)
    cdef double[::1] edges = result
    # Rounding treats infinity as the next power of two.
    cdef double beyond = ldexp(1, 128), middle
    cdef float below
    cdef Py_ssize_t i
    for i in range(edges.shape[0]):
        if edges[i] < INFINITY:
            below = <float>edges[i]
            if below > edges[i]:
                below = nextafterf(below, -INFINITY)
            middle = (max(below, -beyond) + min(nextafterf(below, INFINITY), beyond)) / 2
            edges[i] = nextafter(middle, -INFINITY) if <float>middle > below else middle
    return result


def preorder(const Py_ssize_t[:, ::1] table, const double[:] threshold):
    """The splits that the root leads to, and the nodes of those splits and of their leaves.

    The table's rows are the left and right children, the features, and the side for missing
    values, which is MISSING at a split on a set. A leaf's left child is negative.
    """
    order = np.zeros((4, table.shape[1] + 1), np.intp)
    result = np.empty(table.shape[1] // 2, SPLIT)
    cdef Py_ssize_t[:, ::1] work = order
    cdef Split[::1] splits = result
    cdef Py_ssize_t n_splits = 0, n_leaves = 0, n_waiting = 1, node, parent, side, i
    # The rows of work: the splits' nodes, the leaves', the waiting ones, and where those hang.
    while n_waiting:
        n_waiting -= 1
        node, parent, side = work[2, n_waiting], work[3, n_waiting] // 2, work[3, n_waiting] % 2
        if n_splits:
            splits[parent].child[side] = ~n_leaves if table[LEFT, node] < 0 else n_splits - parent
        if table[LEFT, node] < 0:
            work[1, n_leaves], n_leaves = node, n_leaves + 1
            continue
        for side in (RIGHT, LEFT):
            work[2, n_waiting], work[3, n_waiting] = table[side, node], 2 * n_splits + side
            n_waiting += 1
        work[0, n_splits], n_splits = node, n_splits + 1
    for i in range(n_splits):
        node = work[0, i]
        splits[i].feature, splits[i].threshold = table[2, node], threshold[node]
        side = table[3, node]
        splits[i].child[MISSING] = splits[i].child[side] if side in (LEFT, RIGHT) else 0
    return result[:n_splits], order[0, :n_splits], order[1, :n_leaves]
