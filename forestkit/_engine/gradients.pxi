# Takes in what a loss returned.

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs

from forestkit._native.quad cimport absolute4, f64x4, make_f64x4, sum_lanes


cdef inline void store_output(
    const double* gradient, const double* curvature, size_t curvature_step, const double* weight,
    size_t n, double* descent_out, double* curvature_out, double* measures,
) noexcept nogil:
    cdef f64x4 zero = make_f64x4(0, 0, 0, 0), descents = zero, curvatures = zero, signs = zero
    cdef f64x4 weights = zero + 1.0, g, h = zero + curvature[0]
    cdef size_t i, whole = n - n % 4
    for i in range(0, whole, 4):
        if weight != NULL:
            weights = (<f64x4*>(weight + i))[0]
        if curvature_step:
            h = (<f64x4*>(curvature + i))[0]
        g = (<f64x4*>(gradient + i))[0]
        (<f64x4*>(descent_out + i))[0], (<f64x4*>(curvature_out + i))[0] = -g, h
        descents += absolute4(g) * weights
        curvatures += h * weights
        signs += absolute4(h) - h
    measures[0] = sum_lanes(descents)
    measures[1] = sum_lanes(curvatures)
    measures[2] = sum_lanes(signs)
    for i in range(whole, n):
        descent_out[i], curvature_out[i] = -gradient[i], curvature[i * curvature_step]
        measures[0] += fabs(descent_out[i]) * (1 if weight == NULL else weight[i])
        measures[1] += curvature_out[i] * (1 if weight == NULL else weight[i])
        measures[2] += curvature_out[i] < 0


def store_gradients(
    cnp.ndarray gradient, cnp.ndarray curvature, cnp.ndarray weight, size_t start,
    cnp.ndarray descents, cnp.ndarray curvatures, cnp.ndarray measures,
):
    """Copy a loss's results for the rows from `start` on, and measure them for each output.

    The measures are the weighted sums of |gradient| and of curvature, and a number that is
    positive if a curvature is negative. `curvature` may be a single number.
    """
    cdef size_t n_outputs = cnp.PyArray_DIM(descents, 0), n_rows = cnp.PyArray_DIM(descents, 1), k
    cdef size_t n = cnp.PyArray_SIZE(gradient) // n_outputs
    cdef bint constant = cnp.PyArray_SIZE(curvature) == 1
    cdef const double* g = <double*>address(gradient, np.float64)
    cdef const double* h = <double*>address(curvature, np.float64)
    cdef const double* w = NULL if weight is None else <double*>address(weight, np.float64) + start
    cdef double* g_out = <double*>address(descents, np.float64) + start
    cdef double* h_out = <double*>address(curvatures, np.float64) + start
    cdef double* measure = <double*>address(measures, np.float64)
    with nogil:
        for k in range(n_outputs):
            if constant:
                store_output(g, h, 0, w, n, g_out, h_out, measure)
            else:
                store_output(g, h + k * n, 1, w, n, g_out, h_out, measure)
            g, g_out, h_out, measure = g + n, g_out + n_rows, h_out + n_rows, measure + 3
