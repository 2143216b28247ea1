# Placing feature values among sorted bounds, for coding at fit time and at prediction.

from cython cimport floating
from libc.stdint cimport uint32_t

from forestkit._native.vector cimport (
    LANES, as_bits, f64v, lane_bits, less, load, mask_bits, popcount, splat, u64v,
)

cdef enum:
    WINDOW = 16


cdef inline double midpoint(double below, double above) noexcept nogil:
    """A threshold that parts two values, even adjacent or infinite ones."""
    cdef double middle = below / 2 + above / 2
    return middle if below <= middle < above else below


cdef inline void read_column(
    const floating* first, Py_ssize_t byte_stride, size_t n, double* values
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>n):
        values[i] = (<const floating*>(<const char*>first + i * byte_stride))[0]


cdef inline void count_among_few(
    const double* bounds, size_t n_bounds, size_t step, const double* values, size_t n,
    uint32_t* counts,
) noexcept nogil:
    """Compare a vector of values with one bound after another."""
    cdef size_t start, i
    cdef f64v some
    cdef u64v count
    for start from 0 <= start < n by LANES:
        some, count = load(values + start), as_bits(splat(0))
        for i in range(n_bounds):
            count -= less(splat(bounds[i * step]), some)
        for i in range(LANES):
            counts[start + i] = lane_bits(count, i) * step


cdef inline void narrow_down(
    const double* bounds, size_t n_bounds, const double* values, size_t n, uint32_t* counts
) noexcept nogil:
    """Binary searches, until WINDOW bounds are left. Eight at once hide each other's latency."""
    cdef size_t position[8]
    cdef size_t start, i, half, remaining
    for start in range(0, n, 8):
        for i in range(8):
            position[i] = 0
        remaining = n_bounds
        while remaining > WINDOW:
            half = (remaining + 1) // 2
            for i in range(8):
                position[i] += half & -<size_t>(bounds[position[i] + half - 1] < values[start + i])
            remaining -= half
        for i in range(8):
            counts[start + i] = position[i]


cdef inline void count_in_windows(
    const double* bounds, size_t n_bounds, size_t window, const double* values, size_t n,
    uint32_t* counts,
) noexcept nogil:
    """Finish counts that are within a window: each value meets a vector of bounds after another."""
    cdef size_t i, j, first
    cdef unsigned below
    for i in range(n):
        first, below = min(<size_t>counts[i], n_bounds - window), 0
        for j from 0 <= j < window by LANES:
            below |= mask_bits(less(load(bounds + first + j), splat(values[i]))) << j
        counts[i] = first + popcount(below)


cdef inline void count_in_two_stages(
    const double* bounds, size_t n_bounds, size_t window, const double* values, size_t n,
    uint32_t* counts,
) noexcept nogil:
    count_among_few(bounds + window - 1, (n_bounds - 1) // window, window, values, n, counts)
    count_in_windows(bounds, n_bounds, window, values, n, counts)


cdef inline void count_below(
    const double* bounds, size_t n_bounds, const double* values, size_t n, uint32_t* counts
) noexcept nogil:
    """How many bounds lie below each value; none for NaN. Both arrays are padded to eights."""
    if n_bounds < WINDOW:
        count_among_few(bounds, n_bounds, 1, values, n, counts)
    elif n_bounds <= WINDOW * WINDOW // 2:
        count_in_two_stages(bounds, n_bounds, WINDOW // 2, values, n, counts)
    elif n_bounds <= WINDOW * WINDOW:
        count_in_two_stages(bounds, n_bounds, WINDOW, values, n, counts)
    else:
        narrow_down(bounds, n_bounds, values, n, counts)
        count_in_windows(bounds, n_bounds, WINDOW, values, n, counts)
