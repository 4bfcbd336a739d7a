/* The layers of a depthwise separable block, as one call. */
#pragma once

#include "matrix.h"
#include "windows.h"

/* A depthwise `window`, with a product `before` it whose result is its image, or one `after` it whose rows are its
 * result, or both. A product that is not there has no `out`. The kernel sets `window.x` and `after.a` accordingly.
 * Nothing else may read what passes between the three, since only some lines of it may ever be in memory. */
struct separable_arguments {
    struct gemm_arguments before;
    struct window_arguments window;
    struct gemm_arguments after;
};
