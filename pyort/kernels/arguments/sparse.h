/* The kernels for matrices that are mostly empty. */
#pragma once

#include "common.h"

/* The product of `a` [rows, depth] and `b` [depth, columns], without the terms in which `a` is zero. */
struct sparse_product_arguments {
    const float *a, *b;
    float *out;
    int64_t rows, depth, columns;
};

/* Fills `out` [batches, heads, length, total] with 0 for the keys that a query sees, and with -inf for the others.
 * The heads take the layouts in turn. For block r of queries, a layout lists the blocks of keys in its row of `columns`
 * [layouts, listed], from entry r of its row of `row_starts` [layouts, blocks + 1] up to the next. The queries end with
 * their sequence's `key_counts`, unless there are `total` of them. It fails on any of those that is out of range. */
struct block_mask_arguments {
    const int32_t *row_starts, *columns, *key_counts;
    float *out;
    int64_t batches, heads, length, total, layouts, blocks, listed, block_size;
};
