/* The product of float32 rows and weights. */
#include "../float_tile.h"

INLINE void add_step(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *step) {
    add_outer_product(rows, vecs, sums, a, k, step);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    multiply_floats(LANES, pass, starts, rows, place);
}

static void multiply_streams(const struct streams *streams, tile totals) {
    multiply_float_streams(LANES, streams, totals);
}

MICRO_KERNEL(float32) = {
    .descriptor = {.format = "float32", .tile_rows = TILE_ROWS, .panel_width = TILE_WIDTH, .column_step = LANES,
                   .step_depth = 1, .weight_bits = 32, .weight_element = ELEMENT_FLOAT32},
    .a_size = sizeof(float),
    .pass_depth = FLOAT_PASS_DEPTH,
    .multiply = multiply,
    .multiply_streams = multiply_streams,
};
