/* The float32 matrix product, which is also the convolution. */
#include "gemm.h"

/* A pass covers this much depth: its part of a panel stays cached, and long sums get two levels, which keeps them
 * accurate. */
enum { PASS_DEPTH = 512, PASS_TAPS = 64, STREAMING_BYTES = 2048 };

enum factors { FLOATS, BFLOAT16_WEIGHTS, TWOS, EMULATED_TWOS };

struct pass {
    const float *panel;
    int64_t taps[PASS_TAPS], tap_count, depth;
    bool is_first, is_last, is_bfloat16;
    const char *ahead; /* the next pass's part of the weights, fetched bit by bit during this one */
    int64_t ahead_step;
};

INLINE void multiply_tile(int rows, int vecs, int sets, enum factors factors, const float *const starts[],
                          struct pass *pass, const struct epilogue *epilogue, const struct place *place) {
    const bool is_bfloat16 = factors == BFLOAT16_WEIGHTS;
    if (is_bfloat16 && vecs % 2) __builtin_unreachable();
    const int step = is_bfloat16 ? vecs * LANES / 2 : vecs * LANES;
    tile all_sums[4];
    vec(*sums)[TILE_VECS] = all_sums[0];
    UNROLLED(set, sets) EACH_SUM(r, v) all_sums[set][r][v] = splat(0);
    const float *panel = pass->panel;
    const char *ahead = pass->ahead;
    const int64_t depth = pass->depth, ahead_step = pass->ahead_step;
    for (int64_t tap = 0; tap < pass->tap_count; tap++) {
        const float *a[TILE_ROWS];
        UNROLLED(r, rows) a[r] = starts[r] + pass->taps[tap] + depth;
#define STEP(set, k)                                                                 \
    {                                                                                \
        if (is_bfloat16) add_outer_product_of_bfloat16(rows, vecs, all_sums[set], a, k, panel); \
        else if (factors == FLOATS) add_outer_product(rows, vecs, all_sums[set], a, k, panel); \
        else add_outer_product_of_twos(rows, vecs, factors == TWOS, all_sums[set], a, k, panel); \
        panel += step;                                                               \
    }
        const int steps = LANES == 16 ? sets : 4;
        int64_t k = -depth;
        for (; k <= -steps; k += steps)
            UNROLLED(turn, steps) {
                if (sets > 1 || LANES == 16 || turn % 2 == 0) __builtin_prefetch(ahead, 0, 2);
                if (step > 32) __builtin_prefetch(ahead + 64, 0, 2);
                STEP(turn % sets, k + turn);
                ahead += ahead_step;
            }
        for (; k; k++) STEP(0, k);
    }
    UNROLLED(set, sets - 1) EACH_SUM(r, v) sums[r][v] += all_sums[set + 1][r][v];
    pass->ahead = ahead;
    if (!pass->is_first)
        EACH_SUM(r, v) sums[r][v] += load_in_row(place->out + r * place->stride, v, vecs, place->width);
    if (pass->is_last) finish_tile(rows, vecs, sums, epilogue, place);
    else store_tile(rows, vecs, sums, place->out, place->stride, place->width);
}

/* A product of one or two rows has too few sums to hide the latency of an addition, so it keeps several sets of them.
 * The tile's own size has no say in that, so that bits don't depend on where a product is cut. */
INLINE void multiply_any_tile(enum factors factors, const struct gemm_arguments *job, int64_t rows, int64_t vecs,
                              const float *const starts[], struct pass *pass, const struct place *place) {
    const struct epilogue *epilogue = &job->epilogue;
    if (job->rows > 2 || job->batch_invariant)
        WITH_CONSTANT_TILE(multiply_tile, rows, vecs, 1, factors, starts, pass, epilogue, place);
    else if (rows == 1) WITH_CONSTANT_VECS(multiply_tile, 1, vecs, 4, factors, starts, pass, epilogue, place);
    else WITH_CONSTANT_VECS(multiply_tile, 2, vecs, 2, factors, starts, pass, epilogue, place);
}

static void run_pass(const struct gemm_arguments *job, struct pass *pass, struct cursor cursor, struct place place,
                     int64_t rows) {
    const int64_t vecs = parts_of(place.width, LANES);
    const struct expression *expression = pass->is_last ? &job->epilogue.expression : NULL;
    for (int64_t waiting = 0, count; rows; rows -= count) {
        const float *starts[TILE_ROWS];
        count = job->arithmetic == ARITHMETIC_EMULATED_BFLOAT16 ? 1 : next_tile_rows(rows);
        take_rows(job, &cursor, count, starts);
        if (pass->is_bfloat16) multiply_any_tile(BFLOAT16_WEIGHTS, job, count, vecs, starts, pass, &place);
        else if (job->arithmetic == ARITHMETIC_FLOAT32)
            multiply_any_tile(FLOATS, job, count, vecs, starts, pass, &place);
        else if (LANES == 16 && job->arithmetic == ARITHMETIC_BFLOAT16)
            multiply_any_tile(TWOS, job, count, vecs, starts, pass, &place);
        else WITH_CONSTANT_VECS(multiply_tile, 1, vecs, 1, EMULATED_TWOS, starts, pass, &job->epilogue, &place);
        pass_tile(&place, count, expression, &waiting, count == rows);
    }
}

