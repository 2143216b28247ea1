# Declarations of quad.h.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "quad.h" nogil:
    ctypedef double f64x2 "fk_f64x2"
    ctypedef double f64x4 "fk_f64x4"
    ctypedef int32_t i32x4 "fk_i32x4"
    ctypedef int64_t i64x4 "fk_i64x4"
    ctypedef uint32_t u32x8 "fk_u32x8"

    f64x2 make_f64x2 "fk_make_f64x2"(double, double)
    f64x4 make_f64x4 "fk_make_f64x4"(double, double, double, double)
    double pair_lane "fk_lane"(f64x2, size_t)
    i32x4 make_i32x4 "fk_make_i32x4"(int32_t, int32_t, int32_t, int32_t)
    i64x4 make_i64x4 "fk_make_i64x4"(int64_t, int64_t, int64_t, int64_t)
    int32_t lane4 "fk_lane"(i32x4, size_t)
    f64x4 as_doubles "fk_as_doubles"(i32x4)
    i64x4 widen "fk_widen"(i32x4)
    i32x4 least4 "fk_least4"(i32x4, i32x4)
    i32x4 most4 "fk_most4"(i32x4, i32x4)
    i32x4 at_most4 "fk_at_most4"(i32x4, i32x4)
    f64x4 keep_where "fk_keep_where"(f64x4, i32x4)
    int32_t word_at "fk_word_at"(const uint8_t*)
    f64x4 absolute4 "fk_abs4"(f64x4)
    double sum_lanes "fk_sum_lanes"(f64x4)
    f64x4 join_pairs "fk_join_pairs"(f64x2, f64x2)
    f64x4 first_of_pairs "fk_first_of_pairs"(f64x4, f64x4)
    f64x4 second_of_pairs "fk_second_of_pairs"(f64x4, f64x4)
    f64x4 keep_where_changes "fk_keep_where_changes"(f64x4, const uint32_t*)
    f64x4 keep_where_positive "fk_keep_where_positive"(f64x4, f64x4)
    void store_tags "fk_store_tags"(uint64_t*, const uint32_t*, uint64_t)
    unsigned run_within "fk_run_within"(const uint8_t*, uint8_t, uint8_t)
    unsigned bytes_within "fk_bytes_within"(const uint8_t*, const uint32_t*, uint8_t, uint8_t)
    unsigned values_within "fk_values_within"(u32x8, uint32_t, uint32_t)
    u32x8 make_u32x8 "fk_make_u32x8"(uint32_t, ...)
    u32x8 pick "fk_pick"(u32x8, const uint8_t*)
