/* The tile of a product whose steps are one word of each row, and whose sums are float32.
 *
 * The file that includes this then defines `add_step`. */
#pragma once

#include "float_panels.h"
#include "micro_kernel.h"

enum { FLOAT_PASS_DEPTH = 512 };

/* Adds the product of a[r][k] and one step of a panel to each row of sums. */
INLINE void add_step(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *step);

/* Sums go into several `sets` in turn, which are added at the end. A step of a vector takes `vector_floats`. */
INLINE void multiply_float_tile(int rows, int vecs, int sets, int vector_floats, struct pass *pass,
                                const char *const starts[], const struct place *place) {
    const int step = vecs * vector_floats, steps = LANES == 16 && vecs > 2 ? sets : 4;
    tile all_sums[4];
    vec(*sums)[TILE_VECS] = all_sums[0];
    UNROLLED(set, sets) EACH_SUM(r, v) all_sums[set][r][v] = splat(0);
    const float *panel = (const float *)pass->panel;
    const char *ahead = pass->ahead;
    const int64_t depth = pass->depth, ahead_step = pass->ahead_step;
    for (int64_t tap = 0; tap < pass->tap_count; tap++) {
        const float *a[TILE_ROWS];
        UNROLLED(r, rows) a[r] = (const float *)(starts[r] + pass->taps[tap]) + depth;
        int64_t k = -depth;
        for (; k <= -steps; k += steps)
            UNROLLED(turn, steps) {
                if (rows <= 2 || step > 16 || turn % 2 == 0) __builtin_prefetch(ahead, 0, 2);
                if (step > 32) __builtin_prefetch(ahead + 64, 0, 2);
                add_step(rows, vecs, all_sums[turn % sets], a, k + turn, panel);
                panel += step, ahead += ahead_step;
            }
        for (; k; k++, panel += step) add_step(rows, vecs, sums, a, k, panel);
    }
    UNROLLED(set, sets - 1) EACH_SUM(r, v) sums[r][v] += all_sums[set + 1][r][v];
    pass->ahead = ahead;
    end_float_tile(rows, vecs, sums, pass, place);
}

/* A product of one or two rows, or of one vector's columns, has too few sums to hide the latency of an addition, so it
 * keeps several sets of them. The tile's own size has no say in that, so that bits don't depend on where a product is
 * cut, and equal columns get equal bits. */
INLINE void multiply_floats(int vector_floats, struct pass *pass, const char *const starts[], int64_t rows,
                            const struct place *place) {
    const struct gemm_arguments *job = pass->job;
    const int64_t vecs = (place->width + LANES - 1) / (uint64_t)LANES;
    if (job->batch_invariant || (job->rows > 2 && job->columns > LANES))
        WITH_CONSTANT_TILE(multiply_float_tile, rows, vecs, 1, vector_floats, pass, starts, place);
    else if (job->rows > 2) WITH_CONSTANT_TILE(multiply_float_tile, rows, 1, 2, vector_floats, pass, starts, place);
    else if (rows == 1) WITH_CONSTANT_VECS(multiply_float_tile, 1, vecs, 4, vector_floats, pass, starts, place);
    else WITH_CONSTANT_VECS(multiply_float_tile, 2, vecs, 2, vector_floats, pass, starts, place);
}

INLINE void add_streams(int count, int vecs, int vector_floats, const struct streams *streams, tile totals) {
    const int step = vecs * vector_floats;
    const float *const row[] = {streams->job->a};
    const int64_t depth = streams->job->depth, gap = streams->gap * depth * vector_floats / LANES;
    const float *panel = (const float *)streams->job->panels + streams->channel * depth * vector_floats / LANES;
    UNROLLED(s, count) UNROLLED(v, vecs) totals[s][v] = splat(0);
    for (int64_t k = 0; k < depth;) {
        tile sums;
        UNROLLED(s, count) UNROLLED(v, vecs) sums[s][v] = splat(0);
        for (const int64_t end = smaller(k + FLOAT_PASS_DEPTH, depth); k < end; k++, panel += step)
            UNROLLED(s, count) {
                UNROLLED(line, (step + 15) / 16)
                    __builtin_prefetch(panel + s * gap + line * 16 + STREAM_AHEAD_BYTES / 4, 0, 3);
                add_step(1, vecs, sums + s, row, k, panel + s * gap);
            }
        UNROLLED(s, count) UNROLLED(v, vecs) totals[s][v] += sums[s][v];
    }
}

INLINE void multiply_float_streams(int vector_floats, const struct streams *streams, tile totals) {
    if (streams->count == 4) add_streams(4, TILE_VECS, vector_floats, streams, totals);
    else if (streams->count == 3) add_streams(3, TILE_VECS, vector_floats, streams, totals);
    else if (streams->count == 2) add_streams(2, TILE_VECS, vector_floats, streams, totals);
    else WITH_CONSTANT_VECS(add_streams, 1, parts_of(streams->width, LANES), vector_floats, streams, totals);
}

INLINE void add_step_of(enum element element, int rows, int vecs, tile sums, const float *const a[], int64_t k,
                        const float *step) {
    vec factors[TILE_VECS];
    UNROLLED(v, vecs) factors[v] = weights_in(step, v, element);
#if defined(__aarch64__)
    add_multiples(rows, vecs, sums, a, k, factors);
#else
    EACH_SUM(r, v) sums[r][v] += a[r][k] * factors[v];
#endif
}

INLINE void widen_floats(enum element element, const struct pass *pass, int64_t vecs, float *out) {
    const int together = element == ELEMENT_BFLOAT16 ? 2 : 1;
    for (int64_t i = 0; i < pass->tap_count * pass->depth * vecs * LANES; i += together * LANES)
        UNROLLED(v, together) store(out + i + v * LANES, weights_in((const float *)pass->panel + i / 2, v, element));
}
