/* Attention in one pass over the keys, so that the matrix of scores never leaves the cache.
 *
 * Scores are held transposed, with a key in each row and a query in each lane. The keys then need no packing, and
 * softmax needs no sums across lanes. A lone query, as in decoding, would waste the lanes, and has its own path. */
#include <float.h>

#include "../arguments/attention.h"
#include "functions.h"
#include "tile.h"

enum { FEW_QUERIES = LANES / 4, LONE_VECS = 8, LEAST_THREAD_WORK = 1 << 14 };

/* e^x * 2^32 for x <= 0. So lifted, the least weights that float32 holds are neither lost nor slow subnormals. */
INLINE vec lifted_weight(vec x) {
    const vec least = splat(-104);
    return if_less(x, least, splat(0), lifted_power_of_two(at_least(x, least) * LOG2_E, 32));
}

INLINE vec capped(vec scores, float cap) { return hyperbolic_tangent(scores / cap) * cap; }

/* Some queries of one head, and their running softmax. */
struct group {
    const struct attention_arguments *job;
    const float *queries, *keys, *values, *mask;
    float *out, sink;
    int64_t key_stride, value_stride;
    int64_t count, last_key; /* the last one that the first query sees */
    int64_t first_key;       /* before it, no query sees any */
    _Alignas(64) float largest[TILE_WIDTH], total[TILE_WIDTH], kept[TILE_WIDTH], inverse[TILE_WIDTH];
};

/* A run of keys, with the weight of key k for query q at weights[k * key_step + q]. */
struct run {
    const float *weights;
    int64_t key_step, first, count;
    bool is_last;
};

INLINE void weigh_tile(int rows, int vecs, const struct group *group, const struct run *run, int64_t query,
                       int64_t column, int64_t width) {
    const int64_t value_stride = group->value_stride, stride = group->job->result_row_stride;
    const float *values = group->values + run->first * value_stride + column, *weights[TILE_ROWS];
    float *out = group->out + query * stride + column;
    tile sums;
    EACH_SUM(r, v) sums[r][v] = splat(0);
    UNROLLED(r, rows) weights[r] = run->weights + query + r;
    int64_t k = 0;
    const int64_t step = run->key_step, end = run->count * step;
    for (; step == TILE_WIDTH && k + 4 * TILE_WIDTH <= end; k += 4 * TILE_WIDTH)
        UNROLLED(turn, 4) {
            add_outer_product(rows, vecs, sums, weights, k + turn * TILE_WIDTH, values);
            values += value_stride;
        }
    for (; k < end; k += step, values += value_stride) add_outer_product(rows, vecs, sums, weights, k, values);
    if (run->first > group->first_key)
        EACH_SUM(r, v) sums[r][v] += load_in_row(out + r * stride, v, vecs, width) * group->kept[query + r];
    if (run->is_last) EACH_SUM(r, v) sums[r][v] *= group->inverse[query + r];
    store_tile(rows, vecs, sums, out, stride, width);
}

/* A lone query has too few sums in a tile to hide the latency of an addition, so it takes more columns at once. */
static void weigh_for_one(const struct group *group, const struct run *run, int64_t column) {
    const int64_t stride = group->value_stride;
    const float *values = group->values + run->first * stride + column;
    vec sums[LONE_VECS] = {0};
    for (int64_t k = 0; k < run->count; k++, values += stride)
        UNROLLED(v, LONE_VECS) sums[v] += run->weights[k] * load(values + v * LANES);
    UNROLLED(v, LONE_VECS) {
        float *out = group->out + column + v * LANES;
        if (run->first > group->first_key) sums[v] += load(out) * group->kept[0];
        store(out, run->is_last ? sums[v] * group->inverse[0] : sums[v]);
    }
}

static void weigh_values(struct group *group, const struct run *run) {
    for (int64_t q = 0; run->is_last && q < group->count; q += LANES) {
        vec total = load(group->total + q);
        store(group->inverse + q, group->job->zeroes_masked_rows ? choose(total == 0, total, 1 / total) : 1 / total);
    }
    int64_t column = 0;
    for (; run->key_step == 1 && column + LONE_VECS * LANES <= group->job->value_depth; column += LONE_VECS * LANES)
        weigh_for_one(group, run, column);
    for (; column < group->job->value_depth; column += TILE_WIDTH) {
        int64_t width = smaller(group->job->value_depth - column, TILE_WIDTH), vecs = parts_of(width, LANES);
        for (int64_t query = 0, rows; query < group->count; query += rows) {
            rows = next_tile_rows(group->count - query);
            WITH_CONSTANT_TILE(weigh_tile, rows, vecs, group, run, query, column, width);
        }
    }
}

