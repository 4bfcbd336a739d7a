/* What the kernels that compute a matrix tile by tile share. A tile is up to TILE_ROWS x TILE_VECS vectors. */
#pragma once

#include "expression.h"

typedef vec tile[TILE_ROWS][TILE_VECS];
typedef uvec integer_tile[TILE_ROWS][TILE_VECS];

/* Calls function(rows, vecs, ...) with both as constants, so that each size gets its own unrolled loop. */
#define WITH_CONSTANT_VECS(function, rows, vecs, ...)                            \
    ((vecs) == TILE_VECS ? function(rows, TILE_VECS, __VA_ARGS__)                \
     : TILE_VECS == 2 || (vecs) == 1 ? function(rows, 1, __VA_ARGS__)            \
     : (vecs) == 2       ? function(rows, 2, __VA_ARGS__)                        \
                         : function(rows, TILE_VECS - 1, __VA_ARGS__))
#define WITH_CONSTANT_TILE(function, rows, vecs, ...)                            \
    ((rows) == 6   ? WITH_CONSTANT_VECS(function, 6, vecs, __VA_ARGS__)          \
     : (rows) == 5 ? WITH_CONSTANT_VECS(function, 5, vecs, __VA_ARGS__)          \
     : (rows) == 4 ? WITH_CONSTANT_VECS(function, 4, vecs, __VA_ARGS__)          \
     : (rows) == 3 ? WITH_CONSTANT_VECS(function, 3, vecs, __VA_ARGS__)          \
     : (rows) == 2 ? WITH_CONSTANT_VECS(function, 2, vecs, __VA_ARGS__)          \
                   : WITH_CONSTANT_VECS(function, 1, vecs, __VA_ARGS__))

#define EACH_SUM(r, v) UNROLLED(r, rows) UNROLLED(v, vecs)

/* Where a tile goes. `out` is the address of the element at (row, column). */
struct place {
    float *out;
    int64_t stride, row, column, width;
};

/* A tile of fewer than 4 rows can't keep the multipliers busy, so the last two share what is left. */
INLINE int64_t next_rows(int64_t left, int64_t most) {
    return left <= most ? left : left < most + 4 && left < 2 * most ? (left + 1) / 2 : most;
}

INLINE int64_t next_tile_rows(int64_t left) { return next_rows(left, TILE_ROWS); }

/* Vector `v` of a tile's row, of which only the last may be partial. */
INLINE vec load_in_row(const void *row, int v, int vecs, int64_t width) {
    const float *source = (const float *)row + v * LANES;
    return v < vecs - 1 ? load(source) : load_part(source, width - v * LANES);
}

INLINE void store_tile(int rows, int vecs, tile sums, float *out, int64_t stride, int64_t width) {
    EACH_SUM(r, v) {
        float *target = out + r * stride + v * LANES;
        v < vecs - 1 ? store(target, sums[r][v]) : store_part(target, sums[r][v], width - v * LANES);
    }
}

/* A tile leaves no register to spare. Left to itself, the compiler reorders these and moves the sums about. */
INLINE vec plus_product(vec sum, vec a, vec b) {
#if defined(__AVX2__)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(__aarch64__)
    __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

#if defined(__aarch64__)
/* Adds a[r][k] times the factors to each row of sums. Each is loaded a row early, for cores that run in order. */
INLINE void add_multiples(int rows, int vecs, tile sums, const float *const a[], int64_t k, const vec factors[]) {
    float next = a[0][k];
    UNROLLED(r, rows) {
        const float x = next;
        if (r + 1 < rows) next = a[r + 1][k];
        UNROLLED(v, vecs) __asm__ volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sums[r][v]) : "w"(factors[v]), "w"(x));
    }
}
#endif

/* One step of depth: adds a[r][k] times the row `b` to each row of sums. */
INLINE void add_outer_product(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *b) {
    vec factors[TILE_VECS];
    UNROLLED(v, vecs) factors[v] = load(b + v * LANES);
#if defined(__aarch64__)
    add_multiples(rows, vecs, sums, a, k, factors);
#else
    EACH_SUM(r, v)
        sums[r][v] = LANES == 8 && rows > 3 ? plus_product(sums[r][v], splat(a[r][k]), factors[v])
                                            : sums[r][v] + a[r][k] * factors[v];
#endif
}

