"""The one `fk_criterion` behind all NumPy criteria. Its `parameters` is the Python object.

A failure leaves its exception pending on the thread, where the engine picks it up.
"""

import numpy as np

from forestkit._plugin import PluginError
from forestkit.criteria._contract import Sums

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from forestkit.criteria.kernel cimport FK_CRITERION_CAPSULE, fk_criterion, fk_rows, fk_sums

cnp.import_array()


cdef cnp.ndarray copy_in(const double* source, size_t n_rows, size_t n, size_t stride):
    """A copy, since a plugin may change its arguments or keep them."""
    cdef cnp.ndarray array = np.empty((n_rows, n))
    cdef size_t row
    for row in range(n_rows):
        memcpy(
            <double*>cnp.PyArray_DATA(array) + row * n, source + row * stride, n * sizeof(double)
        )
    return array


cdef int copy_out(object criterion, str method, object result, size_t n, double* out) except -1:
    cdef cnp.ndarray array = np.ascontiguousarray(result, dtype=np.float64)
    if (<object>array).shape != (n,):
        raise PluginError(
            f"{criterion!r}.{method}() returned the shape {np.shape(result)}, not {(n,)}."
        )
    memcpy(out, cnp.PyArray_DATA(array), n * sizeof(double))
    return 0


cdef object as_sums(const fk_sums* groups):
    return Sums(
        copy_in(groups.weight, 1, groups.n, 0)[0],
        copy_in(groups.sums, groups.n_statistics, groups.n, groups.stride),
    )


cdef tuple as_rows(const fk_rows* node):
    return (
        copy_in(node.statistics, node.n_statistics, node.n, node.stride),
        copy_in(node.weight, 1, node.n, 0)[0],
    )


cdef int gain(
    void* plugin, const fk_sums* _node, const fk_sums* left, const fk_sums* right, double* gains
) except -1 with gil:
    criterion = <object>plugin
    return copy_out(criterion, "gain", criterion.gain(as_sums(left), as_sums(right)), left.n, gains)


cdef int value(void* plugin, const fk_sums* groups, double* values) except -1 with gil:
    criterion = <object>plugin
    *_, last = np.atleast_2d(criterion.value(as_sums(groups)))
    return copy_out(criterion, "value", last, groups.n, values)


cdef int cut_gains(
    void* plugin, const fk_rows* node, const uint32_t* order, double* gains, double* left_values,
    double* _right_values,
) except -1 with gil:
    criterion = <object>plugin
    if left_values != NULL:
        raise ValueError(f"monotonic_cst needs a compiled kernel for the ordered {criterion!r}.")
    statistics, weight = as_rows(node)
    rows = np.array(<const uint32_t[:node.n]>order)
    result = criterion.cut_gains(statistics[:, rows], weight[rows])
    return copy_out(criterion, "cut_gains", result, node.n - 1, gains)


cdef int describe(
    void* plugin, const fk_rows* node, size_t n_values, double* values, double* impurity
) except -1 with gil:
    criterion = <object>plugin
    copy_out(criterion, "node_value", criterion.node_value(*as_rows(node)), n_values, values)
    return copy_out(
        criterion, "node_impurity", criterion.node_impurity(*as_rows(node)), 1, impurity
    )


cdef fk_criterion adapter
adapter.size = sizeof(fk_criterion)
(<void**>&adapter.gain)[0] = <void*>gain
(<void**>&adapter.value)[0] = <void*>value
(<void**>&adapter.cut_gains)[0] = <void*>cut_gains
(<void**>&adapter.describe)[0] = <void*>describe
NUMPY = PyCapsule_New(&adapter, FK_CRITERION_CAPSULE, NULL)
