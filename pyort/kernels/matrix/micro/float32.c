/* The product of float32 rows and weights. */
#include "../float_tile.h"

INLINE void add_step(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *step) {
    add_outer_product(rows, vecs, sums, a, k, step);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    multiply_floats(LANES, pass, starts, rows, place);
}

static void multiply_across(const struct pass *pass, const char *const starts[], int64_t count, struct place place) {
    const int rows = TILE_ROWS, vecs = TILE_VECS;
    const float *a[TILE_ROWS], *panel = (const float *)pass->panel;
    UNROLLED(r, rows) a[r] = (const float *)starts[r];
    for (place.width = TILE_WIDTH; count; count--, place.column += TILE_WIDTH, place.out += TILE_WIDTH) {
        tile sums;
        EACH_SUM(r, v) sums[r][v] = splat(0);
        for (int64_t tap = 0; tap < pass->tap_count; tap++) {
            int64_t k = pass->taps[tap] >> 2;
            const int64_t end = k + pass->depth;
            for (; k + 4 <= end; k += 4, panel += 4 * TILE_WIDTH)
                UNROLLED(turn, 4) add_step(rows, vecs, sums, a, k + turn, panel + turn * TILE_WIDTH);
            for (; k < end; k++, panel += TILE_WIDTH) add_step(rows, vecs, sums, a, k, panel);
        }
        finish_tile(rows, vecs, sums, &pass->job->epilogue, &place);
    }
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
    .multiply_across = multiply_across,
    .multiply_streams = multiply_streams,
};
