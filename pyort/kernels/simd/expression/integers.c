/* The instructions of a fused expression that compute in integers. Each type has lanes of its own width. */
#include "../wide.h"
#include "registers.h"

/* The lanes are unsigned, so that they wrap around. With the top bit flipped, unsigned numbers compare as signed. */
#define TAKE_INTEGERS(bits)                                                                              \
    typedef uint##bits##_t lanes __attribute__((vector_size(sizeof(vec))));                              \
    typedef int##bits##_t signed_lanes __attribute__((vector_size(sizeof(vec))));                        \
    const lanes zero = {0}, flip = zero + (uint##bits##_t)((uint64_t)!is_signed(instruction) << (bits - 1)); \
    TAKE_REGISTERS(bits / 8)

#define EACH(expression) EACH_AS(lanes, expression)
#define BELOW(a, b) ((lanes)((signed_lanes)((a) ^ flip) < (signed_lanes)((b) ^ flip)))
#define CHOSEN(condition, a, b) choose((ivec)(condition), (vec)(a), (vec)(b))

INLINE bool is_signed(const struct instruction *instruction) {
    return instruction->type >= ELEMENT_INT8 && instruction->type <= ELEMENT_INT64;
}

#define DEFINE_EXECUTE(bits)                                                                                     \
    static void execute_##bits(const struct instruction *instruction, const struct value *values, int64_t width, \
                               int64_t rows) {                                                                   \
        TAKE_INTEGERS(bits);                                                                                     \
        switch (instruction->operation) {                                                                        \
        case OP_COPY: EACH(a);                                                                                   \
        case OP_ADD: EACH(a + b);                                                                                \
        case OP_SUB: EACH(a - b);                                                                                \
        case OP_MUL: EACH(a * b);                                                                                \
        case OP_MIN: EACH(CHOSEN(BELOW(a, b), a, b));                                                            \
        case OP_MAX: EACH(CHOSEN(BELOW(a, b), b, a));                                                            \
        case OP_ABS: EACH((a ^ BELOW(a, zero)) - BELOW(a, zero));                                                \
        case OP_SIGN: EACH(BELOW(a, zero) - BELOW(zero, a));                                                     \
        case OP_AND: EACH(a & b);                                                                                \
        case OP_OR: EACH(a | b);                                                                                 \
        case OP_XOR: EACH(a ^ b);                                                                                \
        case OP_EQUAL: EACH((lanes)(a == b) & 1);                                                                \
        case OP_UNEQUAL: EACH((lanes)(a == b) + 1);                                                              \
        case OP_LESS: EACH(BELOW(a, b) & 1);                                                                     \
        case OP_LESS_OR_EQUAL: EACH(BELOW(b, a) + 1);                                                            \
        case OP_IS_ZERO: EACH((lanes)(a == 0) & 1);                                                              \
        case OP_IS_NOT_ZERO: EACH((lanes)(a == 0) + 1);                                                          \
        case OP_WHERE: EACH(CHOSEN(a == 0, c, b));                                                               \
        }                                                                                                        \
    }

#define DEFINE_SHIFT(bits)                                                                                       \
    static void shift_##bits(const struct instruction *instruction, const struct value *values, int64_t width,   \
                             int64_t rows) {                                                                     \
        TAKE_INTEGERS(bits);                                                                                     \
        switch (instruction->operation) {                                                                        \
        case OP_SHIFT_LEFT: EACH((a << b % bits) & (lanes)(b / bits == 0));                                      \
        case OP_SHIFT_RIGHT: EACH((((a ^ BELOW(a, zero)) >> b % bits) & (lanes)(b / bits == 0)) ^ BELOW(a, zero)); \
        }                                                                                                        \
    }

DEFINE_EXECUTE(8)
DEFINE_EXECUTE(16)
DEFINE_EXECUTE(32)
DEFINE_EXECUTE(64)
DEFINE_SHIFT(32)
DEFINE_SHIFT(64)

/* No processor divides vectors of integers. But below 2^53, the quotient of doubles truncates to the exact one. */
INLINE uvec quotient_32(uvec a, uvec b) {
    const dvec_pair ratio = __builtin_convertvector((ivec)a, dvec_pair) / __builtin_convertvector((ivec)b, dvec_pair);
    return (uvec)CHOSEN((ivec)b == -1, -a, __builtin_convertvector(ratio, ivec));
}

INLINE uvec remainder_32(uvec a, uvec b) { return a - quotient_32(a, b) * b; }
INLINE uvec floored_32(uvec rest, uvec b) { return rest + (b & (uvec)((rest != 0) & ((ivec)(rest ^ b) < 0))); }

