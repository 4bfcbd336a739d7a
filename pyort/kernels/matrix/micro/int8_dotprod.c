/* The product of uint8 rows and int8 weights, with Arm's dot products. They take bytes of one kind only, so the rows
 * are made signed. */
#if defined(__aarch64__)
#include "../../simd/arm_products.h"
#include "../integer_tile.h"

enum { ROWS = 4 };

/* Adds one step of depth, or four, for which one load gives the bytes of a row. */
INLINE void add_steps(int rows, int vecs, int steps, integer_tile sums, const char *a[], const char *panel) {
    uvec x[TILE_ROWS], factors[TILE_VECS];
    UNROLLED(r, rows) x[r] = (steps == 1 ? load_four_bytes(a[r]) : (uvec)load(a[r])) ^ 0x80808080, a[r] += 4 * steps;
    UNROLLED(step, steps) {
        UNROLLED(v, vecs) factors[v] = (uvec)load(panel + (step * vecs + v) * sizeof(vec));
        UNROLLED(v, vecs) UNROLLED(r, rows) sums[r][v] = plus_dot_products_by_lane(sums[r][v], factors[v], x[r], step);
    }
}

INLINE void add_pass(int rows, int vecs, integer_tile sums, struct pass *pass, const char *const starts[],
                     __attribute__((unused)) const int32_t *schedule) {
    const int64_t steps = (pass->depth + 3) >> 2, step_bytes = vecs * sizeof(vec), ahead_step = pass->ahead_step;
    const char *panel = pass->panel, *ahead = pass->ahead;
    for (int64_t tap = 0; tap < pass->tap_count; tap++) {
        const char *a[TILE_ROWS];
        UNROLLED(r, rows) a[r] = starts[r] + pass->taps[tap];
        int64_t left = steps;
        for (; left >= 4; left -= 4, panel += 4 * step_bytes) {
            UNROLLED(step, 4) __builtin_prefetch(ahead, 0, 2), ahead += ahead_step;
            add_steps(rows, vecs, 4, sums, a, panel);
        }
        for (; left; left--, panel += step_bytes, ahead += ahead_step) add_steps(rows, vecs, 1, sums, a, panel);
    }
    pass->ahead = ahead;
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    if (rows > ROWS) __builtin_unreachable();
    WITH_CONSTANT_TILE(multiply_integer_tiles, rows, parts_of(place->width, LANES), 128, NULL, pass, starts, place);
}

MICRO_KERNEL(int8_dotprod) =
    INTEGER_MICRO_KERNEL(NULL, .features = FEATURE_DOTPROD, .tile_rows = ROWS, .step_depth = 4);
#else
#include "../micro_kernel.h"

MICRO_KERNEL(int8_dotprod) = {0};
#endif
