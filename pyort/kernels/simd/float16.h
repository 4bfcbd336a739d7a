/* Conversions between float32 and float16, which need no feature of the processor. */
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

/* To the nearest, and then to even. Beside the shifter, float32 has the spacing that float16 has at x. */
INLINE vec rounded_to_float16(vec x) {
    const vec size = absolute(x), power = (vec)((ivec)size & FLOAT32_INFINITY);
    const vec shifter = at_least(power, splat(0x1p-14f)) * (1 << MANTISSA_GAP);
    return with_sign_of(choose(size >= 65520, splat(INFINITY), size + shifter - shifter), x);
}

/* The first `count` lanes, which float16 holds exactly. */
INLINE void store_float16(uint16_t *target, vec x, int64_t count) {
    typedef uint16_t halves __attribute__((vector_size(LANES * 2)));
    const vec size = absolute(x);
    const ivec is_subnormal = size < 0x1p-14f, is_finite = size < INFINITY;
    const ivec subnormal = __builtin_convertvector(choose(is_subnormal, size, splat(0)) * 0x1p24f, ivec);
    const ivec normal = ((ivec)size >> MANTISSA_GAP) - (EXPONENT_GAP << 10);
    const ivec special = FLOAT16_INFINITY | ((x != x) & 0x200);
    const ivec bits = subnormal | (normal & is_finite & ~is_subnormal) | (special & ~is_finite);
    const halves narrow = __builtin_convertvector(bits | ((ivec)x >> 16 & 0x8000), halves);
    count == LANES ? memcpy(target, &narrow, sizeof narrow) : memcpy(target, &narrow, (size_t)count * sizeof *target);
}
