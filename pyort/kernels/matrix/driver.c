/* The matrix product, which is also the convolution: blocking, threads, the walk over rows and taps, and the epilogue.
 *
 * Weights are packed in panels, which are strips of columns. A task is a block of rows times one panel, and goes
 * through the depth in passes, and through each pass in tiles. Only a tile's arithmetic is left to the micro-kernel. */
#include "driver.h"

#include "../simd/bytes.h"
#include "micro_kernel_list.h" /* generated from the files in micro/ */

#define DECLARE(name) extern MICRO_KERNEL(name);
#define ADDRESS(name) &IN_THIS_BUILD(micro_kernel_##name),
#define DESCRIPTOR(name) &IN_THIS_BUILD(micro_kernel_##name).descriptor,

EACH_MICRO_KERNEL(DECLARE)
const struct micro_kernel *const micro_kernels[] = {EACH_MICRO_KERNEL(ADDRESS)};
const struct micro_kernel_descriptor *const IN_THIS_BUILD(descriptors)[] = {EACH_MICRO_KERNEL(DESCRIPTOR)};

enum { PASS_TAPS = 64 };

/* The bytes that one column has in so much of one run. */
INLINE int64_t packed_bytes(const struct gemm_arguments *job, const struct micro_kernel *kernel, int64_t depth) {
    const int64_t bits = kernel->descriptor.weight_bits ? kernel->descriptor.weight_bits : job->blocks.bits;
    return round_up(depth, kernel->descriptor.step_depth) * bits >> 3;
}

/* Floats that an expression must still rewrite can't be stored in 8 bits, so they wait in a buffer. */
INLINE bool is_staged(const struct epilogue *epilogue) {
    return epilogue->expression.instruction_count && epilogue->element != ELEMENT_FLOAT32;
}

/* The choice follows the whole product, so that bits don't depend on where it is cut. */
INLINE bool widens(const struct gemm_arguments *job, const struct micro_kernel *kernel) {
    return kernel->widen && (job->rows > kernel->most_narrow_rows || job->batch_invariant);
}

INLINE void list_taps(struct pass *pass, int64_t a_size, int64_t first_tap) {
    const struct gemm_arguments *job = pass->job;
    int64_t x = 0, y = 0;
    if (first_tap) x = first_tap % job->tap_counts[0], y = first_tap / job->tap_counts[0];
    for (int64_t index = 0; index < pass->tap_count; index++) {
        pass->taps[index] = (pass->first + x * job->tap_strides[0] + y * job->tap_strides[1]) * a_size;
        if (++x == job->tap_counts[0]) x = 0, y++;
    }
}

INLINE void take_rows(const struct gemm_arguments *job, struct cursor *cursor, int64_t count, const char *rows[]) {
    if (cursor->index[0] + count < job->row_sizes[0]) {
        const int64_t stride = job->row_strides[0] * cursor->size;
        UNROLLED(r, TILE_ROWS) if (r < count) rows[r] = cursor->address + r * stride;
        cursor->address += count * stride, cursor->index[0] += count;
    } else {
        for (int64_t r = 0; r < count; r++) rows[r] = take_row(job, cursor);
    }
}

/* Moves past the tiles that continue the last one's line, for at most `rows` rows, and gives their number. */
INLINE int64_t skip_tiles(const struct gemm_arguments *job, struct cursor *cursor, int64_t tile_rows, int64_t rows) {
    rows = smaller(rows, job->row_sizes[0] - cursor->index[0] - 1);
    if (rows < tile_rows || cursor->index[0] < tile_rows) return 0;
    const int64_t tiles = rows / tile_rows;
    cursor->index[0] += tiles * tile_rows, cursor->address += tiles * tile_rows * job->row_strides[0] * cursor->size;
    return tiles;
}

void end_whole_tile(int64_t rows, vec sums[][TILE_VECS], const struct pass *pass, const struct place *place) {
    struct place line = *place;
    for (int64_t r = 0; r < rows; r++, line.row++, line.out += line.stride)
        WITH_CONSTANT_VECS(end_float_tile, 1, parts_of(line.width, LANES), sums + r, pass, &line);
}

