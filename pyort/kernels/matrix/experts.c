/* Mixtures of experts: the routing of tokens, and a product for each expert that got some. */
#include "driver.h"

static bool choose_experts(const struct route_arguments *job, int64_t token, int64_t *chosen) {
    const float *logits = job->logits + token * job->experts;
    for (int64_t expert = 0; expert < job->experts; expert++) {
        if (isnan(logits[expert])) return false;
        int64_t rank = smaller(expert, job->count);
        for (; rank && logits[chosen[rank - 1]] < logits[expert]; rank--)
            if (rank < job->count) chosen[rank] = chosen[rank - 1];
        if (rank < job->count) chosen[rank] = expert;
    }
    float *shares = job->out_shares + token * job->count, total = 0;
    for (int64_t rank = 0; rank < job->count; rank++)
        total += shares[rank] = job->shares[token * job->experts + chosen[rank]];
    for (int64_t rank = 0; job->normalizes && total != 0 && rank < job->count; rank++) shares[rank] /= total;
    return true;
}

KERNEL(route) {
    (void)pool;
    const struct route_arguments *job = arguments;
    const int64_t choices = job->tokens * job->count;
    int64_t *chosen = job->scratch, *next = chosen + choices, *starts = job->out_starts;
    for (int64_t token = 0; token < job->tokens; token++)
        if (!choose_experts(job, token, chosen + token * job->count)) return false;
    memset(starts, 0, (size_t)(job->experts + 1) * sizeof *starts);
    for (int64_t choice = 0; choice < choices; choice++) starts[chosen[choice] + 1]++;
    for (int64_t expert = 0; expert < job->experts; expert++) starts[expert + 1] += next[expert] = starts[expert];
    for (int64_t choice = 0; choice < choices; choice++)
        job->out_tokens[job->out_places[choice] = next[chosen[choice]]++] = choice / job->count;
    return true;
}

KERNEL(experts_gemm) {
    const struct experts_gemm_arguments *job = arguments;
    for (int64_t expert = 0; expert < job->experts; expert++) {
        const int64_t first = job->starts[expert], rows = job->starts[expert + 1] - first;
        if (!rows) continue;
        struct gemm_arguments own = job->product;
        own.rows = own.row_sizes[0] = rows;
        own.a = (const char *)own.a + first * own.row_strides[0] * micro_kernels[own.micro_kernel]->a_size;
        own.out = (float *)own.out + first * own.result_stride;
        own.first_matrix = expert;
        if (own.epilogue.stages[0].bias) own.epilogue.stages[0].bias += expert * own.columns;
        IN_THIS_BUILD(gemm)(&own, pool);
    }
    return true;
}
