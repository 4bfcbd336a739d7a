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

/* How elements rank. `infinity` has the bits of a float's, and is 0 for integers. The two zeros are equal, as are all
 * NaNs. The kernels below work on keys, which are int64 for elements of 8 bytes and int32 for the others. The `length`
 * that they rank must fit a key. */
struct ranking {
    int64_t item_size, is_unsigned, infinity, descends, nan_is_first;
};

/* A list of keys in a kernel's scratch space has room for this many more. */
enum { KEY_SLACK = 128 };

/* For `x` [outer, length, inner], gives the position of the element that ranks first along the middle axis. */
struct find_best_arguments {
    const void *x;
    int64_t *out;
    int64_t outer, length, inner, takes_last;
    struct ranking ranking;
};

/* Gives the `count` elements of each row that rank first, in order, and their positions. The first of equals wins.
 * For each of up to `tasks`, `scratch` has 2 lists of `length` keys and 4 lists of min(length, 4 * count). */
struct top_k_arguments {
    const void *x;
    void *out, *scratch;
    int64_t *out_indices;
    int64_t rows, length, count, tasks;
    struct ranking ranking;
};

/* Finds the distinct rows of `x` [length, width], sorted or else as they first appear. `out` gets three lists with room
 * for `length` each: where each distinct row first appears, which of them each row is, and how often each appears.
 * The number of distinct rows follows those. `scratch` has 8 lists of `length` keys. */
struct unique_arguments {
    const void *x;
    int64_t *out;
    void *scratch;
    int64_t length, width, sorts;
    struct ranking ranking;
};
