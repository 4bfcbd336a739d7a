/* Loads and stores along the rows of an image: with a step, by indices, and across its borders. */
#pragma once

#include "../simd/vector.h"

/* A product that is rounded by itself, so that coordinates have the bits of their numpy definitions. */
INLINE float times(float a, float b) { return rounded_product(splat(a), splat(b))[0]; }

/* Like `maximum`, but it needn't keep a NaN's bits, which saves an instruction on x86. */
INLINE vec greater(vec a, vec b) {
    return MAXIMUM_IS_ONE_INSTRUCTION ? maximum(a, b) : (vec)((ivec)at_least(a, b) | (b != b));
}

/* Lane i is x[indices[i]]. Single loads are as fast as x86's gather, and much faster where its microcode is patched. */
INLINE vec gathered(const unaligned_float *x, const int32_t *indices) {
    vec taken;
    UNROLLED(lane, LANES) taken[lane] = x[indices[lane]];
    return taken;
}

/* Lane i is lane `picks[i]` of `a` and then `b`. */
INLINE vec shuffled(vec a, vec b, ivec picks) {
#if defined(__clang__)
    vec mixed;
    UNROLLED(lane, LANES) mixed[lane] = (picks[lane] < LANES ? a : b)[picks[lane] % LANES];
    return mixed;
#else
    return __builtin_shuffle(a, b, picks);
#endif
}

/* Every other element of a row, whose first vector is `a`, and whose next one overlaps that by a lane. */
INLINE vec every_other(vec a, vec b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    return (vec)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(a, b, 0xD8), 0xD8);
#else
    return shuffled(a, b, 2 * lane_numbers() - (lane_numbers() >= LANES / 2));
#endif
}

/* Loads `count` elements that lie `step` apart. The other lanes are 0 or repeat the last. */
INLINE vec load_stepping(const unaligned_float *x, int64_t step, int64_t count) {
    if (step == 1) return load_part(x, count);
    if (step == 2 && count == LANES) return every_other(load(x), load(x + LANES - 1));
    vec taken;
    UNROLLED(lane, LANES) taken[lane] = x[smaller(lane, count - 1) * step];
    return taken;
}

INLINE void store_stepping(float *out, int64_t step, vec x, int64_t count) {
    if (step == 1) return store_part(out, x, count);
    UNROLLED(lane, LANES) if (lane < count) out[lane * step] = x[lane];
}

/* Tells for each lane whether start + lane * step lies from 0 up to `size`. All must be far below 2^31. */
INLINE ivec lanes_within(int64_t start, int64_t step, int64_t size) {
    return (uvec)(lane_numbers() * (int32_t)step + (int32_t)start) < (uint32_t)size;
}

/* Loads the lanes of the mask, and touches no memory for the others, which are 0. */
INLINE vec load_masked(const unaligned_float *x, ivec mask) {
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps(_mm512_movepi32_mask((__m512i)mask), x);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(x, (__m256i)mask);
#else
    vec taken;
    UNROLLED(lane, LANES) taken[lane] = mask[lane] ? x[lane] : 0;
    return taken;
#endif
}

/* Loads the elements start + lane * step of a row that has `size`. Those that lie beside the row are 0. */
INLINE vec load_within(const unaligned_float *row, int64_t start, int64_t step, int64_t size) {
    if (step == 1) return load_masked(row + start, lanes_within(start, 1, size));
    if (step == 2)
        return every_other(load_masked(row + start, lanes_within(start, 1, size)),
                           load_masked(row + start + LANES - 1, lanes_within(start + LANES - 1, 1, size)));
    vec taken;
    UNROLLED(lane, LANES) taken[lane] = (uint64_t)(start + lane * step) < (uint64_t)size ? row[start + lane * step] : 0;
    return taken;
}
