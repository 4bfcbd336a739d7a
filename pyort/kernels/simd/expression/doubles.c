/* The instructions of a fused expression that compute in float64. The rarer functions are the C library's. */
#include "double_functions.h"
#include "registers.h"

static double gelu(double x) { return x * erfc(x * -0.7071067811865476) / 2; }

static double floored_remainder(double a, double b) {
    const double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static double (*const UNARY[])(double) = {
    [OP_SIN] = sin,   [OP_COS] = cos,   [OP_TAN] = tan,     [OP_ASIN] = asin,   [OP_ACOS] = acos,   [OP_ATAN] = atan,
    [OP_SINH] = sinh, [OP_COSH] = cosh, [OP_ASINH] = asinh, [OP_ACOSH] = acosh, [OP_ATANH] = atanh, [OP_ERF] = erf,
    [OP_GELU] = gelu,
};
static double (*const BINARY[])(double, double) = {[OP_MOD] = floored_remainder, [OP_REMAINDER] = fmod, [OP_POW] = pow};

static void element_by_element(enum operation operation, struct value target, struct value first, struct value second,
                               int64_t width, int64_t rows) {
    typedef double unaligned __attribute__((aligned(1)));
    for (int64_t row = 0; row < rows; row++) {
        const unaligned *a = (unaligned *)(first.data + row * first.stride);
        const unaligned *b = (unaligned *)(second.data + row * second.stride);
        unaligned *out = (unaligned *)(target.data + row * target.stride);
        for (int64_t i = 0; i < width; i++, a += first.step != 0, b += second.step != 0)
            out[i] = operation <= OP_POW ? BINARY[operation](*a, *b) : UNARY[operation](*a);
    }
}

static __attribute__((noinline)) dvec lane_by_lane(enum operation operation, dvec x) {
    for (int lane = 0; lane < WIDE_LANES; lane++) x[lane] = UNARY[operation](x[lane]);
    return x;
}

INLINE dvec sine_of_any_angle(enum operation operation, dvec x) {
    const lvec is_small = (lvec)(absolute_doubles(x) <= LARGEST_DOUBLE_ANGLE);
    const dvec y = sine_of_doubles(x, operation == OP_COS);
    return any_lane((ivec)~is_small) ? choose_doubles(is_small, y, lane_by_lane(operation, x)) : y;
}

INLINE dvec if_negative(dvec x, dvec then) { return choose_doubles((lvec)(x < 0), then, x); }
INLINE dvec clamped(dvec x, dvec lowest, dvec highest) { return doubles_at_most(doubles_at_least(x, lowest), highest); }

INLINE dvec softplus(dvec x) {
    return doubles_at_least(x, (dvec){0}) + logarithm_of_one_plus_doubles(exponential_of_doubles(-absolute_doubles(x)));
}

#define EACH(expression) EACH_AS(dvec, expression)
#define TRUTH(condition) truth_as_doubles((lvec)(condition))

void execute_on_doubles(const struct instruction *instruction, const struct value *values, int64_t width,
                        int64_t rows) {
    TAKE_REGISTERS(8);
    const dvec p = splat_double(instruction->p), q = splat_double(instruction->q), zero = {0};
    switch (instruction->operation) {
    case OP_COPY: EACH(a);
    case OP_ADD: EACH(a + b);
    case OP_SUB: EACH(a - b);
    case OP_MUL: EACH(a * b);
    case OP_DIV: EACH(a / b);
    case OP_MUL_ADD: EACH(rounded_product_of_doubles(a, b) + c);
    case OP_AFFINE: EACH(rounded_product_of_doubles(a, p) + q);
    case OP_CLAMP: EACH(clamped(a, p, q));
    case OP_MIN: EACH(choose_doubles((lvec)((a < b) | (a != a)), a, b));
    case OP_MAX: EACH(choose_doubles((lvec)((a > b) | (a != a)), a, b));
    case OP_ABS: EACH(absolute_doubles(a));
    case OP_SIGN: EACH(choose_doubles((lvec)(a == a), TRUTH(a > 0) - TRUTH(a < 0), a));
    case OP_AND: EACH((lvec)a & (lvec)b);
    case OP_OR: EACH((lvec)a | (lvec)b);
    case OP_XOR: EACH((lvec)a ^ (lvec)b);
    case OP_EQUAL: EACH(TRUTH(a == b));
    case OP_UNEQUAL: EACH(TRUTH(a != b));
    case OP_LESS: EACH(TRUTH(a < b));
    case OP_LESS_OR_EQUAL: EACH(TRUTH(a <= b));
    case OP_IS_ZERO: EACH(TRUTH(a == 0));
    case OP_IS_NOT_ZERO: EACH(TRUTH(a != 0));
    case OP_WHERE: EACH(choose_doubles((lvec)(a != 0), b, c));
    case OP_SQRT: EACH(square_root_of_doubles(a));
    case OP_FLOOR: EACH(floor_of_doubles(a));
    case OP_CEIL: EACH(ceiling_of_doubles(a));
    case OP_ROUND: EACH(rounded_doubles(a));
    case OP_LEAKY: EACH(if_negative(a, a * p));
    case OP_PRELU: EACH(if_negative(a, a * b));
    case OP_THRESHOLD: EACH((lvec)a & (lvec)(a > p));
    case OP_SOFTSIGN: EACH(a / (1 + absolute_doubles(a)));
    case OP_HARD_SWISH: EACH(a * clamped(rounded_product_of_doubles(a, p) + q, zero, zero + 1));
    case OP_EXP: EACH(exponential_of_doubles(a));
    case OP_EXPM1: EACH(exponential_less_one_of_doubles(a));
    case OP_LOG: EACH(logarithm_of_doubles(a));
    case OP_LOG1P: EACH(logarithm_of_one_plus_doubles(a));
    case OP_SIN: EACH(sine_of_any_angle(OP_SIN, a));
    case OP_COS: EACH(sine_of_any_angle(OP_COS, a));
    case OP_TANH: EACH(hyperbolic_tangent_of_doubles(a));
    case OP_SIGMOID: EACH(sigmoid_of_doubles(a));
    case OP_SOFTPLUS: EACH(softplus(a));
    case OP_SWISH: EACH(a * sigmoid_of_doubles(rounded_product_of_doubles(a, p)));
    case OP_TANH_GELU: EACH(a * sigmoid_of_doubles(1.5957691216057308 * a * (1 + 0.044715 * a * a)));
    case OP_ELU: EACH(if_negative(a, p * exponential_less_one_of_doubles(rounded_product_of_doubles(a, q))));
    default: element_by_element(instruction->operation, target, first, second, bytes / sizeof(double), rows);
    }
}
