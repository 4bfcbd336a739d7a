/* The instructions of a fused expression that compute in float32. */
#include "../float16.h"
#include "float_functions.h"
#include "registers.h"

/* For the few arguments that the vector code doesn't cover. */
static __attribute__((noinline)) vec lane_by_lane(enum operation operation, vec a, vec b) {
    for (int i = 0; i < LANES; i++)
        a[i] = operation == OP_SIN   ? sinf(a[i])
               : operation == OP_COS ? cosf(a[i])
               : operation == OP_TAN ? tanf(a[i])
                                     : fmodf(a[i], b[i]);
    return a;
}

INLINE vec of_any_angle(enum operation operation, vec x) {
    const ivec is_small = absolute(x) <= LARGEST_ANGLE;
    const vec angle = choose(is_small, x, splat(0));
    const vec y = operation == OP_TAN ? sine(angle, 0) / sine(angle, 1) : sine(angle, operation == OP_COS);
    return any_lane(~is_small) ? choose(is_small, y, lane_by_lane(operation, x, x)) : y;
}

INLINE vec any_remainder(vec a, vec b) {
    const ivec is_small = (absolute(a) < absolute(b) * 0x1p28f) & (absolute(b) < INFINITY);
    return any_lane(~is_small) ? lane_by_lane(OP_REMAINDER, a, b) : small_remainder(a, b);
}

INLINE vec floored_remainder(vec a, vec b) {
    const vec rest = any_remainder(a, b);
    return choose(rest == 0, with_sign_of(splat(0), b), choose((rest < 0) ^ (b < 0), rest + b, rest));
}

INLINE vec clamped(vec x, float lowest, float highest) { return at_most(at_least(x, splat(lowest)), splat(highest)); }

/* Where the half goes matters for subnormal and huge numbers. */
INLINE vec erf_gelu(vec x, vec scaled, const vec halves[]) {
    return x * halves[HALVED_INPUT] * ((error_function(scaled) + 1) * halves[HALVED_GATE]) * halves[HALVED_PRODUCT];
}

INLINE vec truth(ivec condition) { return (vec)(condition & (ivec)splat(1)); }

#if defined(__aarch64__)
INLINE vec floor_of(vec x) { return vrndmq_f32(x); }
#else
INLINE vec floor_of(vec x) { return rounded(x) - truth(rounded(x) > x); }
#endif

/* To the nearest, and then to even. */
INLINE vec rounded_to_bfloat16(vec x) {
    return choose(x != x, x, (vec)(((uvec)x + 0x7FFF + ((uvec)x >> 16 & 1)) & 0xFFFF0000));
}

#define EACH(expression) EACH_AS(vec, expression)

/* Kept out of line, so that its loops don't crowd the registers of the cheap ones. */
static __attribute__((noinline)) void approximate(const struct instruction *instruction, const struct value *values,
                                                  int64_t width, int64_t rows) {
    TAKE_REGISTERS(4);
    const vec p = splat((float)instruction->p), q = splat((float)instruction->q), zero = splat(0);
    switch (instruction->operation) {
    case OP_MOD: EACH(floored_remainder(a, b));
    case OP_REMAINDER: EACH(any_remainder(a, b));
    case OP_POW: EACH(power(a, b));
    case OP_EXP: EACH(exponential(a));
    case OP_EXPM1: EACH(exponential_less_one(a));
    case OP_LOG: EACH(logarithm(a));
    case OP_LOG1P: EACH(logarithm_of_one_plus(a));
    case OP_SIN: EACH(of_any_angle(OP_SIN, a));
    case OP_COS: EACH(of_any_angle(OP_COS, a));
    case OP_TAN: EACH(of_any_angle(OP_TAN, a));
    case OP_ASIN: EACH(arc_sine(a));
    case OP_ACOS: EACH(arc_cosine(a));
    case OP_ATAN: EACH(arc_tangent(a));
    case OP_SINH: EACH(hyperbolic_sine(a));
    case OP_COSH: EACH(hyperbolic_cosine(a));
    case OP_TANH: EACH(hyperbolic_tangent(a));
    case OP_ASINH: EACH(area_sine(a));
    case OP_ACOSH: EACH(area_cosine(a));
    case OP_ATANH: EACH(area_tangent(a));
    case OP_ERF: EACH(error_function(a));
    case OP_SIGMOID: EACH(sigmoid(a));
    case OP_SOFTPLUS: EACH(softplus(a));
    case OP_GELU: EACH(gelu(a));
    case OP_TANH_GELU: EACH(tanh_gelu(a));
    case OP_SWISH:
        if (instruction->p == 1) { EACH(a * sigmoid(a)); }
        EACH(a * sigmoid(rounded_product(a, p)));
    case OP_ELU: EACH(if_less(a, zero, p * exponential_less_one(rounded_product(a, q)), a));
    case OP_ERF_GELU_DIVIDING:
    case OP_ERF_GELU_MULTIPLYING: {
        const bool divides = instruction->operation == OP_ERF_GELU_DIVIDING;
        vec halves[HALVED_PRODUCT + 1];
        UNROLLED(place, HALVED_PRODUCT + 1) halves[place] = splat(instruction->q == place ? 0.5f : 1);
        EACH(erf_gelu(a, divides ? a / p : rounded_product(a, p), halves));
    }
    }
}

