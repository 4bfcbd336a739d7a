/* The vector type of the instruction set that this build is for, and what the compiler's operators can't express. */
#pragma once

#include <math.h>
#include <string.h>

#include "../blocks.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* A tile's sums take 24 of the 32 registers of AVX-512 and NEON, and 12 of the others' 16. */
#if defined(__AVX512F__)
enum { LANES = 16, TILE_VECS = 4 };
#elif defined(__AVX2__)
enum { LANES = 8, TILE_VECS = 2 };
#elif defined(__aarch64__)
enum { LANES = 4, TILE_VECS = 4 };
#else
enum { LANES = 4, TILE_VECS = 2 };
#endif
enum { TILE_ROWS = 6, TILE_WIDTH = TILE_VECS * LANES };

#define JOIN_(name, set) name##_##set
#define JOIN(name, set) JOIN_(name, set)
#define IN_THIS_BUILD(name) JOIN(name, INSTRUCTION_SET)
#define KERNEL(name) bool IN_THIS_BUILD(name)(const void *arguments, struct thread_pool *pool)
#if defined(__SANITIZE_ADDRESS__) /* With a copy for each size of tile, the checks take many minutes to compile. */
#define INLINE static inline
#define UNROLLED(index, count) for (int index = 0; index < (count); index++)
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(index, count) _Pragma("GCC unroll 20") for (int index = 0; index < (count); index++)
#endif

typedef float vec __attribute__((vector_size(LANES * 4)));
typedef int32_t ivec __attribute__((vector_size(LANES * 4)));
typedef uint32_t uvec __attribute__((vector_size(LANES * 4)));
/* Weights that are read from a file, and copies of narrower elements, lie at any address. */
typedef float unaligned_float __attribute__((aligned(1)));

INLINE vec splat(float x) { return x - (vec){0}; }

INLINE vec load(const void *source) {
    vec x;
    memcpy(&x, source, sizeof x);
    return x;
}

INLINE void store(float *target, vec x) {
    typedef float unaligned __attribute__((vector_size(LANES * 4), aligned(1)));
    *(unaligned *)target = x;
}

/* Four bytes, in every lane. */
INLINE uvec word_at(const void *bytes) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    /* On AMD's processors, only the instruction for floats does without an arithmetic unit. */
    return (uvec)_mm256_set1_ps(*(const unaligned_float *)bytes);
#else
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word + (uvec){0};
#endif
}

INLINE ivec lane_numbers(void) {
    ivec numbers;
    UNROLLED(lane, LANES) numbers[lane] = lane;
    return numbers;
}

INLINE vec choose(ivec condition, vec a, vec b) { return (vec)((condition & (ivec)a) | (~condition & (ivec)b)); }
INLINE vec absolute(vec x) { return (vec)((ivec)x & INT32_MAX); }
INLINE vec with_sign_of(vec magnitude, vec x) { return (vec)((ivec)magnitude | ((ivec)x & INT32_MIN)); }

/* Gives x, but hides from the compiler how it was computed. */
INLINE vec opaque(vec x) {
#if defined(__x86_64__)
    __asm__("" : "+v"(x));
#elif defined(__aarch64__)
    __asm__("" : "+w"(x));
#else
    __asm__("" : "+m"(x));
#endif
    return x;
}

/* A product that is rounded by itself. The compiler would otherwise fuse it with an addition that follows. */
INLINE vec rounded_product(vec a, vec b) { return opaque(a * b); }

/* load_part and store_part touch only the first `count` lanes, 1 to LANES; the others load as 0.
 * at_least and at_most keep a NaN in `x`, and ignore one in `bound`. Of two zeros, they may give either. */
