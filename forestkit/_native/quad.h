/* Vectors of a fixed length. Floating-point sums use these, so that their order does not depend on
 * the instruction set; so do lists of rows, which are short. */
#ifndef FORESTKIT_QUAD_H
#define FORESTKIT_QUAD_H

#include "vector.h"

typedef double fk_f64x2 FK_VECTOR(16);
typedef double fk_f64x4 FK_VECTOR(32);
typedef int64_t fk_i64x4 FK_VECTOR(32);
typedef int32_t fk_i32x4 FK_VECTOR(16);
typedef uint32_t fk_u32x8 FK_VECTOR(32);
typedef uint8_t fk_u8x16 FK_VECTOR(16);

#define fk_make_f64x2(a, b) ((fk_f64x2){a, b})
#define fk_make_u32x8(...) ((fk_u32x8){__VA_ARGS__})
#define fk_make_f64x4(a, b, c, d) ((fk_f64x4){a, b, c, d})

#if FK_BYTES >= 32
FK_INLINE fk_f64x4 fk_join_pairs(fk_f64x2 a, fk_f64x2 b) { return _mm256_set_m128d(b, a); }
FK_INLINE fk_f64x4 fk_first_of_pairs(fk_f64x4 a, fk_f64x4 b) { return _mm256_unpacklo_pd(a, b); }
FK_INLINE fk_f64x4 fk_second_of_pairs(fk_f64x4 a, fk_f64x4 b) { return _mm256_unpackhi_pd(a, b); }
FK_INLINE fk_i64x4 fk_widen(fk_i32x4 v) { return (fk_i64x4)_mm256_cvtepi32_epi64((__m128i)v); }
#else
FK_INLINE fk_f64x4 fk_join_pairs(fk_f64x2 a, fk_f64x2 b) {
    return (fk_f64x4){a[0], a[1], b[0], b[1]};
}
FK_INLINE fk_f64x4 fk_first_of_pairs(fk_f64x4 a, fk_f64x4 b) {
    return (fk_f64x4){a[0], b[0], a[2], b[2]};
}
FK_INLINE fk_f64x4 fk_second_of_pairs(fk_f64x4 a, fk_f64x4 b) {
    return (fk_f64x4){a[1], b[1], a[3], b[3]};
}
FK_INLINE fk_i64x4 fk_widen(fk_i32x4 v) { return __builtin_convertvector(v, fk_i64x4); }
#endif

#define fk_make_i32x4(a, b, c, d) ((fk_i32x4){a, b, c, d})
#define fk_make_i64x4(a, b, c, d) ((fk_i64x4){a, b, c, d})
#define fk_as_doubles(v) __builtin_convertvector(v, fk_f64x4)
#if FK_BYTES >= 32
FK_INLINE fk_i32x4 fk_least4(fk_i32x4 a, fk_i32x4 b) {
    return (fk_i32x4)_mm_min_epi32((__m128i)a, (__m128i)b);
}
FK_INLINE fk_i32x4 fk_most4(fk_i32x4 a, fk_i32x4 b) {
    return (fk_i32x4)_mm_max_epi32((__m128i)a, (__m128i)b);
}
#else
FK_INLINE fk_i32x4 fk_least4(fk_i32x4 a, fk_i32x4 b) { return a ^ ((a ^ b) & (b < a)); }
FK_INLINE fk_i32x4 fk_most4(fk_i32x4 a, fk_i32x4 b) { return a ^ ((a ^ b) & (a < b)); }
#endif
/* For numbers far from overflow. The sum leaves the loop, and `<` is one instruction. */
FK_INLINE fk_i32x4 fk_at_most4(fk_i32x4 a, fk_i32x4 b) { return a < b + 1; }
FK_INLINE fk_f64x4 fk_keep_where(fk_f64x4 v, fk_i32x4 mask) {
    return (fk_f64x4)((fk_i64x4)v & fk_widen(mask));
}
FK_INLINE int32_t fk_word_at(const uint8_t *bytes) {
    int32_t word;
    memcpy(&word, bytes, 4);
    return word;
}

