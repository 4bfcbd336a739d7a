/* The kernels that combine the elements along an axis. */
#pragma once

#include "operations.h"

/* Works along the middle axis of [outer, length, inner]. */
struct softmax_arguments {
    const float *x;
    float *out;
    int64_t outer, length, inner, gives_logarithm;
};

/* Without `centers` it divides by the root mean square. The epilogue has one stage, no residual and no clamp.
 * `out_means` and `out_inverses` may be NULL. They get each row's mean, and the inverse of what it is divided by. */
struct normalize_arguments {
    const float *x;
    float *out, *out_means, *out_inverses;
    int64_t rows, width, result_stride, centers;
    double epsilon;
    struct epilogue epilogue;
};

/* Combines the middle axis of [outer, length, inner] by OP_ADD, OP_MUL, OP_MIN or OP_MAX, or by OP_SQRT for the root of
 * the sum of squares, which takes only floats. Elements of 8 bits take only OP_MIN and OP_MAX, and those of 16 nothing.
 * If it `averages`, it divides the sum by `count`. A mean of integers is exact, and then truncated.
 * A `length` of 0 gives the operation's identity, and as a mean of floats NaN. */
struct reduce_arguments {
    const void *x;
    void *out;
    int64_t element, outer, length, inner, operation, averages, count;
};

enum loss_reduction { LOSS_OF_EACH, LOSS_SUM, LOSS_MEAN };

/* The negated score of each label's class, from `scores` [batch, classes, places], times that class's weight. `weights`
 * may be NULL. If it `ignores`, the label `ignored` counts for nothing. Fails on any other label that is no class. */
struct likelihood_loss_arguments {
    const float *scores, *weights;
    const int64_t *labels;
    float *out;
    int64_t batch, classes, places, ignores, ignored, reduction;
};
