"""The one `fk_criterion` behind all NumPy criteria. Its `parameters` is the Python object.

A failure leaves its exception pending on the thread, where the engine picks it up.
"""

import numpy as np

from forestkit._plugin import PluginError, overrides
from forestkit.criteria._contract import Criterion, Sums, checked_impurity, fall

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


cdef void write_means(const fk_sums* groups, double* means, size_t stride) noexcept nogil:
    cdef const double* weight = groups.weight
    cdef const double* sums
    cdef size_t n = groups.n, s, i
    for s in range(groups.n_statistics):
        sums = groups.sums + s * groups.stride
        for i in range(n):
            means[s * stride + i] = sums[i] / weight[i]


cdef object impurity_gain(criterion, const fk_sums* left, const fk_sums* right):
    """`Criterion.gain` in a third of the passes: a node's candidates share its impurity."""
    cdef size_t n = left.n, n_nodes = 0, s, i
    cdef Py_ssize_t[::1] node_of = np.zeros(n, np.intp), firsts = np.empty(n, np.intp)
    cdef const double* a
    cdef const double* b
    for s in range(left.n_statistics + 1):
        a = left.sums + (s - 1) * left.stride if s else left.weight
        b = right.sums + (s - 1) * right.stride if s else right.weight
        for i in range(1, n):
            node_of[i] |= a[i] + b[i] != a[i - 1] + b[i - 1]
    for i in range(n):
        firsts[n_nodes] = i
        n_nodes += node_of[i] | (i == 0)
        node_of[i] = n_nodes - 1
    cdef double[:, ::1] means = np.empty((left.n_statistics, 2 * n + n_nodes))
    cdef double[::1] weights = np.empty(2 * n + n_nodes)
    with nogil:
        write_means(left, &means[0, 0], means.shape[1])
        write_means(right, &means[0, n], means.shape[1])
        memcpy(&weights[0], left.weight, n * sizeof(double))
        memcpy(&weights[n], right.weight, n * sizeof(double))
        for i in range(n_nodes):
            weights[2 * n + i] = left.weight[firsts[i]] + right.weight[firsts[i]]
            for s in range(left.n_statistics):
                means[s, 2 * n + i] = (
                    left.sums[s * left.stride + firsts[i]]
                    + right.sums[s * right.stride + firsts[i]]
                ) / weights[2 * n + i]
    mixed = checked_impurity(criterion, np.asarray(means)) * np.asarray(weights)
    return fall(mixed[2 * n:].take(node_of), mixed[:n] + mixed[n:2 * n])


cdef int gain(
    void* plugin, const fk_sums* _node, const fk_sums* left, const fk_sums* right, double* gains
) except -1 with gil:
    criterion = <object>plugin
    if overrides(criterion, Criterion, "gain"):
        result = criterion.gain(as_sums(left), as_sums(right))
    else:
        result = impurity_gain(criterion, left, right)
    return copy_out(criterion, "gain", result, left.n, gains)


cdef int value(void* plugin, const fk_sums* groups, double* values) except -1 with gil:
    criterion = <object>plugin
    # Beside a compiled gain, this also sees slots that are no cut and have an empty side.
    with np.errstate(divide="ignore", invalid="ignore"):
        *_, last = np.atleast_2d(criterion.value(as_sums(groups)))
    return copy_out(criterion, "value", last, groups.n, values)


cdef int category_key(void* plugin, const fk_sums* levels, double* keys) except -1 with gil:
    criterion = <object>plugin
    result = criterion.category_key(as_sums(levels))
    return copy_out(criterion, "category_key", result, levels.n, keys)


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

# The key has the form of a value, and travels in its place.
cdef fk_criterion key_adapter = adapter
(<void**>&key_adapter.value)[0] = <void*>category_key
NUMPY_KEY = PyCapsule_New(&key_adapter, FK_CRITERION_CAPSULE, NULL)
