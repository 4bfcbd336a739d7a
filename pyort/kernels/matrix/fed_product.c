/* A fused expression and the product that reads its result, a few rows at a time.
 *
 * A gate or a normalization before a narrow layer would otherwise be a pass over a large image with no arithmetic to
 * hide it. Here the rows stay cached, and each step's product fetches what the next step reads. */
#include "../arguments/fed_product.h"
#include "driver.h"

KERNEL(elementwise);

enum { LEAST_OWN_FLOATS = 32 << 10, STEP_FLOATS = 6 << 10 };

/* The first operand that has as many rows as the result, in one run. */
static struct cache_hints rows_after(const struct elementwise_arguments *part) {
    const int64_t floats = part->sizes[0] * part->sizes[1];
    for (const struct operand *x = part->expression.operands;
         x < part->expression.operands + part->expression.operand_count; x++)
        if (x->strides[0] == 1 && x->strides[1] == part->sizes[0])
            return (struct cache_hints){.next = (const float *)x->data + floats,
                                        .next_bytes = floats * (int64_t)sizeof(float)};
    return (struct cache_hints){0};
}

static bool compute_step(const void *arguments, const int64_t position[MAX_AXES], int64_t depth, int64_t rows) {
    struct fed_product_arguments own = *(const struct fed_product_arguments *)arguments;
    struct elementwise_arguments *part = &own.feeder;
    const int64_t offset = offset_of(position, part->result_strides);
    /* Rows keep their numbers, by which the epilogue finds its operands, and the matrix's address moves instead. */
    _Alignas(64) float fed[STEP_FLOATS];
    part->out = fed, own.product.a = (const void *)((uintptr_t)fed - (uintptr_t)offset * sizeof(float));
    for (struct operand *x = part->expression.operands; x < part->expression.operands + part->expression.operand_count;
         x++)
        x->data = (const float *)x->data + offset_of(position, x->strides);
    for (int axis = 1; axis < MAX_AXES; axis++) part->sizes[axis] = axis == 1 ? rows : 1;
    if (!IN_THIS_BUILD(elementwise)(part, NULL)) return false;
    multiply_range(&own.product, offset / depth, rows, rows_after(part));
    return true;
}

KERNEL(fed_product) {
    const struct fed_product_arguments *job = arguments;
    const int64_t depth = job->product.depth, step = STEP_FLOATS / depth / TILE_ROWS * TILE_ROWS;
    const bool is_large = job->product.rows * depth >= pool_size(pool) * LEAST_OWN_FLOATS;
    if (is_large && step >= 2 * TILE_ROWS && job->feeder.sizes[1] >= 2 * step)
        return for_each_block(pool, job->feeder.sizes, depth, step, job->product.columns, compute_step, job);
    struct gemm_arguments product = job->product;
    product.a = job->feeder.out;
    return IN_THIS_BUILD(elementwise)(&job->feeder, pool) && IN_THIS_BUILD(gemm)(&product, pool);
}