/* Applies the epilogue's stages, residual and clamp, to a tile that has every `step`th row of the result. */
INLINE void apply_stages(int rows, int vecs, tile sums, const struct epilogue *epilogue, const struct place *place,
                         int64_t step) {
    const int64_t width = place->width, column = place->column;
    for (const struct stage *stage = epilogue->stages; stage < epilogue->stages + epilogue->stage_count; stage++) {
        if (stage->scale)
            UNROLLED(v, vecs) {
                const vec scale = load_in_row(stage->scale + column, v, vecs, width);
                UNROLLED(r, rows) sums[r][v] = rounded_product(sums[r][v], scale);
            }
        if (stage->bias)
            UNROLLED(v, vecs) {
                const vec bias = load_in_row(stage->bias + column, v, vecs, width);
                UNROLLED(r, rows) sums[r][v] += bias;
            }
    }
    if (epilogue->residual) {
        const float *residual = epilogue->residual + place->row * epilogue->residual_stride + column;
        EACH_SUM(r, v) sums[r][v] += load_in_row(residual + r * step * epilogue->residual_stride, v, vecs, width);
    }
    if (epilogue->clamps) {
        vec lowest = splat((float)epilogue->lowest), highest = splat((float)epilogue->highest);
        EACH_SUM(r, v) sums[r][v] = at_most(at_least(sums[r][v], lowest), highest);
    }
}

/* Stores the tile after all of the epilogue but its expression. */
INLINE void finish_rows_apart(int rows, int vecs, tile sums, const struct epilogue *epilogue, const struct place *place,
                              int64_t step) {
    apply_stages(rows, vecs, sums, epilogue, place, step);
    store_tile(rows, vecs, sums, place->out, step * place->stride, place->width);
}

INLINE void finish_tile(int rows, int vecs, tile sums, const struct epilogue *epilogue, const struct place *place) {
    finish_rows_apart(rows, vecs, sums, epilogue, place, 1);
}

/* An epilogue of at most one stage, read once for many tiles. */
struct plain_epilogue {
    const float *scale, *bias, *residual;
    int64_t residual_stride;
    float lowest, highest;
    bool clamps;
};

INLINE bool is_plain(const struct epilogue *epilogue) { return epilogue->stage_count <= 1; }

INLINE struct plain_epilogue plain_epilogue_of(const struct epilogue *epilogue) {
    const struct stage stage = epilogue->stage_count ? epilogue->stages[0] : (struct stage){0};
    return (struct plain_epilogue){stage.scale, stage.bias, epilogue->residual, epilogue->residual_stride,
                                   (float)epilogue->lowest, (float)epilogue->highest, epilogue->clamps};
}

/* `finish_tile` for whole vectors. */
INLINE void finish_plainly(int rows, int vecs, vec sums[][TILE_VECS], const struct plain_epilogue *plain,
                           const struct place *place) {
    if (plain->scale)
        UNROLLED(v, vecs) {
            const vec scale = load(plain->scale + place->column + v * LANES);
            UNROLLED(r, rows) sums[r][v] = rounded_product(sums[r][v], scale);
        }
    if (plain->bias)
        UNROLLED(v, vecs) {
            const vec bias = load(plain->bias + place->column + v * LANES);
            UNROLLED(r, rows) sums[r][v] += bias;
        }
    if (plain->residual) {
        const float *residual = plain->residual + place->row * plain->residual_stride + place->column;
        EACH_SUM(r, v) sums[r][v] += load(residual + r * plain->residual_stride + v * LANES);
    }
    if (plain->clamps) {
        const vec lowest = splat(plain->lowest), highest = splat(plain->highest);
        EACH_SUM(r, v) sums[r][v] = at_most(at_least(sums[r][v], lowest), highest);
    }
    float *out = place->out;
    UNROLLED(r, rows) {
        UNROLLED(v, vecs) store(out + v * LANES, sums[r][v]);
        out += place->stride;
        __asm__("" : "+r"(out)); /* or else each row's offset is kept in memory */
    }
}

/* Moves down past a finished tile. Narrow tiles wait, in `waiting` rows, until the expression has a block's worth. */
INLINE void pass_tile(struct place *place, int64_t rows, const struct expression *expression, int64_t *waiting,
                      bool is_last) {
    place->row += rows;
    place->out += rows * place->stride;
    *waiting += rows;
    if (expression && expression->instruction_count &&
        (is_last || (*waiting + TILE_ROWS) * place->width > BLOCK_FLOATS)) {
        finish_by_expression(expression, place->row - *waiting, place->column, place->out - *waiting * place->stride,
                             place->stride, place->width, *waiting);
        *waiting = 0;
    }
}
