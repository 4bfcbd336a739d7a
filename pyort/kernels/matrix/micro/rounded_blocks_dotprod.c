/* The product of rounded rows and weights in blocks, with Arm's dot products. */
#if defined(__aarch64__)
#define ROUNDED_ROWS 4
#include "../arm_codes.h"

INLINE void add_step(int rows, int bits, integer_tile sums, const char *const a[], int64_t k, const char *step) {
    const int vecs = TILE_VECS;
    uvec x[TILE_ROWS];
    UNROLLED(r, rows) x[r] = (uvec)load(a[r] + k);
    UNROLLED(quad, QUADS) {
        uvec codes[TILE_VECS];
        UNROLLED(v, vecs) codes[v] = signed_codes_in(bits, step, quad, v);
        UNROLLED(v, vecs) UNROLLED(r, rows) sums[r][v] = plus_dot_products_by_lane(sums[r][v], codes[v], x[r], quad);
    }
}

MICRO_KERNEL(rounded_blocks_dotprod) = ROUNDED_MICRO_KERNEL(FEATURE_DOTPROD);
#else
#include "../micro_kernel.h"

MICRO_KERNEL(rounded_blocks_dotprod) = {0};
#endif
