/* The kernels that select elements by their values. */
#pragma once

#include "common.h"

/* Writes to out[0] how many of the `count` elements are not zero. NaN is not zero, and -0 is. */
struct count_nonzero_arguments {
    const void *x;
    int64_t *out;
    int64_t count, item_size, is_float;
};

/* Lists the indices of the elements that are not zero in `out` [rank, found], whose first row is the outermost axis.
 * If `x` has changed since `found` was counted, the list is cut short or filled up with zeros. */
struct nonzero_arguments {
    const void *x;
    int64_t *out;
    int64_t count, item_size, is_float, rank, found;
    int64_t sizes[MAX_AXES];
};
