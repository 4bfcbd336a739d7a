/* What a micro-kernel is: a function that computes one tile of a product, and a descriptor of what it takes.
 *
 * Each file in micro/ defines the one that has its name, in every build. A build that can't have it leaves it empty.
 * The driver cuts a product into tiles, and the planner picks the processor's best micro-kernel for a format. */
#pragma once

#include "../arguments/matrix.h"
#include "../simd/tile.h"

#include "../dispatch.h"

/* How far ahead a tile fetches weights that only it will use. */
enum { STREAMING_BYTES = 2048 };

/* A part of the depth of one panel, which tiles go through one below the other. */
struct pass {
    const struct gemm_arguments *job;
    const char *panel;
    int64_t channel;      /* the panel's first column, among the padded columns of all matrices */
    int64_t first, depth; /* the part of each tap's run */
    bool is_first, is_last;
    enum element element; /* what the tile's place holds */
    const char *ahead;    /* weights that will be needed soon, of which each step fetches `ahead_step` bytes */
    int64_t ahead_step;
    bool is_cached;        /* for `multiply_across`: whether the result's memory has just been used */
    int64_t tiles;         /* how many tiles one call computes, each with the next rows along their innermost axis */
    int64_t first_row_sum; /* added to a row of the result, it gives the place of that row's sum */
    int64_t tap_count, taps[MOST_INTEGER_TAPS]; /* the bytes from a row's start to this part of each tap */
};

/* Multiplies the rows that begin at `starts` with a pass. After the first pass it adds what the place holds, and in the
 * last it applies all of the epilogue but its expression. */
typedef void tile_function(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place);

/* Multiplies TILE_ROWS rows with all the depth of `count` whole panels, of which the place is that of the first. The
 * epilogue must be plain. */
typedef void across_function(struct pass *pass, const char *const starts[], int64_t count,
                             const struct place *first);

/* One row uses each weight once, so the memory bounds it. A core's prefetchers keep more lines on their way for several
 * streams than for one: on Zen 3, four streams are read half as fast again. */
enum { MOST_STREAMS = 4, STREAM_AHEAD_BYTES = 512 };

/* Some panels that lie `gap` columns apart. Only a lone one may be narrow. */
struct streams {
    const struct gemm_arguments *job;
    int64_t count, channel, gap, width;
};

/* Multiplies the job's one row with all of each panel, and gives each a row of `totals`. Those of a
 * product of bytes are integers, with no regard for zero points. */
typedef void streams_function(const struct streams *streams, tile totals);

/* Writes a pass as a float32 panel of `vecs` vectors, which has room for WIDENED_FLOATS. */
typedef void widen_function(const struct pass *pass, int64_t vecs, float *out);

enum { WIDENED_FLOATS = 16 << 10 };

/* A way to compute with fewer operations, which must see a whole block of rows to tell whether they suit it. */
struct shortcut {
    int64_t least_rows; /* Fewer don't repay it. */
    /* Computes a block's columns of one panel. It leaves to `direct` whatever doesn't suit. */
    void (*multiply)(const struct gemm_arguments *job, const struct gemm_arguments *direct, int64_t batch, int64_t row,
                     int64_t rows, int64_t column, int thread);
};

struct micro_kernel {
    struct micro_kernel_descriptor descriptor;
    int64_t a_size;     /* the bytes of an element of `a` */
    int64_t pass_depth; /* the most that a pass covers, or 0 if one must cover everything */
    tile_function *multiply;
    bool repeats_tiles; /* whether `multiply` takes more than one for its pass's `tiles` */
    /* These may be NULL. They save calls in shallow layers, and read faster for one row. */
    across_function *multiply_across;
    streams_function *multiply_streams;
    /* A pass of more than `most_narrow_rows` is widened once, and then multiplied in float32. */
    widen_function *widen;
    int64_t most_narrow_rows;
    const struct shortcut *shortcut;
};

#define MICRO_KERNEL(name) const struct micro_kernel IN_THIS_BUILD(micro_kernel_##name)

/* Stores a tile of float32 sums, in the way that its pass asks for. */
INLINE void end_float_tile(int rows, int vecs, tile sums, const struct pass *pass, const struct place *place) {
    if (!pass->is_first)
        EACH_SUM(r, v) sums[r][v] += load_in_row(place->out + r * place->stride, v, vecs, place->width);
    if (pass->is_last) apply_stages(rows, vecs, sums, &pass->job->epilogue, place, 1);
    store_tile(rows, vecs, sums, place->out, place->stride, place->width);
}
