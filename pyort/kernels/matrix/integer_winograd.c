/* A 3x3 convolution of bytes in tiles of 4x4 results, with a quarter of the multiplications, for x86 without VNNI.
 *
 * With the points 0, 1, -1, 2, -2 and infinity, both factors fit 16 bits, and the results are exact. The weights are
 * transformed on the way, so they take no more memory. A word of four channels becomes one of the even two, and one of
 * the odd two, and a vector's worth of the first kind is followed by as many of the second. */
#include "../arguments/integer_winograd.h"
#include "../simd/byte_products.h"
#include "driver.h"

enum { SIDE = 6, POINTS = SIDE * SIDE, RESULTS = 4, PASS_WORDS = INTEGER_WINOGRAD_PASS / 2, GAP = 16 };
enum { X, Y };

struct work {
    const struct integer_winograd_arguments *call;
    int64_t across, down, tiles, block_tiles, panels, tile_words;
};

/* A thread's scratch. Each array goes by point first, and the gaps keep the points out of one set of the cache. */
struct room {
    struct block_header *header;
    int32_t *weights, *products, *sums, *points;
    int64_t product_stride, point_stride;
};

enum { WEIGHT_STRIDE = (PASS_WORDS + 1) * TILE_WIDTH };

INLINE struct room room_of(const struct work *work, int thread) {
    struct block_header *header = header_of(&work->call->product, thread);
    int32_t *weights = (int32_t *)header + SHORTCUT_HEADER;
    int32_t *products = weights + POINTS * WEIGHT_STRIDE;
    const int64_t product_stride = (work->block_tiles | 1) * TILE_WIDTH;
    int32_t *sums = products + POINTS * product_stride, *points = sums + RESULTS * RESULTS * product_stride;
    return (struct room){header, weights, products, sums, points, product_stride,
                         (work->block_tiles | 1) * work->tile_words};
}

INLINE void evaluate_pixels(const pairs d[SIDE], pairs t[SIDE]) {
    const pairs a = d[4] - d[2] * 4, b = d[3] - d[1] * 4, c = d[4] - d[2], e = (d[3] - d[1]) * 2;
    t[0] = (d[0] - d[2]) * 4 + c, t[1] = a + b, t[2] = a - b, t[3] = c + e, t[4] = c - e;
    t[5] = d[5] - d[3] + (d[1] - d[3]) * 4;
}

INLINE void evaluate_taps(const pairs g[3], pairs u[SIDE]) {
    const pairs ends = g[0] + g[2], wide_ends = g[0] + g[2] * 4, middle = g[1] + g[1];
    u[0] = g[0], u[1] = ends + g[1], u[2] = ends - g[1];
    u[3] = wide_ends + middle, u[4] = wide_ends - middle, u[5] = g[2];
}

/* Gives 24 times the results. */
INLINE void interpolate(const uvec m[SIDE], uvec y[RESULTS]) {
    const uvec near = (m[1] + m[2]) << 2, near_odd = (m[1] - m[2]) << 2, far = m[3] + m[4], far_odd = m[3] - m[4];
    y[0] = (m[0] << 2) + (m[0] << 1) - near + far, y[1] = (far_odd << 1) - near_odd, y[2] = (far << 2) - near;
    y[3] = ((far_odd + m[5] + (m[5] << 1)) << 3) - near_odd;
}

/* A pixel past the padded image is replaced by the last one, and reaches only results that don't exist. */
static void transform_tile(const struct work *work, const struct room *room, int64_t tile, int32_t *out) {
    const struct integer_winograd_arguments *call = work->call;
    const int64_t band = tile / work->across, left = tile % work->across * RESULTS, top = band % work->down * RESULTS;
    const char *image = (const char *)call->product.a + band / work->down * call->x_strides[2], *lines[SIDE];
    int64_t offsets[SIDE];
    UNROLLED(i, SIDE) {
        lines[i] = image + smaller(top + i, call->positions[Y] + 1) * call->x_strides[Y];
        offsets[i] = smaller(left + i, call->positions[X] + 1) * call->x_strides[X];
    }
    for (int64_t word = 0, words = call->channels / 4; word < words; word += LANES) {
        const int64_t count = smaller(words - word, LANES);
        unsigned_pairs seen[SIDE][SIDE];
        UNROLLED(y, SIDE)
            UNROLLED(x, SIDE) seen[y][x] = (unsigned_pairs)load_part(lines[y] + offsets[x] + 4 * word, count);
        for (int odd = 0; odd < 2; odd++, out += count) {
            pairs halfway[SIDE][SIDE], line[SIDE], values[SIDE];
            UNROLLED(y, SIDE) {
                UNROLLED(x, SIDE) line[x] = (pairs)(odd ? seen[y][x] >> 8 : seen[y][x] & 255);
                evaluate_pixels(line, halfway[y]);
            }
            UNROLLED(x, SIDE) {
                UNROLLED(y, SIDE) line[y] = halfway[y][x];
                evaluate_pixels(line, values);
                UNROLLED(y, SIDE) store((float *)out + (y * SIDE + x) * room->point_stride, (vec)values[y]);
            }
        }
    }
}

