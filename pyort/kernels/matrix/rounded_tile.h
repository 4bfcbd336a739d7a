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

INLINE void multiply_rounded_tile(int rows, int bits, struct pass *pass, const char *const starts[], tile totals) {
    const struct weight_blocks *blocks = &pass->job->blocks;
    const int vecs = TILE_VECS, step_bytes = STEP * bits / 8 * TILE_WIDTH;
    const int64_t depth = pass->depth, block_depth = blocks->depth, at = pass->channel * (depth / block_depth);
    const float *scales = blocks->scales + at, *zeros = blocks->zeros ? blocks->zeros + at : NULL;
    const char *a[TILE_ROWS], *step = pass->panel, *ahead = pass->ahead;
    const int fetched_lines = rows <= 2 ? (step_bytes + 63) / 64 : 2;
    const int64_t ahead_step = rows <= 2 ? step_bytes : pass->ahead_step;
    UNROLLED(r, rows) a[r] = starts[r];
    /* Few totals stay in registers. Many must stay in memory, so that the sums can have the registers. */
    tile few;
    vec(*results)[TILE_VECS] = rows <= 2 ? few : totals;
    EACH_SUM(r, v) results[r][v] = splat(0);
#define BLOCK(r) ((const struct rounded_block *)(a[r] + header))
    for (int64_t k = 0, header = depth; k < depth; header += sizeof(struct rounded_block), scales += TILE_WIDTH) {
        integer_tile sums;
        EACH_SUM(r, v) sums[r][v] = (centers_codes(bits) ? 0 : (uint32_t)BLOCK(r)->start) + (uvec){0};
        const int64_t end = k + block_depth;
        do {
            UNROLLED(line, fetched_lines) __builtin_prefetch(ahead + line * 64, 0, 2);
            add_step(rows, bits, sums, a, k, step);
            __asm__("" : "+r"(k)); /* or else each word of each row gets a pointer of its own */
            step += step_bytes, ahead += ahead_step;
        } while ((k += STEP) < end);
        UNROLLED(line, (TILE_WIDTH + 15) / 16) __builtin_prefetch(scales + line * 16 + STREAMING_BYTES / 8, 0, 2);
        /* The sums are whole numbers, and so exact. */
#define SCALE(correction)                                                                                      \
    EACH_SUM(r, v) results[r][v] += (__builtin_convertvector((ivec)sums[r][v], vec) correction) * \
                                    (load(scales + v * LANES) * BLOCK(r)->scale)
        if (zeros) {
            SCALE(+(splat(1 << (bits - 1)) - load(zeros + v * LANES)) * BLOCK(r)->sum);
            zeros += TILE_WIDTH;
        } else {
            SCALE();
        }
    }
    pass->ahead = ahead;
    if (rows <= 2) EACH_SUM(r, v) totals[r][v] = few[r][v];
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
        .a_size = 1, .multiply = multiply,                                                                  \
    }
