/* Convolutions with long or dilated kernels, by Winograd's method along one axis: about half the multiplications. */
#include "winograd.h"

enum { SIZE = 4, MOST_TILES = 48, LINE_FLOATS = 16, FEW_CHANNELS = 64, PASS_DEPTH = 256 };

struct work {
    const struct line_winograd_arguments *call;
    const struct tiled_convolution *job;
    int64_t across, tiles, block_tiles, tile_stride;
};

static const int64_t RESULTS[2] = {SIZE, 1};

/* A tile's first result. `line` counts through the batch. */
struct start {
    int64_t line, x;
};

INLINE void evaluate_three(bool is_inside, const struct tiled_convolution *job, const float *line, int64_t left,
                           float *points, int64_t stride) {
    const int64_t dilation = job->dilations[X], x_step = job->x_strides[X], channels = job->channels;
    const uint64_t width = line ? job->inputs[X] : 0;
    for (int64_t c = 0; c < channels; c += LANES) {
        vec seen[MOST], values[MOST];
        UNROLLED(i, MOST) {
            const int64_t x = left + i * dilation;
            seen[i] = is_inside || (uint64_t)x < width ? load(line + x * x_step + c) : splat(0);
        }
        if (is_inside) /* what the next block will read */
            UNROLLED(i, SIZE) __builtin_prefetch(line + (left + i * dilation + SIZE * MOST_TILES) * x_step + c, 0, 2);
        evaluate(SIZE, seen, values);
        UNROLLED(point, MOST) store(points + point * stride + c, values[point]);
    }
}

INLINE struct patch patch_of(const struct work *work, struct start at) {
    const struct tiled_convolution *job = work->job;
    const int64_t batch = job->positions[Y] == 1 ? at.line : at.line / job->positions[Y];
    return (struct patch){batch, (at.line - batch * job->positions[Y]) * work->call->y_stride - job->begins[Y],
                          at.x - job->begins[X]};
}

INLINE int64_t results_from(const struct tiled_convolution *job, struct start at) {
    const int64_t room = job->positions[X] - at.x, dilation = job->dilations[X];
    return 1 + (room > dilation) + (room > 2 * dilation) + (room > 3 * dilation);
}

/* The windows share all pixels but the first three and the last three of the patch. */
static bool suits(const struct tiled_convolution *job, struct patch patch, int64_t results) {
    const int64_t taps = job->taps[X];
    vec energy = splat(0), head[3] = {0}, middle[2] = {0}, tail[3] = {0};
    for (int64_t y = 0; y < job->taps[Y]; y++) {
        int64_t x = 3;
        energy += measure_pixels(3, job, patch, y, 0, head) + measure_pixels(3, job, patch, y, taps, tail);
        for (; x + 2 <= taps; x += 2) energy += measure_pixels(2, job, patch, y, x, middle);
        if (x < taps) energy += measure_pixels(1, job, patch, y, x, middle);
    }
    const vec common = middle[0] + middle[1], early = common + head[2], late = common + (tail[0] + tail[1]);
    const vec windows[SIZE] = {early + head[1] + head[0], early + head[1] + tail[0], late + head[2], late + tail[2]};
    const float least = least_mass(energy);
    bool is_spread = true;
    UNROLLED(r, SIZE) is_spread &= r >= results || total_of(windows[r]) >= least;
    return is_spread;
}

static void evaluate_tile(const struct work *work, struct patch patch, float *points, int64_t stride) {
    const struct tiled_convolution *job = work->job;
    for (int64_t three = 0; three < work->call->threes; three++) {
        const int64_t left = patch.x + smaller(3 * three, work->call->last_start) * job->dilations[X];
        const bool is_inside = left >= 0 && left + (MOST - 1) * job->dilations[X] < job->inputs[X];
        for (int64_t tap = 0; tap < job->taps[Y]; tap++, points += job->channels) {
            const float *line = pixel_at(job, (struct patch){patch.batch, patch.y, 0}, tap, 0);
            if (line && is_inside) evaluate_three(true, job, line, left, points, stride);
            else evaluate_three(false, job, line, left, points, stride);
        }
    }
}

INLINE void interpolate_tile(int rows, int vecs, const struct tiled_convolution *job, const float *products,
                             int64_t stride, const struct place *place) {
    tile results;
    UNROLLED(v, vecs) {
        vec values[MOST], line[MOST];
        UNROLLED(point, MOST) values[point] = load(products + point * stride + v * LANES);
        interpolate(SIZE, values, line);
        UNROLLED(r, rows) results[r][v] = line[r];
    }
    finish_rows_apart(rows, vecs, results, &job->epilogue, place, job->dilations[X]);
}

/* Point p of tile t is at points[p * point_stride + t * tile_stride]. The products follow the points. */
static void convolve_transformed(const struct work *work, const struct start *starts, int64_t count, float *points,
                                 int64_t point_stride, int64_t column) {
    const struct tiled_convolution *job = work->job;
    const int64_t width = smaller(job->columns - column, TILE_WIDTH), vecs = parts_of(width, LANES);
    const int64_t stride = count * TILE_WIDTH + WINOGRAD_GAP, *depths = work->call->depths;
    float *products = points + MOST * point_stride;
    const float *matrix = job->weights;
    UNROLLED(point, MOST) matrix += column * depths[point];
    for (int point = 0; point < MOST; matrix += depths[point++] * vecs * LANES)
        multiply_point(points + point * point_stride, count, work->tile_stride, depths[point], PASS_DEPTH, matrix, vecs,
                       true, products + point * stride);
    for (int64_t index = 0; index < count; index++, products += TILE_WIDTH) {
        const int64_t row = starts[index].line * job->positions[X] + starts[index].x;
        const int64_t rows = results_from(job, starts[index]);
        float *results = job->out + row * job->result_stride + column;
        const struct place place = {results, job->result_stride, row, column, width};
#define INTERPOLATE(rows) WITH_CONSTANT_VECS(interpolate_tile, rows, vecs, job, products, stride, &place)
        rows == 4 ? INTERPOLATE(4) : rows == 3 ? INTERPOLATE(3) : rows == 2 ? INTERPOLATE(2) : INTERPOLATE(1);
    }
}

