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

enum { MAX_AXES = 6, MAX_OPERANDS = 8, MAX_REGISTERS = 17, ROW_AXES = 4 };

enum element {
    ELEMENT_FLOAT32, ELEMENT_FLOAT64, ELEMENT_FLOAT16, ELEMENT_BOOL,
    ELEMENT_INT8, ELEMENT_INT16, ELEMENT_INT32, ELEMENT_INT64,
    ELEMENT_UINT8, ELEMENT_UINT16, ELEMENT_UINT32, ELEMENT_UINT64, ELEMENT_BFLOAT16
};

/* What an instruction computes from the registers a, b and c and the numbers p and q. Truth values are 0 and 1 in every
 * type. Each step rounds by itself. */
enum operation {
    /* These change the type. A float that int64 can't hold becomes the lowest int64, as on x86. */
    OP_LOAD /* the operand whose number is a */, OP_CONVERT,
    /* These take every type. The bitwise ones take floats only if those are truth values. */
    OP_COPY, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MIN, OP_MAX, OP_ABS, OP_AND, OP_OR, OP_XOR,
    OP_EQUAL, OP_UNEQUAL, OP_LESS, OP_LESS_OR_EQUAL, OP_IS_ZERO, OP_IS_NOT_ZERO, OP_WHERE /* a ? b : c */,
    /* These take int64. */
    OP_MOD /* with the sign of b */, OP_REMAINDER /* with the sign of a */,
    OP_FIT_INT32 /* a, or the lowest int32 if int32 can't hold a */,
    /* These take float32 and float64. */
    OP_SQRT, OP_FLOOR, OP_CEIL, OP_ROUND,
    /* The rest take float32. */
    OP_AFFINE /* a * p + q */, OP_CLAMP /* a, from p to q */, OP_POW, OP_EXP, OP_LOG, OP_SIN, OP_COS, OP_ERF, OP_TANH,
    OP_SIGMOID, OP_SOFTPLUS, OP_GELU, OP_LEAKY /* a < 0 ? a * p : a */, OP_SWISH /* a * sigmoid(a * p) */,
    OP_HARD_SWISH /* a * clamp(a * p + q, 0, 1) */, OP_RELU6_SWISH /* a * clamp(a + 3, 0, 6) / 6 */,
    OP_DIV_BY_NUMBER /* a / p, for a p from 2^-30 to 2^30 */, OP_ROUND_TO_FLOAT16,
    OP_QUANTIZE /* round(a) + q, from p to p + 255, and p for NaN */, OP_DEQUANTIZE /* (a - q) * p */,
    OP_ERF_GELU_DIVIDING /* a * (erf(a / p) + 1), and a factor of 0.5 where q says */,
    OP_ERF_GELU_MULTIPLYING /* the same with a * p */
};

enum halved { HALVED_INPUT, HALVED_GATE, HALVED_PRODUCT };

/* One step of a fused expression. Its `type` is that of its registers: ELEMENT_FLOAT32, ELEMENT_FLOAT64 or
 * ELEMENT_INT64. OP_LOAD and OP_CONVERT read an `element`. The other operations in int64 work on integers of the type
 * `element`, and wrap around as that does. */
struct instruction {
    int32_t operation, type, element, target, a, b, c;
    float p, q;
};

/* The last instruction, and no other, writes this register. In an epilogue it starts as the producer's result. */
enum { RESULT_REGISTER = 0 };

struct operand {
    const void *data;
    int64_t strides[MAX_AXES];
};

/* A fused expression. It `is_wide` if any of its instructions has a type of 64 bits. */
struct expression {
    const struct instruction *instructions;
    int64_t instruction_count, operand_count, is_wide;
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
