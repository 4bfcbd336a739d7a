/* Tree ensembles, without a branch that depends on the data.
 *
 * The top of a tree is swept: each of its branches in turn moves the rows that stand at it, a vector of rows at a time.
 * Below that, several walks go down together, so that their loads overlap. A lone row walks several trees together.
 * Either way a row's votes are added in the order of the trees. */
#include "../arguments/classical.h"
#include "wide.h"

typedef float narrow_vec __attribute__((vector_size(WIDE_LANES * 4)));

enum { ROW_WALKS = 8, TREE_WALKS = 12, MOST_SWEPT_VECS = 8, LEAST_BLOCK_ROWS = 6, LEAST_THREAD_WALKS = 1024 };

/* A block's rows are the lanes of each column of `keys` and of each target's `sums`, which lie `stride` apart. */
struct block {
    double *sums;
    int32_t *at, *keys;
    int64_t first, count, stride;
};

struct sharing {
    const struct forest_arguments *job;
    int64_t task_rows;
};

INLINE int32_t key_of_float(float x, int32_t missing_key) {
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    const int32_t key = bits ^ (bits >> 31 & INT32_MAX), is_missing = -((bits & INT32_MAX) > 0x7f800000);
    return (key & ~is_missing) | (missing_key & is_missing);
}

INLINE int32_t key_of_double(double x, const double *thresholds, const struct key_column *column) {
    const double *first = thresholds + column->first_threshold, *least = first;
    for (int32_t left = column->count + 1, half; left > 1; left -= half) {
        half = left / 2;
        least += half & -(least[half - 1] < x);
    }
    return x == x ? 2 * (int32_t)(least - first) + (*least == x) : column->missing_key;
}

/* The lanes past the block's rows get the lowest keys, as the column 0 does. */
INLINE void make_keys(const struct forest_arguments *job, const struct block *block, int64_t count, int64_t stride) {
    const int64_t features = job->features;
    int32_t *keys = block->keys;
    for (int64_t lane = 0; lane < stride; lane++) keys[lane] = INT32_MIN;
    for (int64_t index = 0; index < job->column_count; index++) {
        const struct key_column column = job->columns[index];
        const int64_t start = block->first * features + column.feature;
        keys += stride;
        if (job->thresholds)
            for (int64_t lane = 0; lane < count; lane++)
                keys[lane] = key_of_double(((const double *)job->x)[start + lane * features], job->thresholds, &column);
        else
            for (int64_t lane = 0; lane < count; lane++)
                keys[lane] = key_of_float(((const float *)job->x)[start + lane * features], column.missing_key);
        for (int64_t lane = count; lane < stride; lane++) keys[lane] = INT32_MIN;
    }
}

/* Takes walks down to their leaves. Each is for the next row if the `lane_step` is 1, or for the same if it is 0. */
INLINE void descend(const int32_t *nodes, const int32_t *keys, int64_t stride, int lane_step, int32_t *places,
                    int walks) {
    size_t at[TREE_WALKS];
    UNROLLED(walk, walks) at[walk] = (uint32_t)places[walk];
    for (size_t columns = 1; columns;) {
        columns = 0;
        UNROLLED(walk, walks) {
            const int32_t *node = nodes + at[walk];
            const size_t column = (uint32_t)node[NODE_COLUMN];
            columns |= column;
            at[walk] = (uint32_t)node[NODE_NEXT] + (keys[column * stride + walk * lane_step] > node[NODE_THRESHOLD]);
        }
    }
    UNROLLED(walk, walks) places[walk] = (int32_t)at[walk];
}

INLINE vec blend(ivec condition, ivec a, vec b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    return _mm256_blendv_ps(b, (vec)a, (vec)condition);
#else
    return choose(condition, (vec)a, b);
#endif
}

INLINE void sweep(const struct forest_arguments *job, const struct block *block, int64_t tree, int64_t lane, int vecs) {
    const struct tree_top top = job->tops[tree];
    vec at[MOST_SWEPT_VECS]; /* These hold integers. With two types, the compiler would keep two copies of each. */
    UNROLLED(v, vecs) at[v] = opaque((vec)((int32_t)(tree * NODE_PAIR_WORDS) + (ivec){0}));
    for (const int32_t *number = job->top_nodes + top.first; number < job->top_nodes + top.end; number++) {
        const int32_t *node = job->nodes + *number, *keys = block->keys + node[NODE_COLUMN] * block->stride + lane;
        const ivec here = (ivec)word_at(number), next = (ivec)word_at(node + NODE_NEXT);
        const ivec threshold = (ivec)word_at(node + NODE_THRESHOLD);
        UNROLLED(v, vecs)
            at[v] = blend((ivec)at[v] == here, next - ((ivec)load(keys + v * LANES) > threshold), at[v]);
    }
    UNROLLED(v, vecs) store((float *)block->at + lane + v * LANES, at[v]);
}

INLINE float weight_in(const int32_t *nodes, int32_t leaf) { return ((const float *)nodes)[leaf + NODE_THRESHOLD]; }