void end_product(const struct gemm_arguments *job, vec sums[][TILE_VECS], struct place place, int64_t rows) {
    struct pass pass;
    pass.job = job, pass.is_first = pass.is_last = true;
    end_whole_tile(rows, sums, &pass, &place);
    if (job->epilogue.expression.instruction_count)
        finish_by_expression(&job->epilogue.expression, place.row, place.column, place.out, place.stride, place.width,
                             rows);
}

/* Runs the expression on staged rows, and stores them in 8 bits. */
static void finish_staged(const struct epilogue *epilogue, float *staged, struct place place, int64_t rows) {
    const int64_t pitch = whole_vectors(place.width);
    finish_by_expression(&epilogue->expression, place.row, place.column, staged, pitch, place.width, rows);
    if (pitch == place.stride && pitch == place.width) place.width *= rows, rows = 1;
    for (int64_t r = 0; r < rows; r++)
        quantize_row((uint8_t *)place.out + r * place.stride, staged + r * pitch, place.width, epilogue->element,
                     epilogue->zero_point);
}

INLINE void move_down(struct place *place, int64_t rows, enum element element) {
    place->row += rows;
    place->out = (float *)((char *)place->out + rows * place->stride * size_of_result(element));
}

/* Goes down the rows tile by tile. Narrow tiles wait until the expression has a block's worth of them. */
INLINE void run_pass(const struct micro_kernel *kernel, struct pass *pass, struct cursor cursor, struct place place,
                     int64_t rows) {
    const struct epilogue *epilogue = &pass->job->epilogue;
    const bool has_expression = pass->is_last && epilogue->expression.instruction_count, stages = is_staged(epilogue);
    const int64_t pitch = whole_vectors(place.width);
    _Alignas(64) float staged[BLOCK_FLOATS];
    pass->element = stages ? ELEMENT_FLOAT32 : epilogue->element;
    const int64_t tile_rows = kernel->descriptor.tile_rows, most_done = has_expression ? BLOCK_FLOATS / pitch : rows;
    while (rows) {
        struct place next = place;
        if (stages) next.out = staged, next.stride = pitch;
        int64_t done = 0;
        do {
            const char *starts[TILE_ROWS];
            const int64_t count = next_rows(rows - done, tile_rows);
            take_rows(pass->job, &cursor, count, starts);
            /* The last rows are left for `next_rows` to share out. */
            const int64_t more = smaller(rows - done - tile_rows, most_done - done) - count;
            pass->tiles = 1 + (kernel->repeats_tiles ? skip_tiles(pass->job, &cursor, count, more) : 0);
            kernel->multiply(pass, starts, count, &next);
            move_down(&next, pass->tiles * count, pass->element);
            done += pass->tiles * count;
        } while (done < rows && (!has_expression || done + tile_rows <= most_done));
        if (stages) finish_staged(epilogue, staged, place, done);
        else if (has_expression)
            finish_by_expression(&epilogue->expression, place.row, place.column, place.out, place.stride, place.width,
                                 done);
        move_down(&place, done, epilogue->element);
        rows -= done;
    }
}

__attribute__((noinline)) static void run_widened_pass(const struct micro_kernel *kernel, struct pass *pass,
                                                       struct cursor cursor, struct place place, int64_t rows) {
    _Alignas(64) float widened[WIDENED_FLOATS];
    kernel->widen(pass, parts_of(place.width, LANES), widened);
    pass->panel = (const char *)widened;
    run_pass(micro_kernels[0], pass, cursor, place, rows);
}

/* The depth of a run, and the taps, that one pass covers. A pass's part of a panel stays cached, and passes give long
 * float sums two levels, which keeps them accurate. */
struct pass_size {
    int64_t depth, taps;
};

INLINE struct pass_size pass_size_of(const struct gemm_arguments *job, const struct micro_kernel *kernel) {
    const int64_t taps = tap_count_of(job), most = kernel->pass_depth;
    return (struct pass_size){
        !most || job->depth <= most ? job->depth : round_up(even_part(job->depth, most), kernel->descriptor.step_depth),
        !most || taps == 1 ? taps : even_part(taps, smaller(larger(most / job->depth, 1), PASS_TAPS))};
}

