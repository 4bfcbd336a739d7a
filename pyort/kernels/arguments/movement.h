/* The kernels that move elements of any size. */
#pragma once

#include "common.h"

struct copy_arguments {
    const void *x;
    void *out;
    int64_t item_size;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], result_strides[MAX_AXES];
};

/* Copies matrices into the contiguous `out`, with zeros wherever column - row is not from `lowest` to `highest`. */
struct band_arguments {
    const void *x;
    void *out;
    int64_t item_size, lowest, highest;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], result_strides[MAX_AXES];
};

/* out[i] = start + i * step, in floats of 4 or 8 bytes, which are computed in float64, or in signed integers of 2 to 8
 * bytes, which wrap around. */
struct progression_arguments {
    const void *start, *step;
    void *out;
    int64_t item_size, is_float, count;
};

/* Writes to out[0] how many such numbers lie before `limit`. Fails on a step of 0, and on a count beyond `most`. */
struct progression_length_arguments {
    const void *start, *limit, *step;
    int64_t *out;
    int64_t item_size, is_float, most;
};
