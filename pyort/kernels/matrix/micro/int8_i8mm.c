/* The product of uint8 rows and int8 weights, with Arm's matrix instruction, which multiplies 2 x 8 by 8 x 2 bytes. */
#if defined(__aarch64__)
#include "../../simd/arm_products.h"
#include "../integer_tile.h"

enum { STEP = 8 };

/* Turns two rows of four sums into two squares of 2 x 2, and back. */
INLINE void swap_corners(int rows, int vecs, integer_tile sums) {
    UNROLLED(pair, (rows + 1) / 2) UNROLLED(v, vecs) {
        const uint64x2_t upper = (uint64x2_t)sums[2 * pair][v], lower = (uint64x2_t)sums[2 * pair + 1][v];
        sums[2 * pair][v] = (uvec)vzip1q_u64(upper, lower), sums[2 * pair + 1][v] = (uvec)vzip2q_u64(upper, lower);
    }
}

INLINE void add_step(int rows, int vecs, integer_tile squares, const char *const a[], int64_t k, const char *step) {
    uvec x[TILE_ROWS / 2];
    UNROLLED(pair, rows / 2) x[pair] = load_halves(a[2 * pair] + k, a[2 * pair + 1] + k);
    if (rows % 2) x[rows / 2] = load_eight_bytes(a[rows - 1] + k);
    UNROLLED(v, vecs) UNROLLED(half, 2) {
        const uvec columns = (uvec)load(step + (2 * v + half) * sizeof(vec));
        UNROLLED(pair, (rows + 1) / 2)
            squares[2 * pair + half][v] = plus_matrix_product(squares[2 * pair + half][v], x[pair], columns);
    }
}

INLINE void add_pass(int rows, int vecs, integer_tile sums, struct pass *pass, const char *const starts[],
                     __attribute__((unused)) const int32_t *schedule) {
    if (rows % 2) UNROLLED(v, vecs) sums[rows][v] = (uvec){0};
    swap_corners(rows, vecs, sums);
    const int64_t depth = (pass->depth + STEP - 1) & -STEP, ahead_step = pass->ahead_step;
    const char *panel = pass->panel, *ahead = pass->ahead;
    for (int64_t tap = 0; tap < pass->tap_count; tap++) {
        const char *a[TILE_ROWS];
        UNROLLED(r, rows) a[r] = starts[r] + pass->taps[tap] + depth;
        for (int64_t k = -depth; k; k += STEP, panel += 2 * vecs * sizeof(vec), ahead += ahead_step) {
            UNROLLED(line, (vecs + 1) / 2) __builtin_prefetch(ahead + 64 * line, 0, 2);
            add_step(rows, vecs, sums, a, k, panel);
        }
    }
    pass->ahead = ahead;
    swap_corners(rows, vecs, sums);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    WITH_CONSTANT_TILE(multiply_integer_tiles, rows, parts_of(place->width, LANES), 0, NULL, pass, starts, place);
}

MICRO_KERNEL(int8_i8mm) =
    INTEGER_MICRO_KERNEL(NULL, .features = FEATURE_I8MM, .tile_rows = TILE_ROWS, .step_depth = STEP);
#else
#include "../micro_kernel.h"

MICRO_KERNEL(int8_i8mm) = {0};
#endif
