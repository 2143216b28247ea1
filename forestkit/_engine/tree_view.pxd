cimport numpy as cnp
from libc.stdint cimport uint32_t

from forestkit._engine.split cimport Split, is_on_set

# A tree's arrays, for reading without the GIL. The tree must outlive it.
cdef struct TreeView:
    const Split* splits
    size_t n_splits
    const uint32_t* levels
    bint has_sets
    const double* values  # n_values in each row
    const uint32_t* value_of_leaf  # the row of each leaf; NULL if they are in leaf order
    size_t n_values, first_output


cdef inline void* data_of(array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef inline TreeView view_of(tree, size_t first_output):
    cdef TreeView view = TreeView(
        <Split*>data_of(tree.splits), len(tree.splits), <uint32_t*>data_of(tree.levels), False,
        <double*>data_of(tree.values), <uint32_t*>data_of(tree.value_of_leaf),
        tree.values.shape[1], first_output,
    )
    cdef size_t i
    for i in range(view.n_splits):
        view.has_sets |= is_on_set(&view.splits[i])
    return view