/* Processors trap on the lowest int64 divided by -1. The divisor is 0 only in lanes that are not stored. */
static __attribute__((noinline)) ulvec divided_one_by_one(bool gives_rest, bool has_sign, ulvec a, ulvec b) {
    for (int lane = 0; lane < WIDE_LANES && b[lane]; lane++) {
        const uint64_t x = a[lane], divisor = b[lane];
        const uint64_t ratio = !has_sign               ? x / divisor
                               : divisor == UINT64_MAX ? -x
                                                       : (uint64_t)((int64_t)x / (int64_t)divisor);
        a[lane] = gives_rest ? x - ratio * divisor : ratio;
    }
    return a;
}

/* Beside this number, a double's lowest bits are an integer from -2^51 to 2^51. */
#define SHIFTER splat_double(0x1.8p52)

INLINE ulvec divided_64(bool gives_rest, bool has_sign, ulvec a, ulvec b) {
    const uint64_t lift = (uint64_t)has_sign << 50;
    if (any_lane((ivec)((((a + lift) | (b + lift)) >> 51) != 0))) return divided_one_by_one(gives_rest, has_sign, a, b);
    const dvec x = (dvec)(a + (ulvec)SHIFTER) - SHIFTER, divisor = (dvec)(b + (ulvec)SHIFTER) - SHIFTER;
    const dvec ratio = truncated_doubles(x / divisor);
    return (ulvec)((gives_rest ? x - ratio * divisor : ratio) + SHIFTER) - (ulvec)SHIFTER;
}

INLINE ulvec floored_64(bool has_sign, ulvec rest, ulvec b) {
    return has_sign ? rest + (b & (ulvec)((rest != 0) & ((lvec)(rest ^ b) < 0))) : rest;
}

static ulvec power_64(ulvec a, ulvec b) {
    for (int lane = 0; lane < WIDE_LANES; lane++) {
        uint64_t base = a[lane], exponent = b[lane], result = 1;
        if ((int64_t)exponent < 0) result = base == 1 || base == UINT64_MAX, exponent &= 1;
        for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
        a[lane] = result;
    }
    return a;
}

#define HAS_ZERO(type, x)                                                                              \
    ({                                                                                                 \
        typedef type item __attribute__((aligned(1)));                                                 \
        type found = 0;                                                                                \
        for (int64_t row = 0; row < (x.stride ? rows : 1); row++)                                      \
            for (int64_t i = 0; i < (x.step ? width : 1); i++) found |= !((item *)(x.data + row * x.stride))[i]; \
        found;                                                                                         \
    })

static bool divide_32(const struct instruction *instruction, const struct value *values, int64_t width, int64_t rows) {
    if (HAS_ZERO(uint32_t, values[instruction->b])) return false;
    TAKE_REGISTERS(4);
    switch (instruction->operation) {
    case OP_DIV: EACH_AS(uvec, quotient_32(a, b));
    case OP_REMAINDER: EACH_AS(uvec, remainder_32(a, b));
    case OP_MOD: EACH_AS(uvec, floored_32(remainder_32(a, b), b));
    }
    return true;
}

static bool divide_or_raise_64(const struct instruction *instruction, const struct value *values, int64_t width,
                               int64_t rows) {
    if (instruction->operation != OP_POW && HAS_ZERO(uint64_t, values[instruction->b])) return false;
    const bool has_sign = is_signed(instruction);
    TAKE_REGISTERS(8);
    switch (instruction->operation) {
    case OP_DIV: EACH_AS(ulvec, divided_64(false, has_sign, a, b));
    case OP_REMAINDER: EACH_AS(ulvec, divided_64(true, has_sign, a, b));
    case OP_MOD: EACH_AS(ulvec, floored_64(has_sign, divided_64(true, has_sign, a, b), b));
    case OP_POW: EACH_AS(ulvec, power_64(a, b));
    }
    return true;
}

bool execute_on_integers(const struct instruction *instruction, const struct value *values, int64_t width,
                         int64_t rows) {
    const int64_t size = size_of(instruction->type);
    if (instruction->operation >= OP_DIV)
        return (size == 4 ? divide_32 : divide_or_raise_64)(instruction, values, width, rows);
    if (instruction->operation >= OP_SHIFT_LEFT) (size == 4 ? shift_32 : shift_64)(instruction, values, width, rows);
    else if (size >= 4) (size == 4 ? execute_32 : execute_64)(instruction, values, width, rows);
    else (size == 1 ? execute_8 : execute_16)(instruction, values, width, rows);
    return true;
}
