/* Runs a chain of elementwise operations on a block that stays in the nearest cache. */
#pragma once

#include "vector.h"

/* A producer hands its result to an expression in parts of about this size. */
enum { BLOCK_FLOATS = 512 };

#define finish_by_expression IN_THIS_BUILD(finish_by_expression)

/* Rewrites a part of a matrix, of any size. `result` is the address of the element at (row, column).
 * The expression must be one that can't fail. */
void finish_by_expression(const struct expression *expression, int64_t row, int64_t column, float *result,
                          int64_t result_stride, int64_t width, int64_t rows);

INLINE int64_t whole_vectors(int64_t width) { return (width + LANES - 1) & -LANES; }
