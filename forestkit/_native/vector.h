/* Vectors as wide as the instruction set being compiled for. Arithmetic on them uses the
 * compiler's operators; only what has no operator stands here. */
#ifndef FORESTKIT_VECTOR_H
#define FORESTKIT_VECTOR_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define FK_BYTES 64
#elif defined(__AVX2__)
#define FK_BYTES 32
#else
#define FK_BYTES 16
#endif
#if defined(__SSE2__)
#include <immintrin.h>
#endif

#define FK_LANES (FK_BYTES / 8)
#define FK_INLINE static inline __attribute__((always_inline))
#define FK_VECTOR(bytes) __attribute__((vector_size(bytes), aligned(1), may_alias))

typedef double fk_f64v FK_VECTOR(FK_BYTES);
typedef uint64_t fk_u64v FK_VECTOR(FK_BYTES);
typedef int32_t fk_i32v FK_VECTOR(FK_BYTES);
typedef int8_t fk_i8v FK_VECTOR(FK_BYTES);
typedef uint8_t fk_u8v FK_VECTOR(FK_BYTES);

/* Comparisons give all ones in the lanes where they hold. */
#define fk_less(a, b) ((fk_u64v)((a) < (b)))
#define fk_at_most(a, b) ((fk_u64v)((a) <= (b)))
#define fk_less_i32(a, b) ((fk_i32v)((a) < (b)))
#define fk_less_i8(a, b) ((fk_u8v)((fk_i8v)(a) < (fk_i8v)(b)))
#define fk_is_zero_u8(a) ((fk_u8v)((a) == 0))
#define fk_lane(v, i) ((v)[i])
#define fk_prefetch(address) __builtin_prefetch(address)
#define fk_popcount(bits) ((size_t)__builtin_popcount(bits))
#define fk_lowest_bit(bits) ((size_t)__builtin_ctz(bits))
#define fk_bit_length(bits) (32 - __builtin_clz(bits))

FK_INLINE fk_f64v fk_load(const void *from) { return *(const fk_f64v *)from; }
FK_INLINE void fk_store(void *to, fk_f64v v) { *(fk_f64v *)to = v; }
FK_INLINE fk_f64v fk_splat(double x) { return x - (fk_f64v){0}; }
FK_INLINE fk_i32v fk_splat_i32(int32_t x) { return x + (fk_i32v){0}; }
FK_INLINE fk_u8v fk_splat_u8(uint8_t x) { return x + (fk_u8v){0}; }
FK_INLINE fk_u64v fk_as_bits(fk_f64v v) { return (fk_u64v)v; }
FK_INLINE fk_f64v fk_from_bits(fk_u64v v) { return (fk_f64v)v; }
FK_INLINE fk_f64v fk_abs(fk_f64v v) { return (fk_f64v)((fk_u64v)v << 1 >> 1); }
FK_INLINE fk_f64v fk_select(fk_u64v mask, fk_f64v yes, fk_f64v no) {
    return (fk_f64v)((mask & (fk_u64v)yes) | (~mask & (fk_u64v)no));
}

/* The first n lanes are read or written; the others read as `fill`. */
FK_INLINE fk_f64v fk_load_some(const double *from, size_t n, double fill) {
    if (__builtin_expect(n >= FK_LANES, 1)) return fk_load(from);
    double lanes[FK_LANES];
    for (size_t i = 0; i < FK_LANES; i++) lanes[i] = i < n ? from[i] : fill;
    return fk_load(lanes);
}
FK_INLINE void fk_store_some(void *to, size_t n, fk_f64v v) {
    if (__builtin_expect(n >= FK_LANES, 1)) return fk_store(to, v);
    double lanes[FK_LANES];
    fk_store(lanes, v);
    memcpy(to, lanes, n * sizeof(double));
}

/* fk_max, fk_min: b where either is NaN.  fk_mask_bits: one bit for each lane of a comparison.
 * fk_compress: the lanes whose bit is set, moved to the front.  fk_blend_u8: select on bytes. */
