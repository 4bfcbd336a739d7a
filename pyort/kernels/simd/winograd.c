/* 3x3 convolutions with 2.25 or 4 times fewer multiplications, by Winograd's method along both axes.
 *
 * Each run transforms the weights anew. That takes about as long as fetching four times as many would. */
#include <stdatomic.h>

#include "winograd.h"

struct work {
    const struct winograd_arguments *call;
    const struct tiled_convolution *job;
    int64_t size, across, down, tiles, block_tiles;
    int64_t depth, pass_depth; /* the channels in whole vectors, and those of a pass */
    bool has_weights;          /* They have all been transformed. */
    struct block *shared; /* the blocks that threads work on together, if they do */
};

/* Some consecutive tiles. Those that suit the method are transformed, and the others' patches are gathered, each in
 * the next free place. The points go by pass, and in the first, point p of the transformed tile t is at
 * points[p * stride + t * pass_depth]. */
struct block {
    float *points, *patches;
    int64_t first, count, stride;
    atomic_int transformed_count, gathered_count;
    uint8_t transformed[WINOGRAD_SHARED_TILES], gathered[WINOGRAD_SHARED_TILES]; /* the tiles, counted from `first` */
};

struct corner {
    int64_t batch, y, x;
};

INLINE struct corner corner_of(const struct work *work, int64_t tile, int size) {
    const uint64_t row = (uint64_t)tile / (uint64_t)work->across, batch = row / (uint64_t)work->down;
    return (struct corner){batch, (row - batch * work->down) * size, (tile - row * work->across) * size};
}

INLINE void evaluate_patch(int size, bool is_inside, const struct work *work, struct patch at, float *points,
                           int64_t stride) {
    const struct tiled_convolution *job = work->job;
    const int64_t x_step = job->x_strides[X], y_step = job->x_strides[Y], channels = job->channels;
    const int64_t start = at.batch * job->x_strides[2] + at.y * y_step + at.x * x_step;
    const uint64_t width = job->inputs[X], height = job->inputs[Y];
    const float *image = job->x;
    for (int64_t c = 0; c < channels; c += LANES) {
        vec line[MOST], half[MOST][MOST], full[MOST];
        if (c && c % WINOGRAD_PASS == 0) points += (size + 2) * (size + 2) * stride - WINOGRAD_PASS;
        for (int y = 0; y < size + 2; y++) {
            UNROLLED(x, size + 2) {
                const int64_t offset = start + y * y_step + x * x_step + c;
                const bool is_there = (uint64_t)(at.y + y) < height && (uint64_t)(at.x + x) < width;
                line[x] = is_inside  ? load(image + offset)
                          : is_there ? load_part(image + offset, smaller(channels - c, LANES))
                                     : splat(0);
            }
            evaluate(size, line, half[y]);
        }
        for (int x = 0; x < size + 2; x++) {
            UNROLLED(y, size + 2) line[y] = half[y][x];
            evaluate(size, line, full);
            UNROLLED(y, size + 2) store(points + (y * (size + 2) + x) * stride + c, full[y]);
        }
    }
}

/* `results` is how many of the tile's results there are along x and y. */
INLINE bool suits(int size, const struct tiled_convolution *job, struct patch patch, const int64_t results[2]) {
    enum { WINDOWS = 16 };
    vec energy = splat(0), lines[MOST][MOST - 2], windows[WINDOWS];
    for (int y = 0; y < size + 2; y++) {
        vec masses[MOST] = {0};
        energy += measure_pixels(size + 2, job, patch, y, 0, masses);
        UNROLLED(x, size) lines[y][x] = x % 2 ? masses[x + 2] + (masses[x] + masses[x + 1])
                                              : masses[x] + (masses[x + 1] + masses[x + 2]);
    }
    UNROLLED(index, WINDOWS) {
        const int y = index / size % size, x = index % size;
        windows[index] = y % 2 ? lines[y + 2][x] + (lines[y][x] + lines[y + 1][x])
                               : lines[y][x] + (lines[y + 1][x] + lines[y + 2][x]);
    }
    const float least = least_mass(energy);
    ivec is_short = {0};
    UNROLLED(v, (size * size + LANES - 1) / LANES) {
        const ivec index = lane_numbers() + v * LANES;
        const ivec is_there = (index / size < (int32_t)results[Y]) & (index % size < (int32_t)results[X]);
        is_short |= is_there & ~(totals_of(windows + v * LANES) >= least);
    }
    return !any_lane(is_short);
}

/* Only threads that share a block pay for a locked instruction. */
INLINE int take_place(const struct work *work, atomic_int *count) {
    if (work->shared) return atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
    const int place = atomic_load_explicit(count, memory_order_relaxed);
    atomic_store_explicit(count, place + 1, memory_order_relaxed);
    return place;
}

