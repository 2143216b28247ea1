# A node's running sums in fixed point, feature after feature, with each one's last slot at zero.
#
# They stay packed in one plane if the node's rows fit that, and else take three.

from libc.stdint cimport int64_t, uint64_t

from forestkit._native.vector cimport (
    LANES, as_bits, f64v, from_bits, from_integer, load, prefetch, splat, store, u64v,
)

cdef enum:
    DESCENT = FIRST_STATISTIC
    HISTOGRAM_WIDTH

cdef struct Histogram:
    Integers total
    int64_t magnitude  # the sum of the descents' sizes
    size_t n_slots
    bint is_packed
    char[20] padding
    uint64_t[1] planes

cdef struct Fields:
    u64v count, curvature, descent


cdef inline bint can_pack(const Histogram* histogram) noexcept nogil:
    return fits_packed(
        Integers(histogram.total.count, histogram.total.curvature, histogram.magnitude)
    )


cdef inline Fields read_fields(const uint64_t* slots, size_t n_slots, bint packed) noexcept nogil:
    cdef u64v first = as_bits(load(slots))
    cdef uint64_t sign = MAX_DESCENT + 1, counts = MAX_COUNT, curvatures = MAX_CURVATURE
    if not packed:
        return Fields(first, as_bits(load(slots + n_slots)), as_bits(load(slots + 2 * n_slots)))
    return Fields(
        first & counts, first >> CURVATURE_SHIFT & curvatures,
        (first >> DESCENT_SHIFT ^ sign) - sign
    )


cdef inline u64v with_sign(u64v x, int64_t sign) noexcept nogil:
    return x if sign > 0 else -x


cdef inline void combine(Histogram* whole, const Histogram* part, int64_t sign) noexcept nogil:
    """Add `part` to `whole`, or take it away, changing form if the result needs or allows it."""
    cdef uint64_t* slots = whole.planes
    cdef const uint64_t* others = &part.planes[0]
    cdef size_t n_slots = whole.n_slots, i
    cdef bint was_packed = whole.is_packed, part_is_packed = part.is_packed
    cdef Fields a, b
    whole.total = add_times(whole.total, part.total, sign)
    whole.magnitude += sign * part.magnitude
    cdef bint is_packed = can_pack(whole)
    whole.is_packed = is_packed
    if was_packed and part_is_packed and is_packed:
        for i from 0 <= i < n_slots by LANES:
            prefetch(others + i + 128)
            a.count = as_bits(load(slots + i)) + with_sign(as_bits(load(others + i)), sign)
            store(slots + i, from_bits(a.count))
        return
    for i from 0 <= i < n_slots by LANES:
        a = read_fields(slots + i, n_slots, was_packed)
        b = read_fields(others + i, n_slots, part_is_packed)
        a.count += with_sign(b.count, sign)
        a.curvature += with_sign(b.curvature, sign)
        a.descent += with_sign(b.descent, sign)
        if is_packed:
            a.count += (a.curvature << CURVATURE_SHIFT) + (a.descent << DESCENT_SHIFT)
        else:
            store(slots + n_slots + i, from_bits(a.curvature))
            store(slots + 2 * n_slots + i, from_bits(a.descent))
        store(slots + i, from_bits(a.count))


cdef inline Integers slot_of(const Histogram* histogram, size_t slot) noexcept nogil:
    cdef const uint64_t* slots = histogram.planes + slot
    if histogram.is_packed:
        return unpack(slots[0])
    return Integers(slots[0], slots[histogram.n_slots], slots[2 * histogram.n_slots])


cdef void to_cuts(
    const Histogram* histogram, size_t start, size_t n, const Units* shared, double* sums
) noexcept nogil:
    cdef const uint64_t* slots = histogram.planes + start
    cdef size_t n_slots = histogram.n_slots, i
    cdef Units units = shared[0]
    cdef Fields fields
    # A field set into the low bits of 2**52 units is that many units more: no shift, no product.
    cdef f64v counts = splat(4503599627370496.0)
    cdef f64v curvatures = counts * (units.curvature / (1 << CURVATURE_SHIFT))
    cdef f64v descents = counts * units.descent + (MAX_DESCENT + 1) * units.descent
    cdef uint64_t count_bits = MAX_COUNT
    cdef uint64_t curvature_bits = <uint64_t>MAX_CURVATURE << CURVATURE_SHIFT
    cdef u64v packed
    if histogram.is_packed:
        for i from 0 <= i < n by LANES:
            packed = as_bits(load(slots + i))
            store(
                sums + COUNT * CUT_STRIDE + i,
                from_bits(packed & count_bits | as_bits(counts)) - counts,
            )
            store(
                sums + WEIGHT * CUT_STRIDE + i,
                from_bits(packed & curvature_bits | as_bits(curvatures)) - curvatures,
            )
            store(
                sums + DESCENT * CUT_STRIDE + i,
                from_bits(packed >> DESCENT_SHIFT ^ as_bits(descents)) - descents,
            )
    else:
        for i from 0 <= i < n by LANES:
            fields = read_fields(slots + i, n_slots, False)
            store(sums + COUNT * CUT_STRIDE + i, from_integer(fields.count))
            store(sums + WEIGHT * CUT_STRIDE + i, from_integer(fields.curvature) * units.curvature)
            store(sums + DESCENT * CUT_STRIDE + i, from_integer(fields.descent) * units.descent)
    for i in range(n if units.step else 0):
        sums[DESCENT * CUT_STRIDE + i] += sums[WEIGHT * CUT_STRIDE + i] * units.step


cdef inline void to_doubles(Integers sums, const Units* units, double* doubles) noexcept nogil:
    doubles[COUNT], doubles[WEIGHT] = sums.count, sums.curvature * units.curvature
    doubles[DESCENT] = sums.descent * units.descent + doubles[WEIGHT] * units.step
