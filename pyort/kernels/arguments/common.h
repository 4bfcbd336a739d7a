/* What the kernels' arguments are made of. Each other file in this folder declares one family of kernels. cffi reads
 * them all without their directives, and every `struct NAME_arguments` declares the kernel NAME.
 *
 * Each field of an argument is 8 bytes, so that replay can patch any of them as a word. Sizes and strides count
 * elements, and list the innermost axis first. A kernel writes only through fields named `out*` and `scratch`.
 *
 * The order in which a kernel adds may follow from its arguments, and never from how threads share the work. With
 * `batch_invariant`, it doesn't follow from the number of rows either. */
#pragma once

#include <stdint.h>

enum { MAX_AXES = 6, MAX_OPERANDS = 8, ROW_AXES = 4 };

enum element {
    ELEMENT_FLOAT32, ELEMENT_FLOAT64, ELEMENT_FLOAT16, ELEMENT_BOOL,
    ELEMENT_INT8, ELEMENT_INT16, ELEMENT_INT32, ELEMENT_INT64,
    ELEMENT_UINT8, ELEMENT_UINT16, ELEMENT_UINT32, ELEMENT_UINT64, ELEMENT_BFLOAT16
};

struct operand {
    const void *data;
    int64_t strides[MAX_AXES];
};

/* A fused expression, whose instructions operations.h describes. Each register has room for `block_size` elements. */
struct expression {
    const struct instruction *instructions;
    int64_t instruction_count, operand_count, block_size;
    struct operand operands[MAX_OPERANDS];
};

/* value * scale + bias, with two roundings. Each has one number for each column, or is NULL. */
struct stage {
    const float *scale, *bias;
};

enum { MAX_STAGES = 3 };

/* Finishes a matrix while it is in registers: by each stage in turn, and then clamp(value + residual), where `residual`
 * may be NULL. Then the fused expression, if it has instructions, rewrites the result while that is in the nearest
 * cache. The result is float32, except that some products store another `element`. To 8 bits they round it, add
 * `zero_point` and saturate. */
struct epilogue {
    struct stage stages[MAX_STAGES];
    int64_t stage_count;
    const float *residual;
    int64_t residual_stride, clamps, element, zero_point;
    double lowest, highest;
    struct expression expression;
};
