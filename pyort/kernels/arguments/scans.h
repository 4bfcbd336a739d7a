/* The kernel that keeps a running total along an axis. */
#pragma once

#include "operations.h"

/* Accumulates `x` [outer, length, inner] along the middle axis, in order, by OP_ADD or OP_MUL. The elements are floats,
 * whose totals are float64, or integers, which wrap around. They have 4 or 8 bytes. */
struct accumulate_arguments {
    const void *x;
    void *out;
    int64_t item_size, is_float, operation, outer, length, inner, is_exclusive, is_reversed;
};
