/* Elementwise kernels: a fused expression in float32, and single operations on integers. */
#include "expression.h"
#include "float16.h"

const int64_t IN_THIS_BUILD(vector_lanes) = LANES;

static bool expression_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct elementwise_arguments *job = arguments;
    int64_t offset = offset_of(position, job->result_strides), stride = job->result_strides[1];
    if (job->element == ELEMENT_FLOAT32) {
        run_expression(&job->expression, position, (float *)job->out + offset, stride, width, rows);
        return true;
    }
    _Alignas(64) float results[BLOCK_FLOATS];
    run_expression(&job->expression, position, results, whole_vectors(width), width, rows);
    vec lowest = splat(job->element == ELEMENT_INT8 ? -128 : 0);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < width; i += LANES) {
            const int64_t count = smaller(width - i, LANES), at = offset + row * stride + i;
            const vec x = load_part(results + row * whole_vectors(width) + i, count);
            if (job->element == ELEMENT_FLOAT16) {
                store_float16((uint16_t *)job->out + at, x, count);
            } else {
                const vec saturated = at_most(at_least(lowest, x), lowest + 255);
                store_bytes((uint8_t *)job->out + at, __builtin_convertvector(saturated, ivec), count);
            }
        }
    return true;
}

KERNEL(elementwise) {
    const struct elementwise_arguments *job = arguments;
    if (!job->sizes[0]) return true;
    int64_t width = smaller(whole_vectors(job->sizes[0]), BLOCK_FLOATS);
    int64_t cost = job->expression.instruction_count + job->expression.operand_count;
    return for_each_block(pool, job->sizes, width, BLOCK_FLOATS / width, cost, expression_block, job);
}

enum { INTEGER_BLOCK = 256 };

#define EACH(statement)                            \
    for (int64_t i = 0; i < width; i++) statement; \
    break

static void read_integers(const struct operand *operand, int64_t offset, int64_t lowest, int64_t *target,
                          int64_t width) {
    int64_t step = operand->strides[0];
#define SOURCE(type) ((const type *)operand->data)[offset + i * step]
    switch (operand->element) {
    case ELEMENT_BOOL: EACH(target[i] = SOURCE(uint8_t) != 0);
    case ELEMENT_UINT8: EACH(target[i] = SOURCE(uint8_t));
    case ELEMENT_INT8: EACH(target[i] = SOURCE(int8_t));
    case ELEMENT_INT32: EACH(target[i] = SOURCE(int32_t));
    case ELEMENT_INT64: EACH(target[i] = SOURCE(int64_t));
    case ELEMENT_FLOAT32: EACH(target[i] = fabsf(SOURCE(float)) < -(float)lowest ? (int64_t)SOURCE(float) : lowest);
    }
}

static bool combine_integers(enum operation operation, int64_t *a, const int64_t *b, const int64_t *c, int64_t width) {
    uint64_t *wrapping = (uint64_t *)a;
    switch (operation) {
    case OP_COPY: break;
    case OP_ADD: EACH(wrapping[i] += (uint64_t)b[i]);
    case OP_SUB: EACH(wrapping[i] -= (uint64_t)b[i]);
    case OP_MUL: EACH(wrapping[i] *= (uint64_t)b[i]);
    case OP_DIV: EACH(if (b[i]) a[i] = b[i] == -1 ? (int64_t)-wrapping[i] : a[i] / b[i]; else return false);
    case OP_MIN: EACH(a[i] = smaller(a[i], b[i]));
    case OP_MAX: EACH(a[i] = larger(a[i], b[i]));
    case OP_ABS: EACH(wrapping[i] = a[i] < 0 ? -wrapping[i] : wrapping[i]);
    case OP_EQUAL: EACH(a[i] = a[i] == b[i]);
    case OP_UNEQUAL: EACH(a[i] = a[i] != b[i]);
    case OP_LESS: EACH(a[i] = a[i] < b[i]);
    case OP_LESS_OR_EQUAL: EACH(a[i] = a[i] <= b[i]);
    case OP_WHERE: EACH(a[i] = a[i] ? b[i] : c[i]);
    default: return false;
    }
    return true;
}

static bool integer_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct integer_elementwise_arguments *job = arguments;
    int64_t values[3][INTEGER_BLOCK];
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t index = 0; index < job->operand_count; index++) {
            const struct operand *operand = &job->operands[index];
            int64_t offset = offset_of(position, operand->strides) + row * operand->strides[1];
            read_integers(operand, offset, job->element == ELEMENT_INT64 ? INT64_MIN : INT32_MIN, values[index], width);
        }
        if (!combine_integers(job->operation, values[0], values[1], values[2], width)) return false;
        int64_t offset = offset_of(position, job->result_strides) + row * job->result_strides[1];
        switch (job->element) {
        case ELEMENT_INT64: EACH(((int64_t *)job->out)[offset + i] = values[0][i]);
        case ELEMENT_INT32: EACH(((int32_t *)job->out)[offset + i] = (int32_t)values[0][i]);
        default: EACH(((uint8_t *)job->out)[offset + i] = (uint8_t)values[0][i]);
        }
    }
    return true;
}

KERNEL(integer_elementwise) {
    const struct integer_elementwise_arguments *job = arguments;
    return for_each_block(pool, job->sizes, INTEGER_BLOCK, 16, 8, integer_block, job);
}
