/* The product of float32 rows and bfloat16 weights, in float32. The columns fill pairs of vectors. */
#include "../float_tile.h"

INLINE void add_step(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *step) {
    add_step_of(ELEMENT_BFLOAT16, rows, vecs, sums, a, k, step);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    if (place->width % (2 * LANES) || pass->job->columns < 2 * LANES) __builtin_unreachable();
    multiply_floats(LANES / 2, pass, starts, rows, place);
}

static void widen(const struct pass *pass, int64_t vecs, float *out) {
    widen_floats(ELEMENT_BFLOAT16, pass, vecs, out);
}

static void multiply_streams(const struct streams *streams, tile totals) {
    multiply_float_streams(LANES / 2, streams, totals);
}

MICRO_KERNEL(bfloat16) = {
    .descriptor = {.format = "bfloat16", .tile_rows = TILE_ROWS, .panel_width = TILE_WIDTH, .column_step = 2 * LANES,
                   .step_depth = 1, .weight_bits = 16, .weight_element = ELEMENT_BFLOAT16},
    .a_size = sizeof(float),
    .pass_depth = FLOAT_PASS_DEPTH,
    .multiply = multiply,
    .multiply_streams = multiply_streams,
    /* With 16 registers, widening inside a tile is slow. */
    .widen = LANES < 16 ? widen : NULL,
    .most_narrow_rows = 4 * TILE_ROWS,
};
