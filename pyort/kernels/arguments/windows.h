/* Depthwise convolutions and pools. */
#pragma once

#include "common.h"

enum window_kind { WINDOW_WEIGHTED, WINDOW_MAXIMUM, WINDOW_AVERAGE };

/* A depthwise convolution or a pool, over images whose channels are contiguous. Pairs are (x, y). `weights` is
 * [taps, channels]. An average divides by the number of taps that lie from `counted_from` up to `counted_to`. */
struct window_arguments {
    const float *x, *weights;
    float *out;
    int64_t kind, batches, channels, result_stride, x_strides[3];
    int64_t inputs[2], positions[2], kernel[2], strides[2], dilations[2], begins[2], counted_from[2], counted_to[2];
    struct epilogue epilogue;
};
