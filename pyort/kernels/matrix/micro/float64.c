/* The product of float64 rows and weights. It takes no epilogue. */
#include "../../simd/wide.h"
#include "../micro_kernel.h"

INLINE void multiply_tile(int rows, int vecs, struct pass *pass, const char *const starts[],
                          const struct place *place) {
    dvec sums[TILE_ROWS][TILE_VECS], factors[TILE_VECS];
    EACH_SUM(r, v) sums[r][v] = (dvec){0};
    const char *panel = pass->panel, *ahead = pass->ahead;
    const int64_t depth = pass->depth, ahead_step = pass->ahead_step;
    for (int64_t tap = 0; tap < pass->tap_count; tap++) {
        const double *a[TILE_ROWS];
        UNROLLED(r, rows) a[r] = (const double *)(starts[r] + pass->taps[tap]) + depth;
        for (int64_t k = -depth; k; k++, panel += vecs * sizeof(vec), ahead += ahead_step) {
            __builtin_prefetch(ahead, 0, 2);
            UNROLLED(v, vecs) factors[v] = (dvec)load(panel + v * sizeof(vec));
            EACH_SUM(r, v) sums[r][v] += a[r][k] * factors[v];
        }
    }
    pass->ahead = ahead;
    /* Loads and stores count floats, of which a double has two. */
    const int64_t stride = 2 * place->stride, width = 2 * place->width;
    if (!pass->is_first) EACH_SUM(r, v) sums[r][v] += (dvec)load_in_row(place->out + r * stride, v, vecs, width);
    tile words;
    EACH_SUM(r, v) words[r][v] = (vec)sums[r][v];
    store_tile(rows, vecs, words, place->out, stride, width);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    WITH_CONSTANT_TILE(multiply_tile, rows, parts_of(place->width, WIDE_LANES), pass, starts, place);
}

MICRO_KERNEL(float64) = {
    .descriptor = {.format = "float64", .tile_rows = TILE_ROWS, .panel_width = TILE_VECS * WIDE_LANES,
                   .column_step = WIDE_LANES, .step_depth = 1, .weight_bits = 64, .weight_element = ELEMENT_FLOAT64},
    .a_size = sizeof(double),
    .pass_depth = 512,
    .multiply = multiply,
};
