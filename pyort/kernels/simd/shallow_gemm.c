/* Products of many rows with few weights, as in the narrow and the grouped layers of convolutional networks.
 *
 * A tile of rows meets every panel before the next one starts. The weights stay cached, and the result is written in
 * order, which matters when there is little arithmetic for each element of it. */
#include "gemm.h"

enum { MOST_DEPTH = 512, MOST_TAPS = 64, MOST_WEIGHT_BYTES = 160 << 10, LEAST_ROWS = 8 * TILE_ROWS };

struct work {
    const struct gemm_arguments *job;
    int64_t taps[MOST_TAPS], tap_count;
};

INLINE void multiply_tile(int rows, int vecs, int sets, const struct work *work, const float *const a[], int64_t start,
                          const float *panel, const struct place *place) {
    const int64_t depth = work->job->depth;
    tile sums[2];
    UNROLLED(set, sets) EACH_SUM(r, v) sums[set][r][v] = splat(0);
    for (int64_t tap = 0; tap < work->tap_count; tap++) {
        int64_t k = start + work->taps[tap];
        const int64_t end = k + depth;
        for (; k + 4 <= end; k += 4, panel += 4 * vecs * LANES)
            UNROLLED(turn, 4)
                add_outer_product(rows, vecs, sums[turn % sets], a, k + turn, panel + turn * vecs * LANES);
        for (; k < end; k++, panel += vecs * LANES) add_outer_product(rows, vecs, sums[0], a, k, panel);
    }
    UNROLLED(set, sets - 1) EACH_SUM(r, v) sums[0][r][v] += sums[set + 1][r][v];
    finish_tile(rows, vecs, sums[0], &work->job->epilogue, place);
}

__attribute__((noinline)) static void multiply_rows(const struct work *work, const float *const starts[], int64_t row) {
    const struct gemm_arguments *job = work->job;
    const int64_t depth = job->depth * work->tap_count, stride = job->result_stride;
    const float *a[TILE_ROWS], *panel = job->panels;
    float *out = job->out + row * stride;
    UNROLLED(r, TILE_ROWS) a[r] = starts[r];
    for (int64_t batch = 0; batch < job->batches; batch++) {
        int64_t column = batch * job->batch_columns, left = job->columns;
        const int64_t start = batch * job->a_batch_stride;
        for (; left >= TILE_WIDTH; left -= TILE_WIDTH, column += TILE_WIDTH, panel += depth * TILE_WIDTH)
            multiply_tile(TILE_ROWS, TILE_VECS, 1, work, a, start, panel,
                          &(struct place){out + column, stride, row, column, TILE_WIDTH});
        const struct place place = {out + column, stride, row, column, left};
        /* One vector has too few sums to hide the latency of an addition, so it keeps two sets. Beside a wider panel,
         * that would give equal columns different bits. */
        if (job->columns <= LANES && !job->batch_invariant)
            multiply_tile(TILE_ROWS, 1, 2, work, a, start, panel, &place);
        else if (left)
            WITH_CONSTANT_VECS(multiply_tile, TILE_ROWS, parts_of(left, LANES), 1, work, a, start, panel, &place);
        panel += depth * whole_vectors(left);
    }
}

/* The last tiles of the product go with the task before them, where a short one can overlap the one above it. */
static bool multiply_block(const void *context, const int64_t position[MAX_AXES], int64_t tiles, int64_t one) {
    (void)one;
    const struct work *work = context;
    const struct gemm_arguments *job = work->job;
    const int64_t first = position[0] * TILE_ROWS, width = job->batches * job->columns;
    const int64_t end = position[0] + tiles == job->rows / TILE_ROWS ? job->rows : first + tiles * TILE_ROWS;
    struct cursor cursor = cursor_at(job, job->a, first);
    for (int64_t row = first, finished = first; row < end; row += TILE_ROWS) {
        if (row + TILE_ROWS > end) cursor = cursor_at(job, job->a, row = end - TILE_ROWS);
        const float *starts[TILE_ROWS];
        take_rows(job, &cursor, TILE_ROWS, starts);
        multiply_rows(work, starts, row);
        const int64_t ready = row + TILE_ROWS == end ? end : smaller(row + TILE_ROWS, end - TILE_ROWS);
        if (job->epilogue.expression.instruction_count &&
            (ready == end || (ready - finished) * width >= BLOCK_FLOATS)) {
            finish_by_expression(&job->epilogue.expression, finished, 0, job->out + finished * job->result_stride,
                                 job->result_stride, width, ready - finished);
            finished = ready;
        }
    }
    return true;
}

bool multiply_by_rows(const struct gemm_arguments *job, struct thread_pool *pool) {
    if (job->rows < LEAST_ROWS || job->is_bfloat16 || (job->batches > 1 && job->batch_rows)) return false;
    struct work work;
    work.job = job, work.tap_count = job->tap_counts[0] * job->tap_counts[1];
    const int64_t depth = job->depth * work.tap_count, weights = job->batches * depth * whole_vectors(job->columns);
    /* With too few rows to share, threads had better share the panels. One set of sums gives the same bits there. */
    if (job->rows < LEAST_ROWS / 2 * pool_size(pool) && job->columns > LANES) return false;
    if (work.tap_count > MOST_TAPS || depth > MOST_DEPTH || weights * 4 > MOST_WEIGHT_BYTES) return false;
    for (int64_t y = 0, tap = 0; y < job->tap_counts[1]; y++)
        for (int64_t x = 0; x < job->tap_counts[0]; x++)
            work.taps[tap++] = x * job->tap_strides[0] + y * job->tap_strides[1];
    int64_t sizes[MAX_AXES] = {job->rows / TILE_ROWS, 1, 1, 1, 1, 1};
    const int64_t cost = weights / 2 + TILE_ROWS * job->batches * job->columns;
    return for_each_block(pool, sizes, parts_of(1 << 14, cost), 1, cost, multiply_block, &work);
}
