/* The product of one row of bytes with several panels, whose steps have four bytes of each column.
 *
 * The file that includes this then defines `plus_step`. */
#pragma once

#include "micro_kernel.h"

/* Adds the exact products of four unsigned bytes, which every lane of `a` repeats, and a vector of weights. */
INLINE uvec plus_step(uvec sum, uvec a, uvec weights);

INLINE void add_integer_streams(int count, int vecs, const struct streams *streams, tile totals) {
    const int64_t depth = (streams->job->depth + 3) & -4, gap = streams->gap * depth;
    const char *a = streams->job->a, *panel = (const char *)streams->job->panels + streams->channel * depth;
    integer_tile sums;
    UNROLLED(s, count) UNROLLED(v, vecs) sums[s][v] = (uvec){0};
    for (int64_t k = 0; k < depth; k += 4, panel += vecs * sizeof(vec)) {
        const uvec x = word_at(a + k);
        UNROLLED(s, count) {
            UNROLLED(line, (vecs * LANES + 15) / 16)
                __builtin_prefetch(panel + s * gap + line * 64 + STREAM_AHEAD_BYTES);
            UNROLLED(v, vecs) sums[s][v] = plus_step(sums[s][v], x, (uvec)load(panel + s * gap + v * sizeof(vec)));
        }
    }
    UNROLLED(s, count) UNROLLED(v, vecs) totals[s][v] = (vec)sums[s][v];
}

static void multiply_streams(const struct streams *streams, tile totals) {
    if (streams->count == 4) add_integer_streams(4, TILE_VECS, streams, totals);
    else if (streams->count == 3) add_integer_streams(3, TILE_VECS, streams, totals);
    else if (streams->count == 2) add_integer_streams(2, TILE_VECS, streams, totals);
    else WITH_CONSTANT_VECS(add_integer_streams, 1, parts_of(streams->width, LANES), streams, totals);
}