/* Patches take less room than points, and sums less than products. */
static void convolve_directly(const struct work *work, const struct start *starts, int64_t count, float *patches) {
    const struct tiled_convolution *job = work->job;
    float *sums = patches + count * patch_floats(job, RESULTS);
    for (int64_t index = 0; index < count; index++)
        gather_patch(job, RESULTS, patch_of(work, starts[index]), patches + index * patch_floats(job, RESULTS));
    for (int64_t column = 0; column < job->columns; column += TILE_WIDTH) {
        multiply_patches(job, RESULTS, patches, count, column, sums);
        for (int64_t index = 0; index < count; index++)
            finish_sums(job, sums + index * SIZE * TILE_WIDTH, results_from(job, starts[index]),
                        starts[index].line * job->positions[X] + starts[index].x, column);
    }
}

/* Neighbouring tiles have results that are neighbours too, in up to SIZE runs. */
static void apply_expression(const struct tiled_convolution *job, const struct start *starts, int64_t count) {
    for (int64_t index = 0, run; index < count; index += run) {
        const struct start at = starts[index];
        for (run = 1; index + run < count && starts[index + run].x == at.x + run;) run++;
        const bool is_whole = run == job->dilations[X];
        for (int64_t r = 0, x = at.x; r < (is_whole ? 1 : SIZE) && x < job->positions[X]; r++, x += job->dilations[X]) {
            const int64_t row = at.line * job->positions[X] + x;
            finish_by_expression(&job->epilogue.expression, row, 0, job->out + row * job->result_stride,
                                 job->result_stride, job->columns,
                                 smaller(is_whole ? SIZE * run : run, job->positions[X] - x));
        }
    }
}

/* With few channels, the arithmetic is too short to hide the wait for rows that lie a dilation apart. */
static void fetch_results(const struct tiled_convolution *job, struct start at) {
    const struct epilogue *epilogue = &job->epilogue;
    const int64_t row = at.line * job->positions[X] + at.x;
    for (int64_t r = row; r < row + SIZE * job->dilations[X]; r += job->dilations[X])
        for (int64_t c = 0; c < job->columns; c += LINE_FLOATS) {
            __builtin_prefetch(job->out + r * job->result_stride + c, 1, 2);
            if (epilogue->residual) __builtin_prefetch(epilogue->residual + r * epilogue->residual_stride + c, 0, 2);
        }
}

static void convolve_block(const void *context, int64_t task, int thread) {
    const struct work *work = context;
    const struct tiled_convolution *job = work->job;
    const int64_t first = task * work->block_tiles, count = smaller(work->tiles - first, work->block_tiles);
    const int64_t dilation = job->dilations[X];
    const int64_t point_stride = count * work->tile_stride + WINOGRAD_GAP;
    float *points = work->call->scratch + thread * work->call->scratch_size;
    struct start starts[MOST_TILES], suited[MOST_TILES], others[MOST_TILES];
    int64_t suited_count = 0;
    int64_t phase = first % work->across % dilation;
    struct start at = {first / work->across, (first % work->across - phase) * SIZE + phase};
    for (int64_t index = 0; index < count; index++) {
        const struct patch patch = patch_of(work, starts[index] = at);
        if (suits(job, patch, results_from(job, at))) {
            evaluate_tile(work, patch, points + suited_count * work->tile_stride, point_stride);
            suited[suited_count++] = at;
        } else {
            others[index - suited_count] = at;
        }
        if (job->columns <= FEW_CHANNELS) fetch_results(job, at);
        at.x++;
        if (++phase == dilation) phase = 0, at.x += (SIZE - 1) * dilation;
        if (at.x >= job->positions[X]) phase = at.x = 0, at.line++;
    }
    for (int64_t column = 0; suited_count && column < job->columns; column += TILE_WIDTH)
        convolve_transformed(work, suited, suited_count, points, point_stride, column);
    if (suited_count < count) convolve_directly(work, others, count - suited_count, points);
    if (job->epilogue.expression.instruction_count) apply_expression(job, starts, count);
}

KERNEL(line_winograd) {
    const struct line_winograd_arguments *call = arguments;
    const struct tiled_convolution *job = &call->convolution;
    const int64_t dilation = job->dilations[X], span = SIZE * dilation, threads = pool_size(pool);
    struct work work = {call, job, job->positions[X] / span * dilation + smaller(job->positions[X] % span, dilation),
                        .tile_stride = call->depths[1] + WINOGRAD_GAP};
    work.tiles = job->batches * job->positions[Y] * work.across;
    const int64_t blocks = parts_of(parts_of(work.tiles, smaller(call->block_tiles, MOST_TILES)), threads) * threads;
    work.block_tiles = parts_of(work.tiles, blocks);
    parallel_for(pool, parts_of(work.tiles, work.block_tiles), convolve_block, &work);
    return true;
}
