/* Products that take an operand as it lies, where copying it first would not pay. */
#pragma once

#include "matrix.h"

/* A float32 convolution that leaves out the taps in its padding. The product's `a` is the image without padding, its
 * `depth` the channels, and its `tap_counts` the kernel. Pairs are (x, y), and `x_strides` are (x, y, batch). */
struct clipped_convolution_arguments {
    struct gemm_arguments product;
    int64_t inputs[2], positions[2], strides[2], dilations[2], begins[2], x_strides[3];
};

enum { MOST_UNPACKED_ROWS = 8 };

/* A float32 product of a few rows, whose `panels` are not packed. They are matrices [batches, depth, columns] with
 * these strides, of which one of the last two is 1. */
struct unpacked_gemm_arguments {
    struct gemm_arguments product;
    int64_t batch_stride, depth_stride, column_stride;
};
