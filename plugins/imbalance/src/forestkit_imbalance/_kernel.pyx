# cython: language_level=3, cdivision=True
"""The compiled form of `Hellinger.gain`."""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport sqrt
from libc.string cimport memset

from forestkit.criteria.kernel cimport FK_CRITERION_CAPSULE, fk_criterion, fk_sums

cdef enum:
    CHUNK = 64


cdef inline void add_squares(
    const fk_sums* node, const fk_sums* side, size_t start, double negligible, double scale,
    double* gains,
) noexcept nogil:
    """Add the squared deviations of the classes' root shares, by Welford's method."""
    cdef double[CHUNK] means
    cdef double total, share, step, pull, factor, n_present = 0
    cdef const double* sums
    cdef size_t s, i, n = min(<size_t>CHUNK, side.n - start)
    for i in range(n):
        means[i] = 0
    for s in range(side.n_statistics):
        sums, total = side.sums + s * side.stride + start, node.sums[s * node.stride]
        if total <= negligible * node.weight[0]:
            continue
        n_present += 1
        pull = 1 / n_present
        factor = scale * (1 - pull)
        for i in range(n):
            share = sums[i] / total
            step = sqrt(share if share > negligible else 0) - means[i]
            means[i] += step * pull
            gains[start + i] += step * step * factor


cdef int gain(
    const void* parameters, const fk_sums* node, const fk_sums* left, const fk_sums* right,
    double* gains,
) noexcept nogil:
    cdef double negligible = (<const double*>parameters)[0], n_present = 0
    cdef size_t start, s
    for s in range(node.n_statistics):
        n_present += node.sums[s * node.stride] > negligible * node.weight[0]
    cdef double scale = node.weight[0] / max(n_present - 1, 1)
    memset(gains, 0, left.n * sizeof(double))
    for start from 0 <= start < left.n by CHUNK:
        add_squares(node, left, start, negligible, scale, gains)
        add_squares(node, right, start, negligible, scale, gains)
    return 0


cdef fk_criterion table
table.size = sizeof(fk_criterion)
table.gain = gain
HELLINGER = PyCapsule_New(&table, FK_CRITERION_CAPSULE, NULL)