/* Also adds a mask that is the same for every query, unless the scores must be capped first. */
INLINE void score_tile(int rows, int vecs, const struct group *group, const float *turned, int64_t key, float *scores) {
    const struct attention_arguments *job = group->job;
    const float *keys[TILE_ROWS];
    tile sums;
    EACH_SUM(r, v) sums[r][v] = splat(0);
    UNROLLED(r, rows) keys[r] = group->keys + (key + r) * group->key_stride;
    int64_t k = 0;
    for (const int64_t depth = job->depth; k + 4 <= depth; k += 4)
        UNROLLED(turn, 4) add_outer_product(rows, vecs, sums, keys, k + turn, turned + (k + turn) * TILE_WIDTH);
    for (; k < job->depth; k++) add_outer_product(rows, vecs, sums, keys, k, turned + k * TILE_WIDTH);
    if (group->mask && !job->mask.row_stride && !job->soft_cap)
        EACH_SUM(r, v) sums[r][v] += group->mask[(key + r) * job->mask_key_stride];
    store_tile(rows, vecs, sums, scores, TILE_WIDTH, vecs * LANES);
}

static void cap_scores(const struct group *group, const struct run *run, float *scores) {
    const struct attention_arguments *job = group->job;
    for (int64_t k = 0; k < run->count; k++, scores += TILE_WIDTH) {
        const float mask =
            group->mask && !job->mask.row_stride ? group->mask[(run->first + k) * job->mask_key_stride] : 0;
        for (int64_t q = 0; q < group->count; q += LANES)
            store(scores + q, opaque(capped(load(scores + q), (float)job->soft_cap)) + mask);
    }
}

static void mask_scores(const struct group *group, const struct run *run, float *scores) {
    const int64_t mask_stride = group->job->mask.row_stride;
    for (int64_t q = 0; q < group->count; q += LANES) {
        for (int64_t k = 0; group->mask && mask_stride && k < run->count; k += LANES) {
            vec turned[LANES];
            int64_t count = smaller(run->count - k, LANES);
            load_columns(turned, group->mask + q * mask_stride + run->first + k, mask_stride, group->count - q, count);
            float *target = scores + k * TILE_WIDTH + q;
            UNROLLED(row, LANES)
                if (row < count) store(target + row * TILE_WIDTH, load(target + row * TILE_WIDTH) + turned[row]);
        }
        for (int64_t k = larger(group->last_key + q + 1 - run->first, 0); k < run->count; k++) {
            ivec hides = lane_numbers() < (int32_t)smaller(run->first + k - group->last_key - q, LANES);
            store(scores + k * TILE_WIDTH + q, choose(hides, splat(-INFINITY), load(scores + k * TILE_WIDTH + q)));
        }
        const int64_t window = group->job->window, newest_lost = group->last_key + q - window - run->first;
        for (int64_t k = 0; window && k < smaller(newest_lost + LANES, run->count); k++) {
            ivec hides = lane_numbers() >= (int32_t)larger(k - newest_lost, 0);
            store(scores + k * TILE_WIDTH + q, choose(hides, splat(-INFINITY), load(scores + k * TILE_WIDTH + q)));
        }
    }
}

INLINE void turn_into_weights(int rows, int vecs, struct group *group, float *scores, int64_t keys) {
    (void)rows;
    vec largest[TILE_VECS], total[TILE_VECS];
    UNROLLED(v, vecs) largest[v] = load(group->largest + v * LANES), total[v] = splat(0);
    for (int64_t k = 0; k < keys; k++)
        UNROLLED(v, vecs) largest[v] = at_least(largest[v], load(scores + k * TILE_WIDTH + v * LANES));
    for (int64_t k = 0; k < keys; k++, scores += TILE_WIDTH)
        UNROLLED(v, vecs) {
            vec weight = lifted_weight(load(scores + v * LANES) - largest[v]);
            store(scores + v * LANES, weight);
            total[v] += weight;
        }
    UNROLLED(v, vecs) {
        vec kept = exponential(load(group->largest + v * LANES) - largest[v]);
        store(group->kept + v * LANES, kept);
        store(group->total + v * LANES, load(group->total + v * LANES) * kept + total[v]);
        store(group->largest + v * LANES, largest[v]);
    }
}