/* Before its first vote, the least or the greatest is NaN. */
INLINE void cast_votes(const struct forest_arguments *job, int32_t leaf, double *sums, int64_t stride) {
    const struct vote *vote = job->votes + job->nodes[leaf + NODE_THRESHOLD];
    if (job->aggregate == AGGREGATE_SUM) {
        do sums[vote->target * stride] += vote->weight;
        while (!vote++->is_last);
        return;
    }
    do {
        double *best = sums + vote->target * stride;
        if (job->aggregate == AGGREGATE_MIN) *best = *best < vote->weight ? *best : vote->weight;
        else *best = *best > vote->weight ? *best : vote->weight;
    } while (!vote++->is_last);
}

static void score_row(const struct forest_arguments *job, const struct block *block) {
    make_keys(job, block, 1, 1);
    for (int64_t first = 0; first < job->trees; first += TREE_WALKS) {
        const int64_t count = smaller(job->trees - first, TREE_WALKS);
        int32_t at[TREE_WALKS];
        UNROLLED(walk, TREE_WALKS) at[walk] = (int32_t)((first + smaller(walk, count - 1)) * NODE_PAIR_WORDS);
        descend(job->nodes, block->keys, 1, 0, at, TREE_WALKS);
        for (int64_t walk = 0; walk < count; walk++)
            if (job->tree_targets) block->sums[job->tree_targets[first + walk]] += weight_in(job->nodes, at[walk]);
            else cast_votes(job, at[walk], block->sums, 1);
    }
}

INLINE void add_weights(const int32_t *nodes, const int32_t *at, double *sums, int64_t count) {
    for (int64_t lane = 0; lane < count; lane += WIDE_LANES) {
        narrow_vec weights;
        UNROLLED(next, WIDE_LANES) weights[next] = weight_in(nodes, at[lane + next]);
        store((float *)(sums + lane), (vec)((dvec)load(sums + lane) + __builtin_convertvector(weights, dvec)));
    }
}

static __attribute__((noinline)) void score_rows(const struct forest_arguments *job, const struct block *block) {
    const int64_t count = block->count, stride = block->stride;
    make_keys(job, block, count, stride);
    for (int64_t tree = 0; tree < job->trees; tree++) {
        int64_t lane = 0;
        UNROLLED(halvings, 4) {
            const int vecs = MOST_SWEPT_VECS >> halvings;
            for (; lane + vecs * LANES <= stride; lane += vecs * LANES) sweep(job, block, tree, lane, vecs);
        }
        if (!job->tops[tree].is_whole)
            for (lane = 0; lane < count; lane += ROW_WALKS)
                descend(job->nodes, block->keys + lane, stride, 1, block->at + lane, ROW_WALKS);
        if (job->tree_targets)
            add_weights(job->nodes, block->at, block->sums + job->tree_targets[tree] * stride, count);
        else
            for (lane = 0; lane < count; lane++) cast_votes(job, block->at[lane], block->sums + lane, stride);
    }
}

static void score_block(const struct forest_arguments *job, int64_t first, int64_t count, int thread) {
    const int64_t stride = count == 1 ? 1 : parts_of(count, FOREST_ROW_STEP) * FOREST_ROW_STEP, targets = job->targets;
    double *sums = (double *)(job->scratch + thread * job->scratch_bytes);
    int32_t *at = (int32_t *)(sums + (targets + 1) * stride);
    const struct block block = {sums, at, at + stride, first, count, stride};
    const bool is_sum = job->aggregate == AGGREGATE_SUM;
    for (int64_t index = 0; index < (targets + 1) * stride; index++) sums[index] = is_sum ? 0 : NAN;
    count == 1 ? score_row(job, &block) : score_rows(job, &block);
    for (int64_t lane = 0, place = first * targets; lane < count; lane++)
        for (int64_t target = 0; target < targets; target++, place++) {
            const double sum = sums[target * stride + lane];
            const double score = (is_sum || sum == sum ? sum : 0) / job->divisor + job->base[target];
            if (job->element == ELEMENT_FLOAT64) ((double *)job->out)[place] = score;
            else ((float *)job->out)[place] = (float)score;
        }
}

static void score_task(const void *context, int64_t task, int thread) {
    const struct sharing *sharing = context;
    const int64_t first = task * sharing->task_rows, count = smaller(sharing->job->rows - first, sharing->task_rows);
    if (count >= LEAST_BLOCK_ROWS) return score_block(sharing->job, first, count, thread);
    for (int64_t row = first; row < first + count; row++) score_block(sharing->job, row, 1, thread);
}

KERNEL(forest) {
    const struct forest_arguments *job = arguments;
    pool = pool_for_work(pool, (double)job->rows * (double)job->trees, LEAST_THREAD_WALKS);
    const int64_t share = parts_of(job->rows, pool_size(pool));
    const int64_t rounded = share < LEAST_BLOCK_ROWS ? 1 : parts_of(share, FOREST_ROW_STEP) * FOREST_ROW_STEP;
    const struct sharing sharing = {job, smaller(rounded, job->block_rows)};
    parallel_for(pool, parts_of(job->rows, sharing.task_rows), score_task, &sharing);
    return true;
}
