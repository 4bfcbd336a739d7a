/* Multiplies nothing: a row of `a` holds one panel's sums of products of bytes, and gets the rest of a product's
 * work. */
#include "../integer_tile.h"

INLINE void add_pass(int rows, int vecs, integer_tile sums, __attribute__((unused)) struct pass *pass,
                     const char *const starts[], __attribute__((unused)) const int32_t *schedule) {
    EACH_SUM(r, v) sums[r][v] += (uvec)load(starts[r] + v * sizeof(vec));
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    if (rows > 2) __builtin_unreachable();
    WITH_CONSTANT_TILE(multiply_integer_tiles, rows, parts_of(place->width, LANES), 0, NULL, pass, starts, place);
}

MICRO_KERNEL(int8_sums) = {
    .descriptor = {.format = "int8 sums", .tile_rows = 2, .panel_width = TILE_WIDTH, .column_step = LANES,
                   .step_depth = 4, .weight_bits = 8},
    .a_size = 1,
    .multiply = multiply,
    .repeats_tiles = true,
};
