/* The kernels that read or write a table at given indices. */
#pragma once

#include "operations.h"

/* Pairs each position of a grid with an element of a table. That element lies at the position times `table_strides`,
 * plus the position's own tuple of `depth` indices times `steps`. A negative index counts from the end of its length,
 * and a kernel fails on one that is out of bounds. An index has 4 or 8 bytes. */
struct lookup {
    const void *indices;
    int64_t index_size, depth, tuple_stride;
    int64_t lengths[MAX_AXES], steps[MAX_AXES];
    int64_t sizes[MAX_AXES], index_strides[MAX_AXES], table_strides[MAX_AXES], grid_strides[MAX_AXES];
};

/* Fills the grid `out` from the table. */
struct gather_arguments {
    const void *table;
    void *out;
    int64_t item_size;
    struct lookup lookup;
};

/* Combines the grid `updates` into the table `out`, by OP_COPY, OP_ADD, OP_MUL, OP_MIN or OP_MAX. An element takes its
 * updates in the grid's order. Only OP_COPY takes float16 and truth values. */
struct scatter_arguments {
    const void *updates;
    void *out;
    int64_t item_size, element, operation;
    struct lookup lookup;
};