#if defined(__AVX512F__)
INLINE __mmask16 first_lanes(int64_t count) { return (__mmask16)((1u << count) - 1); }
INLINE vec load_part(const void *source, int64_t count) { return _mm512_maskz_loadu_ps(first_lanes(count), source); }
INLINE void store_part(float *target, vec x, int64_t count) { _mm512_mask_storeu_ps(target, first_lanes(count), x); }
INLINE vec at_least(vec x, vec bound) { return _mm512_max_ps(bound, x); }
INLINE vec at_most(vec x, vec bound) { return _mm512_min_ps(bound, x); }
INLINE vec if_less(vec x, vec y, vec a, vec b) {
    return _mm512_mask_mov_ps(b, _mm512_cmp_ps_mask(x, y, _CMP_LT_OQ), a);
}
INLINE vec square_root(vec x) { return _mm512_sqrt_ps(x); }
INLINE vec rounded(vec x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
INLINE float total_of(vec x) { return _mm512_reduce_add_ps(x); }
#elif defined(__aarch64__)
INLINE vec if_less(vec x, vec y, vec a, vec b) { return choose(x < y, a, b); }
INLINE vec square_root(vec x) { return vsqrtq_f32(x); }
INLINE vec rounded(vec x) { return vrndnq_f32(x); }
INLINE float total_of(vec x) { return vaddvq_f32(x); }

/* NEON keeps a NaN in either operand. Most bounds are the same all through a loop, so replacing theirs is free. */
INLINE vec at_least(vec x, vec bound) { return vmaxq_f32(x, choose(bound == bound, bound, splat(-INFINITY))); }
INLINE vec at_most(vec x, vec bound) { return vminq_f32(x, choose(bound == bound, bound, splat(INFINITY))); }

INLINE vec load_part(const void *source, int64_t count) {
    if (__builtin_expect(count == LANES, 1)) return load(source);
    const unaligned_float *x = source;
    vec part = {x[0]};
    if (count > 1) part[1] = x[1];
    if (count > 2) part[2] = x[2];
    return part;
}

INLINE void store_part(float *target, vec x, int64_t count) {
    if (__builtin_expect(count == LANES, 1)) return store(target, x);
    UNROLLED(lane, LANES - 1) if (!lane || lane < count) ((unaligned_float *)target)[lane] = x[lane];
}
#else
INLINE vec if_less(vec x, vec y, vec a, vec b) { return choose(x < y, a, b); }

INLINE float total_of(vec x) {
    UNROLLED(lane, LANES / 2) x[lane] += x[lane + LANES / 2];
    return LANES == 4 ? x[0] + x[1] : (x[0] + x[2]) + (x[1] + x[3]);
}

#if defined(__AVX2__)
INLINE __m256i first_lanes(int64_t count) { return (__m256i)(lane_numbers() < (int32_t)count); }
INLINE vec at_least(vec x, vec bound) { return _mm256_max_ps(bound, x); }
INLINE vec at_most(vec x, vec bound) { return _mm256_min_ps(bound, x); }
INLINE vec square_root(vec x) { return _mm256_sqrt_ps(x); }
INLINE vec rounded(vec x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }

INLINE vec load_part(const void *source, int64_t count) {
    return count == LANES ? load(source) : (vec)_mm256_maskload_ps(source, first_lanes(count));
}

/* In pieces, since a masked store takes some forty steps on AMD's processors. */
INLINE void store_part(float *target, vec x, int64_t count) {
    if (count == LANES) return store(target, x);
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 4) _mm_storeu_ps(target, rest), rest = _mm256_extractf128_ps(x, 1), target += 4;
    if (count & 2) memcpy(target, &rest, 8), rest = _mm_movehl_ps(rest, rest), target += 2;
    if (count & 1) *(unaligned_float *)target = rest[0];
}
#else
INLINE vec at_least(vec x, vec bound) { return if_less(x, bound, bound, x); }
INLINE vec at_most(vec x, vec bound) { return if_less(bound, x, bound, x); }
INLINE vec square_root(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }

INLINE vec rounded(vec x) {
    vec whole_from = splat(0x1p23f), size = absolute(x);
    return if_less(size, whole_from, with_sign_of(size + whole_from - whole_from, x), x);
}

INLINE vec load_part(const void *source, int64_t count) {
    const unaligned_float *x = source;
    return count == LANES ? load(x) : (vec){x[0], count > 1 ? x[1] : 0, count > 2 ? x[2] : 0, 0};
}

INLINE void store_part(float *target, vec x, int64_t count) {
    if (count == LANES) return store(target, x);
    UNROLLED(lane, LANES - 1) if (lane < count) ((unaligned_float *)target)[lane] = x[lane];
}
#endif
#endif

INLINE bool any_lane(ivec condition) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)condition, (__m512i)condition);
#elif defined(__AVX2__)
    return _mm256_movemask_ps((__m256)condition);
#elif defined(__aarch64__)
    return ((uint64x2_t)vpmaxq_u32((uvec)condition, (uvec)condition))[0];
