/* The product of rounded rows and weights in blocks, with NEON alone. */
#if defined(__aarch64__)
#define ROUNDED_ROWS 3
#include "../arm_codes.h"

/* Until the end of a step, each column has four sums of 16 bits. Those hold two products with codes of 8 bits, since no
 * row has -128, and eight with narrower codes. */
INLINE void add_step(int rows, int bits, integer_tile sums, const char *const a[], int64_t k, const char *step) {
    UNROLLED(v, TILE_VECS) {
        uvec codes[QUADS];
        UNROLLED(quad, QUADS) codes[quad] = signed_codes_in(bits, step, quad, v);
        UNROLLED(r, rows) {
            pairs parts[QUADS];
            const int count = bits == 8 ? 4 : 2;
            UNROLLED(quad, QUADS) UNROLLED(half, 2) {
                const uvec x = word_at(a[r] + k + 4 * quad);
                const int i = 2 * quad + half;
                parts[i % count] = i < count ? long_products(codes[quad], x, half)
                                             : plus_long_products(parts[i % count], codes[quad], x, half);
            }
            if (bits == 8)
                sums[r][v] += vpaddq_u32(plus_both_halves((uvec)vpaddlq_s16(parts[0]), parts[2]),
                                         plus_both_halves((uvec)vpaddlq_s16(parts[1]), parts[3]));
            else sums[r][v] = plus_both_halves(sums[r][v], vpaddq_s16(parts[0], parts[1]));
        }
    }
}

MICRO_KERNEL(rounded_blocks_neon) = ROUNDED_MICRO_KERNEL(FEATURE_NEON);
#else
#include "../micro_kernel.h"

MICRO_KERNEL(rounded_blocks_neon) = {0};
#endif
