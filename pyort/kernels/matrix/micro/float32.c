/* The product of float32 rows and weights. */
#include "../float_tile.h"

INLINE void add_step(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *step) {
    add_outer_product(rows, vecs, sums, a, k, step);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    multiply_floats(LANES, pass, starts, rows, place);
}

/* In shallow layers a tile has little arithmetic, so all that the tiles share is settled before them. */
INLINE void go_across(bool has_taps, bool fetches, struct pass *pass, const char *const starts[], int64_t count,
                      const struct place *first) {
    const int rows = TILE_ROWS, vecs = TILE_VECS;
    const float *a[TILE_ROWS], *panel = (const float *)pass->panel;
    UNROLLED(r, rows) a[r] = (const float *)starts[r];
    const char *ahead = pass->ahead;
    const int64_t ahead_step = 4 * pass->ahead_step, depth = pass->depth;
    struct plain_epilogue plain = plain_epilogue_of(&pass->job->epilogue);
    struct place place = {first->out, first->stride, first->row, first->column, TILE_WIDTH};
    for (; count; count--, place.column += TILE_WIDTH, place.out += TILE_WIDTH) {
        tile sums;
        EACH_SUM(r, v) sums[r][v] = splat(0);
        if (fetches) /* These are the lines of the tile below. */
            UNROLLED(r, rows) UNROLLED(line, (TILE_WIDTH + 15) / 16)
                __builtin_prefetch(place.out + (rows + r) * place.stride + 16 * line, 1);
        int64_t tap = 0;
        do {
            int64_t k = has_taps ? pass->taps[tap] >> 2 : 0;
            const int64_t end = k + depth;
            for (; k < end - 3; k += 4, panel += 4 * TILE_WIDTH) {
                if (fetches) __builtin_prefetch(ahead, 0, 2), ahead += ahead_step;
                UNROLLED(turn, 4) add_step(rows, vecs, sums, a, k + turn, panel + turn * TILE_WIDTH);
            }
            if (has_taps || depth & 3)
                for (k = end - (depth & 3); k < end; k++, panel += TILE_WIDTH) add_step(rows, vecs, sums, a, k, panel);
        } while (has_taps && ++tap < pass->tap_count);
        /* Only the sums may take registers while the products are added. */
        __asm__ volatile("" : "+m"(plain));
        finish_plainly(rows, vecs, sums, &plain, &place);
    }
    pass->ahead = ahead;
}

static void multiply_across(struct pass *pass, const char *const starts[], int64_t count, const struct place *first) {
    if (pass->tap_count > 1) go_across(true, !pass->is_cached, pass, starts, count, first);
    else if (pass->is_cached) go_across(false, false, pass, starts, count, first);
    else go_across(false, true, pass, starts, count, first);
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
