/* Vectors of 8-bit integers: loading them, and quantizing floats to them. */
#pragma once

#include "vector.h"

typedef int16_t pairs __attribute__((vector_size(LANES * 4)));
typedef uint16_t unsigned_pairs __attribute__((vector_size(LANES * 4)));

/* Copies up to `most` bytes without a call. That is a constant power of two. */
INLINE void copy_few_bytes(void *target, const void *source, int64_t count, size_t most) {
    int64_t done = 0;
    UNROLLED(round, __builtin_ctz(most) + 1) {
        const size_t piece = most >> round;
        if (count & piece) memcpy((char *)target + done, (const char *)source + done, piece), done += piece;
    }
}

/* load_bytes and store_first_bytes touch only `count` bytes, from 1 to those of a vector. The others load as 0. */
#if defined(__AVX512F__)
INLINE __mmask64 first_bytes(int64_t count) { return UINT64_MAX >> (64 - count); }
INLINE uvec load_bytes(const void *source, int64_t count) {
    return (uvec)_mm512_maskz_loadu_epi8(first_bytes(count), source);
}
INLINE void store_first_bytes(void *target, uvec x, int64_t count) {
    _mm512_mask_storeu_epi8(target, first_bytes(count), (__m512i)x);
}
#else
INLINE uvec load_bytes(const void *source, int64_t count) {
    if (count == sizeof(vec)) return (uvec)load(source);
    uvec x = {0};
    copy_few_bytes(&x, source, count, sizeof x);
    return x;
}
INLINE void store_first_bytes(void *target, uvec x, int64_t count) { copy_few_bytes(target, &x, count, sizeof x); }
#endif

/* Gives each of `count` unsigned bytes a lane. */
INLINE uvec bytes_as_lanes(const void *source, int64_t count) {
#if defined(__AVX512F__)
    return (uvec)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), source));
#elif defined(__aarch64__)
    const uint8_t *x = source;
    if (__builtin_expect(count < LANES, 0)) return (uvec){x[0], count > 1 ? x[1] : 0, count > 2 ? x[2] : 0};
    const uvec word = {word_at(x)[0]}, places = {0xFFFFFF00, 0xFFFFFF01, 0xFFFFFF02, 0xFFFFFF03};
    return (uvec)vqtbl1q_u8((uint8x16_t)word, (uint8x16_t)places);
#else
    uint8_t __attribute__((vector_size(LANES))) bytes = {0};
    count == LANES ? (void)memcpy(&bytes, source, LANES) : copy_few_bytes(&bytes, source, count, LANES);
#if defined(__AVX2__)
    return (uvec)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
#else
    return __builtin_convertvector(bytes, uvec);
#endif
#endif
}

/* How floats become bytes. A signed byte is made as an unsigned one, whose top bit then flips. */
struct byte_range {
    pairs zero_point;
    uvec flips;
};

INLINE struct byte_range byte_range_of(enum element element, int64_t zero_point) {
    const bool is_signed = element == ELEMENT_INT8;
    return (struct byte_range){(pairs){0} + (int16_t)(zero_point + 128 * is_signed),
                               (uvec){0} + 0x80808080 * is_signed};
}

#if defined(__AVX512F__)
#define X86(name) _mm512_##name
typedef __m512i x86_integers;
#elif defined(__AVX2__)
#define X86(name) _mm256_##name
typedef __m256i x86_integers;
#elif defined(__SSE2__)
#define X86(name) _mm_##name
typedef __m128i x86_integers;
#endif

/* Rounds four vectors, adds the zero point and saturates. NaN becomes the lowest. Each 16 bytes of the result have four
 * lanes of the first vector, the same lanes of the second, and so on. */
INLINE uvec quantized_by_fours(const vec x[4], struct byte_range range) {
#if defined(X86)
    x86_integers steps[4], halves[2];
    /* What is too low for 32 bits, and NaN, converts to the lowest integer by itself. */
    UNROLLED(v, 4) steps[v] = X86(cvtps_epi32)(X86(min_ps)(splat(1024), x[v]));
    UNROLLED(half, 2)
        halves[half] = X86(adds_epi16)(X86(packs_epi32)(steps[2 * half], steps[2 * half + 1]),
                                       (x86_integers)range.zero_point);
    return (uvec)X86(packus_epi16)(halves[0], halves[1]) ^ range.flips;
#elif defined(__aarch64__)
    int32x4_t steps[4];
    int16x8_t halves[2];
    /* The conversion saturates, but makes 0 of NaN. The maximum replaces any NaN that arithmetic can give. */
    UNROLLED(v, 4) steps[v] = vcvtnq_s32_f32(vmaxnmq_f32(x[v], splat(-1024)));
    UNROLLED(half, 2)
        halves[half] = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(steps[2 * half]), steps[2 * half + 1]), range.zero_point);
    return (uvec)vqmovun_high_s16(vqmovun_s16(halves[0]), halves[1]) ^ range.flips;
#else
    uvec words;
    UNROLLED(v, 4) {
        const vec steps = at_most(at_least(splat(0), rounded(x[v]) + (float)range.zero_point[0]), splat(255));
        store_bytes((uint8_t *)&words + 4 * v, __builtin_convertvector(steps, ivec), LANES);
    }
    return words ^ range.flips;
#endif
}

/* Quantizes four vectors to the bytes of one. */
INLINE uvec quantized_in_order(const vec four[4], struct byte_range range) {
    uvec words = quantized_by_fours(four, range);
#if defined(__AVX2__)
    const ivec order = lane_numbers() % (LANES / 4) * 4 + lane_numbers() / (LANES / 4);
#if defined(__AVX512F__)
    words = (uvec)_mm512_permutexvar_epi32((__m512i)order, (__m512i)words);
#else
    words = (uvec)_mm256_permutevar8x32_epi32((__m256i)words, (__m256i)order);
#endif
#endif
    return words;
}

/* Stores the bytes that came from `vecs` vectors, from the `first` on. */
INLINE void store_vectors_of_bytes(uint8_t *out, uvec bytes, int first, int vecs) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    if (first == 2 && vecs == 2) return _mm_storeu_si128((__m128i *)out, _mm256_extracti128_si256((__m256i)bytes, 1));
#endif
    if (LANES == 16 && !first) store_first_bytes(out, bytes, vecs * LANES);
    else memcpy(out, (const char *)&bytes + first * LANES, (size_t)vecs * LANES);
}

/* Stores `width` floats of up to four vectors as bytes. */
INLINE void store_quantized(uint8_t *out, int vecs, const vec x[], int64_t width, struct byte_range range) {
    vec four[4];
    UNROLLED(v, 4) four[v] = x[v % vecs];
    const uvec bytes = quantized_in_order(four, range);
    if (LANES < 16 && width == vecs * LANES) store_vectors_of_bytes(out, bytes, 0, vecs);
    else store_first_bytes(out, bytes, width);
}

INLINE void quantize_row(uint8_t *out, const float *x, int64_t width, enum element element, int64_t zero_point) {
    const struct byte_range range = byte_range_of(element, zero_point);
    vec four[4];
    int64_t i = 0;
    for (; i + 4 * LANES <= width; i += 4 * LANES) {
        UNROLLED(v, 4) four[v] = load(x + i + v * LANES);
        store_quantized(out + i, 4, four, 4 * LANES, range);
    }
    for (; i < width; i += LANES) {
        four[0] = load_part(x + i, smaller(width - i, LANES));
        store_quantized(out + i, 1, four, smaller(width - i, LANES), range);
    }
}