static void turn_queries(const struct group *group, float *turned) {
    const int64_t stride = group->job->queries.row_stride, depth = group->job->depth;
    const float scale = (float)group->job->scale;
    for (int64_t q = 0; q < group->count; q += LANES)
        for (int64_t k = 0; k < depth; k += LANES) {
            vec columns[LANES];
            int64_t count = smaller(depth - k, LANES);
            load_columns(columns, group->queries + q * stride + k, stride, group->count - q, count);
            UNROLLED(row, LANES) if (row < count) store(turned + (k + row) * TILE_WIDTH + q, columns[row] * scale);
        }
}

static void weights_of_many(struct group *group, const struct run *run, float *scores, const float *turned) {
    const int64_t vecs = parts_of(group->count, LANES);
    for (int64_t k = 0, rows; k < run->count; k += rows) {
        rows = next_tile_rows(run->count - k);
        WITH_CONSTANT_TILE(score_tile, rows, vecs, group, turned, run->first + k, scores + k * TILE_WIDTH);
    }
    if (group->job->soft_cap) cap_scores(group, run, scores);
    mask_scores(group, run, scores);
    WITH_CONSTANT_VECS(turn_into_weights, 1, vecs, group, scores, run->count);
}

INLINE bool is_hidden(const struct group *group, int64_t query, int64_t key) {
    const int64_t last_key = group->last_key + query, window = group->job->window;
    return key > last_key || (window && key <= last_key - window);
}

INLINE float product_with_key(const struct group *group, int64_t query, int64_t key) {
    const float *a = group->queries + query * group->job->queries.row_stride;
    const float *b = group->keys + key * group->key_stride;
    const int64_t depth = group->job->depth;
    vec sum = splat(0);
    int64_t i = 0;
    for (; i + LANES <= depth; i += LANES) sum += load(a + i) * load(b + i);
    if (i < depth) sum += load_part(a + i, depth - i) * load_part(b + i, depth - i);
    return total_of(sum) * (float)group->job->scale;
}

/* Multiplies a lone query with a vector's worth of keys, and fetches their values, which are seldom cached. */
INLINE vec products_with_keys(const struct group *group, int64_t first) {
    const int64_t depth = group->job->depth, stride = group->key_stride;
    const float *keys = group->keys + first * stride, *values = group->values + first * group->value_stride;
    vec sums[LANES] = {0};
    for (int64_t i = 0; i < depth; i += LANES) {
        const int64_t count = smaller(depth - i, LANES);
        const vec query = load_part(group->queries + i, count);
        if (count == LANES) UNROLLED(k, LANES) sums[k] += query * load(keys + k * stride + i);
        else UNROLLED(k, LANES) sums[k] += query * load_part(keys + k * stride + i, count);
        if (i % 16 == 0) UNROLLED(k, LANES) __builtin_prefetch(values + k * group->value_stride + i, 0, 2);
    }
    return totals_of(sums) * (float)group->job->scale;
}

static void weights_of_one(struct group *group, const struct run *run, float *scores) {
    const struct attention_arguments *job = group->job;
    const float before = group->largest[0];
    float largest = before;
    if (run->count < LANES) {
        for (int64_t k = 0; k < run->count; k++) scores[k] = product_with_key(group, 0, run->first + k);
    } else {
        for (int64_t next = 0; next < run->count; next += LANES) {
            const int64_t k = smaller(next, run->count - LANES); /* The last keys overlap those before them. */
            store(scores + k, products_with_keys(group, run->first + k));
        }
    }
    for (int64_t k = 0; job->soft_cap && k < run->count; k += LANES)
        store(scores + k, capped(load_part(scores + k, smaller(run->count - k, LANES)), (float)job->soft_cap));
    for (int64_t k = 0, key = run->first; k < run->count; k++, key++) {
        const float mask = group->mask ? group->mask[key * job->mask_key_stride] : 0;
        scores[k] = is_hidden(group, 0, key) ? -INFINITY : scores[k] + mask;
        largest = scores[k] > largest ? scores[k] : largest;
    }
    vec total = splat(0);
    for (int64_t k = 0; k < run->count; k += LANES) {
        const vec score = load_padded(scores + k, smaller(run->count - k, LANES), -INFINITY);
        const vec weight = lifted_weight(score - largest);
        store(scores + k, weight);
        total += weight;
    }
    group->largest[0] = largest;
    group->kept[0] = exponential(splat(before - largest))[0];
    group->total[0] = group->total[0] * group->kept[0] + total_of(total);
}