int64_t pass_count_of(const struct gemm_arguments *job) {
    const struct pass_size size = pass_size_of(job, micro_kernels[job->micro_kernel]);
    return parts_of(tap_count_of(job), size.taps) * parts_of(job->depth, size.depth);
}

/* Goes through all the passes, or if there is a `partial`, only the one with this `number`. */
INLINE void multiply_passes(const struct gemm_arguments *job, int64_t batch, int64_t row, int64_t rows, int64_t column,
                            int64_t number, float *partial) {
    const struct micro_kernel *kernel = micro_kernels[job->micro_kernel];
    const struct micro_kernel_descriptor *shape = &kernel->descriptor;
    const struct pass_size size = pass_size_of(job, kernel);
    const int64_t taps = tap_count_of(job), run_bytes = packed_bytes(job, kernel, job->depth);
    struct place place = place_of(job, batch, row, column, smaller(job->columns - column, shape->panel_width));
    const char *a = (const char *)job->a + batch * job->a_batch_stride * kernel->a_size;
    const struct cursor cursor = cursor_at(job, a, kernel->a_size, place.row);
    const int64_t padded_width = round_up(place.width, shape->column_step);
    const bool is_widened = widens(job, kernel);
    const int64_t step_bytes = packed_bytes(job, kernel, shape->step_depth) * padded_width;
    struct pass pass;
    pass.job = job, pass.channel = first_channel(job, kernel, batch) + column;
    pass.first_row_sum = batch * (job->rows - job->batch_rows);
    pass.panel = (const char *)job->panels + pass.channel * taps * run_bytes;
    pass.ahead_step = is_widened ? parts_of(step_bytes, shape->step_depth) : step_bytes;
    if (rows > TILE_ROWS) pass.ahead_step = parts_of(pass.ahead_step, parts_of(rows, TILE_ROWS));
    pass.ahead_step = smaller(pass.ahead_step, 128);
    int64_t tap = pass.first = 0;
    if (partial) {
        const int64_t in_run = parts_of(job->depth, size.depth);
        tap = number / in_run * size.taps, pass.first = number % in_run * size.depth;
        pass.panel += (tap * run_bytes + packed_bytes(job, kernel, pass.first)) * padded_width;
        place.out = partial, place.stride = TILE_WIDTH;
    }
    for (; tap < taps; tap += size.taps, pass.first = 0)
        for (; pass.first < job->depth; pass.first += size.depth) {
            pass.tap_count = smaller(taps - tap, size.taps);
            pass.depth = smaller(job->depth - pass.first, size.depth);
            list_taps(&pass, kernel->a_size, tap);
            pass.is_first = partial || (tap == 0 && pass.first == 0);
            pass.is_last = !partial && tap + pass.tap_count == taps && pass.first + pass.depth == job->depth;
            const char *next = pass.panel + pass.tap_count * packed_bytes(job, kernel, pass.depth) * padded_width;
            /* One tile uses each weight once, so it fetches what it will itself need soon. */
            pass.ahead = rows <= TILE_ROWS && !is_widened ? pass.panel + STREAMING_BYTES : next;
            if (is_widened) run_widened_pass(kernel, &pass, cursor, place, rows);
            else run_pass(kernel, &pass, cursor, place, rows);
            if (partial) return;
            pass.panel = next;
        }
}

void multiply_strip(const struct gemm_arguments *job, int64_t batch, int64_t row, int64_t rows, int64_t column) {
    multiply_passes(job, batch, row, rows, column, 0, NULL);
}

void multiply_one_pass(const struct gemm_arguments *job, int64_t batch, int64_t column, int64_t number, float *out) {
    multiply_passes(job, batch, 0, job->rows, column, number, out);
}

/* Batches lie one below the other in the result, or else side by side, as a convolution's groups do. */
INLINE int64_t stacked_batches(const struct gemm_arguments *job) { return job->batch_rows ? job->batches : 1; }
INLINE int64_t groups_of(const struct gemm_arguments *job) { return job->batch_rows ? 1 : job->batches; }

