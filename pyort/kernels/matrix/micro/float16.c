/* The product of float32 rows and float16 weights, in float32. */
#include "../float_tile.h"

INLINE void add_step(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *step) {
    add_step_of(ELEMENT_FLOAT16, rows, vecs, sums, a, k, step);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    multiply_floats(LANES / 2, pass, starts, rows, place);
}

static void widen(const struct pass *pass, int64_t vecs, float *out) { widen_floats(ELEMENT_FLOAT16, pass, vecs, out); }

static void multiply_streams(const struct streams *streams, tile totals) {
    multiply_float_streams(LANES / 2, streams, totals);
}

MICRO_KERNEL(float16) = {
    .descriptor = {.format = "float16", .tile_rows = TILE_ROWS, .panel_width = TILE_WIDTH, .column_step = LANES,
                   .step_depth = 1, .weight_bits = 16, .weight_element = ELEMENT_FLOAT16},
    .a_size = sizeof(float),
    .pass_depth = LANES == 16 ? WIDENED_FLOATS / TILE_WIDTH : FLOAT_PASS_DEPTH,
    .multiply = multiply,
    .multiply_streams = multiply_streams,
    .widen = widen,
    .most_narrow_rows = (LANES == 4 ? 1 : 4) * TILE_ROWS,
};