static int64_t group_size(const struct attention_arguments *job) {
    const bool are_few = job->query_count <= FEW_QUERIES && !job->batch_invariant;
    return are_few ? 1 : whole_vectors(even_part(job->query_count, TILE_WIDTH));
}

static const float *row_of(const struct heads *heads, int64_t batch, int64_t head, int64_t row) {
    return heads->data ? heads->data + batch * heads->batch_stride + head * heads->head_stride + row * heads->row_stride
                       : NULL;
}

/* A thread's contiguous copy of the keys and values that it used last. */
static int64_t *copied_head_of(const struct attention_arguments *job, int thread) {
    return (int64_t *)(job->scratch + thread * job->scratch_size + (ATTENTION_KEYS + job->depth) * TILE_WIDTH);
}

static void copy_rows(float *out, const float *rows, int64_t stride, int64_t count, int64_t width) {
    for (; count; count--, rows += stride)
        for (int64_t k = 0; k < width; k += LANES, out += LANES)
            store(out, load_part(rows + k, smaller(width - k, LANES)));
}

static void use_copied_head(struct group *group, int64_t head, int64_t key_count, int64_t *copied_head) {
    const int64_t depth = group->job->depth, value_depth = group->job->value_depth;
    float *keys = (float *)copied_head + ATTENTION_HEADER, *values = keys + key_count * whole_vectors(depth);
    if (*copied_head != head) {
        copy_rows(keys, group->keys, group->key_stride, key_count, depth);
        copy_rows(values, group->values, group->value_stride, key_count, value_depth);
        *copied_head = head;
    }
    group->keys = keys, group->key_stride = whole_vectors(depth);
    group->values = values, group->value_stride = whole_vectors(value_depth);
}

static bool is_finite(const float *row, int64_t width) {
    ivec is_lost = {0};
    for (int64_t i = 0; i < width; i += LANES)
        is_lost |= ~(absolute(load_part(row + i, smaller(width - i, LANES))) <= FLT_MAX);
    return !any_lane(is_lost);
}

/* False if the query doesn't read the key. */
static bool find_score(const struct group *group, int64_t query, int64_t key, float *score) {
    const struct attention_arguments *job = group->job;
    const float mask = group->mask ? group->mask[query * job->mask.row_stride + key * job->mask_key_stride] : 0;
    if (is_hidden(group, query, key) || (job->mask_hides && mask == -INFINITY)) return false;
    const float product = product_with_key(group, query, key);
    *score = (job->soft_cap ? capped(splat(product), (float)job->soft_cap)[0] : product) + mask;
    return true;
}

/* For a result that was not finite. The lift may have made huge values overflow, or a key that is not read may have
 * spoilt it through a weight of 0. */
static void attend_carefully(const struct group *group, int64_t query, int64_t end) {
    const struct attention_arguments *job = group->job;
    const int64_t width = job->value_depth;
    float *out = group->out + query * job->result_row_stride, score, largest = fmaxf(group->sink, -FLT_MAX);
    double total = expf(group->sink - largest);
    for (int64_t key = group->first_key; key < end && !isnan(total); key++) {
        if (!find_score(group, query, key, &score)) continue;
        if (score > largest) total *= expf(largest - score), largest = score;
        total += expf(score - largest);
    }
    const bool has_weights = total > 0, is_zero = job->zeroes_nan || (total == 0 && job->zeroes_masked_rows);
    for (int64_t i = 0; i < width; i++) out[i] = has_weights || is_zero ? 0 : NAN;
    for (int64_t key = group->first_key; key < end && (has_weights || is_zero); key++) {
        if (!find_score(group, query, key, &score)) continue;
        const float weight = has_weights ? (float)(expf(score - largest) / total) : 0;
        for (int64_t i = 0; i < width; i++) out[i] += weight * group->values[key * group->value_stride + i];
    }
}

