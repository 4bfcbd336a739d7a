/* The registers of a fused expression, the loop in which an instruction walks them, and the interpreter's parts. */
#pragma once

#include "../../arguments/operations.h"
#include "../bytes.h"
#include "../expression.h"

/* The rows that a register holds. `stride` and `step` count bytes. `step` is the size of a vector, or 0 for a value
 * that is the same along a row, of which each row then has one whole vector. */
struct value {
    char *data;
    int64_t stride, step;
};

/* With more rows, a register would have no room for a vector in each. */
enum { MOST_BLOCK_ROWS = REGISTER_FILE_BYTES / (MAX_REGISTERS - 1) / sizeof(vec) };

INLINE int64_t size_of(enum element element) {
    static const uint8_t SIZES[] = {
        [ELEMENT_FLOAT32] = 4, [ELEMENT_FLOAT64] = 8, [ELEMENT_FLOAT16] = 2, [ELEMENT_BFLOAT16] = 2, [ELEMENT_BOOL] = 1,
        [ELEMENT_INT8] = 1,    [ELEMENT_INT16] = 2,   [ELEMENT_INT32] = 4,   [ELEMENT_INT64] = 8,
        [ELEMENT_UINT8] = 1,   [ELEMENT_UINT16] = 2,  [ELEMENT_UINT32] = 4,  [ELEMENT_UINT64] = 8,
    };
    return SIZES[element];
}

/* How many rows of this width make a block. */
INLINE int64_t block_rows(const struct expression *expression, int64_t width) {
    return smaller(larger((int32_t)expression->block_size / (int32_t)whole_vectors(width), 1), MOST_BLOCK_ROWS);
}

INLINE bool is_one_run(struct value value, int64_t bytes) { return value.stride == bytes && value.step; }

/* Declares what EACH_AS needs, for elements of this size. */
#define TAKE_REGISTERS(size)                                                                              \
    const struct value target = values[instruction->target], first = values[instruction->a];              \
    const struct value second = values[instruction->b], third = values[instruction->c];                   \
    uint64_t bytes = (uint64_t)width * (size);                                                            \
    if (rows > 1 && is_one_run(target, bytes) && is_one_run(first, bytes) && is_one_run(second, bytes) && \
        is_one_run(third, bytes))                                                                         \
        bytes *= rows, rows = 1;                                                                          \
    const int64_t whole = bytes / sizeof(vec), rest = bytes % sizeof(vec)

INLINE vec load_rest(const char *source, int64_t bytes, bool has_words) {
    return has_words ? load_part(source, bytes / 4) : (vec)load_bytes(source, bytes);
}

/* Sets `target` to an expression of the vectors a, b and c, which come from `first`, `second` and `third`. Each of the
 * `rows` has `whole` vectors, and then a `rest` of bytes. */
#define EACH_AS(vector, expression)                                                                                \
    for (int64_t row = 0; row < rows; row++) {                                                                     \
        const char *pa = first.data + row * first.stride, *pb = second.data + row * second.stride;                 \
        const char *pc = third.data + row * third.stride;                                                          \
        float *out = (float *)(target.data + row * target.stride);                                                 \
        for (int64_t i = 0; i < whole; i++, out += LANES, pa += first.step, pb += second.step, pc += third.step) { \
            __attribute__((unused)) vector a = (vector)load(pa), b = (vector)load(pb), c = (vector)load(pc);       \
            store(out, (vec)(expression));                                                                         \
        }                                                                                                          \
        if (rest) {                                                                                                \
            const bool has_words = sizeof((vector){0}[0]) >= 4;                                                    \
            __attribute__((unused)) vector a = (vector)load_rest(pa, rest, has_words);                             \
            __attribute__((unused)) vector b = (vector)load_rest(pb, rest, has_words);                             \
            __attribute__((unused)) vector c = (vector)load_rest(pc, rest, has_words);                             \
            const vec last = (vec)(expression);                                                                    \
            has_words ? store_part(out, last, rest / 4) : store_first_bytes(out, (uvec)last, rest);                \
        }                                                                                                          \
    }                                                                                                              \
    break

#define run_expression IN_THIS_BUILD(run_expression)
#define convert_rows IN_THIS_BUILD(convert_rows)
#define execute_on_floats IN_THIS_BUILD(execute_on_floats)
#define execute_on_doubles IN_THIS_BUILD(execute_on_doubles)
#define execute_on_integers IN_THIS_BUILD(execute_on_integers)

/* Computes one block into `result`. `position` may be NULL for the first block. Fails on an integer division by 0. */
bool run_expression(const struct expression *expression, const int64_t position[MAX_AXES], const struct value *result,
                    int64_t width, int64_t rows);

/* Converts contiguous rows from the type `element` to `type`. It reads and writes no more than `width` of each. */
void convert_rows(enum element element, struct value source, enum element type, struct value target, int64_t width,
                  int64_t rows);

/* Each runs an instruction other than a load or a conversion. */
void execute_on_floats(const struct instruction *instruction, const struct value *values, int64_t width, int64_t rows);
void execute_on_doubles(const struct instruction *instruction, const struct value *values, int64_t width, int64_t rows);
bool execute_on_integers(const struct instruction *instruction, const struct value *values, int64_t width,
                         int64_t rows);
