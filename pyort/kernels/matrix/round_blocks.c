/* Rounds the rows of a product to 8 bits, block by block. */
#include "../arguments/matrix.h"
#include "../simd/bytes.h"

enum { STEP = LEAST_BLOCK_DEPTH };

typedef uint8_t step_bytes __attribute__((vector_size(STEP)));

/* As integers, magnitudes keep their order, and NaN is the largest. */
INLINE float largest_magnitude(const float *x, int64_t count) {
    ivec bits = {0};
#if defined(__aarch64__)
    for (int64_t i = 0; i < count; i += STEP)
        UNROLLED(v, STEP / LANES) bits = vmaxq_s32(bits, (ivec)vabsq_f32(load(x + i + v * LANES)));
    bits[0] = vmaxvq_s32(bits);
#else
    for (int64_t i = 0; i < count; i += LANES) {
        const ivec size = (ivec)absolute(load(x + i));
        bits = (ivec)choose(size > bits, (vec)size, (vec)bits);
    }
#if defined(__AVX512F__)
    bits[0] = _mm512_reduce_max_epi32((__m512i)bits);
#else
    UNROLLED(round, __builtin_ctz(LANES)) {
        const ivec low = (ivec)interleaved((vec)bits, (vec)bits, 0), high = (ivec)interleaved((vec)bits, (vec)bits, 1);
        bits = (ivec)choose(low > high, (vec)low, (vec)high);
    }
#endif
#endif
    return ((vec)bits)[0];
}

INLINE step_bytes in_order_of_codes(step_bytes x, int64_t bits) {
    if (bits == 4) return __builtin_shufflevector(x, x, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
    return bits == 2 ? __builtin_shufflevector(x, x, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15) : x;
}

#if defined(__aarch64__)
/* An `inverse` of 0 gives zeros whatever the floats are, since NEON converts NaN to 0. */
INLINE step_bytes rounded_step(const float *x, float inverse) {
    int16x8_t steps[4];
    UNROLLED(v, 4) steps[v] = (int16x8_t)vcvtnq_s32_f32(load(x + v * LANES) * inverse);
    return vuzp1q_u8((step_bytes)vuzp1q_s16(steps[0], steps[1]), (step_bytes)vuzp1q_s16(steps[2], steps[3]));
}
#endif

static bool round_some(const void *arguments, const int64_t position[MAX_AXES], int64_t count, int64_t one) {
    (void)one;
    const struct round_blocks_arguments *job = arguments;
    const int64_t depth = job->block_depth, bits = job->bits;
    int8_t *row = job->out + position[1] * (job->depth + job->depth / depth * (int64_t)sizeof(struct rounded_block));
    struct rounded_block *headers = (struct rounded_block *)(row + job->depth);
    for (int64_t block = position[0]; block < position[0] + count; block++) {
        const float *x = job->x + position[1] * job->depth + block * depth, largest = largest_magnitude(x, depth);
        const float inverse = largest > 0x1p-120f && largest < INFINITY ? 127 / largest : 0;
        vec sums = splat(0);
        for (int64_t k = 0; k < depth; k += STEP) {
#if defined(__aarch64__)
            step_bytes bytes = rounded_step(x + k, inverse);
            sums += vcvtq_f32_s32(vpaddlq_s16(vpaddlq_s8((int8x16_t)bytes)));
#else
            step_bytes bytes;
            UNROLLED(v, STEP / LANES) {
                const vec steps = inverse ? rounded(load(x + k + v * LANES) * inverse) : splat(0);
                store_bytes((uint8_t *)&bytes + v * LANES, __builtin_convertvector(steps, ivec), LANES);
                sums += steps;
            }
#endif
            bytes = in_order_of_codes(bytes, bits);
            memcpy(row + block * depth + k, &bytes, STEP);
        }
        const float sum = total_of(sums);
        headers[block] = (struct rounded_block){-(1 << (bits - 1)) * (int32_t)sum, largest / 127, sum};
    }
    return true;
}

KERNEL(round_blocks) {
    const struct round_blocks_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->depth / job->block_depth, job->rows, 1, 1, 1, 1};
    return for_each_block(pool, sizes, 64, 1, 4 * job->block_depth, round_some, job);
}
