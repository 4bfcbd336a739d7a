/* Runs a chain of elementwise operations on a block that stays in the nearest cache. */
#pragma once

#include "vector.h"

/* A register holds this many floats. A block's rows, each rounded up to whole vectors, must fit in it. */
enum { BLOCK_FLOATS = 512 };

#define run_expression IN_THIS_BUILD(run_expression)
#define finish_by_expression IN_THIS_BUILD(finish_by_expression)

/* Computes one block into `result`, whose stride counts floats. `position` may be NULL for the first block.
 * Fails on an integer division by 0. */
bool run_expression(const struct expression *expression, const int64_t position[MAX_AXES], float *result,
                    int64_t result_stride, int64_t width, int64_t rows);

/* Rewrites a part of a matrix, of any size. `result` is the address of the element at (row, column).
 * The expression must be one that can't fail. */
void finish_by_expression(const struct expression *expression, int64_t row, int64_t column, float *result,
                          int64_t result_stride, int64_t width, int64_t rows);

INLINE int64_t whole_vectors(int64_t width) { return (width + LANES - 1) & -LANES; }

INLINE int64_t block_size_of(const struct expression *expression) { return BLOCK_FLOATS >> expression->is_wide; }
