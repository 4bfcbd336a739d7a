/* The product of uint8 rows and int8 weights, with AVX-512 VNNI or AVX-VNNI. */
#include "../integer_tile.h"

#if defined(FEATURE_VNNI)
INLINE void multiply_tile(int rows, int vecs, struct pass *pass, const char *const starts[], const struct place *place) {
    integer_tile sums;
    start_integer_tile(rows, vecs, sums, 0, pass, starts, place);
    const int64_t depth = (pass->depth + 3) & -4, ahead_step = pass->ahead_step;
    const char *panel = pass->panel, *ahead = pass->ahead;
    for (int64_t tap = 0; tap < pass->tap_count; tap++) {
        const char *a[TILE_ROWS];
        UNROLLED(r, rows) a[r] = starts[r] + pass->taps[tap] + depth;
        for (int64_t k = -depth; k; k += 4, panel += vecs * sizeof(vec), ahead += ahead_step) {
            uvec factors[TILE_VECS];
            __builtin_prefetch(ahead, 0, 2);
            UNROLLED(v, vecs) factors[v] = (uvec)load(panel + v * sizeof(vec));
            EACH_SUM(r, v) sums[r][v] = plus_dot_products(sums[r][v], word_at(a[r] + k), factors[v]);
        }
    }
    pass->ahead = ahead;
    end_integer_tile(rows, vecs, sums, pass, place);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    WITH_CONSTANT_TILE(multiply_tile, rows, parts_of(place->width, LANES), pass, starts, place);
}

MICRO_KERNEL(int8_vnni) = {
    .descriptor = INTEGER_DESCRIPTOR(.features = FEATURE_VNNI, .tile_rows = TILE_ROWS, .step_depth = 4),
    .a_size = 1,
    .multiply = multiply,
};
#else
MICRO_KERNEL(int8_vnni) = {0};
#endif
