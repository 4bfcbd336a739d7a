/* The kernel that evaluates a fused expression by itself. */
#pragma once

#include "common.h"

/* Stores a fused expression's result as an `element`. A float32 that is stored in 8 bits saturates, and NaN becomes the
 * lowest. One that is stored as float16 must have been rounded by the expression. Fails on an integer division by 0. */
struct elementwise_arguments {
    void *out;
    int64_t element;
    int64_t sizes[MAX_AXES], result_strides[MAX_AXES];
    struct expression expression;
};
