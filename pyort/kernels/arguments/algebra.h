/* Linear algebra that the matrix engine doesn't cover. */
#pragma once

#include "common.h"

/* The product of `a` [batches, rows, depth] and `b` [batches, depth, columns], in integers of 4 or 8 bytes, which wrap
 * around. */
struct wide_product_arguments {
    const void *a, *b;
    void *out;
    int64_t item_size, batches, rows, depth, columns, b_batch_stride;
};

/* The determinant of each square matrix of float32 or float64, or if it `inverts`, its inverse. That of a singular
 * matrix is NaN. `scratch` has 2 * size * size doubles for each of the `workers`. */
struct eliminate_arguments {
    const void *x;
    void *out;
    double *scratch;
    int64_t element, count, size, inverts, workers;
};