static void attend(const void *arguments, int64_t task, int thread) {
    const struct attention_arguments *job = arguments;
    const int64_t size = group_size(job), groups = parts_of(job->query_count, size), query = task % groups * size;
    const int64_t head = task / groups % job->heads, batch = task / groups / job->heads,
                  shared = head / job->heads_per_key;
    const int64_t key_count = job->last_keys ? job->last_keys[batch] + 1
                              : job->key_counts ? job->key_counts[batch] : job->key_count;
    const int64_t offset = job->last_keys ? larger(key_count - job->query_count, 0)
                           : job->causal_offset + (job->counts_move_queries ? key_count - job->query_count : 0);
    struct group group = {
        .job = job,
        .queries = row_of(&job->queries, batch, head, query),
        .keys = row_of(&job->keys, batch, shared, 0),
        .values = row_of(&job->values, batch, shared, 0),
        .mask = row_of(&job->mask, batch, head, query),
        .out = job->out + batch * job->result_batch_stride + head * job->result_head_stride +
               query * job->result_row_stride,
        .sink = job->sinks ? job->sinks[head] : -INFINITY,
        .key_stride = job->keys.row_stride,
        .value_stride = job->values.row_stride,
        .count = smaller(job->query_count - query, size),
        .last_key = job->is_causal ? query + offset : key_count,
    };
    for (int64_t q = 0; !key_count && q < group.count; q++)
        memset(group.out + q * job->result_row_stride, 0, (size_t)job->value_depth * sizeof(float));
    if (!key_count) return;
    /* Not -inf, so that a run of keys that are all masked gives weights of 0, and not NaN. */
    const vec largest = at_least(splat(-FLT_MAX), splat(group.sink));
    UNROLLED(v, TILE_VECS) {
        store(group.largest + v * LANES, largest);
        if (job->sinks) store(group.total + v * LANES, lifted_weight(group.sink - largest));
    }
    float *scores = job->scratch + thread * job->scratch_size, *turned = scores + ATTENTION_KEYS * TILE_WIDTH;
    const int64_t head_size = job->key_count * (whole_vectors(job->depth) + whole_vectors(job->value_depth));
    if (job->head_room >= head_size && groups > 2 && size > 1)
        use_copied_head(&group, batch * job->heads + shared, key_count, copied_head_of(job, thread));
    if (size > 1) turn_queries(&group, turned);
    const int64_t keys = larger(smaller(key_count, group.last_key + group.count), 1);
    group.first_key = job->window ? larger(smaller(group.last_key + 1 - job->window, keys - 1), 0) : 0;
    if (job->batch_invariant) group.first_key -= group.first_key % ATTENTION_KEYS;
    const int64_t length = job->batch_invariant ? ATTENTION_KEYS : even_part(keys - group.first_key, ATTENTION_KEYS);
    for (int64_t first = group.first_key; first < keys; first += length) {
        struct run run = {scores, size > 1 ? TILE_WIDTH : 1, first, smaller(keys - first, length),
                          first + length >= keys};
        size > 1 ? weights_of_many(&group, &run, scores, turned) : weights_of_one(&group, &run, scores);
        weigh_values(&group, &run);
    }
    for (int64_t q = 0; q < group.count; q++)
        if (!is_finite(group.out + q * job->result_row_stride, job->value_depth)) attend_carefully(&group, q, keys);
}

KERNEL(attention) {
    const struct attention_arguments *job = arguments;
    for (int64_t batch = 0; job->key_counts && batch < job->batches; batch++)
        if (job->key_counts[batch] < 0 || job->key_counts[batch] > job->key_count) return false;
    int64_t tasks = job->batches * job->heads * parts_of(job->query_count, group_size(job));
    double work = (double)(job->batches * job->heads * job->query_count) * (double)(job->key_count * job->depth);
    for (int thread = 0; job->head_room && thread < pool_size(pool); thread++) *copied_head_of(job, thread) = -1;
    parallel_for(pool_for_work(pool, work, LEAST_THREAD_WORK), tasks, attend, job);
    return true;
}
