/* The kernels that resample an axis. */
#pragma once

#include "common.h"

enum resize_transform {
    TRANSFORM_HALF_PIXEL, TRANSFORM_HALF_PIXEL_SYMMETRIC, TRANSFORM_PYTORCH_HALF_PIXEL, TRANSFORM_ALIGN_CORNERS,
    TRANSFORM_ASYMMETRIC, TRANSFORM_TF_HALF_PIXEL_FOR_NN
};

/* ROUNDING_BY_SCALE rounds down to enlarge, and up to shrink. */
enum resize_rounding { ROUNDING_PREFER_FLOOR, ROUNDING_PREFER_CEIL, ROUNDING_FLOOR, ROUNDING_CEIL, ROUNDING_BY_SCALE };

/* Says how an axis of `size` elements is resampled to `count`, at the scale factor * numerator / denominator. `out`
 * gets the indices and `out_weights` their weights, both as [taps, count]. With 1 tap the nearest element is taken, and
 * there are no weights. With 2 the filter is linear, and with 4 it is cubic. Coordinates are float32 unless `size` or
 * `count` is above `longest_in_float32`. Fails if there are outputs and no inputs. */
struct resize_taps_arguments {
    int64_t *out;
    float *out_weights;
    int64_t size, count, taps, transform, rounding, excludes_outside, longest_in_float32, numerator, denominator;
    double factor, coefficient;
};

/* Resamples the middle axis of [outer, length, inner] to `count`, by 2 or 4 taps as `resize_taps` gives them. A result
 * of 8 bits is divided by `scale` and quantized, or if it `truncates`, is rounded towards zero. */
struct interpolate_arguments {
    const float *x, *weights;
    const int64_t *indices;
    void *out;
    int64_t outer, length, inner, count, taps, element, zero_point, truncates;
    double scale;
};