#if FK_BYTES == 64
FK_INLINE fk_f64v fk_max(fk_f64v a, fk_f64v b) { return _mm512_max_pd(a, b); }
FK_INLINE fk_f64v fk_min(fk_f64v a, fk_f64v b) { return _mm512_min_pd(a, b); }
FK_INLINE unsigned fk_mask_bits(fk_u64v mask) { return _mm512_movepi64_mask((__m512i)mask); }
FK_INLINE fk_f64v fk_compress(fk_f64v v, unsigned bits) {
    return _mm512_mask_compress_pd(v, (__mmask8)bits, v);
}
#elif FK_BYTES == 32
FK_INLINE fk_f64v fk_max(fk_f64v a, fk_f64v b) { return _mm256_max_pd(a, b); }
FK_INLINE fk_f64v fk_min(fk_f64v a, fk_f64v b) { return _mm256_min_pd(a, b); }
FK_INLINE unsigned fk_mask_bits(fk_u64v mask) { return _mm256_movemask_pd((__m256d)mask); }
FK_INLINE fk_f64v fk_compress(fk_f64v v, unsigned bits) {
#define FK_PICK(a, b, c, d) {2 * a, 2 * a + 1, 2 * b, 2 * b + 1, 2 * c, 2 * c + 1, 2 * d, 2 * d + 1}
    static const int32_t picks[16][8] __attribute__((aligned(64))) = {
        FK_PICK(0, 0, 0, 0), FK_PICK(0, 0, 0, 0), FK_PICK(1, 0, 0, 0), FK_PICK(0, 1, 0, 0),
        FK_PICK(2, 0, 0, 0), FK_PICK(0, 2, 0, 0), FK_PICK(1, 2, 0, 0), FK_PICK(0, 1, 2, 0),
        FK_PICK(3, 0, 0, 0), FK_PICK(0, 3, 0, 0), FK_PICK(1, 3, 0, 0), FK_PICK(0, 1, 3, 0),
        FK_PICK(2, 3, 0, 0), FK_PICK(0, 2, 3, 0), FK_PICK(1, 2, 3, 0), FK_PICK(0, 1, 2, 3)};
    return (fk_f64v)_mm256_permutevar8x32_ps((__m256)v, *(const __m256i *)picks[bits]);
}
#else
FK_INLINE fk_f64v fk_max(fk_f64v a, fk_f64v b) { return fk_select(fk_less(b, a), a, b); }
FK_INLINE fk_f64v fk_min(fk_f64v a, fk_f64v b) { return fk_select(fk_less(a, b), a, b); }
FK_INLINE unsigned fk_mask_bits(fk_u64v mask) { return (mask[0] & 1) | (mask[1] & 2); }
FK_INLINE fk_f64v fk_compress(fk_f64v v, unsigned bits) {
    uint64_t keep_first = -(uint64_t)(bits & 1);
    return fk_select((fk_u64v){keep_first, 0}, v, (fk_f64v){v[1], v[1]});
}
#endif

FK_INLINE fk_u8v fk_blend_u8(fk_u8v mask, fk_u8v yes, fk_u8v no) {
#if FK_BYTES == 32
    return (fk_u8v)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)mask);
#else
    return (mask & yes) | (~mask & no);
#endif
}

/* The bytes of a table of sixteen that `indices` name. */
FK_INLINE fk_u8v fk_look_up_u8(const uint8_t *table, fk_u8v indices) {
#if FK_BYTES == 64
    __m512i tables = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
    return (fk_u8v)_mm512_shuffle_epi8(tables, (__m512i)indices);
#elif FK_BYTES == 32
    __m256i tables = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return (fk_u8v)_mm256_shuffle_epi8(tables, (__m256i)indices);
#else
    fk_u8v found;
    for (int i = 0; i < 16; i++) found[i] = table[indices[i]];
    return found;
#endif
}

#endif
