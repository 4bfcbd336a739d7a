/* The product of factors that were rounded to bfloat16, for processors that have no instruction for it.
 *
 * An element of either factor is a word with two steps of depth. Their products are exact in float32. */
#include "../float_tile.h"

INLINE void add_step(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *step) {
    EACH_SUM(r, v) {
        const uvec x = word_at(a[r] + k), y = (uvec)load(step + v * LANES);
        sums[r][v] += (vec)(x & 0xFFFF0000) * (vec)(y & 0xFFFF0000);
        sums[r][v] += (vec)(x << 16) * (vec)(y << 16);
    }
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    (void)rows;
    WITH_CONSTANT_VECS(multiply_float_tile, 1, parts_of(place->width, LANES), 1, LANES, pass, starts, place);
}

MICRO_KERNEL(rounded_bfloat16) = {
    .descriptor = {.format = "rounded bfloat16", .tile_rows = 1, .panel_width = TILE_WIDTH, .column_step = LANES,
                   .step_depth = 1, .weight_bits = 32},
    .a_size = sizeof(float),
    .pass_depth = FLOAT_PASS_DEPTH,
    .multiply = multiply,
};
