/* The product of uint8 rows and int8 weights, with NEON alone.
 *
 * NEON multiplies bytes of one kind only, so the rows are made signed. Two products of -128 overflow 16 bits, so each
 * goes into 32 bits at once, where a column has two lanes until the end. */
#if defined(__aarch64__)
#include "../../simd/arm_products.h"
#include "../integer_tile.h"

enum { ROWS = 2 };

INLINE void add_pass(int rows, int vecs, integer_tile sums, struct pass *pass, const char *const starts[],
                     __attribute__((unused)) const int32_t *schedule) {
    integer_tile parts[2];
    UNROLLED(half, 2) EACH_SUM(r, v) parts[half][r][v] = (uvec)interleaved((vec)sums[r][v], splat(0), half);
    const int64_t depth = (pass->depth + 3) & -4, ahead_step = pass->ahead_step;
    const char *panel = pass->panel, *ahead = pass->ahead;
    for (int64_t tap = 0; tap < pass->tap_count; tap++) {
        const char *a[ROWS];
        UNROLLED(r, rows) a[r] = starts[r] + pass->taps[tap];
        for (int64_t k = 0; k < depth; k += 4, panel += vecs * sizeof(vec), ahead += ahead_step) {
            uvec x[ROWS], factors[TILE_VECS];
            __builtin_prefetch(ahead, 0, 2);
            UNROLLED(r, rows) x[r] = word_at(a[r] + k) ^ 0x80808080;
            UNROLLED(v, vecs) factors[v] = (uvec)load(panel + v * sizeof(vec));
            /* A product is added a few instructions later, so that a core which runs in order needn't wait. */
            enum { LAG = 4 };
            pairs products[ROWS * TILE_VECS * 2];
            UNROLLED(i, rows * vecs * 2 + LAG) {
                if (i < rows * vecs * 2) products[i] = long_products(x[i / 2 / vecs], factors[i / 2 % vecs], i % 2);
                if (i < LAG) continue;
                uvec *part = &parts[(i - LAG) % 2][(i - LAG) / 2 / vecs][(i - LAG) / 2 % vecs];
                *part = plus_both_halves(*part, products[i - LAG]);
            }
        }
    }
    pass->ahead = ahead;
    EACH_SUM(r, v) sums[r][v] = vpaddq_u32(parts[0][r][v], parts[1][r][v]);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    const int64_t vecs = parts_of(place->width, LANES);
    if (rows == 1) WITH_CONSTANT_VECS(multiply_integer_tiles, 1, vecs, 128, NULL, pass, starts, place);
    else WITH_CONSTANT_VECS(multiply_integer_tiles, ROWS, vecs, 128, NULL, pass, starts, place);
}

MICRO_KERNEL(int8_neon) = INTEGER_MICRO_KERNEL(NULL, .features = FEATURE_NEON, .tile_rows = ROWS, .step_depth = 4);
#else
#include "../micro_kernel.h"

MICRO_KERNEL(int8_neon) = {0};
#endif
