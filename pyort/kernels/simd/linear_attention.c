/* Linear attention, token by token. A state's columns don't meet, so a task takes a strip of them through all
 * tokens. */
#include "../arguments/attention.h"
#include "vector.h"

enum { STRIP_VECS = 4, STRIP = STRIP_VECS * LANES, LEAST_THREAD_WORK = 1 << 14 };

struct token {
    const float *key, *value, *decay, *rate;
    int64_t sequence, head, index;
};

INLINE const float *row_of(const struct heads *heads, int64_t sequence, int64_t head, int64_t row) {
    return heads->data
               ? heads->data + sequence * heads->batch_stride + head * heads->head_stride + row * heads->row_stride
               : NULL;
}

/* Takes one token through `vecs` vectors of columns, each with `count` lanes. */
INLINE void advance(int vecs, int64_t count, const struct linear_attention_arguments *job, const struct token *token,
                    float *state, int64_t column, float *out) {
    const int64_t depth = job->key_depth, width = job->value_depth, decay_stride = job->decay_stride;
    const float *key = token->key, *decay = token->decay;
    vec update[STRIP_VECS], sums[STRIP_VECS] = {0};
    for (int64_t k = 0; token->rate && k < depth; k++) {
        const float factor = key[k] * decay[k * decay_stride];
        UNROLLED(v, vecs) sums[v] += factor * load_part(state + k * width + v * LANES, count);
    }
    UNROLLED(v, vecs) {
        update[v] = load_part(token->value + column + v * LANES, count);
        if (token->rate) update[v] = (update[v] - sums[v]) * *token->rate;
    }
    for (int64_t reader = 0; reader < job->readers; reader++) {
        const int64_t head = (token->head * job->readers + reader) / job->query_repeats;
        const float *query = row_of(&job->queries, token->sequence, head, token->index);
        UNROLLED(v, vecs) sums[v] = splat(0);
        for (int64_t k = 0; k < depth; k++) {
            const float kept = decay[k * decay_stride], added = key[k], read = query[k];
            UNROLLED(v, vecs) {
                float *cell = state + k * width + v * LANES;
                vec x = load_part(cell, count);
                if (!reader) store_part(cell, x = rounded_product(x, splat(kept)) + added * update[v], count);
                sums[v] += read * x;
            }
        }
        UNROLLED(v, vecs) store_part(out + reader * width + column + v * LANES, sums[v] * (float)job->scale, count);
    }
}

static void take_strip(const void *arguments, int64_t task, int thread) {
    (void)thread;
    static const float WHOLE = 1;
    const struct linear_attention_arguments *job = arguments;
    const int64_t width = job->value_depth, strips = parts_of(width, STRIP), first = task % strips * STRIP;
    const int64_t head = task / strips % job->heads, own = task / strips / job->heads, sequence = job->starts ? 0 : own;
    float *state = job->out_states + task / strips * job->key_depth * width;
    for (int64_t index = job->starts ? job->starts[own] : 0, end = job->starts ? job->starts[own + 1] : job->tokens;
         index < end; index++) {
        const struct token token = {row_of(&job->keys, sequence, head / job->key_repeats, index),
                                    row_of(&job->values, sequence, head, index),
                                    job->decays.data ? row_of(&job->decays, sequence, head, index) : &WHOLE,
                                    row_of(&job->rates, sequence, head, index),
                                    sequence, head, index};
        float *out = job->out + ((sequence * job->tokens + index) * job->heads + head) * job->readers * width;
        if (first + STRIP <= width) advance(STRIP_VECS, LANES, job, &token, state + first, first, out);
        else
            for (int64_t column = first; column < width; column += LANES)
                advance(1, smaller(width - column, LANES), job, &token, state + column, column, out);
    }
}

KERNEL(linear_attention) {
    const struct linear_attention_arguments *job = arguments;
    if (job->starts && (job->starts[0] || job->starts[job->sequences] != job->tokens)) return false;
    for (int64_t s = 0; job->starts && s < job->sequences; s++)
        if (job->starts[s] > job->starts[s + 1]) return false;
    const int64_t states = job->sequences * job->heads;
    const double work = (double)states * (double)job->tokens * (double)(job->key_depth * job->value_depth);
    parallel_for(pool_for_work(pool, work, LEAST_THREAD_WORK), states * parts_of(job->value_depth, STRIP), take_strip,
                 job);
    return true;
}
