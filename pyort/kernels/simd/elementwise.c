/* The kernel that runs a fused expression by itself, and stores its result in any element type. */
#include "../arguments/elementwise.h"
#include "bytes.h"
#include "expression.h"
#include "float16.h"

const int64_t IN_THIS_BUILD(vector_lanes) = LANES;

/* Stores a row of float32 as float16, or saturated to 8 bits. */
INLINE void store_floats(enum element element, void *out, int64_t offset, const float *results, int64_t width) {
    if (element != ELEMENT_FLOAT16) return quantize_row((uint8_t *)out + offset, results, width, element, 0);
    for (int64_t i = 0; i < width; i += LANES) {
        const int64_t count = smaller(width - i, LANES);
        store_float16((uint16_t *)out + offset + i, load_part(results + i, count), count);
    }
}

#define STORE(type, expression)                                                     \
    for (int64_t i = 0; i < width; i++) ((type *)out)[offset + i] = (type)(expression); \
    break

/* Stores a row of int64 in a narrower type. Truth values may be float64 too. */
INLINE void store_integers(enum element element, void *restrict out, int64_t offset, const int64_t *results,
                           int64_t width) {
    switch (element) {
    case ELEMENT_BOOL: STORE(uint8_t, results[i] != 0);
    case ELEMENT_INT8:
    case ELEMENT_UINT8: STORE(uint8_t, results[i]);
    case ELEMENT_INT16:
    case ELEMENT_UINT16: STORE(uint16_t, results[i]);
    default: STORE(uint32_t, results[i]);
    }
}

static bool expression_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct elementwise_arguments *job = arguments;
    const struct expression *expression = &job->expression;
    const int64_t offset = position ? offset_of(position, job->result_strides) : 0, stride = job->result_strides[1];
    const enum element element = job->element, type = expression->instructions[expression->instruction_count - 1].type;
    const int64_t floats = type == ELEMENT_FLOAT32 ? 1 : 2, pitch = whole_vectors(width) * floats;
    if (element == type || element == ELEMENT_UINT64)
        return run_expression(expression, position, (float *)job->out + offset * floats, stride * floats, width, rows);
    _Alignas(64) float results[BLOCK_FLOATS];
    if (!run_expression(expression, position, results, pitch, width, rows)) return false;
    for (int64_t row = 0; row < rows; row++) {
        const float *from = results + row * pitch;
        if (type == ELEMENT_FLOAT32) store_floats(element, job->out, offset + row * stride, from, width);
        else store_integers(element, job->out, offset + row * stride, (const int64_t *)from, width);
    }
    return true;
}

KERNEL(elementwise) {
    const struct elementwise_arguments *job = arguments;
    const int64_t *sizes = job->sizes, block = block_size_of(&job->expression);
    if (!sizes[0] || !sizes[1]) return true;
    /* A loop's step makes a few calls of one block each, and those skip the walk's set-up. */
    bool is_one_block = sizes[0] <= block && sizes[1] <= block && whole_vectors(sizes[0]) * sizes[1] <= block;
    UNROLLED(axis, MAX_AXES - 2) is_one_block &= sizes[2 + axis] == 1;
    if (is_one_block) return expression_block(job, NULL, sizes[0], sizes[1]);
    const int64_t width = smaller(whole_vectors(sizes[0]), block);
    const int64_t cost = job->expression.instruction_count << job->expression.is_wide;
    return for_each_block(pool, sizes, width, block / width, cost, expression_block, job);
}
