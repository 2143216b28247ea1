/* Vectors of 32-bit lanes, one for each of some neighbouring windows of an image. They stop at
 * eight lanes: few windows outlive a cascade's first stages, and more lanes would idle. */
#ifndef FORESTKIT_SINGLES_H
#define FORESTKIT_SINGLES_H

#include "vector.h"

#if FK_BYTES >= 32
#define FK_SINGLES 8
#else
#define FK_SINGLES 4
#endif

typedef float fk_f32s FK_VECTOR(4 * FK_SINGLES);
typedef int32_t fk_i32s FK_VECTOR(4 * FK_SINGLES);
typedef uint32_t fk_u32s FK_VECTOR(4 * FK_SINGLES);
/* Half of those lanes, as doubles. */
typedef double fk_f64s FK_VECTOR(4 * FK_SINGLES);

#define fk_below(a, b) ((fk_u32s)((a) < (b)))
#define fk_below_signed(a, b) fk_below((fk_i32s)(a), (fk_i32s)(b))
#define fk_to_floats(v) __builtin_convertvector((fk_i32s)(v), fk_f32s)
#define fk_truncate(v) ((fk_u32s) __builtin_convertvector(v, fk_i32s))
#define fk_load_cells(from) (*(const fk_u32s *)(from))
#define fk_load_floats(from) (*(const fk_f32s *)(from))
#define fk_store_cells(to, v) (*(fk_u32s *)(to) = (v))
#define fk_store_floats(to, v) (*(fk_f32s *)(to) = (v))
#define fk_store_doubles(to, v) (*(fk_f64s *)(to) = (v))
#define fk_splat_float(x) ((float)(x) - (fk_f32s){0})
#define fk_splat_double(x) ((double)(x) - (fk_f64s){0})

/* fk_pick reads the top bit of each lane, and fk_look_up moves there the bit of a 256-bit
 * set that each lane names. The `half` functions take 0 for the first and 1 for the other. */
#if FK_SINGLES == 8
#define fk_pick(signs, yes, no) ((fk_f32s)_mm256_blendv_ps(no, yes, (__m256)(signs)))
#define fk_half_bits(signs) ((unsigned)_mm256_movemask_pd((__m256d)(signs)))
#define fk_half_of_floats(v, half) ((fk_f64s)_mm256_cvtps_pd(_mm256_extractf128_ps(v, half)))
#define fk_half_of_cells(v, half) \
    ((fk_f64s)_mm256_cvtepi32_pd(_mm256_extracti128_si256((__m256i)(v), half)))
#define fk_join_halves(a, b) ((fk_f32s)_mm256_set_m128(_mm256_cvtpd_ps(b), _mm256_cvtpd_ps(a)))
#define fk_square_root(v) ((fk_f64s)_mm256_sqrt_pd(v))
/* Hides where a value came from, or the compiler regroups the sums that share it and loads it anew. */
FK_INLINE fk_u32s fk_once(fk_u32s v) {
    __asm__("" : "+x"(v));
    return v;
}
FK_INLINE fk_u32s fk_look_up(const uint32_t *set, fk_u32s bit) {
    __m256i words = _mm256_permutevar8x32_epi32((__m256i)fk_load_cells(set), (__m256i)(bit >> 5));
    return (fk_u32s)words << (~bit & 31);
}
#else
FK_INLINE fk_f32s fk_pick(fk_u32s signs, fk_f32s yes, fk_f32s no) {
    fk_i32s mask = (fk_i32s)signs >> 31;
    return (fk_f32s)((mask & (fk_i32s)yes) | (~mask & (fk_i32s)no));
}
#define fk_once(v) (v)
#define fk_half_bits(signs) fk_mask_bits((fk_u64v)(signs))
FK_INLINE fk_f64s fk_half_of_floats(fk_f32s v, int half) {
    return (fk_f64s){v[2 * half], v[2 * half + 1]};
}
FK_INLINE fk_f64s fk_half_of_cells(fk_u32s v, int half) {
    return (fk_f64s){(int32_t)v[2 * half], (int32_t)v[2 * half + 1]};
}
FK_INLINE fk_f32s fk_join_halves(fk_f64s a, fk_f64s b) { return (fk_f32s){a[0], a[1], b[0], b[1]}; }
FK_INLINE fk_f64s fk_square_root(fk_f64s v) {
    return (fk_f64s){__builtin_sqrt(v[0]), __builtin_sqrt(v[1])};
}
FK_INLINE fk_u32s fk_look_up(const uint32_t *set, fk_u32s bit) {
    fk_u32s word = bit >> 5;
    return (fk_u32s){set[word[0]], set[word[1]], set[word[2]], set[word[3]]} << (~bit & 31);
}
#endif

#endif
