/* Conversions between float32 and float16. */
#pragma once

#include "vector.h"

enum { EXPONENT_GAP = 127 - 15, MANTISSA_GAP = 23 - 10, FLOAT16_INFINITY = 0x7C00, FLOAT32_INFINITY = 0x7F800000 };

INLINE float from_float16(uint16_t half) {
    const int32_t size = half & 0x7FFF, moved = size << MANTISSA_GAP;
    union {
        float number;
        uint32_t bits;
    } wide = {(float)size * 0x1p-24f};
    if (size >= 0x400) wide.bits = size < FLOAT16_INFINITY ? moved + (EXPONENT_GAP << 23) : moved | FLOAT32_INFINITY;
    wide.bits |= (uint32_t)(half & 0x8000) << 16;
    return wide.number;
}

/* A vector of floats, from as many in float16. */
INLINE vec load_float16(const void *source) {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm256_loadu_si256(source));
#elif defined(__F16C__)
    return _mm256_cvtph_ps(_mm_loadu_si128(source));
#elif defined(__aarch64__)
    return vcvt_f32_f16((float16x4_t)vld1_u8(source));
#else
    uint16_t __attribute__((vector_size(LANES * 2))) halves;
    memcpy(&halves, source, sizeof halves);
    const uvec bits = __builtin_convertvector(halves, uvec);
    const ivec size = (ivec)bits & 0x7FFF, moved = size << MANTISSA_GAP;
    const vec normal = (vec)((moved + (EXPONENT_GAP << 23)) | ((size >= FLOAT16_INFINITY) & FLOAT32_INFINITY));
    const vec wide = choose(size < 0x400, __builtin_convertvector(size, vec) * 0x1p-24f, normal);
    return with_sign_of(wide, (vec)(bits << 16));
#endif
}

/* To the nearest number of a coarser format, and then to even. That has `spacing` times float32's between its numbers,
 * and `least` is its least normal one. Beside the shifter, float32 has the spacing that the format has at x. */
INLINE vec rounded_to_spacing(vec x, float spacing, vec least) {
    const vec size = absolute(x), shifter = at_least((vec)((ivec)size & FLOAT32_INFINITY), least) * spacing;
    return with_sign_of(size + shifter - shifter, x);
}

INLINE vec rounded_to_float16(vec x) {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__F16C__)
    return _mm256_cvtph_ps(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    return vcvt_f32_f16(vcvt_f16_f32(x));
#else
    const vec y = rounded_to_spacing(x, 1 << MANTISSA_GAP, splat(0x1p-14f));
    return choose(absolute(x) >= 65520, with_sign_of(splat(INFINITY), x), y);
#endif
}

/* The first `count` lanes, which float16 holds exactly. */
INLINE void store_float16(uint16_t *target, vec x, int64_t count) {
    typedef uint16_t halves __attribute__((vector_size(LANES * 2)));
#if defined(__AVX512F__)
    const halves narrow = (halves)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__F16C__)
    const halves narrow = (halves)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__)
    const halves narrow = (halves)vcvt_f16_f32(x);
#else
    const vec size = absolute(x);
    const ivec is_subnormal = size < 0x1p-14f, is_finite = size < INFINITY;
    const ivec subnormal = __builtin_convertvector(choose(is_subnormal, size, splat(0)) * 0x1p24f, ivec);
    const ivec normal = ((ivec)size >> MANTISSA_GAP) - (EXPONENT_GAP << 10);
    const ivec special = FLOAT16_INFINITY | ((x != x) & 0x200);
    const ivec bits = subnormal | (normal & is_finite & ~is_subnormal) | (special & ~is_finite);
    const halves narrow = __builtin_convertvector(bits | ((ivec)x >> 16 & 0x8000), halves);
#endif
    count == LANES ? memcpy(target, &narrow, sizeof narrow) : memcpy(target, &narrow, (size_t)count * sizeof *target);
}

/* Rounds and stores all the lanes. Where the processor converts, it also rounds. */
INLINE void store_as_float16(void *target, vec x) {
#if !defined(__F16C__) && !defined(__aarch64__)
    x = rounded_to_float16(x);
#endif
    store_float16(target, x, LANES);
}