/* In a product of many rows with few weights, as in the narrow and the grouped layers of convolutional networks, a tile
 * of rows meets every panel before the next one starts. The weights stay cached, and the result is written in order,
 * which matters when there is little arithmetic for each element of it. The bits are the same either way. */
static bool goes_by_rows(const struct gemm_arguments *job, const struct micro_kernel *kernel, int threads) {
    enum { MOST_WEIGHT_BYTES = 160 << 10, SHALLOW_DEPTH = 128, MOST_SHALLOW_BYTES = 300 << 10 };
    enum { LEAST_ROWS = 8 * TILE_ROWS };
    if (job->rows < LEAST_ROWS || kernel->widen || size_of_result(job->epilogue.element) == 1) return false;
    /* With too few rows to share, threads had better share the panels. */
    if (job->rows * stacked_batches(job) < LEAST_ROWS / 2 * threads && job->columns > LANES) return false;
    const int64_t taps = tap_count_of(job), columns = round_up(job->columns, kernel->descriptor.column_step);
    if (kernel->pass_depth && (taps > PASS_TAPS || taps * job->depth > kernel->pass_depth)) return false;
    const int64_t most_bytes = taps * job->depth <= SHALLOW_DEPTH ? MOST_SHALLOW_BYTES : MOST_WEIGHT_BYTES;
    return groups_of(job) * columns * taps * packed_bytes(job, kernel, job->depth) <= most_bytes;
}

static void multiply_rows(const struct gemm_arguments *job, const int64_t position[MAX_AXES], int64_t rows,
                          struct cache_hints hints) {
    const struct micro_kernel *kernel = micro_kernels[job->micro_kernel];
    const struct expression *expression = &job->epilogue.expression;
    const int64_t panel_width = kernel->descriptor.panel_width, end = position[0] + rows;
    const int64_t column_bytes = tap_count_of(job) * packed_bytes(job, kernel, job->depth);
    const int64_t first_batch = position[1], top = first_batch * job->batch_rows, width = groups_of(job) * job->columns;
    const char *a = (const char *)job->a + first_batch * job->a_batch_stride * kernel->a_size;
    struct cursor cursor = cursor_at(job, a, kernel->a_size, top + position[0]);
    struct pass pass;
    pass.job = job, pass.first = 0, pass.depth = job->depth, pass.tap_count = tap_count_of(job);
    pass.is_first = pass.is_last = true, pass.element = job->epilogue.element;
    const int64_t steps = rows / TILE_ROWS * (width / TILE_WIDTH) * tap_count_of(job) * job->depth;
    pass.ahead = hints.next_bytes ? hints.next : job->panels, pass.tiles = 1;
    pass.ahead_step = hints.next_bytes && steps ? smaller(parts_of(hints.next_bytes, steps), 16) : 0;
    pass.is_cached = hints.is_result_cached;
    list_taps(&pass, kernel->a_size, 0);
    const bool goes_across = kernel->multiply_across && job->columns >= TILE_WIDTH && is_plain(&job->epilogue);
    for (int64_t row = position[0], finished = row; row < end;) {
        const char *starts[TILE_ROWS] = {0};
        const int64_t count = next_rows(end - row, kernel->descriptor.tile_rows);
        take_rows(job, &cursor, count, starts);
        for (int64_t batch = first_batch; batch < first_batch + groups_of(job); batch++) {
            if (batch > first_batch)
                UNROLLED(r, TILE_ROWS) if (r < count) starts[r] += job->a_batch_stride * kernel->a_size;
            pass.channel = first_channel(job, kernel, batch), pass.first_row_sum = batch * job->rows - top;
            int64_t column = 0;
            if (goes_across && count == TILE_ROWS) {
                pass.panel = (const char *)job->panels + pass.channel * column_bytes;
                const struct place place = place_of(job, batch, row, 0, TILE_WIDTH);
                kernel->multiply_across(&pass, starts, job->columns / TILE_WIDTH, &place);
                column = job->columns / TILE_WIDTH * TILE_WIDTH, pass.channel += column;
            }
            for (; column < job->columns; column += panel_width, pass.channel += panel_width) {
                const int64_t columns = smaller(job->columns - column, panel_width);
                const struct place place = place_of(job, batch, row, column, columns);
                pass.panel = (const char *)job->panels + pass.channel * column_bytes;
                kernel->multiply(&pass, starts, count, &place);
            }
        }
        row += count;
        if (expression->instruction_count && (row == end || (row - finished) * width >= BLOCK_FLOATS)) {
            const struct place place = place_of(job, first_batch, finished, 0, width);
            finish_by_expression(expression, place.row, 0, place.out, place.stride, width, row - finished);
            finished = row;
        }
    }
}

