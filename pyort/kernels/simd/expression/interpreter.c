/* Interprets a fused expression for one block: it loads the operands, and hands each step to the code for its type. */
#include "registers.h"

#define WITH_ITEM_OF_SIZE(size, action) \
    if (size == 4) action(uint32_t)     \
    else if (size == 8) action(uint64_t) else if (size == 2) action(uint16_t) else action(uint8_t)

#define SPREAD(type)                                                                         \
    for (int64_t row = 0; row < rows; row++) {                                               \
        typedef type items __attribute__((vector_size(sizeof(vec))));                        \
        type item;                                                                           \
        memcpy(&item, source.data + row * source.stride, sizeof item);                       \
        store((float *)(target.data + row * target.stride), (vec)(item + (items){0}));       \
    }

/* Fills a vector with the first element of each row. */
INLINE void spread(int64_t size, struct value source, struct value target, int64_t rows) {
    WITH_ITEM_OF_SIZE(size, SPREAD)
}

#define COLLECT(type)                                                                                        \
    for (int64_t row = 0; row < rows; row++) {                                                               \
        const char *x = source.data + row * source.stride;                                                   \
        char *out = target.data + row * target.stride;                                                       \
        for (int64_t i = 0; i < width; i++, x += source.step) memcpy(out + i * sizeof(type), x, sizeof(type)); \
    }

/* Makes contiguous rows of elements that lie the source's `step` apart. */
static void collect(int64_t size, struct value source, struct value target, int64_t width, int64_t rows) {
    WITH_ITEM_OF_SIZE(size, COLLECT)
}

static __attribute__((noinline)) void convert_strided(const struct instruction *instruction, struct value source,
                                                      struct value target, int64_t width, int64_t rows) {
    _Alignas(64) char bytes[MOST_REGISTER_BYTES];
    const int64_t size = size_of(instruction->element);
    const struct value collected = {bytes, width * size, sizeof(vec)};
    collect(size, source, collected, width, rows);
    convert_rows(instruction->element, collected, instruction->type, target, width, rows);
}

/* Brings elements that lie the source's `step` apart into the target register. Where they need no conversion, the
 * register may just point at them. `target` comes with room for the whole block. */
INLINE void fetch(const struct instruction *instruction, struct value source, struct value *target, int64_t width,
                  int64_t rows) {
    const int64_t size = size_of(instruction->element);
    const bool is_result = instruction->target == RESULT_REGISTER;
    const bool is_as_wanted = instruction->element == instruction->type && instruction->type != ELEMENT_BOOL;
    const bool is_dense = source.step == size || width == 1;
    if (is_as_wanted && is_dense && !is_result) {
        *target = (struct value){source.data, source.stride, sizeof(vec)};
        return;
    }
    if (!source.stride && !is_result) target->stride = 0, rows = 1;
    if (!source.step && !is_result) {
        *target = (struct value){target->data, source.stride ? sizeof(vec) : 0, 0};
        if (!is_as_wanted) convert_rows(instruction->element, source, instruction->type, *target, 1, rows);
        spread(size_of(instruction->type), is_as_wanted ? source : *target, *target, rows);
    } else if (is_dense) {
        convert_rows(instruction->element, source, instruction->type, *target, width, rows);
    } else if (is_as_wanted) {
        collect(size, source, *target, width, rows);
    } else {
        convert_strided(instruction, source, *target, width, rows);
    }
}

bool run_expression(const struct expression *expression, const int64_t position[MAX_AXES], const struct value *result,
                    int64_t width, int64_t rows) {
    _Alignas(64) char file[REGISTER_FILE_BYTES];
    struct value values[MAX_REGISTERS];
    values[RESULT_REGISTER] = (struct value){result->data, result->stride, sizeof(vec)};
    const int64_t pitch = whole_vectors(width);
    const struct instruction *end = expression->instructions + expression->instruction_count;
    for (const struct instruction *instruction = expression->instructions; instruction < end; instruction++) {
        struct value *target = &values[instruction->target];
        if (instruction->target != RESULT_REGISTER)
            *target = (struct value){file + instruction->place, pitch * size_of(instruction->type), sizeof(vec)};
        if (instruction->operation <= OP_CONVERT) {
            const int64_t size = size_of(instruction->element);
            struct value source;
            if (instruction->operation == OP_LOAD) {
                const struct operand *x = &expression->operands[instruction->a];
                const int64_t offset = position ? offset_of(position, x->strides) : 0;
                source = (struct value){(char *)x->data + offset * size, x->strides[1] * size, x->strides[0] * size};
            } else {
                source = values[instruction->a];
                source.step = source.step ? size : 0;
            }
            fetch(instruction, source, target, width, rows);
        } else if (instruction->type == ELEMENT_FLOAT32) {
            execute_on_floats(instruction, values, width, rows);
        } else if (instruction->type == ELEMENT_FLOAT64) {
            execute_on_doubles(instruction, values, width, rows);
        } else if (!execute_on_integers(instruction, values, width, rows)) {
            return false;
        }
    }
    return true;
}

void finish_by_expression(const struct expression *expression, int64_t row, int64_t column, float *result,
                          int64_t result_stride, int64_t width, int64_t rows) {
    if (!expression->operand_count && width == result_stride) width *= rows, rows = 1;
    if (!width) return;
    const int64_t block = expression->block_size, most_rows = block_rows(expression, smaller(width, block));
    for (int64_t down = 0; down < rows; down += most_rows)
        for (int64_t across = 0; across < width; across += block) {
            char *corner = (char *)(result + down * result_stride + across);
            const struct value part = {corner, result_stride * (int64_t)sizeof(float), sizeof(vec)};
            run_expression(expression, (int64_t[MAX_AXES]){column + across, row + down}, &part,
                           smaller(width - across, block), smaller(rows - down, most_rows));
        }
}
