/* The kernels of signal processing. */
#pragma once

#include "common.h"

/* A length with a larger prime factor is transformed by way of a power of two, which is below four times as large. */
enum { LARGEST_RADIX = 61 };

/* Fourier transforms of `length` points of float32 or float64, one for each index of `sizes`.
 * A signal has `given` samples, `x_step` apart, and then zeros. Each has `x_parts` numbers, and is multiplied by the
 * `window` if that is not NULL. If the signal `is_half`, its conjugates follow it, and the result is real. The first
 * `kept` results are stored `result_step` apart.
 * `room` is at least the length that is transformed, and `capacity` at least that. `scratch` has 6 * room numbers, and
 * then 4 * capacity for each of the `workers`. */
struct fourier_arguments {
    const void *x, *window;
    void *out, *scratch;
    int64_t element, length, given, kept, x_parts, x_step, result_step, is_inverse, is_half;
    int64_t sizes[2], x_strides[2], result_strides[2], room, capacity, workers;
};

/* Triangular filters [bins, bands] for a spectrum of `points` - 1 samples. Fails unless the edges rise within it. */
struct mel_filters_arguments {
    const double *sample_rate, *lower_edge, *upper_edge;
    float *out;
    int64_t bins, bands, points;
};

/* The cheapest path through `costs`, from corner to corner. It fills the end of both rows of `out`, which have room for
 * height + width, and `out_count` gets its length. `scratch` has 2 * (width + 1) floats, and a byte for each cost. */
struct time_warp_arguments {
    const float *costs;
    int32_t *out;
    int64_t *out_count;
    void *scratch;
    int64_t height, width;
};
