/* Interprets a fused expression for one block, and has the instructions that compute in float32. */
#include "expression.h"

#include "conversions.h"
#include "functions.h"

static __attribute__((noinline)) vec lane_by_lane(enum operation operation, vec a, vec b) {
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = operation == OP_POW ? powf(a[lane], b[lane]) : operation == OP_SIN ? sinf(a[lane]) : cosf(a[lane]);
    return a;
}

INLINE vec sine_of_any_angle(enum operation operation, vec x) {
    const ivec is_small = absolute(x) <= LARGEST_ANGLE;
    const vec y = sine(choose(is_small, x, splat(0)), operation == OP_COS);
    return any_lane(~is_small) ? choose(is_small, y, lane_by_lane(operation, x, x)) : y;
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

#define EACH(expression) EACH_AS(vec, expression)

INLINE bool is_one_run(struct value value, int64_t width) { return value.stride == width && value.step; }

INLINE void execute(const struct instruction *instruction, const struct value *values, int64_t width, int64_t rows) {
    const struct value target = values[instruction->target], first = values[instruction->a];
    const struct value second = values[instruction->b], third = values[instruction->c];
    if (is_one_run(target, width) && is_one_run(first, width) && is_one_run(second, width) && is_one_run(third, width))
        width *= rows, rows = 1;
    const int64_t whole = (uint64_t)width / LANES, rest = (uint64_t)width % LANES;
    const vec p = splat(instruction->p), q = splat(instruction->q), zero = splat(0);
    switch ((enum operation)instruction->operation) {
    case OP_COPY: EACH(a);
    case OP_AFFINE: EACH(rounded_product(a, p) + q);
    case OP_CLAMP: EACH(at_most(at_least(a, p), q));
    case OP_ADD: EACH(a + b);
    case OP_SUB: EACH(a - b);
    case OP_MUL: EACH(a * b);
    case OP_DIV: EACH(a / b);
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
    case OP_SQRT: EACH(square_root(a));
    case OP_FLOOR: EACH(floor_of(a));
    case OP_CEIL: EACH(-floor_of(-a));
    case OP_ROUND: EACH(rounded(a));
    case OP_ROUND_TO_FLOAT16: EACH(rounded_to_float16(a));
    case OP_EXP: EACH(exponential(a));
    case OP_LOG: EACH(logarithm(a));
    case OP_ERF: EACH(error_function(a));
    case OP_TANH: EACH(hyperbolic_tangent(a));
    case OP_SIGMOID: EACH(sigmoid(a));
    case OP_SOFTPLUS: EACH(softplus(a));
    case OP_GELU: EACH(gelu(a));
    case OP_LEAKY: EACH(if_less(a, zero, a * p, a));
    case OP_SWISH: EACH(a * sigmoid(rounded_product(a, p)));
    case OP_HARD_SWISH: EACH(a * clamped(rounded_product(a, p) + q, 0, 1));
    case OP_RELU6_SWISH: EACH(quotient(a * clamped(a + 3, 0, 6), splat(6), splat(1.0f / 6)));
    case OP_QUANTIZE: EACH(at_most(at_least(p, rounded(a) + q), p + 255));
    case OP_DEQUANTIZE: EACH((a - q) * p);
    case OP_DIV_BY_NUMBER: {
        const vec inverse = splat(1 / instruction->p);
        EACH(quotient(a, p, inverse));
    }
    case OP_ERF_GELU_DIVIDING:
    case OP_ERF_GELU_MULTIPLYING: {
        const bool divides = instruction->operation == OP_ERF_GELU_DIVIDING;
        vec halves[HALVED_PRODUCT + 1];
        UNROLLED(place, HALVED_PRODUCT + 1) halves[place] = splat(instruction->q == place ? 0.5f : 1);
        EACH(erf_gelu(a, divides ? a / p : rounded_product(a, p), halves));
    }
    case OP_POW: EACH(lane_by_lane(OP_POW, a, b));
    case OP_SIN: EACH(sine_of_any_angle(OP_SIN, a));
    case OP_COS: EACH(sine_of_any_angle(OP_COS, a));
    case OP_LOAD:
    case OP_CONVERT:
    case OP_MOD:
    case OP_REMAINDER:
    case OP_FIT_INT32: break;
    }
}

/* Kept out of line, so that its many loops don't crowd those of `execute`. */
static __attribute__((noinline)) void fill(const struct instruction *instruction, const struct source *source,
                                           const struct value *target, int64_t width, int64_t rows) {
    convert(instruction->element, *source, instruction->type, *target, width, rows);
}

/* Points the register at the operand itself where it can, and otherwise converts the operand into `spare`. */
INLINE void fetch(const struct instruction *instruction, const struct operand *operand, int64_t offset,
                  struct value *value, float *spare, int64_t width, int64_t rows) {
    const int64_t step = operand->strides[0], stride = operand->strides[1];
    const int64_t floats = instruction->type == ELEMENT_FLOAT32 ? 1 : 2;
    if (instruction->element == instruction->type && (step == 1 || width == 1)) {
        *value = (struct value){(float *)operand->data + offset * floats, stride * floats, LANES};
        return;
    }
    *value = (struct value){spare, !stride ? 0 : step ? whole_vectors(width) * floats : LANES, step ? LANES : 0};
    fill(instruction, &(struct source){operand->data, offset, step, stride}, value, width, stride ? rows : 1);
}

bool run_expression(const struct expression *expression, const int64_t position[MAX_AXES], float *result,
                    int64_t result_stride, int64_t width, int64_t rows) {
    _Alignas(64) float spare[MAX_REGISTERS][BLOCK_FLOATS];
    struct value values[MAX_REGISTERS];
    values[RESULT_REGISTER] = (struct value){result, result_stride, LANES};
    const struct instruction *end = expression->instructions + expression->instruction_count;
    for (const struct instruction *instruction = expression->instructions; instruction < end; instruction++) {
        const int target = instruction->target;
        const bool is_wide = instruction->type != ELEMENT_FLOAT32;
        if (instruction->operation == OP_LOAD) {
            const struct operand *operand = &expression->operands[instruction->a];
            const int64_t offset = position ? offset_of(position, operand->strides) : 0;
            fetch(instruction, operand, offset, &values[target], spare[target], width, rows);
            continue;
        }
        if (target != RESULT_REGISTER)
            values[target] = (struct value){spare[target], whole_vectors(width) << is_wide, LANES};
        if (instruction->operation == OP_CONVERT) {
            const struct value *from = &values[instruction->a];
            const int64_t stride = instruction->element == ELEMENT_FLOAT32 ? from->stride : from->stride / 2;
            fill(instruction, &(struct source){from->data, 0, from->step != 0, stride}, &values[target], width, rows);
        } else if (!is_wide) {
            execute(instruction, values, width, rows);
        } else if (!execute_wide(instruction, values, width, rows)) {
            return false;
        }
    }
    return true;
}

void finish_by_expression(const struct expression *expression, int64_t row, int64_t column, float *result,
                          int64_t result_stride, int64_t width, int64_t rows) {
    if (!expression->operand_count && width == result_stride) width *= rows, rows = 1;
    const int64_t block = block_size_of(expression);
    const int64_t most_rows = rows * whole_vectors(width) <= block ? rows : larger(block / whole_vectors(width), 1);
    for (int64_t down = 0; down < rows; down += most_rows)
        for (int64_t across = 0; across < width; across += block)
            run_expression(expression, (int64_t[MAX_AXES]){column + across, row + down},
                           result + down * result_stride + across, result_stride, smaller(width - across, block),
                           smaller(rows - down, most_rows));
}