/* Transforms `count` words of channels of a panel, from the `first` on. */
static void transform_weights(const struct work *work, const char *panel, int64_t vecs, int64_t first, int64_t count,
                              int32_t *out) {
    const int64_t step_bytes = vecs * (int64_t)sizeof(vec), tap_bytes = work->call->channels / 4 * step_bytes;
    for (int64_t group = first; group < first + count; group += LANES)
        for (int odd = 0; odd < 2; odd++)
            for (int64_t word = group; word < smaller(group + LANES, first + count); word++, out += TILE_WIDTH)
                for (int64_t v = 0; v < vecs; v++) {
                    const char *taps = panel + word * step_bytes + v * (int64_t)sizeof(vec);
                    pairs halfway[3][SIDE], line[3], values[SIDE];
                    UNROLLED(y, 3) {
                        UNROLLED(x, 3) {
                            const unsigned_pairs both = (unsigned_pairs)load(taps + (3 * y + x) * tap_bytes);
                            line[x] = (pairs)(odd ? both : both << 8) >> 8;
                        }
                        evaluate_taps(line, halfway[y]);
                    }
                    UNROLLED(x, SIDE) {
                        UNROLLED(y, 3) line[y] = halfway[y][x];
                        evaluate_taps(line, values);
                        UNROLLED(y, SIDE)
                            store((float *)out + (y * SIDE + x) * WEIGHT_STRIDE + v * LANES, (vec)values[y]);
                    }
                }
}

INLINE void multiply_tile(int rows, int vecs, const int32_t *points, int64_t stride, const int32_t *weights,
                          int64_t depth, bool is_first, int32_t *out) {
    integer_tile sums;
    const int32_t *a[TILE_ROWS];
    UNROLLED(r, rows) a[r] = points + r * stride + depth;
    EACH_SUM(r, v) sums[r][v] = is_first ? (uvec){0} : (uvec)load(out + r * TILE_WIDTH + v * LANES);
    for (int64_t k = -depth; k; k += 2)
        UNROLLED(turn, 2) {
            pairs factors[TILE_VECS];
            UNROLLED(v, vecs) factors[v] = (pairs)load(weights + v * LANES);
            EACH_SUM(r, v) sums[r][v] = plus_paired_products(sums[r][v], (pairs)word_at(a[r] + k + turn), factors[v]);
            weights += TILE_WIDTH;
        }
    EACH_SUM(r, v) store((float *)out + r * TILE_WIDTH + v * LANES, (vec)sums[r][v]);
}

/* Gives a tile's sums as four lines, `line_stride` apart. Nine has an inverse modulo 2^32, which leaves 64 of 576. */
static void interpolate_tile(const int32_t *products, int64_t stride, int64_t vecs, int32_t *out, int64_t line_stride) {
    const uint32_t ninth = 0x38E38E39;
    for (int64_t v = 0; v < vecs; v++, products += LANES, out += LANES) {
        uvec halfway[SIDE][RESULTS], line[SIDE], results[RESULTS];
        UNROLLED(y, SIDE) {
            UNROLLED(x, SIDE) line[x] = (uvec)load(products + (y * SIDE + x) * stride);
            interpolate(line, halfway[y]);
        }
        UNROLLED(x, RESULTS) {
            UNROLLED(y, SIDE) line[y] = halfway[y][x];
            interpolate(line, results);
            UNROLLED(y, RESULTS)
                store((float *)out + y * line_stride + x * TILE_WIDTH, (vec)((ivec)(results[y] * ninth) >> 6));
        }
    }
}

