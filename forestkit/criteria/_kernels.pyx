# build: each instruction set
"""The compiled built-in criteria. They reach the engine as any plugin does, in a capsule."""

from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from forestkit._native.maths cimport vector_log
from forestkit._native.vector cimport (
    LANES, at_most, bit_length, f64v, load, maximum, minimum, select, splat, store,
)
from forestkit.criteria.kernel cimport (
    FK_CRITERION_CAPSULE, FK_IGNORES_RIGHT, fk_criterion, fk_rows, fk_sums,
)

include "absolute_error.pxi"


cdef inline void score_variance(
    double l2, const fk_sums* node, const fk_sums* left, double* gains, size_t n_statistics
) noexcept nogil:
    # The textbook form subtracts large, nearly equal squares; this equal one does not.
    cdef double both = node.weight[0] + 2 * l2, penalty = 0
    cdef const double* weights = left.weight
    cdef const double* sums = left.sums
    cdef const double* totals = node.sums
    cdef size_t i, s, n = left.n, stride = left.stride, node_stride = node.stride
    cdef f64v weight, contrast, squares
    if l2:
        penalty = totals[0] * totals[0] * (l2 / both) / (node.weight[0] + l2)
    for i from 0 <= i < n by LANES:
        weight, squares = load(weights + i) + l2, splat(0)
        for s in range(n_statistics):
            contrast = load(sums + s * stride + i) * both - weight * totals[s * node_stride]
            squares = squares + contrast * contrast if s else contrast * contrast
        # The right side keeps its penalty, even where a vast weight has rounded that away.
        squares /= maximum(weight * maximum(both - weight, splat(l2)) * both, splat(DBL_MIN))
        store(gains + i, squares - penalty)


cdef int variance_gain(
    const void* parameters, const fk_sums* node, const fk_sums* left, const fk_sums* _right,
    double* gains,
) noexcept nogil:
    """Gini is the variance of one-hot classes, and the Newton gain is variance with a penalty."""
    cdef double l2 = (<const double*>parameters)[0]
    if left.n_statistics == 1:
        score_variance(l2, node, left, gains, 1)
    elif left.n_statistics == 2:
        score_variance(l2, node, left, gains, 2)
    else:
        score_variance(l2, node, left, gains, left.n_statistics)
    return 0


cdef inline f64v surprise(f64v amount, f64v expected) noexcept nogil:
    return amount * vector_log(amount / maximum(expected, splat(DBL_MIN)))


cdef int entropy_gain(
    const void* _parameters, const fk_sums* node, const fk_sums* left, const fk_sums* right,
    double* gains,
) noexcept nogil:
    """How far each side's weighted sums are from the node's rates: the Poisson gain too."""
    cdef size_t i, s
    cdef double rate
    cdef f64v nats
    for i from 0 <= i < left.n by LANES:
        nats = splat(0)
        for s in range(left.n_statistics):
            rate = node.sums[s * node.stride] / node.weight[0]
            nats += (
                surprise(load(left.sums + s * left.stride + i), load(left.weight + i) * rate)
                + surprise(load(right.sums + s * right.stride + i), load(right.weight + i) * rate)
            )
        store(gains + i, maximum(nats, splat(0)) * 1.4426950408889634)
    return 0


cdef int poisson_gain(
    const void* parameters, const fk_sums* node, const fk_sums* left, const fk_sums* right,
    double* gains,
) noexcept nogil:
    # A side whose sum is rounding error would predict zero, at infinite deviance.
    cdef f64v nothing = splat(1e-12 * node.sums[0])
    cdef f64v smaller, nats
    cdef size_t i
    entropy_gain(parameters, node, left, right, gains)
    for i from 0 <= i < left.n by LANES:
        smaller = minimum(load(left.sums + i), load(right.sums + i))
        nats = load(gains + i) * 0.6931471805599453
        store(gains + i, select(at_most(smaller, nothing), splat(-INFINITY), nats))
    return 0


cdef inline int mean(const fk_sums* groups, size_t s, double l2, double* values) noexcept nogil:
    cdef size_t i
    for i from 0 <= i < groups.n by LANES:
        store(
            values + i, load(groups.sums + s * groups.stride + i) / (load(groups.weight + i) + l2)
        )
    return 0


cdef int first_mean(const void* _parameters, const fk_sums* groups, double* values) noexcept nogil:
    return mean(groups, 0, 0, values)


cdef int last_mean(const void* _parameters, const fk_sums* groups, double* values) noexcept nogil:
    return mean(groups, groups.n_statistics - 1, 0, values)


cdef int newton_step(const void* parameters, const fk_sums* groups, double* values) noexcept nogil:
    return mean(groups, 0, (<const double*>parameters)[0], values)


cdef inline f64v bounded_step(
    const double* parameters, f64v weight, f64v total, f64v* drop
) noexcept nogil:
    """The parameters are the L2 and L1 penalties, and the cap on the step."""
    cdef f64v l1 = splat(parameters[1]), cap = splat(parameters[2])
    total, weight = total - minimum(maximum(total, -l1), l1), weight + parameters[0]
    cdef f64v step = minimum(maximum(total / maximum(weight, splat(DBL_MIN)), -cap), cap)
    drop[0] = step * (total + total - weight * step)
    return step


cdef int bounded_gain(
    const void* parameters, const fk_sums* node, const fk_sums* left, const fk_sums* _right,
    double* gains,
) noexcept nogil:
    cdef double[3] bounds
    cdef f64v weight = splat(node.weight[0]), total = splat(node.sums[0]), before, first, second
    cdef const double* weights = left.weight
    cdef const double* sums = left.sums
    cdef size_t i, n = left.n
    memcpy(bounds, parameters, sizeof(bounds))
    bounded_step(bounds, weight, total, &before)
    for i from 0 <= i < n by LANES:
        bounded_step(bounds, load(weights + i), load(sums + i), &first)
        bounded_step(bounds, weight - load(weights + i), total - load(sums + i), &second)
        # Two sides that are both capped gain nothing, however that is rounded.
        store(gains + i, first + second - before * (1 + 1e-12))
    return 0


cdef int bounded_value(
    const void* parameters, const fk_sums* groups, double* values
) noexcept nogil:
    cdef f64v drop
    cdef size_t i
    for i from 0 <= i < groups.n by LANES:
        store(values + i, bounded_step(
            <const double*>parameters, load(groups.weight + i), load(groups.sums + i), &drop
        ))
    return 0


cdef size_t SIZE = sizeof(fk_criterion)
cdef fk_criterion[6] kernels = [
    fk_criterion(SIZE, FK_IGNORES_RIGHT, variance_gain, last_mean, NULL, NULL, 0),
    fk_criterion(SIZE, FK_IGNORES_RIGHT, variance_gain, newton_step, NULL, NULL, 0),
    fk_criterion(SIZE, FK_IGNORES_RIGHT, bounded_gain, bounded_value, NULL, NULL, 0),
    fk_criterion(SIZE, 0, entropy_gain, last_mean, NULL, NULL, 0),
    fk_criterion(SIZE, 0, poisson_gain, first_mean, NULL, NULL, 0),
    fk_criterion(SIZE, 0, NULL, NULL, median_gains, describe_median, 2 * sizeof(Link)),
]
VARIANCE, NEWTON, BOUNDED_NEWTON, ENTROPY, POISSON, ABSOLUTE_ERROR = [
    PyCapsule_New(&kernels[i], FK_CRITERION_CAPSULE, NULL) for i in range(6)
]
