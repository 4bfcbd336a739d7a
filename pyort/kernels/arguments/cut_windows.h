/* The kernels whose windows are cut short where the data says: at the start of a sequence, or by a mask. */
#pragma once

#include "common.h"

/* A causal depthwise convolution of `x` [tokens, channels] by `weights` [taps, channels]. `bias` may be NULL. The
 * sequences lie between the `bounds`, and it fails unless those rise from 0 to `tokens`. Each sequence follows its rows
 * of `past` [sequences, (taps - 1) * dilation, channels], and `out_present` gets those for the next call.
 * `out_updates` [sequences, capacity, channels] gets the first `capture_counts` tokens of each, and then zeros. */
struct convolve_sequences_arguments {
    const float *x, *weights, *bias, *past;
    const int32_t *bounds, *capture_counts;
    float *out, *out_present, *out_updates;
    int64_t tokens, sequences, channels, taps, dilation, capacity;
};

enum { MASKED_POOL_AXES = 3 };

/* The maximum under each window of each plane, which ignores NaN and is at least the lowest float. A zero in the mask
 * ends its row of a window, unless it is a plane's first element and that `always_counts`. Plane p has the mask from
 * element p * area % mask_planes on. */
struct masked_maxima_arguments {
    const float *x;
    const int32_t *mask;
    float *out;
    int64_t planes, mask_planes, always_counts;
    int64_t inputs[MASKED_POOL_AXES], positions[MASKED_POOL_AXES], kernel[MASKED_POOL_AXES];
    int64_t strides[MASKED_POOL_AXES], begins[MASKED_POOL_AXES];
};
