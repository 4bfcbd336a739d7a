/* The kernel that evaluates a fused expression by itself. */
#pragma once

#include "operations.h"

/* Stores a fused expression's result in the type of its last instruction. `cost` is an element's work, as a multiple of
 * copying a float. Fails on an integer division by 0. */
struct elementwise_arguments {
    void *out;
    int64_t cost, sizes[MAX_AXES], result_strides[MAX_AXES];
    struct expression expression;
};
