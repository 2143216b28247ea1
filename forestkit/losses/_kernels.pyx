# build: each instruction set
"""Array functions behind the built-in losses and links."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from forestkit._native.maths cimport Ratio, exp_ratio, vector_exp, vector_log, vector_sigmoid
from forestkit._native.vector cimport (
    LANES, absolute, f64v, load, load_some, maximum, splat, store, store_some,
)

cnp.import_array()

cdef enum:
    TILE = 256

cdef enum Function:
    EXP, LOG, SIGMOID


cdef inline cnp.ndarray as_doubles(x):
    return cnp.PyArray_FROM_OTF(x, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)


cdef inline cnp.ndarray as_integers(x):
    return cnp.PyArray_FROM_OTF(x, cnp.NPY_INT32, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)


cdef inline cnp.ndarray empty_like(cnp.ndarray x):
    return cnp.PyArray_EMPTY(cnp.PyArray_NDIM(x), cnp.PyArray_DIMS(x), cnp.NPY_DOUBLE, 0)


cdef inline double* data(cnp.ndarray x) noexcept:
    return <double*>cnp.PyArray_DATA(x)


cdef inline cnp.ndarray elementwise(Function function, x):
    cdef cnp.ndarray source = as_doubles(x), result = empty_like(source)
    cdef double* inputs = data(source)
    cdef double* outputs = data(result)
    cdef size_t i, n = cnp.PyArray_SIZE(source)
    cdef f64v v
    with nogil:
        for i from 0 <= i < n by LANES:
            v = load_some(inputs + i, n - i, 1)
            if function == EXP:
                v = vector_exp(v)
            elif function == LOG:
                v = vector_log(v)
            else:
                v = vector_sigmoid(v)
            store_some(outputs + i, n - i, v)
    return result


def exp(x):
    return elementwise(EXP, x)


def log(x):
    return elementwise(LOG, x)


def sigmoid(x):
    return elementwise(SIGMOID, x)


cdef inline void exp_parts(
    const double* x, const double* shifts, size_t n, double* above, double* below
) noexcept nogil:
    """A loop of its own: with the division too, its chain of dependence would halve the speed."""
    cdef size_t i
    cdef Ratio ratio
    for i from 0 <= i < n by LANES:
        ratio = exp_ratio(
            load_some(x + i, n - i, 0) - (splat(0) if shifts == NULL else load(shifts + i))
        )
        store(above + i, ratio.above)
        store(below + i, ratio.below)


cdef void softmax_tile(
    const double* raw, size_t n_classes, size_t stride, size_t n, double* out, double* scales,
    double* tops,
) noexcept nogil:
    """Write the numerators, and for each row what normalises them and its highest score."""
    cdef double[TILE] above, below
    cdef size_t i, k
    cdef f64v term
    for i from 0 <= i < n by LANES:
        term = load_some(raw + i, n - i, 0)
        for k in range(1, n_classes):
            term = maximum(term, load_some(raw + k * stride + i, n - i, 0))
        store(tops + i, term)
        store(scales + i, splat(0))
    for k in range(n_classes):
        exp_parts(raw + k * stride, tops, n, above, below)
        for i from 0 <= i < n by LANES:
            term = load(&above[i]) / load(&below[i])
            if out != NULL:
                store_some(out + k * stride + i, n - i, term)
            store(scales + i, load(scales + i) + term)
    for i from 0 <= i < n by LANES:
        store(scales + i, splat(1) / load(scales + i))


def softmax(raw):
    """Over the first axis of a matrix."""
    cdef size_t n_classes, n_rows, start, n, i, k
    cdef cnp.ndarray scores = as_doubles(raw), result = empty_like(scores)
    n_classes, n_rows = raw.shape
    cdef double* inputs = data(scores)
    cdef double* out = data(result)
    cdef double[TILE] scales, tops
    with nogil:
        for start from 0 <= start < n_rows by TILE:
            n = min(n_rows - start, <size_t>TILE)
            softmax_tile(inputs + start, n_classes, n_rows, n, out + start, scales, tops)
            for k in range(n_classes):
                for i in range(n):
                    out[k * n_rows + start + i] *= scales[i]
    return result


cdef void binary_gradients(
    const int32_t* y, const double* raw, size_t n, double* gradients, double* curvatures
) noexcept nogil:
    cdef double[TILE] above, below
    cdef double p
    cdef size_t i
    exp_parts(raw, NULL, n, above, below)
    for i in range(n):
        p = above[i] / (above[i] + below[i])
        gradients[i], curvatures[i] = p - y[i], p * (1 - p)


cdef void multiclass_gradients(
    const int32_t* y, const double* raw, size_t n_classes, size_t stride, size_t n,
    double* gradients, double* curvatures,
) noexcept nogil:
    cdef double[TILE] scales, tops
    cdef double p
    cdef size_t i, k
    softmax_tile(raw, n_classes, stride, n, gradients, scales, tops)
    for k in range(n_classes):
        for i in range(n):
            p = gradients[k * stride + i] * scales[i]
            gradients[k * stride + i], curvatures[k * stride + i] = p, p * (1 - p)
    for i in range(n):
        if <size_t>y[i] < n_classes:
            gradients[y[i] * stride + i] -= 1


cdef void binary_losses(const int32_t* y, const double* raw, size_t n, double* out) noexcept nogil:
    cdef size_t i
    cdef f64v odds
    for i from 0 <= i < n by LANES:
        store_some(out + i, n - i, vector_exp(-absolute(load_some(raw + i, n - i, 0))))
    for i from 0 <= i < n by LANES:
        odds = load_some(out + i, n - i, 0)
        store_some(out + i, n - i, vector_log(odds + 1.0))
    for i in range(n):
        out[i] += max(raw[i], 0) - y[i] * raw[i]


cdef void multiclass_losses(
    const int32_t* y, const double* raw, size_t n_classes, size_t stride, size_t n, double* out
) noexcept nogil:
    cdef double[TILE] scales, tops
    cdef size_t i
    softmax_tile(raw, n_classes, stride, n, NULL, scales, tops)
    for i from 0 <= i < n by LANES:
        store_some(out + i, n - i, -vector_log(load(&scales[i])))
    for i in range(n):
        out[i] += tops[i] - raw[y[i] * stride + i] if <size_t>y[i] < n_classes else INFINITY


cdef size_t count_classes(cnp.ndarray y, cnp.ndarray raw) except? 1:
    """Zero where each score has a label of its own."""
    if (<object>raw).shape == (<object>y).shape:
        return 0
    if y.ndim != 1 or (<object>raw).shape[1:] != (<object>y).shape:
        raise ValueError(f"raw has the shape {np.shape(raw)}, but y has {np.shape(y)}.")
    return len(raw)


def log_loss(y, raw):
    cdef cnp.ndarray scores = as_doubles(raw), classes = as_integers(y)
    cdef size_t n_classes = count_classes(classes, scores), n_rows = classes.size, start, n
    cdef cnp.ndarray result = empty_like(classes)
    cdef int32_t* labels = <int32_t*>cnp.PyArray_DATA(classes)
    cdef double* x = data(scores)
    cdef double* out = data(result)
    with nogil:
        for start from 0 <= start < n_rows by TILE:
            n = min(n_rows - start, <size_t>TILE)
            if n_classes:
                multiclass_losses(labels + start, x + start, n_classes, n_rows, n, out + start)
            else:
                binary_losses(labels + start, x + start, n, out + start)
    return result


def log_loss_gradient(y, raw):
    cdef cnp.ndarray scores = as_doubles(raw), classes = as_integers(y)
    cdef size_t n_classes = count_classes(classes, scores), n_rows = classes.size, start, n
    cdef cnp.ndarray gradient = empty_like(scores), curvature = empty_like(scores)
    cdef int32_t* labels = <int32_t*>cnp.PyArray_DATA(classes)
    cdef double* x = data(scores)
    cdef double* g = data(gradient)
    cdef double* h = data(curvature)
    with nogil:
        for start from 0 <= start < n_rows by TILE:
            n = min(n_rows - start, <size_t>TILE)
            if n_classes:
                multiclass_gradients(
                    labels + start, x + start, n_classes, n_rows, n, g + start, h + start
                )
            else:
                binary_gradients(labels + start, x + start, n, g + start, h + start)
    return gradient, curvature


include "regression.pxi"
include "selection.pxi"
include "ranking.pxi"
