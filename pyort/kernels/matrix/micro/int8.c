/* The product of uint8 rows and int8 weights, for processors without a dot product.
 *
 * Adding products in 16 bits is fastest, and may overflow. Each panel's schedule lists the steps for which it can't. */
#include "../integer_tile.h"

enum { ROWS = 4 };

/* These are the lists of a schedule. */
enum method { TWO_STEPS, ONE_STEP, WIDENED, METHODS };

INLINE void add_products(int rows, int vecs, enum method method, integer_tile sums, const char *const a[], int64_t k,
                         const char *step) {
    uvec factors[2][TILE_VECS];
    const int steps = method == TWO_STEPS ? 2 : 1;
    UNROLLED(turn, steps) UNROLLED(v, vecs) factors[turn][v] = (uvec)load(step + (turn * vecs + v) * sizeof(vec));
    EACH_SUM(r, v) {
        const uvec x = word_at(a[r] + k), y = factors[0][v];
        if (method == WIDENED) sums[r][v] += widened_products(x, y);
        else if (method == ONE_STEP) sums[r][v] = plus_halves(sums[r][v], byte_products(x, y));
        else
            sums[r][v] =
                plus_halves(sums[r][v], byte_products(x, y) + byte_products(word_at(a[r] + k + 4), factors[1][v]));
    }
}

INLINE void multiply_tile(int rows, int vecs, struct pass *pass, const char *const starts[], const struct place *place) {
    integer_tile sums;
    start_integer_tile(rows, vecs, sums, 0, pass, starts, place);
    const int64_t steps = (pass->depth + 3) >> 2, step_bytes = vecs * sizeof(vec), ahead_step = pass->ahead_step;
    /* A matrix's last panel may be narrow, so schedules are spaced by vectors. */
    const int32_t *ends = pass->job->integers.schedules + (uint64_t)pass->channel / LANES * pass->tap_count * (METHODS + steps);
    const char *panel = pass->panel, *ahead = pass->ahead;
    for (int64_t tap = 0; tap < pass->tap_count; tap++, panel += steps * step_bytes, ends += METHODS + steps) {
        const char *a[TILE_ROWS];
        UNROLLED(r, rows) a[r] = starts[r] + pass->taps[tap];
        const int32_t *list = ends + METHODS, *step = list;
        UNROLLED(method, METHODS)
            for (const int32_t *end = list + ends[method]; step < end; step++) {
                __builtin_prefetch(ahead, 0, 2);
                ahead += method == TWO_STEPS ? 2 * ahead_step : ahead_step;
                add_products(rows, vecs, method, sums, a, *step * 4ll, panel + *step * step_bytes);
            }
    }
    pass->ahead = ahead;
    end_integer_tile(rows, vecs, sums, pass, place);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    if (rows > ROWS) __builtin_unreachable();
    WITH_CONSTANT_TILE(multiply_tile, rows, parts_of(place->width, LANES), pass, starts, place);
}

MICRO_KERNEL(int8) = {
    .descriptor = INTEGER_DESCRIPTOR(.tile_rows = ROWS, .step_depth = 4, .has_schedules = true),
    .a_size = 1,
    .multiply = multiply,
};