/* Finishes each line of each run of tiles that lie side by side. */
static void finish_block(const struct work *work, const struct room *room, int64_t first, int64_t count,
                         int64_t column) {
    const struct integer_winograd_arguments *call = work->call;
    const int64_t row_bytes = TILE_WIDTH * sizeof(int32_t);
    struct gemm_arguments job = call->product;
    job.micro_kernel = job.shortcut.direct, job.tap_counts[X] = job.tap_counts[Y] = 1;
    UNROLLED(axis, ROW_AXES)
        job.row_sizes[axis] = axis ? 1 : job.rows + 1, job.row_strides[axis] = axis ? 0 : row_bytes;
    for (int64_t index = 0, run; index < count; index += run) {
        const int64_t band = (first + index) / work->across, left = (first + index) % work->across * RESULTS;
        const int64_t batch = band / work->down, top = band % work->down * RESULTS;
        run = smaller(count - index, work->across - left / RESULTS);
        for (int64_t y = 0; y < smaller(RESULTS, call->positions[Y] - top); y++) {
            const int64_t row = (batch * call->positions[Y] + top + y) * call->positions[X] + left;
            job.a = (const char *)(room->sums + RESULTS * (y * room->product_stride + index * TILE_WIDTH)) -
                    row * row_bytes;
            multiply_strip(&job, 0, row, smaller(run * RESULTS, call->positions[X] - left), column);
        }
    }
}

static void convolve_strip(const void *context, int64_t task, int thread) {
    const struct work *work = context;
    const struct gemm_arguments *job = &work->call->product;
    const int64_t first = task / work->panels * work->block_tiles;
    const int64_t count = smaller(work->tiles - first, work->block_tiles);
    const int64_t column = task % work->panels * TILE_WIDTH, words = work->call->channels / 4;
    const int64_t vecs = parts_of(smaller(job->columns - column, TILE_WIDTH), LANES);
    const struct room room = room_of(work, thread);
    for (int64_t index = 0; room.header->first != first && index < count; index++)
        transform_tile(work, &room, first + index, room.points + index * work->tile_words);
    room.header->first = first;
    for (int64_t word = 0; word < words; word += PASS_WORDS / 2) {
        const int64_t taken = smaller(words - word, PASS_WORDS / 2);
        transform_weights(work, (const char *)job->panels + column * 9 * 4 * words, vecs, word, taken, room.weights);
        for (int64_t point = 0; point < POINTS; point++)
            for (int64_t index = 0, rows; index < count; index += rows) {
                rows = next_tile_rows(count - index);
                WITH_CONSTANT_TILE(multiply_tile, rows, vecs,
                                   room.points + point * room.point_stride + index * work->tile_words + 2 * word,
                                   work->tile_words, room.weights + point * WEIGHT_STRIDE, 2 * taken, !word,
                                   room.products + point * room.product_stride + index * TILE_WIDTH);
            }
    }
    for (int64_t index = 0; index < count; index++)
        interpolate_tile(room.products + index * TILE_WIDTH, room.product_stride, vecs,
                         room.sums + RESULTS * index * TILE_WIDTH, RESULTS * room.product_stride);
    finish_block(work, &room, first, count, column);
}

KERNEL(integer_winograd) {
    /* A tile costs as much as this many of the direct product's rows, and so does a third of transforming the
     * weights. */
    enum { ROWS_FOR_A_TILE = 5, LEAST_THREAD_WORK = 1 << 19, LEAST_OWN_TILES = 12 };
    const struct integer_winograd_arguments *call = arguments;
    const struct gemm_arguments *job = &call->product;
    struct work work = {call, parts_of(call->positions[X], RESULTS), parts_of(call->positions[Y], RESULTS),
                        .panels = parts_of(job->columns, TILE_WIDTH), .tile_words = call->channels / 2 + GAP};
    work.tiles = call->batches * work.across * work.down;
    if (job->rows < (work.tiles + 3) * ROWS_FOR_A_TILE) return IN_THIS_BUILD(gemm)(job, pool);
    pool = pool_for_work(pool, (double)job->rows * (double)(job->columns * 3 * call->channels), LEAST_THREAD_WORK);
    if (job->integers.weight_zeros) sum_rows(job, pool);
    const int64_t threads = pool_size(pool);
    int64_t blocks = parts_of(work.tiles, job->shortcut.block_rows);
    if (work.tiles >= threads * LEAST_OWN_TILES) blocks = parts_of(blocks, threads) * threads;
    work.block_tiles = parts_of(work.tiles, blocks);
    for (int thread = 0; thread < threads; thread++) header_of(job, thread)->first = -1;
    parallel_for(pool, parts_of(work.tiles, work.block_tiles) * work.panels, convolve_strip, &work);
    return true;
}
