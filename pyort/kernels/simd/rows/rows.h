/* How kernels walk along rows of floats, and share them among threads. */
#pragma once

#include "../../arguments/rows.h"
#include "../vector.h"

/* Sums run in float32 for this many steps at most, and then go on in float64. */
enum { CHAINS = 4, SHORT_SUM = 64, ROW_BLOCK_FLOATS = 2048 };

/* Sets `total` to the sum of `term`, an expression of the vector `x` and its first index `i`, over `count` lanes. */
#define SUM_OVER_ROW(total, row, width, term)                                                  \
    total = 0;                                                                                 \
    for (int64_t start = 0; start < width; start += SHORT_SUM * CHAINS * LANES) {              \
        int64_t at = start, end = smaller(start + SHORT_SUM * CHAINS * LANES, width);          \
        vec sums[CHAINS] = {0};                                                                \
        for (; at + CHAINS * LANES <= end; at += CHAINS * LANES)                               \
            UNROLLED(chain, CHAINS) {                                                          \
                __attribute__((unused)) const int64_t i = at + chain * LANES, count = LANES;   \
                vec x = load(row + i);                                                         \
                sums[chain] += term;                                                           \
            }                                                                                  \
        for (int64_t i = at; i < end; i += LANES) {                                            \
            const int64_t count = smaller(end - i, LANES);                                     \
            vec x = load_part(row + i, count);                                                 \
            sums[0] += choose(lane_numbers() < (int32_t)count, term, splat(0));                \
        }                                                                                      \
        total += total_of((sums[0] + sums[1]) + (sums[2] + sums[3]));                          \
    }

/* Asking whether each vector is whole would cost as much as the arithmetic. This leaves the last one. */
#define MAP_WHOLE_VECTORS(out, row, width, expression)                                         \
    while (i + CHAINS * LANES < width)                                                         \
        UNROLLED(chain, CHAINS) {                                                              \
            __attribute__((unused)) const int64_t count = LANES;                               \
            vec x = load(row + i);                                                             \
            store(out + i, expression), i += LANES;                                            \
        }

#define MAP_ROW(out, row, width, expression)                                                   \
    for (int64_t i = 0; i < width; i += LANES) {                                               \
        MAP_WHOLE_VECTORS(out, row, width, expression)                                         \
        const int64_t count = smaller(width - i, LANES);                                       \
        vec x = load_part(row + i, count);                                                     \
        store_part(out + i, expression, count);                                                \
    }

static inline bool by_rows(struct thread_pool *pool, int64_t rows, int64_t width, int64_t cost,
                           block_function *function, const void *job) {
    if (!width) return true;
    int64_t sizes[MAX_AXES] = {rows, 1, 1, 1, 1, 1};
    return for_each_block(pool, sizes, parts_of(ROW_BLOCK_FLOATS, width), 1, cost * (width + LANES), function, job);
}

/* A short row would leave a vector mostly empty, so LANES of them are transposed, and each gets a lane. A long row is
 * cut into parts, which threads can share. Both depend only on the width, and so do a row's bits. */
enum { LONGEST_SHORT_ROW = 16, LEAST_PART = 16384, MOST_PARTS = 64 };

INLINE bool is_long(int64_t width) { return width >= 2 * LEAST_PART; }
INLINE int64_t part_of_long_row(int64_t width) { return larger(parts_of(width, MOST_PARTS * 64) * 64, LEAST_PART); }

/* Whether threads had better share each long row than take whole ones. */
INLINE bool shares_rows(struct thread_pool *pool, int64_t rows) { return rows < 4 * pool_size(pool); }

/* Column c of up to LANES short rows becomes columns[c]. */
INLINE void load_short_rows(vec columns[LONGEST_SHORT_ROW], const float *x, int64_t rows, int64_t width) {
    for (int64_t c = 0; c < width; c += LANES) load_columns(columns + c, x + c, width, rows, smaller(width - c, LANES));
}

/* The largest of sign * x. It gives NaN if there is one, unless the caller `ignores_nan`. */
INLINE float largest_in(const float *row, int64_t width, float sign, bool ignores_nan) {
    vec largest[CHAINS];
    ivec is_nan = {0};
    UNROLLED(chain, CHAINS) largest[chain] = splat(-INFINITY);
#define TAKE(chain, loaded)                                                                                    \
    {                                                                                                          \
        const vec x = sign * loaded;                                                                           \
        largest[chain] = MAXIMUM_IS_ONE_INSTRUCTION ? maximum(largest[chain], x) : at_least(largest[chain], x); \
        if (!MAXIMUM_IS_ONE_INSTRUCTION && !ignores_nan) is_nan |= x != x;                                     \
    }
    int64_t i = 0;
    for (; i + CHAINS * LANES <= width; i += CHAINS * LANES)
        UNROLLED(chain, CHAINS) TAKE(chain, load(row + i + chain * LANES))
    for (; i < width; i += LANES)
        TAKE(0, (i + LANES <= width ? load(row + i) : load_padded(row + i, width - i, row[i])))
#undef TAKE
#if defined(__aarch64__)
    return vmaxvq_f32(maximum(maximum(largest[0], largest[1]), maximum(largest[2], largest[3])));
#else
    vec all = at_least(at_least(largest[0], largest[1]), at_least(largest[2], largest[3]));
    UNROLLED(round, __builtin_ctz(LANES)) all = at_least(interleaved(all, all, 0), interleaved(all, all, 1));
    return any_lane(is_nan) ? NAN : all[0];
#endif
}