/* With 16 registers, widening the weights inside a tile is slow, so a pass of many tiles does it once beforehand. */
__attribute__((noinline)) static void run_widened_pass(const struct gemm_arguments *job, struct pass *pass,
                                                       struct cursor cursor, struct place place, int64_t rows) {
    _Alignas(64) float widened[PASS_DEPTH * TILE_WIDTH];
    for (int64_t i = 0; i < pass->tap_count * pass->depth * whole_vectors(place.width); i += 2 * LANES) {
        uvec both = (uvec)load(pass->panel + i / 2);
        store(widened + i, (vec)(both << 16));
        store(widened + i + LANES, (vec)(both & 0xFFFF0000));
    }
    pass->panel = widened;
    pass->is_bfloat16 = false;
    run_pass(job, pass, cursor, place, rows);
}

void multiply_strip(const struct gemm_arguments *job, int64_t batch, int64_t row, int64_t rows, int64_t column) {
    const int64_t taps = job->tap_counts[0] * job->tap_counts[1], width = smaller(job->columns - column, TILE_WIDTH);
    const int64_t pass_depth = job->depth <= PASS_DEPTH ? job->depth : even_part(job->depth, PASS_DEPTH);
    const int64_t pass_taps = taps == 1 ? 1 : even_part(taps, smaller(larger(PASS_DEPTH / job->depth, 1), PASS_TAPS));
    struct place place = {NULL, job->result_stride, batch * job->batch_rows + row, batch * job->batch_columns + column,
                          width};
    place.out = job->out + place.row * place.stride + place.column;
    struct cursor cursor = cursor_at(job, job->a + batch * job->a_batch_stride, place.row);
    struct pass pass;
    const int64_t panel_step = whole_vectors(width) >> job->is_bfloat16;
    pass.panel = job->panels + ((batch * whole_vectors(job->columns) + column) >> job->is_bfloat16) * taps * job->depth;
    pass.ahead_step = smaller(parts_of(panel_step * 4, parts_of(rows, TILE_ROWS)), 128);
    for (int64_t tap = 0; tap < taps; tap += pass_taps)
        for (int64_t k = 0; k < job->depth; k += pass_depth) {
            pass.tap_count = smaller(taps - tap, pass_taps);
            pass.depth = smaller(job->depth - k, pass_depth);
            for (int64_t index = 0, x = tap % job->tap_counts[0], y = tap / job->tap_counts[0]; index < pass.tap_count;
                 index++) {
                pass.taps[index] = k + x * job->tap_strides[0] + y * job->tap_strides[1];
                if (++x == job->tap_counts[0]) x = 0, y++;
            }
            pass.is_first = tap == 0 && k == 0;
            pass.is_last = tap + pass.tap_count == taps && k + pass.depth == job->depth;
            const float *next = pass.panel + pass.tap_count * pass.depth * panel_step;
            /* One tile uses each weight once, so it fetches what it will itself need soon. */
            pass.ahead = rows <= TILE_ROWS ? (const char *)pass.panel + STREAMING_BYTES : (const char *)next;
            pass.is_bfloat16 = job->is_bfloat16;
            if (LANES < 16 && job->is_bfloat16 && rows > 4 * TILE_ROWS)
                run_widened_pass(job, &pass, cursor, place, rows);
            else run_pass(job, &pass, cursor, place, rows);
            pass.panel = next;
        }
}

struct product {
    const struct gemm_arguments *job;
    struct division division;
    struct thread_pool *pool;
    int64_t tasks;
};

static void multiply_block(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct product *product = context;
    const struct division *division = &product->division;
    if (product->job->goes_backwards) task = mirrored_task(product->pool, product->tasks, task);
    const int64_t block = task / division->panels, row = block % division->blocks * division->block_rows;
    multiply_strip(product->job, block / division->blocks, row, smaller(product->job->rows - row, division->block_rows),
                   task % division->panels * TILE_WIDTH);
}

KERNEL(gemm) {
    const struct gemm_arguments *job = arguments;
    if (job->arithmetic == ARITHMETIC_FLOAT32 && multiply_by_rows(job, pool)) return true;
    const int64_t taps = job->tap_counts[0] * job->tap_counts[1], run_bytes = job->depth * 4;
    const struct division division =
        divide_product(pool, job->batches, job->rows, job->columns, run_bytes, run_bytes * taps);
    const struct product product = {job, division, division.is_shared ? pool : NULL,
                                    job->batches * division.blocks * division.panels};
    parallel_for(product.pool, product.tasks, multiply_block, &product);
    return true;
}