INLINE void evaluate_tile(int size, const struct work *work, struct block *block, int64_t tile) {
    const struct tiled_convolution *job = work->job;
    const struct corner corner = corner_of(work, block->first + tile, size);
    const struct patch at = {corner.batch, corner.y - job->begins[Y], corner.x - job->begins[X]};
    const int64_t results[2] = {smaller(job->positions[X] - corner.x, size),
                                smaller(job->positions[Y] - corner.y, size)};
    if (!suits(size, job, at, results)) {
        const int64_t sides[2] = {size, size}, place = take_place(work, &block->gathered_count);
        block->gathered[place] = (uint8_t)tile;
        return gather_patch(job, sides, at, block->patches + place * patch_floats(job, sides));
    }
    const int64_t place = take_place(work, &block->transformed_count);
    float *points = block->points + place * work->pass_depth;
    block->transformed[place] = (uint8_t)tile;
    if (job->channels % LANES == 0 && pixel_at(job, at, 0, 0) && pixel_at(job, at, size + 1, size + 1))
        evaluate_patch(size, true, work, at, points, block->stride);
    else
        evaluate_patch(size, false, work, at, points, block->stride);
}

static void evaluate_tiles(const struct work *work, struct block *block, int64_t first, int64_t end) {
    for (int64_t tile = first; tile < end; tile++)
        work->size == 4 ? evaluate_tile(4, work, block, tile) : evaluate_tile(2, work, block, tile);
}

INLINE void interpolate_tile(int size, const struct work *work, struct corner at, const float *products, int64_t stride,
                             int64_t column, int64_t width) {
    const struct tiled_convolution *job = work->job;
    const int64_t rows = smaller(job->positions[Y] - at.y, size), pixels = smaller(job->positions[X] - at.x, size);
    for (int64_t c = 0; c < width; c += LANES) {
        vec line[MOST], half[MOST][MOST], full[MOST];
        for (int x = 0; x < size + 2; x++) {
            UNROLLED(y, size + 2) line[y] = load(products + (y * (size + 2) + x) * stride + c);
            interpolate(size, line, half[x]);
        }
        for (int y = 0; y < rows; y++) {
            UNROLLED(x, size + 2) line[x] = half[x][y];
            interpolate(size, line, full);
            tile results;
            UNROLLED(x, size) results[x][0] = full[x];
            const int64_t row = (at.batch * job->positions[Y] + at.y + y) * job->positions[X] + at.x;
            struct place place = {job->out + row * job->result_stride + column + c, job->result_stride, row, column + c,
                                  smaller(width - c, LANES)};
            if (pixels == size) finish_tile(size, 1, results, &job->epilogue, &place);
            else if (size == 2 || pixels == 1) finish_tile(1, 1, results, &job->epilogue, &place);
            else if (pixels == 2) finish_tile(2, 1, results, &job->epilogue, &place);
            else finish_tile(3, 1, results, &job->epilogue, &place);
        }
    }
}

static void apply_expression(const struct work *work, const struct block *block, int64_t column, int64_t width) {
    const struct tiled_convolution *job = work->job;
    for (int64_t tile = block->first, end = tile + block->count, run; tile < end; tile += run) {
        const struct corner at = corner_of(work, tile, (int)work->size);
        run = smaller(end - tile, work->across - at.x / work->size);
        for (int64_t y = at.y; y < smaller(at.y + work->size, job->positions[Y]); y++) {
            const int64_t row = (at.batch * job->positions[Y] + y) * job->positions[X] + at.x;
            finish_by_expression(&job->epilogue.expression, row, column, job->out + row * job->result_stride + column,
                                 job->result_stride, width, smaller(run * work->size, job->positions[X] - at.x));
        }
    }
}

/* The points 1 and 2 differ only in their sign, and so do 3 and 4. The last one is infinity. */
INLINE void evaluate_taps(int size, const vec factors[MOST][3], const vec taps[3], vec values[MOST]) {
    values[0] = factors[0][0] * taps[0], values[size + 1] = taps[2];
    UNROLLED(pair, size / 2) {
        const vec *own = factors[2 * pair + 1], even = own[0] * taps[0] + rounded_product(own[2], taps[2]);
        values[2 * pair + 1] = even + own[1] * taps[1], values[2 * pair + 2] = even - own[1] * taps[1];
    }
}

