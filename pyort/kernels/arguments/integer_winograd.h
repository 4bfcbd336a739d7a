/* The 3x3 convolution of bytes by Winograd's method. */
#pragma once

#include "matrix.h"

/* Sums come out 64 times too large, so 255 times a filter's weights of one sign must stay below 2^25. */
enum { INTEGER_WINOGRAD_REACH = 131586, INTEGER_WINOGRAD_PASS = 128 };

/* `product` is the direct one, of stride 1 and one group, whose channels fill whole words. It computes an image that is
 * too small for the method. Pairs are (x, y).
 * In its `shortcut`, `direct` is the micro-kernel that finishes sums, and `block_rows` counts tiles. A thread's scratch
 * has SHORTCUT_HEADER words, 36 * (INTEGER_WINOGRAD_PASS / 2 + 1) rows of a panel, and for each of `block_rows` + 1
 * tiles 52 rows of a panel and 36 times `channels` / 2 + 16. */
struct integer_winograd_arguments {
    struct gemm_arguments product;
    int64_t batches, channels, positions[2], x_strides[3];
};
