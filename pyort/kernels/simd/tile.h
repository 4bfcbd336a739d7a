/* What the kernels that compute a matrix tile by tile share. A tile is up to TILE_ROWS x TILE_VECS vectors. */
#pragma once

#include "expression.h"

typedef vec tile[TILE_ROWS][TILE_VECS];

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
INLINE int64_t next_tile_rows(int64_t left) {
    return left <= TILE_ROWS ? left : left < TILE_ROWS + 4 ? (left + 1) / 2 : TILE_ROWS;
}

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
#else
    return sum + a * b;
#endif
}

/* One step of depth: adds a[r][k] times the row `b` to each row of sums. */
INLINE void add_outer_product(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *b) {
    vec factors[TILE_VECS];
    UNROLLED(v, vecs) factors[v] = load(b + v * LANES);
    EACH_SUM(r, v)
        sums[r][v] = LANES == 8 && rows > 3 ? plus_product(sums[r][v], splat(a[r][k]), factors[v])
                                            : sums[r][v] + a[r][k] * factors[v];
}

/* The same, from `b` in bfloat16. */
INLINE void add_outer_product_of_bfloat16(int rows, int vecs, tile sums, const float *const a[], int64_t k,
                                        const float *b) {
    vec factors[TILE_VECS];
    UNROLLED(pair, vecs / 2) {
        uvec both = (uvec)load(b + pair * LANES);
        factors[2 * pair] = (vec)(both << 16), factors[2 * pair + 1] = (vec)(both & 0xFFFF0000);
    }
    EACH_SUM(r, v) sums[r][v] += a[r][k] * factors[v];
}

/* Vector `v` of one step of a panel. */
INLINE vec weights_in(const float *step, int v, bool is_bfloat16) {
    if (!is_bfloat16) return load(step + v * LANES);
    const uvec both = (uvec)load(step + v / 2 * LANES);
    return (vec)(v % 2 ? both & 0xFFFF0000 : both << 16);
}

/* Two steps of depth, from words that hold two bfloat16. Their products are exact in float32. */
INLINE void add_outer_product_of_twos(int rows, int vecs, bool is_native, tile sums, const float *const a[], int64_t k,
                                      const float *b) {
    uvec factors[TILE_VECS];
    UNROLLED(v, vecs) factors[v] = (uvec)load(b + v * LANES);
    EACH_SUM(r, v) {
        const uvec x = word_at(a[r] + k), y = factors[v];
        if (is_native) {
#if defined(__AVX512F__) /* as assembly, because the rest of this build must run without the instruction */
            __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums[r][v]) : "v"(x), "v"(y));
#endif
        } else {
            sums[r][v] += (vec)(x & 0xFFFF0000) * (vec)(y & 0xFFFF0000);
            sums[r][v] += (vec)(x << 16) * (vec)(y << 16);
        }
    }
}

/* All of the epilogue but its expression, for every `step`th row of the result. */
INLINE void finish_rows_apart(int rows, int vecs, tile sums, const struct epilogue *epilogue, const struct place *place,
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
    store_tile(rows, vecs, sums, place->out, step * place->stride, width);
}

INLINE void finish_tile(int rows, int vecs, tile sums, const struct epilogue *epilogue, const struct place *place) {
    finish_rows_apart(rows, vecs, sums, epilogue, place, 1);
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

/* How a product is shared among threads: a task is one block of rows times one panel. */
struct division {
    int64_t block_rows, blocks, panels;
    bool is_shared;
};

/* A block of `a` stays in the second-level cache while the panels pass by. If the panels fit there too, smaller
 * blocks cost nothing, and keep `a` and the result closer still. */
INLINE struct division divide_product(struct thread_pool *pool, int64_t batches, int64_t rows, int64_t columns,
                                      int64_t row_bytes, int64_t panel_row_bytes) {
    enum { BLOCK_BYTES = 400 << 10, RESIDENT_BYTES = 300 << 10, SMALL_BLOCK_ROWS = 96, LEAST_SHARED_WORK = 1 << 20 };
    struct division division = {.panels = parts_of(columns, TILE_WIDTH)};
    int64_t most_rows = columns * panel_row_bytes <= RESIDENT_BYTES
                            ? SMALL_BLOCK_ROWS
                            : larger(BLOCK_BYTES / row_bytes, 2 * SMALL_BLOCK_ROWS);
    /* Reading a panel takes about as long as using it for three rows. */
    double work = (double)batches * (double)(rows + 3) * (double)whole_vectors(columns) * (double)panel_row_bytes;
    division.is_shared = pool && work >= LEAST_SHARED_WORK;
    int64_t threads = division.is_shared ? pool_size(pool) : 1, blocks = parts_of(rows, most_rows);
    for (; threads > 1 && rows >= (blocks + 1) * TILE_ROWS; blocks++) {
        int64_t tasks = batches * blocks * division.panels;
        bool is_even = blocks * batches % threads == 0 || (tasks % threads == 0 && columns % TILE_WIDTH == 0);
        if (is_even || tasks >= 8 * threads) break;
    }
    division.block_rows = parts_of(parts_of(rows, blocks), TILE_ROWS) * TILE_ROWS;
    division.blocks = parts_of(rows, division.block_rows);
    return division;
}
