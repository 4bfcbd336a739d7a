/* The kernels that slide a window over up to three axes, along contiguous rows or as the transpose of a convolution. */
#pragma once

#include "common.h"

enum { WINDOW_AXES = 3 };

/* Tap t of output o reads the input o * stride + t * dilation - begin. In a transposed window, tap t of input i adds to
 * the output i * stride + t * dilation - begin. Either way, the taps that meet in one output are `tap_step` apart, and
 * their inputs `input_step`. The `tap_stride` is not 0 if each tap has inputs of its own. */
struct window_axis {
    int64_t inputs, outputs, kernel, stride, dilation, begin, tap_step, input_step;
    int64_t x_stride, tap_stride, weight_stride;
};

/* Images whose rows are contiguous. */
struct planes {
    const float *x;
    int64_t batches, channels, batch_stride, channel_stride;
    struct window_axis axes[WINDOW_AXES];
};

/* Takes the maximum under a window, or else the sum, divided by the number of taps that lie from `counted_from` up to
 * `counted_to` if there are any. It works on `block` outputs of a row at a time. `line_size` covers what those read,
 * and two vectors more. Each thread has as much `scratch` as a line, a block and two vectors. */
struct pool_planes_arguments {
    struct planes planes;
    float *out, *scratch;
    int64_t sums, block, line_size, counted_from[WINDOW_AXES], counted_to[WINDOW_AXES];
};

/* Gives the first maximum or NaN under each window, and its place, which is -1 if the window holds only padding. A
 * plane has fewer than 2^31 places. */
struct locate_maxima_arguments {
    struct planes planes;
    float *out;
    int64_t *out_places;
    int64_t place_strides[WINDOW_AXES];
};

/* A convolution, which may be transposed. The `channels` of the planes and the `filters` count those of one group.
 * Unless it is transposed, the stride along rows is 1 or 2. `bias` may be NULL. */
struct filter_planes_arguments {
    struct planes planes;
    const float *weights, *bias;
    float *out;
    int64_t is_transposed, groups, filters, weight_group_stride, weight_channel_stride, weight_filter_stride;
};

/* Adds up the taps of a transposed window, over images whose channels are contiguous within each group. With `weights`,
 * there is one group, and each channel's taps are multiplied by its own. */
struct fold_arguments {
    const float *x, *weights;
    float *out;
    int64_t batches, groups, channels, batch_stride, group_stride, result_stride;
    struct window_axis axes[WINDOW_AXES];
    struct epilogue epilogue;
};

/* Puts x[i] at out[places[i]], the last of several, and zeros elsewhere. Both have equally many `planes`, and it is
 * fastest if each element stays in its own. Fails on a place that is out of bounds. */
struct unpool_arguments {
    const float *x;
    const int64_t *places;
    float *out;
    int64_t planes, plane_size, result_plane_size;
};
