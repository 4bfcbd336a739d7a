/* The kernel that runs a fused expression by itself. */
#include "../../arguments/elementwise.h"
#include "registers.h"

const int64_t IN_THIS_BUILD(vector_lanes) = LANES;

static bool expression_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct elementwise_arguments *job = arguments;
    const struct expression *expression = &job->expression;
    const int64_t offset = position ? offset_of(position, job->result_strides) : 0;
    const int64_t size = size_of(expression->instructions[expression->instruction_count - 1].type);
    const struct value result = {(char *)job->out + offset * size, job->result_strides[1] * size, sizeof(vec)};
    return run_expression(expression, position, &result, width, rows);
}

KERNEL(elementwise) {
    const struct elementwise_arguments *job = arguments;
    const int64_t *sizes = job->sizes, block = job->expression.block_size;
    if (!sizes[0] || !sizes[1]) return true;
    /* A loop's step makes a few calls of one block each, and those skip the walk's set-up. */
    bool is_one_block = sizes[0] <= block && sizes[1] <= MOST_BLOCK_ROWS && whole_vectors(sizes[0]) * sizes[1] <= block;
    UNROLLED(axis, MAX_AXES - 2) is_one_block &= sizes[2 + axis] == 1;
    if (is_one_block) return expression_block(job, NULL, sizes[0], sizes[1]);
    const int64_t width = smaller(whole_vectors(sizes[0]), block);
    return for_each_block(pool, sizes, width, block_rows(&job->expression, width), job->cost, expression_block, job);
}
