/* The instructions of a fused expression that compute in int64 and in float64. */
#include "registers.h"
#include "wide.h"

/* The integers of a type are those from `lowest` to `lowest + mask`, modulo 2^64. */
static const struct range {
    uint64_t lowest, mask;
} RANGES[] = {
    [ELEMENT_BOOL] = {0, UINT8_MAX},
    [ELEMENT_INT8] = {(uint64_t)INT8_MIN, UINT8_MAX},
    [ELEMENT_INT16] = {(uint64_t)INT16_MIN, UINT16_MAX},
    [ELEMENT_INT32] = {(uint64_t)INT32_MIN, UINT32_MAX},
    [ELEMENT_INT64] = {(uint64_t)INT64_MIN, UINT64_MAX},
    [ELEMENT_UINT8] = {0, UINT8_MAX},
    [ELEMENT_UINT16] = {0, UINT16_MAX},
    [ELEMENT_UINT32] = {0, UINT32_MAX},
    [ELEMENT_UINT64] = {0, UINT64_MAX},
};

#define WRAPPED(x, range) ((((x) - (range).lowest) & (range).mask) + (range).lowest)

/* Compares two integers of a type by their distances from its lowest, which serves signed and unsigned types alike. */
INLINE lvec is_below(ulvec a, ulvec b, struct range range) { return (lvec)(a - range.lowest < b - range.lowest); }

INLINE lvec is_int32(ulvec x) { return (lvec)(WRAPPED(x, RANGES[ELEMENT_INT32]) == x); }

INLINE ulvec chosen(lvec condition, ulvec a, ulvec b) { return (ulvec)choose((ivec)condition, (vec)a, (vec)b); }

/* Gives the truncated quotient or one of the two remainders. Processors trap on the lowest int64 divided by -1. */
INLINE uint64_t divided(enum operation operation, bool is_signed, uint64_t a, uint64_t b) {
    if (!is_signed) return operation == OP_DIV ? a / b : a % b;
    if ((int64_t)b == -1) return operation == OP_DIV ? -a : 0;
    if (operation == OP_DIV) return (uint64_t)((int64_t)a / (int64_t)b);
    const uint64_t remainder = (uint64_t)((int64_t)a % (int64_t)b);
    return operation == OP_MOD && remainder && (int64_t)(remainder ^ b) < 0 ? remainder + b : remainder;
}

/* Goes element by element, since no processor divides vectors of integers. */
static bool divide(const struct instruction *instruction, const struct value *values, int64_t width, int64_t rows) {
    typedef uint64_t unaligned __attribute__((aligned(1)));
    const struct value target = values[instruction->target], a = values[instruction->a], b = values[instruction->b];
    const struct range range = RANGES[instruction->element];
    const enum operation operation = instruction->operation;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < width; i++) {
            const uint64_t dividend = ((const unaligned *)(a.data + row * a.stride))[a.step ? i : 0];
            const uint64_t divisor = ((const unaligned *)(b.data + row * b.stride))[b.step ? i : 0];
            if (!divisor) return false;
            const uint64_t result = divided(operation, range.lowest != 0, dividend, divisor);
            ((unaligned *)(target.data + row * target.stride))[i] = WRAPPED(result, range);
        }
    return true;
}

#define EACH_INTEGER(expression) EACH_AS(ulvec, expression)
#define EACH_DOUBLE(expression) EACH_AS(dvec, expression)

bool execute_wide(const struct instruction *instruction, const struct value *values, int64_t width, int64_t rows) {
    const struct value target = values[instruction->target], first = values[instruction->a];
    const struct value second = values[instruction->b], third = values[instruction->c];
    const int64_t whole = (uint64_t)width / WIDE_LANES, rest = (uint64_t)width % WIDE_LANES * 2;
    if (instruction->type == ELEMENT_INT64) {
        const struct range range = RANGES[instruction->element];
        const ulvec zero = {0};
        switch (instruction->operation) {
        case OP_COPY: EACH_INTEGER(WRAPPED(a, range));
        case OP_ADD: EACH_INTEGER(WRAPPED(a + b, range));
        case OP_SUB: EACH_INTEGER(WRAPPED(a - b, range));
        case OP_MUL: EACH_INTEGER(WRAPPED(a * b, range));
        case OP_MIN: EACH_INTEGER(chosen(is_below(a, b, range), a, b));
        case OP_MAX: EACH_INTEGER(chosen(is_below(a, b, range), b, a));
        case OP_ABS: EACH_INTEGER(WRAPPED(chosen(is_below(a, zero, range), -a, a), range));
        case OP_AND: EACH_INTEGER(a & b);
        case OP_OR: EACH_INTEGER(a | b);
        case OP_XOR: EACH_INTEGER(a ^ b);
        case OP_EQUAL: EACH_INTEGER((a == b) & 1);
        case OP_UNEQUAL: EACH_INTEGER((a != b) & 1);
        case OP_LESS: EACH_INTEGER(is_below(a, b, range) & 1);
        case OP_LESS_OR_EQUAL: EACH_INTEGER(~is_below(b, a, range) & 1);
        case OP_IS_ZERO: EACH_INTEGER((a == 0) & 1);
        case OP_IS_NOT_ZERO: EACH_INTEGER((a != 0) & 1);
        case OP_WHERE: EACH_INTEGER(chosen((lvec)(a != 0), b, c));
        case OP_FIT_INT32: EACH_INTEGER(WRAPPED(chosen(is_int32(a), a, zero + (uint64_t)INT32_MIN), range));
        case OP_DIV:
        case OP_MOD:
        case OP_REMAINDER: return divide(instruction, values, width, rows);
        default: return false;
        }
        return true;
    }
    switch (instruction->operation) {
    case OP_COPY: EACH_DOUBLE(a);
    case OP_ADD: EACH_DOUBLE(a + b);
    case OP_SUB: EACH_DOUBLE(a - b);
    case OP_MUL: EACH_DOUBLE(a * b);
    case OP_DIV: EACH_DOUBLE(a / b);
    case OP_MIN: EACH_DOUBLE(choose_doubles((lvec)((a < b) | (a != a)), a, b));
    case OP_MAX: EACH_DOUBLE(choose_doubles((lvec)((a > b) | (a != a)), a, b));
    case OP_ABS: EACH_DOUBLE(absolute_doubles(a));
    case OP_AND: EACH_INTEGER(a & b);
    case OP_OR: EACH_INTEGER(a | b);
    case OP_XOR: EACH_INTEGER(a ^ b);
    case OP_EQUAL: EACH_DOUBLE(truth_as_doubles((lvec)(a == b)));
    case OP_UNEQUAL: EACH_DOUBLE(truth_as_doubles((lvec)(a != b)));
    case OP_LESS: EACH_DOUBLE(truth_as_doubles((lvec)(a < b)));
    case OP_LESS_OR_EQUAL: EACH_DOUBLE(truth_as_doubles((lvec)(a <= b)));
    case OP_IS_ZERO: EACH_DOUBLE(truth_as_doubles((lvec)(a == 0)));
    case OP_IS_NOT_ZERO: EACH_DOUBLE(truth_as_doubles((lvec)(a != 0)));
    case OP_WHERE: EACH_DOUBLE(choose_doubles((lvec)(a != 0), b, c));
    case OP_SQRT: EACH_DOUBLE(square_root_of_doubles(a));
    case OP_FLOOR: EACH_DOUBLE(floor_of_doubles(a));
    case OP_CEIL: EACH_DOUBLE(ceiling_of_doubles(a));
    case OP_ROUND: EACH_DOUBLE(rounded_doubles(a));
    default: return false;
    }
    return true;
}
