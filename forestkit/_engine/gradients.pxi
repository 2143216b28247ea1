# Takes in what a loss returned.

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

from forestkit._engine.split cimport LEFT, RIGHT, Split
from forestkit._native.quad cimport absolute4, f64x4, make_f64x4, sum_lanes


cdef inline void store_output(
    const double* gradient, const double* curvature, size_t curvature_step, const double* weight,
    size_t n, double scale, double* descent_out, double* curvature_out, double* measures,
) noexcept nogil:
    cdef f64x4 zero = make_f64x4(0, 0, 0, 0), descents = zero, curvatures = zero, signs = zero
    cdef f64x4 weights = zero + 1.0, g, h = zero + curvature[0] * scale
    cdef size_t i, whole = n - n % 4
    for i in range(0, whole, 4):
        if weight != NULL:
            weights = (<f64x4*>(weight + i))[0]
        if curvature_step:
            h = (<f64x4*>(curvature + i))[0] * scale
        g = (<f64x4*>(gradient + i))[0] * scale
        (<f64x4*>(descent_out + i))[0], (<f64x4*>(curvature_out + i))[0] = -g, h
        descents += absolute4(g) * weights
        curvatures += h * weights
        signs += absolute4(h) - h
    measures[0] = sum_lanes(descents)
    measures[1] = sum_lanes(curvatures)
    measures[2] = sum_lanes(signs)
    for i in range(whole, n):
        descent_out[i] = -gradient[i] * scale
        curvature_out[i] = curvature[i * curvature_step] * scale
        measures[0] += fabs(descent_out[i]) * (1 if weight == NULL else weight[i])
        measures[1] += curvature_out[i] * (1 if weight == NULL else weight[i])
        measures[2] += curvature_out[i] < 0


def store_gradients(
    cnp.ndarray gradient, cnp.ndarray curvature, cnp.ndarray scales, cnp.ndarray weight,
    size_t start, cnp.ndarray descents, cnp.ndarray curvatures, cnp.ndarray measures,
):
    """Copy a loss's results for the rows from `start` on, and scale and measure each output.

    The measures are the weighted sums of |gradient| and of curvature, and a number that is
    positive if a curvature is negative. `curvature` may be a single number.
    """
    cdef size_t n_outputs = cnp.PyArray_DIM(descents, 0), n_rows = cnp.PyArray_DIM(descents, 1), k
    cdef size_t n = cnp.PyArray_SIZE(gradient) // n_outputs
    cdef bint constant = cnp.PyArray_SIZE(curvature) == 1
    cdef const double* g = <double*>address(gradient, np.float64)
    cdef const double* h = <double*>address(curvature, np.float64)
    cdef const double* scale = <double*>address(scales, np.float64)
    cdef const double* w = NULL if weight is None else <double*>address(weight, np.float64) + start
    cdef double* g_out = <double*>address(descents, np.float64) + start
    cdef double* h_out = <double*>address(curvatures, np.float64) + start
    cdef double* measure = <double*>address(measures, np.float64)
    with nogil:
        for k in range(n_outputs):
            if constant:
                store_output(g, h, 0, w, n, scale[k], g_out, h_out, measure)
            else:
                store_output(g, h + k * n, 1, w, n, scale[k], g_out, h_out, measure)
            g, g_out, h_out, measure = g + n, g_out + n_rows, h_out + n_rows, measure + 3


cdef inline size_t outer_leaf(const Split* split, int first_side, int side) noexcept nogil:
    """Take one step to `first_side`, and all others to `side`."""
    cdef int32_t child = split.child[first_side]
    while child >= 0:
        split += child
        child = split.child[side]
    return ~child


cdef void order_sides(
    double* values, const double* weights, size_t first, size_t middle, size_t stop, int direction
) noexcept nogil:
    """Clip the leaves on both sides of a split at the one value that changes them least."""
    cdef double low = INFINITY, high = -INFINITY, bound, excess
    cdef size_t i
    cdef int side
    for i in range(first, stop):
        if (i < middle) == (direction > 0):
            high = max(high, values[i])
        else:
            low = min(low, values[i])
    if high <= low:
        return
    for _ in range(50):
        bound, excess = low / 2 + high / 2, 0
        for i in range(first, stop):
            side = direction if i < middle else -direction
            excess += weights[i] * side * max(side * (values[i] - bound), 0)
        low, high = (bound, high) if excess > 0 else (low, bound)
    for i in range(first, stop):
        side = direction if i < middle else -direction
        values[i] = bound if side * (values[i] - bound) > 0 else values[i]


def keep_monotone(Stepper stepper, double[::1] values):
    """Make a line search's values for the tree in hand obey the monotone constraints.

    The bounds from its growth are lifted: they are in the units of the Newton step, which may have
    nothing to do with those of y.
    """
    cdef Builder builder = stepper.builder
    cdef const Split* split
    cdef Node* leaf
    cdef int direction
    cdef size_t i
    if builder.monotone == NULL:
        return
    for i in range(builder.n_splits):
        split = &builder.splits[i]
        direction = builder.monotone[feature_of(builder.nodes[builder.split_ids[i]].best.tag)]
        if direction:
            order_sides(
                &values[0], stepper.leaf_weights, outer_leaf(split, LEFT, LEFT),
                outer_leaf(split, RIGHT, LEFT), outer_leaf(split, RIGHT, RIGHT) + 1,
                direction,
            )
    for i in range(builder.n_splits + 1):
        leaf = &builder.nodes[builder.leaf_ids[i]]
        leaf.lower, leaf.upper = -INFINITY, INFINITY