static bool multiply_block_of_rows(const void *job, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    multiply_rows(job, position, rows, (struct cache_hints){0});
    return true;
}

void multiply_range(struct gemm_arguments *job, int64_t row, int64_t rows, struct cache_hints hints) {
    if (micro_kernels[job->micro_kernel]->shortcut) job->micro_kernel = job->shortcut.direct;
    const struct micro_kernel *kernel = micro_kernels[job->micro_kernel];
    if (multiply_sparse_rows(job, row, rows, NULL)) return;
    if (goes_by_rows(job, kernel, 1)) multiply_rows(job, (const int64_t[MAX_AXES]){row}, rows, hints);
    else
        for (int64_t column = 0; column < job->columns; column += kernel->descriptor.panel_width)
            multiply_strip(job, 0, row, rows, column);
}

/* How a product is shared among threads. */
struct division {
    const struct gemm_arguments *job, *direct;
    struct thread_pool *pool;
    int64_t block_rows, blocks, panels, tasks;
};

/* A block of `a` stays in the second-level cache while the panels pass by. If the panels fit there too, smaller
 * blocks cost nothing, and keep `a` and the result closer still. */
static struct division divide(const struct gemm_arguments *job, const struct micro_kernel *kernel,
                              struct thread_pool *pool) {
    enum { BLOCK_BYTES = 400 << 10, RESIDENT_BYTES = 300 << 10, SMALL_BLOCK_ROWS = 96, LEAST_THREAD_WORK = 1 << 19 };
    const int64_t rows = job->rows, columns = job->columns, run_bytes = job->depth * kernel->a_size;
    const int64_t tile_rows = widens(job, kernel) ? TILE_ROWS : kernel->descriptor.tile_rows;
    const int64_t panel_width = kernel->descriptor.panel_width, panels = parts_of(columns, panel_width);
    const bool is_resident = columns * tap_count_of(job) * packed_bytes(job, kernel, job->depth) <= RESIDENT_BYTES;
    const int64_t most_rows =
        is_resident && !kernel->widen ? SMALL_BLOCK_ROWS : larger(BLOCK_BYTES / run_bytes, 2 * SMALL_BLOCK_ROWS);
    /* Reading a panel takes about as long as using it for three rows. */
    const double work = (double)job->batches * (double)(rows + 3) * (double)whole_vectors(columns) *
                        (double)(run_bytes * tap_count_of(job));
    pool = pool_for_work(pool, work, LEAST_THREAD_WORK);
    int64_t blocks = parts_of(rows, most_rows);
    for (const int threads = pool_size(pool); threads > 1 && rows >= (blocks + 1) * TILE_ROWS; blocks++) {
        const int64_t tasks = job->batches * blocks * panels;
        const bool are_tasks_even = tasks % threads == 0 && columns % panel_width == 0;
        if (blocks * job->batches % threads == 0 || are_tasks_even || tasks >= 8 * threads) break;
    }
    const int64_t block_rows = blocks == 1 ? rows : parts_of(parts_of(rows, blocks), tile_rows) * tile_rows;
    return (struct division){job, NULL, pool, .block_rows = block_rows};
}

