/* The kernels of Resize. */
#pragma once

#include "common.h"

enum resize_transform {
    TRANSFORM_HALF_PIXEL, TRANSFORM_HALF_PIXEL_SYMMETRIC, TRANSFORM_PYTORCH_HALF_PIXEL, TRANSFORM_ALIGN_CORNERS,
    TRANSFORM_ASYMMETRIC, TRANSFORM_TF_HALF_PIXEL_FOR_NN, TRANSFORM_TF_CROP_AND_RESIZE
};

/* ROUNDING_BY_SCALE rounds down to enlarge, and up to shrink. */
enum resize_rounding { ROUNDING_PREFER_FLOOR, ROUNDING_PREFER_CEIL, ROUNDING_FLOOR, ROUNDING_CEIL, ROUNDING_BY_SCALE };

/* Gives [3, count]: the `sizes` times the `scales`, and each scale as a numerator and a denominator. Fails on a scale
 * that is not positive, or too extreme for such a ratio. */
struct scale_sizes_arguments {
    const int64_t *sizes;
    const float *scales;
    int64_t *out;
    int64_t count;
};

/* Says how an axis of `size` elements is resampled to `count`, at the scale factor * numerator / denominator. `out`
 * gets the indices and `out_weights` their weights, both as [taps, count]. With a `radius` of 0 the nearest element is
 * taken, and there are no weights. With 1 the filter is linear, and with 2 it is cubic. If it `antialiases`, shrinking
 * stretches the filter. Coordinates are float32 unless `size` or `count` is above `longest_in_float32`.
 * A crop goes from region[0] to region[region_stride], and `out_outside` tells which of its outputs miss the input.
 * Fails if there are outputs and no inputs. */
struct resize_taps_arguments {
    const double *region;
    int32_t *out;
    void *out_weights;
    uint8_t *out_outside;
    int64_t size, count, taps, radius, antialiases, transform, rounding, excludes_outside, longest_in_float32;
    int64_t numerator, denominator, region_stride, has_double_weights;
    double factor, coefficient;
};

/* What `resize_taps` gives for an axis of this `length`. Without `indices`, the axis has one element, which stays. */
struct resampled_axis {
    const int32_t *indices;
    const void *weights;
    int64_t length, count, taps;
};

/* Resamples the middle axes of [outer, down, across, inner], first `down` and then `across`. The `inner` results of one
 * place are contiguous, and the places lie `result_stride` apart. If it goes `by_lanes`, that must be `inner`.
 * `x` has floats, or if `down` has indices, it may have 8 bits. A result of 8 bits is divided by `scale` and quantized,
 * or if it `truncates`, is rounded towards zero. If `x` has doubles, so have the weights and the result, which is
 * contiguous, and `down` has no indices.
 * Each thread has `scratch_size` floats: a row of the input and a vector to spare if `down` has indices, and if it goes
 * `by_lanes` and there are so many rows, a vector for each of those floats. */
struct interpolate_arguments {
    const void *x;
    void *out;
    float *scratch;
    struct resampled_axis down, across;
    int64_t outer, inner, result_stride, by_lanes, scratch_size, x_element, element, zero_point, truncates;
    double scale;
};

/* Takes the nearest slices along the middle axes of [outer, down, across, slice_bytes]. */
struct take_nearest_arguments {
    const void *x;
    void *out;
    struct resampled_axis down, across;
    int64_t outer, slice_bytes;
};
