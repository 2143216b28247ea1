# Declarations of vector.h. Cython takes each vector for a scalar, and so lets operators through.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t


cdef extern from "vector.h" nogil:
    enum:
        VECTOR_BYTES "FK_BYTES"
        LANES "FK_LANES"

    ctypedef double f64v "fk_f64v"
    ctypedef uint64_t u64v "fk_u64v"
    ctypedef int32_t i32v "fk_i32v"
    ctypedef int u8v "fk_u8v"

    u64v less "fk_less"(f64v, f64v)
    u64v at_most "fk_at_most"(f64v, f64v)
    i32v less_i32 "fk_less_i32"(i32v, i32v)
    u8v less_i8 "fk_less_i8"(u8v, u8v)
    double lane "fk_lane"(f64v, size_t)
    uint64_t lane_bits "fk_lane"(u64v, size_t)
    void prefetch "fk_prefetch"(const void*)
    size_t popcount "fk_popcount"(unsigned)
    size_t lowest_bit "fk_lowest_bit"(unsigned)
    int bit_length "fk_bit_length"(uint32_t)

    f64v load "fk_load"(const void*)
    void store "fk_store"(void*, f64v)
    f64v load_some "fk_load_some"(const double*, size_t, double)
    void store_some "fk_store_some"(void*, size_t, f64v)
    f64v splat "fk_splat"(double)
    i32v splat_i32 "fk_splat_i32"(int32_t)
    u8v splat_u8 "fk_splat_u8"(uint8_t)
    u64v as_bits "fk_as_bits"(f64v)
    f64v from_bits "fk_from_bits"(u64v)
    f64v absolute "fk_abs"(f64v)
    f64v select "fk_select"(u64v, f64v, f64v)
    f64v maximum "fk_max"(f64v, f64v)
    f64v minimum "fk_min"(f64v, f64v)
    unsigned mask_bits "fk_mask_bits"(u64v)
    f64v compress "fk_compress"(f64v, unsigned)
    u8v is_zero_u8 "fk_is_zero_u8"(u8v)
    u8v look_up_u8 "fk_look_up_u8"(const uint8_t*, u8v)
    u8v blend_u8 "fk_blend_u8"(u8v, u8v, u8v)


cdef inline f64v rounder() noexcept nogil:
    """1.5 * 2**52: a sum with it holds the other term, rounded to an integer, in its low bits."""
    return splat(6755399441055744.0)


cdef inline u64v to_integer(f64v x) noexcept nogil:
    """The nearest integer, in two's complement. Needs |x| < 2**51."""
    return as_bits(x + rounder()) - as_bits(rounder())


cdef inline f64v from_integer(u64v x) noexcept nogil:
    """The inverse of to_integer."""
    return from_bits(x + as_bits(rounder())) - rounder()


cdef inline unsigned first_lanes(size_t n) noexcept nogil:
    """Bits for the first n lanes, or for all of them."""
    return (1u << min(n, <size_t>LANES)) - 1
