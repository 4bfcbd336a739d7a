/* Finds the taps of a window that meet in one output, along one axis. */
#pragma once

#include "../arguments/planes.h"
#include "../simd/vector.h"

enum { X, Y, Z };

/* The first tap, the input that it reads, and the number of taps. The others follow by the axis's two steps. */
struct taps {
    int64_t tap, input, count;
};

INLINE int64_t steps_over(int64_t distance, int64_t step) {
    return distance <= 0 ? 0 : step == 1 ? distance : parts_of(distance, step);
}

/* These two don't ask whether the inputs exist. */
INLINE struct taps forward_taps(const struct window_axis *axis, int64_t output) {
    return (struct taps){0, output * axis->stride - axis->begin, axis->kernel};
}

INLINE struct taps transposed_taps(const struct window_axis *axis, int64_t output) {
    const int64_t at = output + axis->begin, stride = axis->stride;
    if (stride == 1) return (struct taps){0, at, axis->kernel};
    int64_t tap = axis->dilation == 1 ? at % stride : 0;
    const int64_t end = smaller(axis->kernel, axis->tap_step);
    while (axis->dilation != 1 && tap < end && (at - tap * axis->dilation) % stride) tap++;
    if (tap >= end) return (struct taps){0, 0, 0};
    return (struct taps){tap, (at - tap * axis->dilation) / stride, parts_of(axis->kernel - tap, axis->tap_step)};
}

/* Keeps the taps whose inputs lie from `from` up to `to`. */
INLINE struct taps taps_between(const struct window_axis *axis, struct taps taps, int64_t from, int64_t to) {
    const int64_t step = axis->input_step, pace = step > 0 ? step : -step;
    const int64_t start = step > 0 ? taps.input - from : to - 1 - taps.input;
    const int64_t skipped = steps_over(-start, pace), end = smaller(steps_over(to - from - start, pace), taps.count);
    if (end <= skipped) return (struct taps){0, 0, 0};
    return (struct taps){taps.tap + skipped * axis->tap_step, taps.input + skipped * step, end - skipped};
}

/* The taps of an output that read an input, as steps through memory. */
struct walk {
    int64_t count, x_offset, x_step, weight_offset, weight_step;
};

INLINE struct walk walk_of(const struct window_axis *axis, int64_t output, bool is_transposed) {
    const struct taps all = is_transposed ? transposed_taps(axis, output) : forward_taps(axis, output);
    const struct taps taps = taps_between(axis, all, 0, axis->inputs);
    return (struct walk){taps.count, taps.input * axis->x_stride + taps.tap * axis->tap_stride,
                         axis->input_step * axis->x_stride + axis->tap_step * axis->tap_stride,
                         taps.tap * axis->weight_stride, axis->tap_step * axis->weight_stride};
}
