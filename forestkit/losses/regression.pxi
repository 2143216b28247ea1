# The regression losses. y has one row or a row for each output, and so have the parameters.

from libc.float cimport DBL_MIN

from forestkit._native.maths cimport vector_exp, vector_log
from forestkit._native.vector cimport (
    LANES, absolute, f64v, less, load_some, maximum, minimum, select, splat, store_some,
)

cpdef enum Family:
    PINBALL, HUBER, TWEEDIE

cdef struct Pair:
    f64v first, second


cdef inline Pair tweedie_terms(f64v y, f64v raw, double power) noexcept nogil:
    """What is expected and what is observed. The gradient is their difference."""
    if power == 1:
        return Pair(vector_exp(raw), y)
    return Pair(
        splat(1) if power == 2 else vector_exp(raw * (2 - power)),
        y * vector_exp(raw * (1 - power)),
    )


cdef inline f64v half_deviance(f64v y, f64v raw, double power) noexcept nogil:
    cdef Pair terms = tweedie_terms(y, raw, power)
    cdef f64v log_y = vector_log(y), best
    if power == 1:
        return terms.first - y + y * (log_y - raw)
    if power == 2:
        return terms.second - 1.0 - (log_y - raw)
    best = select(less(splat(0), y), vector_exp(log_y * (2 - power)), splat(0))
    return (terms.first - best) * (1 / (2 - power)) + (terms.second - best) * (1 / (power - 1))


cdef inline f64v loss_of(Family family, f64v y, f64v raw, double parameter) noexcept nogil:
    cdef f64v inner
    if family == PINBALL:
        return maximum((y - raw) * parameter, (raw - y) * (1 - parameter))
    if family == HUBER:
        inner = minimum(splat(parameter), absolute(raw - y))
        return inner * (absolute(raw - y) - inner * 0.5)
    return half_deviance(y, raw, parameter)


cdef inline Pair derivatives_of(
    Family family, f64v y, f64v raw, double parameter, double smoothing
) noexcept nogil:
    cdef f64v slope
    cdef Pair terms
    if family == PINBALL:
        slope = (raw - y) / (absolute(raw - y) + max(smoothing, DBL_MIN))
        return Pair(slope * select(less(raw, y), splat(parameter), splat(1 - parameter)), splat(1))
    if family == HUBER:
        slope = minimum(splat(parameter), maximum(splat(-parameter), raw - y))
        return Pair(slope, splat(parameter) / maximum(splat(parameter), absolute(raw - y)))
    terms = tweedie_terms(y, raw, parameter)
    return Pair(terms.first - terms.second, (terms.first + terms.second) * 0.5)


cdef void evaluate_output(
    Family family, const double* y, const double* raw, size_t n, double parameter, double smoothing,
    double* first, double* second,
) noexcept nogil:
    """The losses, or if there is a second array, the gradients and curvatures."""
    cdef size_t i
    cdef f64v target, score
    cdef Pair pair
    for i from 0 <= i < n by LANES:
        target, score = load_some(y + i, n - i, 1), load_some(raw + i, n - i, 0)
        if second == NULL:
            store_some(first + i, n - i, loss_of(family, target, score, parameter))
        else:
            pair = derivatives_of(family, target, score, parameter, smoothing)
            store_some(first + i, n - i, pair.first)
            store_some(second + i, n - i, pair.second)


cdef tuple evaluate(Family family, y, raw, parameter, smoothing, bint differentiate):
    targets, scores = as_doubles(y), as_doubles(raw)
    parameters, widths = as_doubles(parameter), as_doubles(smoothing)
    shape = (<object>scores).shape
    cdef size_t n_rows = shape[len(shape) - 1], n_outputs = scores.size // max(n_rows, 1), k
    misfits = {parameters.size, widths.size} - {1, n_outputs}
    if misfits or (<object>targets).shape not in (shape, (n_rows,)):
        raise ValueError(f"raw has the shape {shape}, which does not suit y or the loss.")
    cdef size_t y_step = n_rows * (targets.ndim > 1), parameter_step = parameters.size > 1
    cdef size_t width_step = widths.size > 1
    first, second = empty_like(scores), empty_like(scores) if differentiate else None
    cdef double* target = data(targets)
    cdef double* score = data(scores)
    cdef double* setting = data(parameters)
    cdef double* width = data(widths)
    cdef double* out = data(first)
    cdef double* more = data(second) if differentiate else NULL
    with nogil:
        for k in range(n_outputs):
            evaluate_output(
                family, target + k * y_step, score + k * n_rows, n_rows,
                setting[k * parameter_step], width[k * width_step], out + k * n_rows,
                more + k * n_rows if differentiate else NULL,
            )
    return first, second


def regression_loss(Family family, y, raw, parameter):
    return evaluate(family, y, raw, parameter, 0, False)[0]


def regression_gradient(Family family, y, raw, parameter, smoothing=0):
    return evaluate(family, y, raw, parameter, smoothing, True)
