# Boosting's two statistics in fixed point, packed with a count so that one add updates a bucket.
#
# Integer sums are exact: any number of threads gives the same histogram, and subtracting a sibling
# loses nothing. Units follow the mean magnitude rather than the largest, and the few rows that are
# then too heavy to pack are added on their own, so outliers do not round the others away.

import numpy as np

from forestkit._engine.weighing import weighing_of

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, frexp, ldexp
from libc.stdint cimport int64_t, uint64_t

from forestkit._native.vector cimport (
    LANES, absolute, f64v, from_bits, lane_bits, less, load_some, rounder, splat, store_some,
    to_integer, u64v,
)

# From the low bits up: count, curvature, and the signed descent, which is the negative gradient.
cdef enum:
    CURVATURE_SHIFT = 14
    DESCENT_SHIFT = 38
    MAX_COUNT = (1 << CURVATURE_SHIFT) - 1
    MAX_CURVATURE = (1 << (DESCENT_SHIFT - CURVATURE_SHIFT)) - 1
    MAX_DESCENT = (1 << (63 - DESCENT_SHIFT)) - 1
    SAFE_ROWS = 256  # so many packed rows never overflow; a row that could is heavy, and packs to 0

cdef enum:
    DESCENT_BITS = 11  # of a row of mean magnitude
    CURVATURE_BITS = 10
    TOTAL_BITS = 50  # sums stay exact as doubles, and convertible by from_integer
    REFINEMENT_BITS = 8
    N_WITNESSES = 63
    SMALL_FIT_BITS = 11  # of the total weight; a fit that has fewer can pack finer units

cdef struct Units:
    double curvature, descent
    double step  # this times the curvature was taken off each descent

cdef struct Integers:
    int64_t count, curvature, descent


cdef inline Integers unpack(uint64_t packed) noexcept nogil:
    return Integers(
        packed & MAX_COUNT, packed >> CURVATURE_SHIFT & MAX_CURVATURE,
        <int64_t>packed >> DESCENT_SHIFT,
    )


cdef inline uint64_t pack(Integers sums) noexcept nogil:
    return sums.count + (<uint64_t>sums.curvature << CURVATURE_SHIFT) + (
        <uint64_t>sums.descent << DESCENT_SHIFT
    )


cdef inline Integers add_times(Integers a, Integers b, int64_t sign) noexcept nogil:
    return Integers(
        a.count + sign * b.count, a.curvature + sign * b.curvature, a.descent + sign * b.descent
    )


cdef inline Integers plus(Integers a, Integers b) noexcept nogil:
    return add_times(a, b, 1)


cdef inline bint fits_packed(Integers magnitudes) noexcept nogil:
    return (
        magnitudes.count <= MAX_COUNT and magnitudes.curvature <= MAX_CURVATURE
        and magnitudes.descent <= MAX_DESCENT
    )


cdef inline int exponent_of(double x) noexcept nogil:
    """About log2(x). The factor keeps round numbers, which sums can just miss, off the steps."""
    cdef int exponent
    frexp(x * 1.0123, &exponent)
    return max(exponent, -700)


cdef inline f64v in_units(f64v x, double scale, f64v weight) noexcept nogil:
    # Rounding before weighing makes a weight of 2 count exactly as two rows.
    return (x * scale + rounder() - rounder()) * weight


cdef int refinement(const double* sample, size_t n, int bits, int spare_bits) noexcept nogil:
    """Where outliers dominate even the mean: the further bits at which most rows are seen."""
    cdef int more = 0, n_lost
    cdef double least
    cdef size_t i
    while more < spare_bits:
        n_lost, least = 0, ldexp(2, -bits - more)
        for i in range(n):
            n_lost += (0 < fabs(sample[i]) < least) - (fabs(sample[i]) >= least)
        if n_lost <= 0:
            break
        more = min(more + REFINEMENT_BITS, spare_bits)
    return more


