/* Depthwise convolutions and pools. */
#pragma once

#include "common.h"

enum window_kind { WINDOW_WEIGHTED, WINDOW_MAXIMUM, WINDOW_AVERAGE };

/* A depthwise convolution or a pool, over images whose channels are contiguous. Triples are (x, y, z), and
 * `x_strides` are (x, y, batch, z). `weights` is [taps, channels]. An average divides by the number of taps that lie
 * from `counted_from` up to `counted_to`, if there are any. */
struct window_arguments {
    const float *x, *weights;
    float *out;
    int64_t kind, batches, channels, result_stride, x_strides[4];
    int64_t inputs[3], positions[3], kernel[3], strides[3], dilations[3], begins[3], counted_from[3], counted_to[3];
    struct epilogue epilogue;
};