#else
    return condition[0] | condition[1] | condition[2] | condition[3];
#endif
}

/* Has a bit for each lane in which the condition holds. */
INLINE unsigned lane_bits(ivec condition) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)condition, (__m512i)condition);
#elif defined(__AVX2__)
    return (unsigned)_mm256_movemask_ps((__m256)condition);
#elif defined(__x86_64__)
    return (unsigned)_mm_movemask_ps((__m128)condition);
#elif defined(__aarch64__)
    return vaddvq_u32((uvec)condition & (uvec){1, 2, 4, 8});
#else
    return (condition[0] & 1) | (condition[1] & 2) | (condition[2] & 4) | (condition[3] & 8);
#endif
}

/* These keep a NaN in either. Where that takes one instruction, a loop need not track NaN by itself. */
#if defined(__aarch64__)
enum { MAXIMUM_IS_ONE_INSTRUCTION = true };
INLINE vec maximum(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec minimum(vec a, vec b) { return vminq_f32(a, b); }
#else
enum { MAXIMUM_IS_ONE_INSTRUCTION = false };
INLINE vec maximum(vec a, vec b) { return choose(b != b, b, at_least(a, b)); }
INLINE vec minimum(vec a, vec b) { return choose(b != b, b, at_most(a, b)); }
#endif

INLINE vec load_padded(const float *source, int64_t count, float padding) {
    return choose(lane_numbers() < (int32_t)count, load_part(source, count), splat(padding));
}

/* The lowest byte of each of the first `count` lanes. */
INLINE void store_bytes(uint8_t *target, ivec x, int64_t count) {
#if defined(__AVX512F__)
    _mm512_mask_cvtepi32_storeu_epi8(target, first_lanes(count), (__m512i)x);
#elif defined(__aarch64__)
    const uint8x16_t bytes = (uint8x16_t)x;
    const uvec narrow = (uvec)vqtbl1q_u8(bytes, (uint8x16_t){0, 4, 8, 12});
    if (__builtin_expect(count == LANES, 1)) memcpy(target, &(uint32_t){narrow[0]}, LANES);
    else UNROLLED(lane, LANES - 1) if (lane < count) target[lane] = bytes[4 * lane];
#else
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
#if defined(__AVX2__)
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)(x & 255)),
                                     _mm256_extracti128_si256((__m256i)(x & 255), 1));
    bytes narrow = (bytes)_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
#else
    bytes narrow = __builtin_convertvector(x, bytes);
#endif
    count == LANES ? memcpy(target, &narrow, LANES) : memcpy(target, &narrow, (size_t)count);
#endif
}

/* Alternates the lanes of the low or the high halves. */
INLINE vec interleaved(vec a, vec b, int half) {
#if defined(__clang__)
    vec mixed;
    UNROLLED(lane, LANES) mixed[lane] = (lane % 2 ? b : a)[half * LANES / 2 + lane / 2];
    return mixed;
#else
    return __builtin_shuffle(a, b, (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES + half * LANES / 2);
#endif
}

INLINE void transpose(vec rows[LANES]) {
    UNROLLED(round, __builtin_ctz(LANES)) {
        vec mixed[LANES];
        UNROLLED(row, LANES) mixed[row] = interleaved(rows[row / 2], rows[row / 2 + LANES / 2], row % 2);
        UNROLLED(row, LANES) rows[row] = mixed[row];
    }
}

/* Lane i of the result is the sum of the lanes of rows[i]. The rows are overwritten. */
INLINE vec totals_of(vec rows[LANES]) {
#if defined(__aarch64__)
    return vpaddq_f32(vpaddq_f32(rows[0], rows[1]), vpaddq_f32(rows[2], rows[3]));
#else
    UNROLLED(round, __builtin_ctz(LANES)) {
        const int half = LANES / 2 >> round;
        UNROLLED(row, half)
            rows[row] = interleaved(rows[row], rows[row + half], 0) + interleaved(rows[row], rows[row + half], 1);
    }
    return rows[0];
#endif
}

/* Column c of up to LANES x LANES floats becomes columns[c], padded with zeros. */
INLINE void load_columns(vec columns[LANES], const float *source, int64_t stride, int64_t rows, int64_t width) {
    UNROLLED(row, LANES) columns[row] = row < rows ? load_part(source + row * stride, width) : splat(0);
    transpose(columns);
}
