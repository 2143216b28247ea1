# cython: language_level=3, cdivision=True
"""Gini's gain, for a block of candidate splits at a time."""

from cpython.pycapsule cimport PyCapsule_New

from forestkit.criteria.kernel cimport (
    FK_CRITERION_CAPSULE, FK_IGNORES_RIGHT, FK_PADDING, fk_criterion, fk_sums,
)


cdef int gain(
    const void* _parameters, const fk_sums* node, const fk_sums* left, const fk_sums* _right,
    double* gains,
) noexcept nogil:
    # Plain loops over candidates become vector instructions, and the padding leaves no remainder.
    cdef size_t n = (left.n + FK_PADDING - 1) // FK_PADDING * FK_PADDING, s, i
    cdef const double* weight = left.weight
    cdef const double* sums = left.sums
    cdef double whole = node.weight[0], total = node.sums[0], contrast

    # An empty side divides by zero, which is harmless: the engine ignores that candidate.
    if left.n_statistics == 2:  # a shortcut, as two classes have opposite contrasts
        for i in range(n):
            contrast = sums[i] * whole - weight[i] * total
            gains[i] = 2 * contrast * contrast / (weight[i] * (whole - weight[i]) * whole)
        return 0

    for i in range(n):
        gains[i] = 0
    for s in range(left.n_statistics):
        sums, total = left.sums + s * left.stride, node.sums[s * node.stride]
        for i in range(n):
            contrast = sums[i] * whole - weight[i] * total
            gains[i] += contrast * contrast
    for i in range(n):
        gains[i] /= weight[i] * (whole - weight[i]) * whole
    return 0


cdef fk_criterion table  # static, so the fields that are not set are zero
table.size = sizeof(fk_criterion)
table.flags = FK_IGNORES_RIGHT
table.gain = gain
GINI = PyCapsule_New(&table, FK_CRITERION_CAPSULE, NULL)
