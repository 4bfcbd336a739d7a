/* What the kernels over a sliding window share. */
#pragma once

#include "../arguments/windows.h"
#include "tile.h"

#define slide_along_rows IN_THIS_BUILD(slide_along_rows)
#define slide_along_line IN_THIS_BUILD(slide_along_line)
#define slides_along_rows IN_THIS_BUILD(slides_along_rows)

enum { X, Y, Z };

struct taps {
    int64_t first, end;
};

/* The taps of a position that lie from `from` up to `to` on an axis of the image. */
INLINE struct taps taps_within(const struct window_arguments *job, int axis, int64_t position, int64_t from,
                               int64_t to) {
    const int64_t start = position * job->strides[axis] - job->begins[axis], dilation = job->dilations[axis];
    int64_t before = larger(from - start, 0), room = larger(to - start, 0);
    if (dilation != 1) before = parts_of(before, dilation), room = parts_of(room, dilation);
    return (struct taps){before, smaller(room, job->kernel[axis])};
}

/* Whether the window is a depthwise convolution of a usual width and stride, which the next two functions compute. */
bool slides_along_rows(const struct window_arguments *job);
bool slide_along_rows(const struct window_arguments *job, struct thread_pool *pool);

/* Computes one line of the result. Unless `ring_lines` is 0, the image holds its line y at y % ring_lines. */
void slide_along_line(const struct window_arguments *job, int64_t ring_lines, int64_t batch, int64_t y);
