/* Products of one row, which the memory bounds. Each thread reads several distant panels at once, as streams. */
#include "driver.h"

/* How a product of one row is shared. Each thread has a range of the whole panels, and goes through it in `turns`. */
struct streaming {
    const struct gemm_arguments *job;
    struct thread_pool *pool;
    int64_t threads, turns;
};

/* Ends the one row's sums for a panel. */
static void end_stream(const struct gemm_arguments *job, vec totals[][TILE_VECS], int64_t column, int64_t width) {
    const struct integer_factors *factors = &job->integers;
    for (int64_t at = column; factors->column_sums && at < column + width; at += LANES) {
        const int64_t count = smaller(column + width - at, LANES);
        const int64_t channel = first_channel(job, micro_kernels[job->micro_kernel], 0) + at;
        vec *total = &totals[0][(at - column) / LANES];
        uvec sum = (uvec)*total;
        if (factors->a_zero) sum -= (uvec)load(factors->column_sums + channel) * *factors->a_zero;
        if (factors->bias) sum += (uvec)load_part(factors->bias + at, count);
        if (factors->weight_zeros)
            sum -= (uvec)load_part(factors->weight_zeros + at, count) * (uint32_t)*factors->scratch;
        *total = job->epilogue.element == ELEMENT_INT32 ? (vec)sum : __builtin_convertvector((ivec)sum, vec);
    }
    end_product(job, totals, place_of(job, 0, 0, column, width), 1);
}

static void run_streams(const struct micro_kernel *kernel, int64_t column, struct streams streams) {
    streams.channel = first_channel(streams.job, kernel, 0) + column;
    tile totals;
    kernel->multiply_streams(&streams, totals);
    for (int64_t s = 0; s < streams.count; s++)
        end_stream(streams.job, totals + s, column + s * streams.gap, streams.width);
}

/* So few tiles don't repay the driver's walk. Each panel fetches the one that is used next. */
static void multiply_integers_beside(const struct micro_kernel *kernel, const struct gemm_arguments jobs[],
                                     int64_t count, int64_t row, int64_t rows, int64_t column) {
    const int64_t tile_rows = kernel->descriptor.tile_rows, stride = jobs->row_strides[0];
    const int64_t column_bytes = round_up(jobs->depth, kernel->descriptor.step_depth);
    const int64_t gap = round_up(jobs->columns, kernel->descriptor.column_step) * column_bytes;
    struct pass pass;
    pass.first = pass.first_row_sum = pass.taps[0] = 0, pass.depth = jobs->depth, pass.tap_count = 1;
    pass.is_first = pass.is_last = true, pass.element = ELEMENT_FLOAT32;
    pass.ahead_step = kernel->descriptor.step_depth * TILE_WIDTH >> (rows > tile_rows);
    for (const struct gemm_arguments *job = jobs; job < jobs + count; job++) {
        pass.job = job, pass.channel = first_channel(job, kernel, 0) + column;
        pass.panel = (const char *)job->panels + pass.channel * column_bytes;
        pass.ahead = pass.panel + (job + 1 < jobs + count ? gap : TILE_WIDTH * column_bytes - (count - 1) * gap);
        for (int64_t done = 0, own; done < rows; done += pass.tiles * own) {
            const char *starts[TILE_ROWS];
            own = next_rows(rows - done, tile_rows), pass.tiles = rows - done == 2 * own ? 2 : 1;
            UNROLLED(r, TILE_ROWS) if (r < own) starts[r] = (const char *)job->a + (row + done + r) * stride;
            const struct place place = place_of(job, 0, row + done, column, smaller(job->columns - column, TILE_WIDTH));
            kernel->multiply(&pass, starts, own, &place);
        }
    }
}

void multiply_beside(const struct gemm_arguments jobs[], int64_t count, int64_t row, int64_t rows, int64_t column) {
    const struct micro_kernel *kernel = micro_kernels[jobs->micro_kernel];
    if (jobs->rows == 1 && count > 1 && kernel->multiply_streams && !jobs->batch_invariant &&
        column + TILE_WIDTH <= jobs->columns) {
        const int64_t gap = round_up(jobs->columns, kernel->descriptor.column_step);
        tile totals;
        kernel->multiply_streams(&(struct streams){jobs, count, jobs->first_matrix * gap + column, gap, TILE_WIDTH},
                                 totals);
        for (int64_t s = 0; s < count; s++) end_stream(jobs + s, totals + s, column, TILE_WIDTH);
    } else if (jobs->integers.column_sums) {
        multiply_integers_beside(kernel, jobs, count, row, rows, column);
    } else {
        for (int64_t s = 0; s < count; s++) multiply_strip(jobs + s, 0, row, rows, column);
    }
}

static void take_turn(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct streaming *work = context;
    const struct gemm_arguments *job = work->job;
    const struct micro_kernel *kernel = micro_kernels[job->micro_kernel];
    const int64_t tasks = work->threads * work->turns, panels = job->columns / TILE_WIDTH;
    if (job->goes_backwards) task = mirrored_task(work->pool, tasks, task);
    const int64_t share = task / work->turns, end = (share + 1) * panels / work->threads;
    const int64_t first = share * panels / work->threads + task % work->turns, rest = job->columns % TILE_WIDTH;
    const struct streams whole = {job, parts_of(end - first, work->turns), 0, work->turns * TILE_WIDTH, TILE_WIDTH};
    run_streams(kernel, first * TILE_WIDTH, whole);
    if (rest && task == work->turns - 1) run_streams(kernel, panels * TILE_WIDTH, (struct streams){job, 1, 0, 0, rest});
}

/* The choice doesn't depend on the threads, so that the bits don't either. */
bool goes_by_streams(const struct gemm_arguments *job, const struct micro_kernel *kernel) {
    enum { LEAST_WEIGHTS = 1 << 16 };
    return job->rows == 1 && job->batches == 1 && kernel->multiply_streams && tap_count_of(job) == 1 &&
           !job->batch_invariant && job->columns >= MOST_STREAMS * TILE_WIDTH &&
           job->columns * job->depth >= LEAST_WEIGHTS && size_of_result(job->epilogue.element) > 1;
}

bool multiply_by_streams(const struct gemm_arguments *job, struct thread_pool *pool) {
    const int64_t panels = job->columns / TILE_WIDTH, threads = smaller(pool_size(pool), panels);
    const struct streaming work = {job, pool, threads, parts_of(parts_of(panels, threads), MOST_STREAMS)};
    parallel_for(pool, threads * work.turns, take_turn, &work);
    return true;
}
