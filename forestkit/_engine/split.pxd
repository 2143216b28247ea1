from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

# records.SPLIT documents these.
cdef enum:
    LEFT, RIGHT, MISSING

cdef enum:
    MASK_LEVELS = 52

cdef struct Split:
    double threshold
    int32_t feature
    int32_t[3] child


cdef inline bint is_on_set(const Split* split) noexcept nogil:
    return split.child[MISSING] == 0


cdef inline uint64_t as_integer(double x) noexcept nogil:
    """The low 52 bits are those of a whole number below 2**52. Any other x is harmless."""
    cdef uint64_t bits = 0
    x += 4503599627370496.0
    memcpy(&bits, &x, 8)
    return bits


cdef inline bint is_listed(const uint32_t* listed, double x) noexcept nogil:
    """`listed` holds a count, and then that many rising codes."""
    cdef size_t at = 1, remaining = listed[0], half
    while remaining > 1:
        half = remaining // 2
        at += half & -<size_t>(listed[at + half] <= x)
        remaining -= half
    return listed[at] == x


cdef inline size_t side_of(const Split* split, const uint32_t* levels, double x) noexcept nogil:
    """Which child of any split a value goes to. `levels` are its tree's."""
    if is_on_set(split) & (split.threshold < 0):
        return not is_listed(levels + <size_t>(-1 - split.threshold), x)
    # Both kinds are worked out and one is masked, as a branch would be mispredicted.
    cdef size_t on_set = -<size_t>is_on_set(split)
    cdef size_t is_in = as_integer(split.threshold) >> (as_integer(x) & 63) & (x < MASK_LEVELS)
    return (is_in ^ 1) & on_set | ((x > split.threshold) + MISSING * (x != x)) & ~on_set