void execute_on_floats(const struct instruction *instruction, const struct value *values, int64_t width, int64_t rows) {
    if (instruction->operation > OP_DIV) return approximate(instruction, values, width, rows);
    TAKE_REGISTERS(4);
    const vec p = splat((float)instruction->p), q = splat((float)instruction->q), zero = splat(0);
    switch (instruction->operation) {
    case OP_COPY: EACH(a);
    case OP_ADD: EACH(a + b);
    case OP_SUB: EACH(a - b);
    case OP_MUL: EACH(a * b);
    case OP_DIV: EACH(a / b);
    case OP_MUL_ADD: EACH(rounded_product(a, b) + c);
    case OP_AFFINE: EACH(rounded_product(a, p) + q);
    case OP_CLAMP: EACH(at_most(at_least(a, p), q));
    case OP_MIN: EACH(minimum(a, b));
    case OP_MAX: EACH(maximum(a, b));
    case OP_EQUAL: EACH(truth(a == b));
    case OP_UNEQUAL: EACH(truth(a != b));
    case OP_LESS: EACH(truth(a < b));
    case OP_LESS_OR_EQUAL: EACH(truth(a <= b));
    case OP_IS_ZERO: EACH(truth(a == 0));
    case OP_IS_NOT_ZERO: EACH(truth(a != 0));
    case OP_AND: EACH((ivec)a & (ivec)b);
    case OP_OR: EACH((ivec)a | (ivec)b);
    case OP_XOR: EACH((ivec)a ^ (ivec)b);
    case OP_WHERE: EACH(choose(a != 0, b, c));
    case OP_ABS: EACH(absolute(a));
    case OP_SIGN: EACH(choose(a == a, truth(a > 0) - truth(a < 0), a));
    case OP_SQRT: EACH(square_root(a));
    case OP_FLOOR: EACH(floor_of(a));
    case OP_CEIL: EACH(-floor_of(-a));
    case OP_ROUND: EACH(rounded(a));
    case OP_ROUND_TO_FLOAT16: EACH(rounded_to_float16(a));
    case OP_ROUND_TO_BFLOAT16: EACH(rounded_to_bfloat16(a));
    case OP_ROUND_TO_BITS: {
        const float spacing = (float)(1 << (23 - (int)instruction->p));
        EACH(rounded_to_spacing(a, spacing, q));
    }
    case OP_LEAKY: EACH(if_less(a, zero, a * p, a));
    case OP_PRELU: EACH(if_less(a, zero, a * b, a));
    case OP_THRESHOLD: EACH((ivec)a & (a > p));
    case OP_SOFTSIGN: EACH(a / (1 + absolute(a)));
    case OP_HARD_SWISH: EACH(a * clamped(rounded_product(a, p) + q, 0, 1));
    case OP_RELU6_SWISH: EACH(quotient(a * clamped(a + 3, 0, 6), splat(6), splat(1.0f / 6)));
    case OP_QUANTIZE: EACH(at_most(at_least(p, rounded(a) + q), p + 255));
    case OP_SATURATE: EACH(at_most(at_least(p, rounded(a) + b), q));
    case OP_DEQUANTIZE: EACH((a - q) * p);
    case OP_DIV_BY_NUMBER: {
        const vec inverse = 1 / p;
        EACH(quotient(a, p, inverse));
    }
    }
}
