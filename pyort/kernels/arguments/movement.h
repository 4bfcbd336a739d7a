/* The kernels that move elements of any size. */
#pragma once

#include "common.h"

struct copy_arguments {
    const void *x;
    void *out;
    int64_t item_size;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], result_strides[MAX_AXES];
};

/* out[o, i, :] = table[o, indices[i], :]. Fails on an index that is out of bounds. */
struct gather_arguments {
    const void *table, *indices;
    void *out;
    int64_t index_element, outer, length, count, slice_bytes;
};

/* out[i] = start + i * step, in integers of 4 or 8 bytes, which wrap around. */
struct range_arguments {
    void *out;
    int64_t item_size, start, step, count;
};
