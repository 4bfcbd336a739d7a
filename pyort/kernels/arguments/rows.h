/* The kernels that combine the elements along an axis. */
#pragma once

#include "operations.h"

struct softmax_arguments {
    const float *x;
    float *out;
    int64_t rows, width, gives_logarithm;
};

/* Without `centers` it divides by the root mean square. The epilogue has one stage, no residual and no clamp. */
struct normalize_arguments {
    const float *x;
    float *out;
    int64_t rows, width, result_stride, centers;
    double epsilon;
    struct epilogue epilogue;
};

/* Combines the middle axis of [outer, length, inner] by OP_ADD, OP_MIN or OP_MAX, or by OP_SQRT for the Euclidean norm.
 * A `length` of 0 gives 0, or NaN as an average, infinity as a minimum and -infinity as a maximum. */
struct reduce_arguments {
    const float *x;
    float *out;
    int64_t outer, length, inner, operation, averages;
};
