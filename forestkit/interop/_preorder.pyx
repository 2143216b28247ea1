# cython: boundscheck=True
"""The order of another library's nodes. They are not trusted, so bounds are checked."""

import numpy as np


def preorder(const Py_ssize_t[:, ::1] children):
    """The nodes that the root leads to. A leaf's left child is negative."""
    order = np.zeros((2, len(children) + 1), np.intp)
    cdef Py_ssize_t[::1] visited = order[0], waiting = order[1]
    cdef Py_ssize_t n_visited = 0, n_waiting = 1, node
    while n_waiting:
        n_waiting -= 1
        node = visited[n_visited] = waiting[n_waiting]
        n_visited += 1
        if children[node, 0] >= 0:
            waiting[n_waiting], waiting[n_waiting + 1] = children[node, 1], children[node, 0]
            n_waiting += 2
    return order[0, :n_visited]
