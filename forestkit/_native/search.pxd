# Placing feature values among sorted bounds, for coding at fit time and at prediction.

from cython cimport floating
from libc.stdint cimport uint32_t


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


cdef inline void count_below(
    const double* bounds, size_t n_bounds, const double* values, size_t n, uint32_t* counts
) noexcept nogil:
    """How many bounds lie below each value; none for NaN. Both arrays are padded to eights."""
    cdef size_t position[8]
    cdef size_t start, i, half, remaining
    for start in range(0, n, 8):
        # Eight branch-free searches at once hide each other's latency.
        for i in range(8):
            position[i] = 0
        remaining = n_bounds
        while remaining:
            half = (remaining + 1) // 2
            for i in range(8):
                position[i] += half & -<size_t>(bounds[position[i] + half - 1] < values[start + i])
            remaining -= half
        for i in range(8):
            counts[start + i] = position[i]
