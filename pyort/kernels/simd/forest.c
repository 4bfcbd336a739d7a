/* Tree ensembles. Several walks go down together without a branch, so that their loads overlap. */
#include "../arguments/classical.h"
#include "vector.h"

enum { WALKS = 8, LEAST_SHARED_WALKS = 2048 };

INLINE void descend(const struct forest_arguments *job, bool is_plain, const float *rows[WALKS], uint32_t at[WALKS]) {
    const struct tree_node *nodes = job->nodes;
    for (uint32_t lowest = 0, branches = (uint32_t)job->branches; lowest < branches;) {
        lowest = UINT32_MAX;
        UNROLLED(walk, WALKS) {
            const struct tree_node *node = &nodes[at[walk]];
            float x = rows[walk][node->test >> 5], bound = node->threshold;
            unsigned outcome = (x < bound) | (x == bound) << 1 | (x > bound) << 2 | (x != x) << 3;
            at[walk] = node->children[is_plain ? x <= bound : (outcome & node->test) != 0];
            lowest = at[walk] < lowest ? at[walk] : lowest;
        }
    }
}

static void finish_row(const struct forest_arguments *job, const double *scores, int64_t row) {
    float *out = job->out + row * job->columns, *own = out + job->columns - job->targets;
    for (int64_t target = 0; target < job->targets; target++)
        own[target] = (float)(scores[target] * job->share + job->base[target]);
    if (own != out) *out = (float)(job->origin - *own);
    if (!job->labels) return;
    int64_t best = 0;
    for (int64_t column = 1; column < job->columns && out[best] == out[best]; column++)
        if (!(out[column] <= out[best])) best = column;
    job->out_labels[row] = job->labels[best];
}

static void score_block(const void *arguments, int64_t block, int thread) {
    const struct forest_arguments *job = arguments;
    const int64_t first = block * FOREST_ROWS, count = smaller(job->rows - first, FOREST_ROWS), targets = job->targets;
    double *scores =
        memset(job->scratch + thread * FOREST_ROWS * targets, 0, (size_t)(count * targets) * sizeof *scores);
    for (int64_t left = count * job->trees, row = 0, tree = 0; left > 0; left -= WALKS) {
        const float *rows[WALKS];
        double *sums[WALKS];
        uint32_t at[WALKS];
        UNROLLED(walk, WALKS) { /* spare walks repeat the last */
            rows[walk] = job->x + (first + row) * job->features, sums[walk] = scores + row * targets,
            at[walk] = job->roots[tree];
            if (walk + 1 < left && ++row == count) row = 0, tree++;
        }
        job->only_less_or_equal ? descend(job, true, rows, at) : descend(job, false, rows, at);
        for (int walk = 0; walk < smaller(left, WALKS); walk++) {
            const int32_t *votes = job->vote_starts + (at[walk] - job->branches);
            for (int32_t vote = votes[0]; vote < votes[1]; vote++)
                sums[walk][job->vote_targets[vote]] += job->vote_weights[vote];
        }
    }
    for (int64_t row = 0; row < count; row++) finish_row(job, scores + row * targets, first + row);
}

KERNEL(forest) {
    const struct forest_arguments *job = arguments;
    parallel_for(job->rows * job->trees >= LEAST_SHARED_WALKS ? pool : NULL, parts_of(job->rows, FOREST_ROWS),
                 score_block, job);
    return true;
}
