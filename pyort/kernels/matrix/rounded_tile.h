/* The tile of a product whose weights are quantized in blocks, and whose rows `round_blocks` has rounded to 8 bits.
 *
 * A block's sums are exact integers, which are then scaled. Panels are whole. The file that includes this first defines
 * ROUNDED_ROWS, the height of its tile, and afterwards the two functions that are declared here. */
#pragma once

#include "../simd/byte_products.h"
#include "driver.h"

enum { STEP = LEAST_BLOCK_DEPTH, QUADS = STEP / 4 };

/* Adds the products of STEP codes of each column, and as many signed bytes from a[r][k] on. */
INLINE void add_step(int rows, int bits, integer_tile sums, const char *const a[], int64_t k, const char *step);

/* Whether `add_step` takes half of the codes' range off them by itself. */
INLINE bool centers_codes(int bits);

/* The codes of vector `v` that go with the bytes of a row from 4 * `quad` on, one in each byte. */
INLINE uvec codes_in(int bits, const char *step, int quad, int v) {
    const int fields = 8 / bits;
    const uvec words = (uvec)load(step + (quad / fields * TILE_VECS + v) * sizeof(vec));
    return words >> quad % fields * bits & 0x01010101u * ((1u << bits) - 1);
}

/* Where a tile is in its panel. */
struct reader {
    const char *step, *ahead;
    const float *scales, *zeros;
    int64_t ahead_step;
};

INLINE struct reader reader_at(const struct gemm_arguments *job, int64_t channel, const char *panel) {
    const struct weight_blocks *blocks = &job->blocks;
    const int64_t at = channel * (job->depth / blocks->depth);
    return (struct reader){panel, .scales = blocks->scales + at, .zeros = blocks->zeros ? blocks->zeros + at : NULL};
}

INLINE int bytes_in_step(int bits) { return STEP * bits / 8 * TILE_WIDTH; }

/* Adds the block from `k` up to `end`. Each row has its `rounded_block` at `header`. */
INLINE void add_block(int rows, int bits, vec results[][TILE_VECS], struct reader *reader, const char *const a[],
                      int64_t k, int64_t end, int64_t header) {
    const int vecs = TILE_VECS, fetched_lines = rows <= 2 ? (bytes_in_step(bits) + 63) / 64 : 2;
#define BLOCK(r) ((const struct rounded_block *)(a[r] + header))
    integer_tile sums;
    EACH_SUM(r, v) sums[r][v] = (centers_codes(bits) ? 0 : (uint32_t)BLOCK(r)->start) + (uvec){0};
    do {
        UNROLLED(line, fetched_lines) __builtin_prefetch(reader->ahead + line * 64, 0, 2);
        add_step(rows, bits, sums, a, k, reader->step);
        __asm__("" : "+r"(k)); /* or else each word of each row gets a pointer of its own */
        reader->step += bytes_in_step(bits), reader->ahead += rows <= 2 ? bytes_in_step(bits) : reader->ahead_step;
    } while ((k += STEP) < end);
    UNROLLED(line, (TILE_WIDTH + 15) / 16) __builtin_prefetch(reader->scales + line * 16 + STREAMING_BYTES / 8, 0, 2);
    /* The sums are whole numbers, and so exact. */
#define SCALE(correction)                                                                         \
    EACH_SUM(r, v) results[r][v] += (__builtin_convertvector((ivec)sums[r][v], vec) correction) * \
                                    (load(reader->scales + v * LANES) * BLOCK(r)->scale)
    if (reader->zeros) {
        SCALE(+(splat(1 << (bits - 1)) - load(reader->zeros + v * LANES)) * BLOCK(r)->sum);
        reader->zeros += TILE_WIDTH;
    } else {
        SCALE();
    }
    reader->scales += TILE_WIDTH;
}

INLINE void multiply_rounded_tile(int rows, int bits, struct pass *pass, const char *const starts[], tile totals) {
    const int vecs = TILE_VECS;
    const int64_t depth = pass->depth, block_depth = pass->job->blocks.depth;
    struct reader reader = reader_at(pass->job, pass->channel, pass->panel);
    reader.ahead = pass->ahead, reader.ahead_step = pass->ahead_step;
    const char *a[TILE_ROWS];
    UNROLLED(r, rows) a[r] = starts[r];
    /* Few totals stay in registers. Many must stay in memory, so that the sums can have the registers. */
    tile few;
    vec(*results)[TILE_VECS] = rows <= 2 ? few : totals;
    EACH_SUM(r, v) results[r][v] = splat(0);
    for (int64_t k = 0, header = depth; k < depth; k += block_depth, header += sizeof(struct rounded_block))
        add_block(rows, bits, results, &reader, a, k, k + block_depth, header);
    pass->ahead = reader.ahead;
    if (rows <= 2) EACH_SUM(r, v) totals[r][v] = few[r][v];
}

INLINE void multiply_rounded_streams(int bits, const struct streams *streams, tile totals) {
    const struct gemm_arguments *job = streams->job;
    const int64_t depth = job->depth, block_depth = job->blocks.depth, count = streams->count;
    const int64_t column_bytes = depth * bits / 8, scale_gap = streams->gap * (depth / block_depth);
    const char *const row[] = {job->a};
    struct reader first = reader_at(job, streams->channel, (const char *)job->panels + streams->channel * column_bytes);
    memset(totals, 0, MOST_STREAMS * sizeof totals[0]);
    for (int64_t k = 0, header = depth; k < depth; k += block_depth, header += sizeof(struct rounded_block)) {
        struct reader reader;
        for (int64_t s = count - 1; reader = first, s >= 0; s--) {
            reader.step += s * streams->gap * column_bytes, reader.ahead = reader.step + STREAM_AHEAD_BYTES;
            reader.scales += s * scale_gap;
            if (reader.zeros) reader.zeros += s * scale_gap;
            add_block(1, bits, totals + s, &reader, row, k, k + block_depth, header);
            if (!s) first = reader;
        }
    }
}

static void multiply_streams(const struct streams *streams, tile totals) {
    const int64_t bits = streams->job->blocks.bits;
    bits == 4   ? multiply_rounded_streams(4, streams, totals)
    : bits == 8 ? multiply_rounded_streams(8, streams, totals)
                : multiply_rounded_streams(2, streams, totals);
}

__attribute__((noinline)) static void multiply_rounded_rows(struct pass *pass, const char *const starts[], int64_t rows,
                                                            tile totals) {
    const int64_t bits = pass->job->blocks.bits;
#define WITH_CONSTANT_BITS(rows, vecs, ...)                                \
    (bits == 4   ? multiply_rounded_tile(rows, 4, __VA_ARGS__) \
     : bits == 8 ? multiply_rounded_tile(rows, 8, __VA_ARGS__) \
                 : multiply_rounded_tile(rows, 2, __VA_ARGS__))
    if (rows > ROUNDED_ROWS) __builtin_unreachable();
    WITH_CONSTANT_TILE(WITH_CONSTANT_BITS, rows, TILE_VECS, pass, starts, totals);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    tile totals;
    multiply_rounded_rows(pass, starts, rows, totals);
    end_whole_tile(rows, totals, pass, place);
}

#define ROUNDED_MICRO_KERNEL(required)                                                                      \
    {                                                                                                       \
        .descriptor = {.format = "rounded blocks", .features = required, .tile_rows = ROUNDED_ROWS,         \
                       .panel_width = TILE_WIDTH, .column_step = TILE_WIDTH, .step_depth = STEP},           \
        .a_size = 1, .multiply = multiply, .multiply_streams = multiply_streams,                            \
    }
