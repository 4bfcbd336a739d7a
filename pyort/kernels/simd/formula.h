/* Runs a chain of elementwise operations on a block that stays in the nearest cache. */
#pragma once

#include "vector.h"

/* A block's rows, each rounded up to whole vectors, hold at most this many floats. */
enum { BLOCK_FLOATS = 512 };

#define run_formula IN_THIS_BUILD(run_formula)
#define finish_by_formula IN_THIS_BUILD(finish_by_formula)

void run_formula(const struct formula *formula, const int64_t position[MAX_AXES], float *result, int64_t result_stride,
                 int64_t width, int64_t rows);

/* Rewrites a part of a matrix, of any size. `result` is the address of the element at (row, column). */
void finish_by_formula(const struct formula *formula, int64_t row, int64_t column, float *result,
                       int64_t result_stride, int64_t width, int64_t rows);

INLINE int64_t whole_vectors(int64_t width) { return (width + LANES - 1) & -LANES; }
