/* The matrix engine, and the kernels that lay its operands out. */
#pragma once

#include "common.h"

/* Lays out matrices [depth, columns] for `gemm`: panels of the tile's width, the last one only as wide as it must be.
 * `x` holds floats of the type `x_element`, and the panels get them as `element`, which must hold them exactly. Other
 * words of 32 bits pass as float32. In bfloat16 the columns fill pairs of vectors, and a word holds a lane of both.
 * `out_finite` may be NULL. It is set to 0 if an element is infinite or NaN, and is of no use for doubles. */
struct pack_arguments {
    const void *x;
    void *out;
    int32_t *out_finite;
    int64_t x_element, element, batches, depth, columns, batch_stride, depth_stride, column_stride;
};

enum { SCHEDULE_LISTS = 3 };

/* Lays out matrices of bytes [runs * depth, columns] for `gemm`, each XORed with `flips` to make it signed, and sums
 * their columns. Each run is filled up with zeros to whole steps, and a step keeps `step_depth` bytes of a column
 * together. That is 4 or 8.
 * `out_schedules` may be NULL. matrix/schedule.h describes them. With them, `out_reach` may be given, and is raised to
 * the most that the weights of one sign add up to in a column. */
struct integer_pack_arguments {
    const uint8_t *x;
    int8_t *out;
    int32_t *out_sums, *out_schedules, *out_reach;
    int64_t batches, runs, depth, columns, batch_stride, depth_stride, column_stride, flips, step_depth;
};

/* Writes a word in which the bits ELEMENT_FLOAT16 and ELEMENT_BFLOAT16 tell whether that type holds all the floats. */
struct exact_halves_arguments {
    const float *x;
    int64_t *out;
    int64_t count;
};

/* Rounds floats to bfloat16, to the nearest and then to even. */
struct narrow_arguments {
    const float *x;
    uint16_t *out;
    int64_t count;
};

/* What a product of bytes takes. It is the exact product of (a - a_zero) and (weights - weight_zeros), plus `bias`.
 * `a` is unsigned, and may be read to the end of each run's last step. Any but `column_sums` may be NULL.
 * With `weight_zeros`, `scratch` has a number for each row of each batch. */
struct integer_factors {
    const uint8_t *a_zero;
    const int32_t *column_sums, *schedules, *weight_zeros, *bias;
    int32_t *scratch;
};

enum { LEAST_BLOCK_DEPTH = 16 };

/* Weights that are (codes - zeros) * scales, where each block of `depth` has a row of both, in whole panels. A word of
 * a column holds codes of 2, 4 or 8 `bits`, the lowest first. Without `zeros`, they are half of the codes' range.
 * With a `code_book`, a weight is its entry times the scale, and the high half of a byte comes first. */
struct weight_blocks {
    const float *scales, *zeros, *code_book;
    int64_t depth, bits;
};

/* What a product with a shortcut takes. `direct` is the micro-kernel for the panels, which computes what doesn't suit.
 * Each thread has `scratch_size` floats: SHORTCUT_HEADER, and then its copy of `block_rows` rows. Rows are cut into
 * blocks for `threads`, however many take part.
 * A paired product copies 4 more rows, each rounded up to 16 floats. For a product by spans, `survey` has the lowest
 * and the highest weight, counting 0. With the depth rounded up to 64 bytes, its copy starts with that much, and a
 * row takes SPAN_ROW_LINES times that and SPAN_ROW_SLACK. */
struct shortcut_inputs {
    const float *survey;
    float *scratch;
    int64_t direct, block_rows, scratch_size, threads;
};

enum { PAIRED_LEAST_ROWS = 20, PAIRED_MOST_ROWS = 256, SHORTCUT_HEADER = 1024, MOST_INTEGER_TAPS = 1024 };
/* A product that goes line by line reads all its weights in each step, so they must stay in the second-level cache. */
enum { MOST_JOINED_WEIGHTS = 40 << 10 };
enum { MOST_SPANNED_DEPTH = 16384, SPAN_ROW_LINES = 4, SPAN_ROW_SLACK = 64 };

/* A matrix product, or a convolution: a row of `a` is a run of `depth` elements at each of its taps. The number of the
 * `micro_kernel` decides the types and the panels' layout, and 0 stands for float32.
 * Batch b gives the rows from b * batch_rows and the columns from b * batch_columns. It has the b-th matrix from
 * `first_matrix` on, or if `matrices` is not 0, matrix b / matrix_repeats % matrices.
 * If it `goes_backwards`, each thread starts with the panels that it would otherwise use last.
 * A product that `may_skip_zeros` has float32 rows and results, and finite weights that `pack` has laid out. */
struct gemm_arguments {
    const void *a, *panels;
    void *out;
    int64_t micro_kernel, rows, columns, depth, result_stride;
    int64_t row_sizes[ROW_AXES], row_strides[ROW_AXES], tap_counts[2], tap_strides[2];
    int64_t batches, a_batch_stride, batch_rows, batch_columns, first_matrix, matrices, matrix_repeats;
    int64_t goes_backwards, batch_invariant, may_skip_zeros;
    struct integer_factors integers;
    struct weight_blocks blocks;
    struct shortcut_inputs shortcut;
    struct epilogue epilogue;
};

/* A block's `sum` is that of its steps, and `start` takes half of the codes' range off their products. */
struct rounded_block {
    int32_t start;
    float scale, sum;
};

/* Rounds each block of each row to 127 steps either side of 0, for a product with codes of so many `bits`. A row of
 * `out` has `depth` bytes, and then a `rounded_block` for each block. Within the depth that a word of codes covers, the
 * steps go by their codes' place in a byte, and then by byte. */
struct round_blocks_arguments {
    const float *x;
    int8_t *out;
    int64_t rows, depth, block_depth, bits;
};

/* What a paired product must know of packed panels: the columns' units and then their extra terms, each in whole
 * panels, then the size of most weights, and last the least ratio of a row's 1-norm to its 2-norm that suits them. A
 * column of zeros has the unit 0, and an unsuited panel starts with NaN. */
struct survey_arguments {
    const float *panels;
    float *out;
    int64_t depth, columns, element;
};

/* Sends each token to the `count` experts with its highest logits, the first of equal ones. The choices are sorted by
 * expert: `out_starts` has where each expert's begin, and then their number, and `out_tokens` has their tokens.
 * `out_places` [tokens, count] has where each went. `out_shares` are their `shares`, which may be scaled to a sum of 1.
 * `scratch` has tokens * count + experts numbers. Fails on NaN. */
struct route_arguments {
    const float *logits, *shares;
    int64_t *out_starts, *out_tokens, *out_places, *scratch;
    float *out_shares;
    int64_t tokens, experts, count, normalizes;
};

/* Repeats a product for each expert: with its rows, from starts[e] up to starts[e + 1], and with the weights and
 * the bias that follow those of the one before. */
struct experts_gemm_arguments {
    struct gemm_arguments product;
    const int64_t *starts;
    int64_t experts;
};