static void multiply_block(const void *context, int64_t task, int thread) {
    const struct division *division = context;
    const struct gemm_arguments *job = division->job;
    const struct micro_kernel *kernel = micro_kernels[job->micro_kernel];
    if (job->goes_backwards) task = mirrored_task(division->pool, division->tasks, task);
    const int64_t block = task / division->panels, row = block % division->blocks * division->block_rows;
    const int64_t rows = smaller(job->rows - row, division->block_rows);
    const int64_t column = task % division->panels * kernel->descriptor.panel_width;
    const int64_t batch = block / division->blocks;
    if (kernel->shortcut) kernel->shortcut->multiply(job, division->direct, batch, row, rows, column, thread);
    else multiply_strip(job, batch, row, rows, column);
}

static bool multiply_blocks(struct division division) {
    const struct gemm_arguments *job = division.job;
    division.blocks = parts_of(job->rows, division.block_rows);
    division.panels = parts_of(job->columns, micro_kernels[job->micro_kernel]->descriptor.panel_width);
    division.tasks = job->batches * division.blocks * division.panels;
    parallel_for(division.pool, division.tasks, multiply_block, &division);
    return true;
}

static bool multiply_by_shortcut(const struct gemm_arguments *job, const struct micro_kernel *kernel,
                                 struct thread_pool *pool) {
    enum { LEAST_OWN_ROWS = 64, LEAST_SHARED_ROWS = 24, LEAST_OWN_PANELS = 4 };
    struct gemm_arguments direct = *job;
    direct.micro_kernel = job->shortcut.direct;
    if (job->rows < kernel->shortcut->least_rows || goes_by_streams(job, micro_kernels[direct.micro_kernel]))
        return IN_THIS_BUILD(gemm)(&direct, pool);
    if (multiply_sparse_rows(&direct, 0, job->rows, pool)) return true;
    const int64_t threads = job->shortcut.threads, tile_rows = kernel->descriptor.tile_rows;
    int64_t blocks = parts_of(job->rows, job->shortcut.block_rows);
    /* Threads that share a block each copy it, and threads with blocks of their own each read all the weights. */
    if (job->batches % threads && job->rows >= threads * smaller(LEAST_OWN_ROWS, job->columns / threads))
        blocks = parts_of(blocks, threads) * threads;
    const int64_t wanted = parts_of(LEAST_OWN_PANELS * threads, job->batches * parts_of(job->columns, TILE_WIDTH));
    if (wanted > 1) blocks = larger(blocks, smaller(2 * wanted, job->rows / LEAST_SHARED_ROWS));
    if (job->integers.weight_zeros) sum_rows(job, pool);
    for (int thread = 0; thread < threads; thread++) header_of(job, thread)->first = -1;
    const int64_t block_rows = parts_of(parts_of(job->rows, blocks), tile_rows) * tile_rows;
    return multiply_blocks((struct division){job, &direct, divide(job, micro_kernels[direct.micro_kernel], pool).pool,
                                             .block_rows = block_rows});
}

KERNEL(gemm) {
    const struct gemm_arguments *job = arguments;
    const struct micro_kernel *kernel = micro_kernels[job->micro_kernel];
    if (kernel->shortcut) return multiply_by_shortcut(job, kernel, pool);
    if (multiply_sparse_rows(job, 0, job->rows, pool)) return true;
    if (job->integers.weight_zeros) sum_rows(job, pool);
    if (goes_by_streams(job, kernel)) return multiply_by_streams(job, divide(job, kernel, pool).pool);
    if (!goes_by_rows(job, kernel, pool_size(pool))) {
        const struct division division = divide(job, kernel, pool);
        return (division.pool && multiply_by_passes(job, division.pool)) || multiply_blocks(division);
    }
    const int64_t sizes[MAX_AXES] = {job->rows, stacked_batches(job), 1, 1, 1, 1};
    const int64_t tile_rows = kernel->descriptor.tile_rows;
    const int64_t row_bytes = tap_count_of(job) * job->depth * kernel->a_size;
    const int64_t cost = groups_of(job) * whole_vectors(job->columns) * (row_bytes + 48) / 48;
    const int64_t tiles = larger(parts_of(1 << 14, cost * tile_rows), 2);
    return for_each_block(pool, sizes, tiles * tile_rows, 1, cost, multiply_block_of_rows, job);
}
