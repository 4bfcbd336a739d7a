/* The registers of a fused expression, and the loop in which an instruction walks over them. */
#pragma once

#include "vector.h"

/* The rows that a register holds. An element of 64 bits takes two floats, and `stride` and `step` count floats.
 * `step` is LANES, or 0 for a value that is the same along a row. */
struct value {
    float *data;
    int64_t stride, step;
};

/* Sets `target` to an expression of the vectors a, b and c, which come from `first`, `second` and `third`. Each of the
 * `rows` has `whole` vectors, and then a `rest` of floats. */
#define EACH_AS(vector, expression)                                                                                \
    for (int64_t row = 0; row < rows; row++) {                                                                     \
        const float *pa = first.data + row * first.stride, *pb = second.data + row * second.stride;                \
        const float *pc = third.data + row * third.stride;                                                         \
        float *out = target.data + row * target.stride;                                                            \
        for (int64_t i = 0; i < whole; i++, out += LANES, pa += first.step, pb += second.step, pc += third.step) { \
            __attribute__((unused)) vector a = (vector)load(pa), b = (vector)load(pb), c = (vector)load(pc);       \
            store(out, (vec)(expression));                                                                         \
        }                                                                                                          \
        if (rest) {                                                                                                \
            __attribute__((unused)) vector a = (vector)load_part(pa, rest), b = (vector)load_part(pb, rest);       \
            __attribute__((unused)) vector c = (vector)load_part(pc, rest);                                        \
            store_part(out, (vec)(expression), rest);                                                              \
        }                                                                                                          \
    }                                                                                                              \
    break

#define execute_wide IN_THIS_BUILD(execute_wide)

/* Runs an instruction of the type int64 or float64, other than a load or a conversion. Fails on a division by 0. */
bool execute_wide(const struct instruction *instruction, const struct value *values, int64_t width, int64_t rows);