INLINE void evaluate_weights(int size, const struct work *work, const float *taps, int64_t tap_stride, int64_t count,
                             int64_t stride, float *out) {
    vec factors[MOST][3];
    UNROLLED(point, size + 2) UNROLLED(k, 3) factors[point][k] = splat(work->call->evaluation[3 * point + k]);
    for (int64_t i = 0; i < count; i += LANES) {
        vec line[3], half[3][MOST], full[MOST];
        UNROLLED(x, 3) {
            UNROLLED(y, 3) line[y] = load(taps + (3 * y + x) * tap_stride + i);
            evaluate_taps(size, factors, line, half[x]);
        }
        float *next = out + i;
        UNROLLED(y, size + 2) {
            UNROLLED(x, 3) line[x] = half[x][y];
            evaluate_taps(size, factors, line, full);
            UNROLLED(x, size + 2) store(next, full[x]), next += stride;
        }
    }
}

/* The floats from one point's matrix to the next, in a pass of a panel. */
INLINE int64_t matrix_stride(const struct work *work) { return work->pass_depth * TILE_WIDTH + WINOGRAD_GAP; }

/* The room for the weights of one pass of one panel. Those that are kept go by panel and by pass. */
INLINE float *weights_at(const struct work *work, int64_t place) {
    return work->call->scratch + work->call->weights_start +
           place * (work->size + 2) * (work->size + 2) * matrix_stride(work);
}

static void transform_weights(const struct work *work, int64_t column, int64_t first, float *out) {
    const struct tiled_convolution *job = work->job;
    const int64_t width = whole_vectors(smaller(job->columns - column, TILE_WIDTH));
    const float *taps = job->direct + column * 9 * job->channels + first * width;
    const int64_t count = smaller(job->channels - first, WINOGRAD_PASS) * width;
    if (work->size == 4) evaluate_weights(4, work, taps, job->channels * width, count, matrix_stride(work), out);
    else evaluate_weights(2, work, taps, job->channels * width, count, matrix_stride(work), out);
}

static void keep_weights(const void *context, int64_t place, int thread) {
    (void)thread;
    const struct work *work = context;
    const int64_t passes = parts_of(work->job->channels, WINOGRAD_PASS);
    transform_weights(work, place / passes * TILE_WIDTH, place % passes * WINOGRAD_PASS, weights_at(work, place));
}

/* Fetches one of so many `parts` of the taps that the pass after this one reads, which may be the next panel's. */
INLINE void fetch_taps(const struct tiled_convolution *job, int64_t column, int64_t first, int64_t part,
                       int64_t parts) {
    enum { LINES = WINOGRAD_PASS * TILE_WIDTH / 16 };
    const int64_t next = first + WINOGRAD_PASS < job->channels ? first + WINOGRAD_PASS : 9 * job->channels;
    const float *taps = job->direct + column * 9 * job->channels + next * TILE_WIDTH;
    for (uint64_t line = part * 9 * LINES / parts, end = (part + 1) * 9 * LINES / parts; line < end; line++)
        __builtin_prefetch(taps + line / LINES * job->channels * TILE_WIDTH + line % LINES * 16, 0, 2);
}

static void convolve_transformed(const struct work *work, const struct block *block, int64_t column, float *products,
                                 int thread) {
    const struct tiled_convolution *job = work->job;
    const int64_t points = (work->size + 2) * (work->size + 2), width = smaller(job->columns - column, TILE_WIDTH);
    const int64_t count = block->transformed_count, stride = count * TILE_WIDTH + WINOGRAD_GAP;
    const int64_t passes = parts_of(job->channels, WINOGRAD_PASS);
    for (int64_t pass = 0, first = 0; pass < passes; pass++, first += WINOGRAD_PASS) {
        float *matrix = weights_at(work, work->has_weights ? column / TILE_WIDTH * passes + pass : thread);
        if (!work->has_weights) transform_weights(work, column, first, matrix);
        for (int64_t point = 0; point < points; point++, matrix += matrix_stride(work)) {
            if (!work->has_weights) fetch_taps(job, column, first, point, points);
            multiply_point(block->points + (pass * points + point) * block->stride, count, work->pass_depth,
                           smaller(job->channels - first, WINOGRAD_PASS), WINOGRAD_PASS, matrix, parts_of(width, LANES),
                           !pass, products + point * stride);
        }
    }
    for (int64_t place = 0; place < count; place++, products += TILE_WIDTH) {
        const struct corner at = corner_of(work, block->first + block->transformed[place], (int)work->size);
        work->size == 4 ? interpolate_tile(4, work, at, products, stride, column, width)
                        : interpolate_tile(2, work, at, products, stride, column, width);
    }
}

static void convolve_gathered(const struct work *work, const struct block *block, int64_t column, float *sums) {
    const struct tiled_convolution *job = work->job;
    const int64_t size = work->size, count = block->gathered_count;
    multiply_patches(job, (int64_t[]){size, size}, block->patches, count, column, sums);
    for (int64_t place = 0; place < count; place++) {
        const struct corner at = corner_of(work, block->first + block->gathered[place], (int)size);
        for (int64_t y = 0; y < smaller(job->positions[Y] - at.y, size); y++)
            finish_sums(job, sums + (place * size + y) * size * TILE_WIDTH, smaller(job->positions[X] - at.x, size),
                        (at.batch * job->positions[Y] + at.y + y) * job->positions[X] + at.x, column);
    }
}

