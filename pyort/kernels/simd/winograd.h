/* What the kernels of Winograd's method for three taps share. plan/packing/winograd.py has the weights' factors.
 *
 * A patch of the image is evaluated at the points 0, ±A, ±B and infinity (for size 2: 0, ±1 and infinity), multiplied
 * point by point with the weights, and interpolated. These points lose fewer digits than the usual whole numbers. */
#pragma once

#include "patches.h"

#define A 0.625f
#define B 1.5f

enum { MOST = 6 };

INLINE void evaluate(int size, const vec d[MOST], vec t[MOST]) {
    if (size == 2) {
        t[0] = d[0] - d[2], t[1] = d[2] + d[1], t[2] = d[2] - d[1], t[3] = d[3] - d[1];
        return;
    }
    vec even_a = d[4] - B * B * d[2], odd_a = d[3] - B * B * d[1], even_b = d[4] - A * A * d[2],
        odd_b = d[3] - A * A * d[1];
    t[0] = A * A * B * B * d[0] + (d[4] - (A * A + B * B) * d[2]);
    t[1] = even_a + A * odd_a, t[2] = even_a - A * odd_a, t[3] = even_b + B * odd_b, t[4] = even_b - B * odd_b;
    t[5] = A * A * B * B * d[1] + (d[5] - (A * A + B * B) * d[3]);
}

INLINE void interpolate(int size, const vec m[MOST], vec y[MOST]) {
    vec sum_a = m[1] + m[2], gap_a = m[1] - m[2];
    if (size == 2) {
        y[0] = m[0] + sum_a, y[1] = gap_a + m[3];
        return;
    }
    vec sum_b = m[3] + m[4], gap_b = m[3] - m[4];
    y[0] = m[0] + sum_a + sum_b, y[1] = A * gap_a + B * gap_b, y[2] = A * A * sum_a + B * B * sum_b;
    y[3] = A * A * A * gap_a + (B * B * B * gap_b + m[5]);
}

INLINE void multiply_tile(int rows, int vecs, const float *points, int64_t stride, int64_t depth, const float *panel,
                          const char **ahead, int64_t ahead_step, bool is_first, float *products) {
    const float *a[TILE_ROWS];
    const char *next = *ahead;
    tile sums;
    EACH_SUM(r, v) sums[r][v] = splat(0);
    UNROLLED(r, rows) a[r] = points + r * stride + depth;
    int64_t k = -depth;
    for (; k <= -4; k += 4)
        UNROLLED(turn, 4) {
            if (LANES == 16 || turn % 2 == 0) __builtin_prefetch(next, 0, 2);
            add_outer_product(rows, vecs, sums, a, k + turn, panel);
            panel += vecs * LANES, next += ahead_step;
        }
    for (; k; k++, panel += vecs * LANES) add_outer_product(rows, vecs, sums, a, k, panel);
    *ahead = next;
    if (!is_first) EACH_SUM(r, v) sums[r][v] += load(products + r * TILE_WIDTH + v * LANES);
    store_tile(rows, vecs, sums, products, TILE_WIDTH, vecs * LANES);
}

/* One point of some tiles, which lie `stride` apart, times its matrix in a panel. It fetches what follows that.
 * Interpolation magnifies the rounding of these sums, so they are cut into passes of up to `pass_depth`. */
__attribute__((noinline, unused)) static void multiply_point(const float *points, int64_t tiles, int64_t stride,
                                                             int64_t depth, int64_t pass_depth, const float *matrix,
                                                             int64_t vecs, bool is_first, float *products) {
    const int64_t ahead_step = smaller(parts_of(vecs * LANES * 4, parts_of(tiles, TILE_ROWS)), 64);
    const char *ahead = (const char *)(matrix + depth * vecs * LANES);
    if (depth > pass_depth) pass_depth = (even_part(depth, pass_depth) + 3) & -4;
    for (int64_t k = 0; k < depth; k += pass_depth)
        for (int64_t tile = 0, rows; tile < tiles; tile += rows) {
            rows = next_tile_rows(tiles - tile);
            WITH_CONSTANT_TILE(multiply_tile, rows, vecs, points + tile * stride + k, stride,
                               smaller(depth - k, pass_depth), matrix + k * vecs * LANES, &ahead, ahead_step,
                               is_first && !k, products + tile * TILE_WIDTH);
        }
}
