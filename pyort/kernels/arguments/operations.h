/* The instructions of a fused expression. Other kernels name their arithmetic by the same operations. */
#pragma once

#include "common.h"

/* What an instruction computes from the registers a, b and c and the numbers p and q. Truth values are 0 and 1 in every
 * type. Each step rounds by itself, and an integer wraps around. */
enum operation {
    /* These change the type, as simd/expression/conversions.c says. */
    OP_LOAD /* the operand whose number is a */, OP_CONVERT,
    /* These take every type. The bitwise ones take floats only if those are truth values. */
    OP_COPY, OP_ADD, OP_SUB, OP_MUL, OP_MIN, OP_MAX, OP_ABS, OP_SIGN, OP_AND, OP_OR, OP_XOR,
    OP_EQUAL, OP_UNEQUAL, OP_LESS, OP_LESS_OR_EQUAL, OP_IS_ZERO, OP_IS_NOT_ZERO, OP_WHERE /* a ? b : c */,
    /* These take integers of 32 and 64 bits. An amount that is negative or too large shifts every bit out. */
    OP_SHIFT_LEFT, OP_SHIFT_RIGHT,
    /* These take floats. */
    OP_MUL_ADD /* a * b + c */, OP_AFFINE /* a * p + q */, OP_CLAMP /* a, from p to q */,
    OP_SQRT, OP_FLOOR, OP_CEIL, OP_ROUND, OP_LEAKY /* a < 0 ? a * p : a */, OP_PRELU /* a < 0 ? a * b : a */,
    OP_THRESHOLD /* a > p ? a : 0 */, OP_SOFTSIGN, OP_HARD_SWISH /* a * clamp(a * p + q, 0, 1) */,
    /* These take float32. */
    OP_RELU6_SWISH /* a * clamp(a + 3, 0, 6) / 6 */, OP_DIV_BY_NUMBER /* a / p, for a p from 2^-30 to 2^30 */,
    OP_ROUND_TO_FLOAT16, OP_ROUND_TO_BFLOAT16,
    OP_ROUND_TO_BITS /* to p bits after the point, with q as the least normal number, for an a below 2^100 */,
    OP_QUANTIZE /* round(a) + q, from p to p + 255, and p for NaN */,
    OP_SATURATE /* round(a) + b, from p to q, and p for NaN */, OP_DEQUANTIZE /* (a - q) * p */,
    /* These take floats, int32 and integers of 64 bits. Only the first is cheap, and only for floats. */
    OP_DIV, OP_MOD /* with the sign of b */, OP_REMAINDER /* with the sign of a */,
    OP_POW /* Of integers, it takes only int64. A negative power truncates to 0. */,
    /* These approximate functions of floats. */
    OP_EXP, OP_EXPM1, OP_LOG, OP_LOG1P, OP_SIN, OP_COS, OP_TAN, OP_ASIN, OP_ACOS, OP_ATAN,
    OP_SINH, OP_COSH, OP_TANH, OP_ASINH, OP_ACOSH, OP_ATANH, OP_ERF, OP_SIGMOID, OP_SOFTPLUS, OP_GELU, OP_TANH_GELU,
    OP_SWISH /* a * sigmoid(a * p) */, OP_ELU /* a < 0 ? p * expm1(a * q) : a */,
    /* These take float32. */
    OP_ERF_GELU_DIVIDING /* a * (erf(a / p) + 1), and a factor of 0.5 where q says */,
    OP_ERF_GELU_MULTIPLYING /* the same with a * p */
};

enum halved { HALVED_INPUT, HALVED_GATE, HALVED_PRODUCT };

/* The registers of an expression share this many bytes. Each has 1 / (MAX_REGISTERS - 1) of them or more. */
enum { MAX_REGISTERS = 17, REGISTER_FILE_BYTES = 32768, MOST_REGISTER_BYTES = 4096 };

/* The last instruction, and no other, writes this register. In an epilogue it starts as the producer's result. */
enum { RESULT_REGISTER = 0 };

/* One step of a fused expression. Its `type` is the `enum element` of its registers, and OP_LOAD and OP_CONVERT read
 * an `element`. The target's bytes lie at `place` in the register file. */
struct instruction {
    int32_t operation, type, element, target, a, b, c, place;
    double p, q;
};