static void convolve_panel(const struct work *work, const struct block *block, int64_t column, int thread) {
    float *products = work->call->scratch + work->call->products_start + thread * work->call->products;
    if (block->transformed_count) convolve_transformed(work, block, column, products, thread);
    if (block->gathered_count) convolve_gathered(work, block, column, products);
    if (work->job->epilogue.expression.instruction_count)
        apply_expression(work, block, column, smaller(work->job->columns - column, TILE_WIDTH));
}

static struct block block_at(const struct work *work, int64_t first, int64_t count, int64_t offset) {
    float *points = work->call->scratch + offset;
    return (struct block){points, points + work->call->patches_start, first, count,
                          .stride = count * work->pass_depth + WINOGRAD_GAP};
}

static void convolve_block(const void *context, int64_t task, int thread) {
    const struct work *work = context;
    const int64_t first = task * work->block_tiles;
    struct block block =
        block_at(work, first, smaller(work->tiles - first, work->block_tiles), thread * work->call->points);
    evaluate_tiles(work, &block, 0, block.count);
    for (int64_t column = 0; column < work->job->columns; column += TILE_WIDTH)
        convolve_panel(work, &block, column, thread);
}

static void evaluate_shared(const void *context, int64_t tile, int thread) {
    (void)thread;
    const struct work *work = context;
    evaluate_tiles(work, work->shared + tile / work->block_tiles, tile % work->block_tiles,
                   tile % work->block_tiles + 1);
}

static void convolve_shared(const void *context, int64_t task, int thread) {
    const struct work *work = context;
    const int64_t panels = parts_of(work->job->columns, TILE_WIDTH);
    convolve_panel(work, work->shared + task / panels, task % panels * TILE_WIDTH, thread);
}

/* Transforms some tiles together, and then shares the panels. If those are too few, the tiles make several blocks. */
static void share_tiles(struct work work, int64_t first, int64_t count, struct thread_pool *pool) {
    const int64_t panels = parts_of(work.job->columns, TILE_WIDTH);
    const int64_t matrices = parts_of(work.depth, WINOGRAD_PASS) * (work.size + 2) * (work.size + 2);
    struct block blocks[WINOGRAD_SHARED_BLOCKS];
    const int64_t wanted = smaller(parts_of(pool_size(pool), panels), WINOGRAD_SHARED_BLOCKS);
    work.shared = blocks, work.block_tiles = larger(parts_of(count, wanted), TILE_ROWS);
    for (int64_t index = 0, done = 0; done < count; index++, done += work.block_tiles)
        blocks[index] = block_at(&work, first + done, smaller(count - done, work.block_tiles),
                                 matrices * (done * work.pass_depth + index * WINOGRAD_GAP));
    parallel_for(pool, count, evaluate_shared, &work);
    parallel_for(pool, parts_of(count, work.block_tiles) * panels, convolve_shared, &work);
}

KERNEL(winograd) {
    const struct winograd_arguments *call = arguments;
    const struct tiled_convolution *job = &call->convolution;
    struct work work = {call, job, call->size, parts_of(job->positions[X], call->size),
                        parts_of(job->positions[Y], call->size), .depth = whole_vectors(job->channels)};
    work.tiles = job->batches * work.across * work.down, work.pass_depth = smaller(work.depth, WINOGRAD_PASS);
    const int64_t panels = parts_of(job->columns, TILE_WIDTH), threads = pool_size(pool);
    /* With few tiles the weights outweigh them, and each thread should transform only its own part of those. */
    const bool are_few = work.tiles <= WINOGRAD_SHARED_TILES && work.tiles < job->columns / 2 && panels >= 2;
    if (are_few || (!call->keeps_weights && panels >= 2 * threads)) {
        const int64_t count = even_part(work.tiles, WINOGRAD_SHARED_TILES);
        for (int64_t first = 0; first < work.tiles; first += count)
            share_tiles(work, first, smaller(work.tiles - first, count), pool);
        return true;
    }
    work.has_weights = call->keeps_weights;
    if (work.has_weights) parallel_for(pool, panels * parts_of(job->channels, WINOGRAD_PASS), keep_weights, &work);
    work.block_tiles = parts_of(work.tiles, parts_of(parts_of(work.tiles, call->block_tiles), threads) * threads);
    parallel_for(pool, parts_of(work.tiles, work.block_tiles), convolve_block, &work);
    return true;
}
