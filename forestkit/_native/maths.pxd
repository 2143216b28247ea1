# exp and log from additions and multiplications alone. The C library's differ between machines in
# their last bit, and so would the models.

from forestkit._native.vector cimport (
    as_bits, f64v, from_bits, from_integer, maximum, minimum, rounder, splat, u64v,
)


cdef struct Ratio:
    f64v above, below


cdef inline Ratio exp_ratio(f64v x) noexcept nogil:
    """exp(x) as a fraction, to a few units in the last place; saturates outside [-708, 709]."""
    x = minimum(splat(709.0), maximum(splat(-708.0), x))
    cdef f64v shifted = x * 1.4426950408889634 + rounder()
    cdef f64v power = shifted - rounder()
    # log(2) in two parts, the first so short that its product is exact.
    cdef f64v r = x - power * 0.693359375 + power * 2.1219444005469058e-4
    # The Pade approximant of degree six.
    cdef f64v r2 = r * r
    cdef f64v r4 = r2 * r2
    cdef f64v even = (1.0 + r2 * (5.0 / 44)) + r4 * (1.0 / 792 + r2 * (1.0 / 665280))
    cdef f64v odd = r * ((0.5 + r2 * (1.0 / 66)) + r4 * (1.0 / 15840))
    return Ratio((even + odd) * from_bits((as_bits(shifted) + 1023) << 52), even - odd)


cdef inline f64v vector_exp(f64v x) noexcept nogil:
    cdef Ratio ratio = exp_ratio(x)
    return ratio.above / ratio.below


cdef inline f64v vector_sigmoid(f64v x) noexcept nogil:
    cdef Ratio odds = exp_ratio(x)
    return odds.above / (odds.above + odds.below)


cdef inline f64v vector_log(f64v x) noexcept nogil:
    """Within a few units in the last place, for positive normal x; finite at zero."""
    cdef u64v biased = (
        (as_bits(x) + (as_bits(splat(1.0)) - as_bits(splat(0.7071067811865476)))) >> 52
    )
    cdef f64v mantissa = from_bits(as_bits(x) - ((biased - 1023) << 52))
    # log(m) = 2 artanh(s), whose series converges fast for m within a factor sqrt(2) of one.
    cdef f64v s = (mantissa - 1.0) / (mantissa + 1.0)
    cdef f64v z = s * s
    cdef f64v z2 = z * z
    cdef f64v z4 = z2 * z2
    cdef f64v low = (2.0 / 3 + z * (2.0 / 5)) + z2 * (2.0 / 7 + z * (2.0 / 9))
    cdef f64v high = (2.0 / 11 + z * (2.0 / 13)) + z2 * (2.0 / 15 + z * (2.0 / 17))
    cdef f64v series = s * (2.0 + z * (low + z4 * (high + z4 * (2.0 / 19))))
    return (from_integer(biased) - 1023.0) * 0.6931471805599453 + series