FK_INLINE fk_f64x4 fk_abs4(fk_f64x4 v) { return (fk_f64x4)((fk_i64x4)v & INT64_MAX); }
FK_INLINE double fk_sum_lanes(fk_f64x4 v) { return (v[0] + v[1]) + (v[2] + v[3]); }

/* Zero in the lanes where the key is that of the next lane. */
FK_INLINE fk_f64x4 fk_keep_where_changes(fk_f64x4 v, const uint32_t *keys) {
    fk_i32x4 same = *(const fk_i32x4 *)keys == *(const fk_i32x4 *)(keys + 1);
    return (fk_f64x4)((fk_i64x4)v & ~fk_widen(same));
}
FK_INLINE fk_f64x4 fk_keep_where_positive(fk_f64x4 v, fk_f64x4 other) {
    return (fk_f64x4)((fk_i64x4)v & (other > 0));
}
/* Four keys below 2**31, each added to the tag. */
FK_INLINE void fk_store_tags(uint64_t *tags, const uint32_t *keys, uint64_t tag) {
    *(fk_i64x4 *)tags = fk_widen(*(const fk_i32x4 *)keys) + (int64_t)tag;
}

/* A bit for each of eight numbers that lies in [first, last]: consecutive bytes, the bytes of some
 * rows, or a vector's lanes. */
FK_INLINE unsigned fk_low_bytes_within(fk_u8x16 v, uint8_t first, uint8_t last) {
    fk_u8x16 within = (fk_u8x16)(v - first <= (uint8_t)(last - first));
#if defined(__SSE2__)
    return _mm_movemask_epi8((__m128i)within) & 255;
#else
    uint64_t bytes;
    memcpy(&bytes, &within, 8);
    return (bytes & 0x8040201008040201) * 0x0101010101010101 >> 56;
#endif
}
FK_INLINE unsigned fk_run_within(const uint8_t *bytes, uint8_t first, uint8_t last) {
    double eight;
    memcpy(&eight, bytes, 8);
    return fk_low_bytes_within((fk_u8x16)(fk_f64x2){eight, 0}, first, last);
}
FK_INLINE unsigned fk_bytes_within(const uint8_t *bytes, const uint32_t *rows, uint8_t first,
                                   uint8_t last) {
#if FK_BYTES >= 32 || !defined(__SSE2__)
    fk_u8x16 v = (fk_u8x16)(fk_i32x4){bytes[rows[0]]};
#pragma GCC unroll 8
    for (int i = 1; i < 8; i++) v[i] = bytes[rows[i]];
    return fk_low_bytes_within(v, first, last);
#else
    uint64_t eight = 0;
    for (int i = 0; i < 8; i++) eight |= (uint64_t)bytes[rows[i]] << 8 * i;
    return fk_run_within((const uint8_t *)&eight, first, last);
#endif
}
FK_INLINE unsigned fk_values_within(fk_u32x8 v, uint32_t first, uint32_t last) {
#if FK_BYTES >= 32
    return _mm256_movemask_ps((__m256)(v - first <= last - first));
#else
    unsigned bits = 0;
    for (int i = 0; i < 8; i++) bits |= (unsigned)(v[i] - first <= last - first) << i;
    return bits;
#endif
}

/* The lanes that eight bytes name. */
FK_INLINE fk_u32x8 fk_pick(fk_u32x8 v, const uint8_t *lanes) {
#if FK_BYTES >= 32
    __m256i indices = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)lanes));
    return (fk_u32x8)_mm256_permutevar8x32_epi32((__m256i)v, indices);
#else
    fk_u32x8 picked;
    for (int i = 0; i < 8; i++) picked[i] = v[lanes[i]];
    return picked;
#endif
}

#endif
