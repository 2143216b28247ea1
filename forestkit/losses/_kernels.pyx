"""Array functions behind the built-in losses and links."""

cimport numpy as cnp

from forestkit._native.maths cimport vector_exp, vector_log, vector_sigmoid
from forestkit._native.vector cimport (
    LANES, absolute, f64v, less, load_some, maximum, select, splat, store_some,
)

cnp.import_array()

cdef enum Function:
    EXP, LOG, SIGMOID


cdef inline cnp.ndarray as_doubles(x):
    return cnp.PyArray_FROM_OTF(x, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)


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


cdef inline f64v exponentiate(
    const double* raw, size_t n_classes, size_t stride, size_t n, double* out
) noexcept nogil:
    """The numerators of a softmax, for one vector of rows. Returns what normalises them."""
    cdef f64v top = load_some(raw, n, 0), total = splat(0), term
    cdef size_t k
    for k in range(1, n_classes):
        top = maximum(top, load_some(raw + k * stride, n, 0))
    for k in range(n_classes):
        term = vector_exp(load_some(raw + k * stride, n, 0) - top)
        store_some(out + k * stride, n, term)
        total += term
    return splat(1) / total


def softmax(raw):
    """Over the first axis of a matrix."""
    cdef size_t n_classes, n, i, k
    cdef cnp.ndarray scores = as_doubles(raw), result = empty_like(scores)
    n_classes, n = raw.shape
    cdef double* inputs = data(scores)
    cdef double* out = data(result)
    cdef f64v scale
    with nogil:
        for i from 0 <= i < n by LANES:
            scale = exponentiate(inputs + i, n_classes, n, n - i, out + i)
            for k in range(n_classes):
                store_some(out + k * n + i, n - i, load_some(out + k * n + i, n - i, 0) * scale)
    return result


def log_loss_gradient(y, raw):
    cdef cnp.ndarray classes = as_doubles(y), scores = as_doubles(raw)
    cdef size_t n = cnp.PyArray_SIZE(classes), i, k, at
    if (<object>scores).shape[1:] != (n,) != (<object>scores).shape:
        raise ValueError(f"raw has the shape {raw.shape}, but y has {n} rows.")
    cdef size_t n_classes = 0 if cnp.PyArray_NDIM(scores) == 1 else len(scores)
    cdef cnp.ndarray gradient = empty_like(scores), curvature = empty_like(scores)
    cdef double* labels = data(classes)
    cdef double* inputs = data(scores)
    cdef double* gradients = data(gradient)
    cdef double* curvatures = data(curvature)
    cdef f64v label, p, scale
    with nogil:
        for i from 0 <= i < n by LANES:
            label = load_some(labels + i, n - i, 0)
            if not n_classes:
                p = vector_sigmoid(load_some(inputs + i, n - i, 0))
                store_some(gradients + i, n - i, p - label)
                store_some(curvatures + i, n - i, p * (1.0 - p))
                continue
            scale = exponentiate(inputs + i, n_classes, n, n - i, gradients + i)
            for k in range(n_classes):
                at = k * n + i
                p = load_some(gradients + at, n - i, 0) * scale
                store_some(curvatures + at, n - i, p * (1.0 - p))
                p = select(less(absolute(label - <double>k), splat(0.5)), p - 1.0, p)
                store_some(gradients + at, n - i, p)
    return gradient, curvature