cdef double common_step(const double* descents, const double* curvatures, size_t n) noexcept nogil:
    """The Newton step that nearly all rows of equal curvature share, if any, and else zero.

    An outlier that drags the baseline leaves such a step, behind which all differences hide.
    """
    cdef double a = descents[0], b = descents[n // 2], c = descents[n - 1]
    cdef double middle = max(min(a, b), min(max(a, b), c))
    cdef size_t i, n_near = 0
    for i in range(n):
        if curvatures[i] != curvatures[0] or curvatures[0] == 0:
            return 0
        n_near += fabs(descents[i] - middle) < fabs(middle) / 16
    return middle / curvatures[0] if 4 * n_near >= 3 * n else 0


@cython.final
cdef class FixedPoint:
    cdef Arena arena
    cdef object weight_array
    cdef const double* weight  # NULL where all are one
    cdef const double* descent
    cdef const double* curvature
    cdef uint64_t* packed
    cdef size_t[N_WITNESSES] witnesses
    cdef Units units
    # Scales are powers of two, so applying and removing them is exact.
    cdef double weight_scale, descent_scale, curvature_scale
    cdef int spare_bits, extra_bits

    def __init__(self, size_t n_rows, weight, weighing=None):
        """`weighing` is of all the fit's rows, if these are not all."""
        total, mean, first_decile, witnesses = weighing or weighing_of(n_rows, weight)
        self.arena, self.witnesses = Arena(), witnesses.tolist()
        self.packed = <uint64_t*>self.arena.take(8 * n_rows)
        self.weight_array, self.weight = weight, <double*>address(weight, np.float64)
        # Weights near one stay as they are; light ones keep some bits, as far as range allows.
        cdef int shift = min(max(exponent_of(mean), 0), 2) - exponent_of(mean)
        shift = max(shift, -5 - exponent_of(first_decile))
        shift = min(shift, TOTAL_BITS - DESCENT_BITS - exponent_of(total))
        self.weight_scale = ldexp(1, shift)
        self.extra_bits = max(SMALL_FIT_BITS - exponent_of(total) - shift, 0)
        self.spare_bits = TOTAL_BITS - DESCENT_BITS - exponent_of(total) - shift - self.extra_bits

    cdef tuple scales(self):
        return self.descent_scale, self.curvature_scale, self.units.step

    cdef int set_scales(self, tuple scales) except -1:
        """Take the choice that was made elsewhere."""
        self.descent_scale, self.curvature_scale, self.units.step = scales
        self.derive_units()
        return 0

    cdef inline void derive_units(self) noexcept nogil:
        self.units.descent = 1 / self.weight_scale / self.descent_scale
        self.units.curvature = 1 / self.weight_scale / self.curvature_scale

    cdef void choose_units(self, double mean_descent, double mean_curvature) noexcept nogil:
        """From the weighted mean magnitudes."""
        cdef double[N_WITNESSES] descents, curvatures
        cdef double rest
        cdef size_t i
        for i in range(N_WITNESSES):
            descents[i] = self.descent[self.witnesses[i]]
            curvatures[i] = self.curvature[self.witnesses[i]]
        self.units.step = common_step(descents, curvatures, N_WITNESSES)
        for i in range(N_WITNESSES):
            rest = descents[i] - self.units.step * curvatures[i]
            # What the step's own rounding leaves is not worth finer units.
            descents[i] = rest if fabs(rest) > 2 * DBL_EPSILON * fabs(descents[i]) else 0
        mean_descent += fabs(self.units.step) * mean_curvature
        self.descent_scale = self.scale(descents, DESCENT_BITS - exponent_of(mean_descent))
        self.curvature_scale = self.scale(curvatures, CURVATURE_BITS - exponent_of(mean_curvature))
        self.derive_units()

    cdef double scale(self, const double* sample, int bits) noexcept nogil:
        bits += self.extra_bits
        return ldexp(1, bits + refinement(sample, N_WITNESSES, bits, self.spare_bits))

    cdef void pack(self, size_t start, size_t stop) noexcept nogil:
        if self.weight == NULL:
            self.pack_rows(start, stop, False)
        else:
            self.pack_rows(start, stop, True)

    cdef inline void pack_rows(self, size_t start, size_t stop, bint weighted) noexcept nogil:
        cdef size_t i
        cdef const double* descents = self.descent
        cdef const double* curvatures = self.curvature
        cdef const double* weights = self.weight
        cdef uint64_t* packed = self.packed
        cdef double descent_scale = self.descent_scale, curvature_scale = self.curvature_scale
        cdef double weight_scale = self.weight_scale, step = self.units.step
        cdef f64v weight = splat(1), descent, curvature
        cdef u64v row, light
        for i from start <= i < stop by LANES:
            if weighted:
                weight = load_some(weights + i, stop - i, 0) * weight_scale
            curvature = load_some(curvatures + i, stop - i, 0)
            descent = load_some(descents + i, stop - i, 0) - curvature * step
            descent = in_units(descent, descent_scale, weight)
            curvature = in_units(curvature, curvature_scale, weight)
            light = (
                less(absolute(descent), splat(MAX_DESCENT // SAFE_ROWS - 1))
                & less(curvature, splat(MAX_CURVATURE // SAFE_ROWS - 1))
            )
            row = to_integer(descent) << DESCENT_SHIFT
            row += to_integer(curvature) << CURVATURE_SHIFT
            store_some(packed + i, stop - i, from_bits((row + 1) & light))

    cdef inline Integers heavy_row(self, size_t row) noexcept nogil:
        cdef f64v weight = splat(1 if self.weight == NULL else self.weight[row] * self.weight_scale)
        cdef f64v curvature = in_units(splat(self.curvature[row]), self.curvature_scale, weight)
        cdef f64v descent = in_units(
            splat(self.descent[row] - self.curvature[row] * self.units.step),
            self.descent_scale, weight,
        )
        return Integers(1, lane_bits(to_integer(curvature), 0), lane_bits(to_integer(descent), 0))
