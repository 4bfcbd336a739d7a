/* The cache of keys and values that a language model extends at each step. */
#include "../arguments/attention.h"
#include "float16.h"

enum { LEAST_THREAD_FLOATS = 1 << 13 };

static void turn(const struct extend_cache_arguments *job, const float *x, int64_t position, float *out) {
    const int64_t pairs = job->pairs;
    memcpy(out + 2 * pairs, x + 2 * pairs, (size_t)(job->depth - 2 * pairs) * sizeof *x);
    if (!pairs) return;
    const float *cos = job->cos + position * pairs, *sin = job->sin + position * pairs;
    for (int64_t i = 0; job->is_interleaved && i < pairs; i++) {
        out[2 * i] = x[2 * i] * cos[i] - x[2 * i + 1] * sin[i];
        out[2 * i + 1] = x[2 * i] * sin[i] + x[2 * i + 1] * cos[i];
    }
    for (int64_t i = 0; !job->is_interleaved && i < pairs; i += LANES) {
        int64_t count = smaller(pairs - i, LANES);
        vec a = load_part(x + i, count), b = load_part(x + pairs + i, count);
        vec c = load_part(cos + i, count), s = load_part(sin + i, count);
        store_part(out + i, a * c - b * s, count);
        store_part(out + pairs + i, a * s + b * c, count);
    }
}

/* A prompt is stored whole, with its padding. */
static int64_t added_count(const struct extend_cache_arguments *job, int64_t batch) {
    return job->length == job->total ? job->length : smaller(job->last_keys[batch] + (int64_t)1, job->length);
}

static int64_t held_count(const struct extend_cache_arguments *job, int64_t batch) {
    return larger(job->last_keys[batch] + (int64_t)1 - job->length, 0);
}

/* One head's rows of a cache. `floats` are those rows themselves, or their wide copy. */
struct rows {
    char *stored;
    float *floats;
};

/* Gives the rows that follow the held ones. If it `prepares`, it first brings all the others up to date. */
static struct rows prepared_rows(const struct extend_cache_arguments *job, const char *past, char *cache, float *wide,
                                 int64_t head, int64_t held, int64_t added, bool prepares) {
    const int64_t row_bytes = job->depth * (wide ? 2 : 4), count = held * job->depth;
    char *stored = cache + head * job->capacity * row_bytes;
    if (prepares && cache != past && job->keeps_rest) {
        const int64_t used = (held + added) * row_bytes, bytes = job->capacity * row_bytes;
        memcpy(stored, past + head * bytes, (size_t)(held * row_bytes));
        memcpy(stored + used, past + head * bytes + used, (size_t)(bytes - used));
    } else if (prepares && cache != past) {
        if (held) memcpy(stored, past + head * job->past_capacity * row_bytes, (size_t)(held * row_bytes));
        memset(stored + (held + added) * row_bytes, 0, (size_t)((job->capacity - held - added) * row_bytes));
    }
    float *floats = wide ? wide + head * job->total * job->depth : (float *)stored;
    if (prepares && wide) {
        int64_t i = 0;
        for (; i + LANES <= count; i += LANES) store(floats + i, load_float16(stored + 2 * i));
        for (; i < count; i++) floats[i] = from_float16(((const uint16_t *)stored)[i]);
    }
    return (struct rows){stored + held * row_bytes, floats + count};
}

static void narrow_rows(struct rows rows, int64_t first, int64_t end) {
    for (int64_t i = first; i < end; i += LANES) {
        const int64_t count = smaller(end - i, LANES);
        store_float16((uint16_t *)rows.stored + i, rounded_to_float16(load_part(rows.floats + i, count)), count);
    }
}

static const float *row_of(const struct heads *heads, int64_t batch, int64_t head, int64_t row) {
    return heads->data + batch * heads->batch_stride + head * heads->head_stride + row * heads->row_stride;
}

/* A model has few heads of keys, so the new rows of each are cut into `parts`. */
struct extension {
    const struct extend_cache_arguments *job;
    int64_t parts;
};

static void extend_head(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct extension *extension = context;
    const struct extend_cache_arguments *job = extension->job;
    const int64_t parts = extension->parts, part = task % parts, cache = task / parts;
    const int64_t batch = cache / job->key_heads, head = cache % job->key_heads, depth = job->depth;
    const int64_t held = held_count(job, batch), added = added_count(job, batch), group = job->heads / job->key_heads;
    const int64_t first = job->length * part / parts, end = job->length * (part + 1) / parts;
    const struct rows keys =
        prepared_rows(job, job->past_keys, job->out_keys, job->out_wide_keys, cache, held, added, !part);
    const struct rows values =
        prepared_rows(job, job->past_values, job->out_values, job->out_wide_values, cache, held, added, !part);
    for (int64_t row = first; row < end; row++) {
        float *queries = job->out + (batch * job->length + row) * job->heads * depth;
        for (int64_t own = head * group; own < (head + 1) * group; own++)
            turn(job, row_of(&job->queries, batch, own, row), row < added ? held + row : 0, queries + own * depth);
        if (row >= added) continue;
        turn(job, row_of(&job->keys, batch, head, row), held + row, keys.floats + row * depth);
        memcpy(values.floats + row * depth, row_of(&job->values, batch, head, row), (size_t)depth * sizeof(float));
    }
    if (!job->out_wide_keys) return;
    narrow_rows(keys, first * depth, smaller(end, added) * depth);
    narrow_rows(values, first * depth, smaller(end, added) * depth);
}

KERNEL(extend_cache) {
    const struct extend_cache_arguments *job = arguments;
    for (int64_t batch = 0; batch < job->batches; batch++) {
        int64_t last = job->last_keys[batch], held = held_count(job, batch), end = held + added_count(job, batch);
        if (last < 0 || last >= job->total || held > job->past_capacity || end > job->capacity) return false;
        if (job->pairs && end > job->angle_rows) return false;
    }
    int64_t copied = job->out_keys == job->past_keys ? 0 : job->capacity * job->key_heads;
    if (job->out_wide_keys) copied += job->total * job->key_heads;
    const int64_t floats = job->batches * (job->length * job->heads + copied) * job->depth;
    pool = pool_for_work(pool, (double)floats, LEAST_THREAD_FLOATS);
    const int64_t caches = job->batches * job->key_heads;
    const int64_t parts = caches % pool_size(pool) ? larger(smaller(pool_size(pool), job->length), 1) : 1;
    const struct extension extension = {job, parts};
    parallel_for(pool, caches * parts, extend_head, &extension);
    return true;
}
