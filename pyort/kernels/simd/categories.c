/* Finds categories and n-grams in hash tables. Strings have become integers by then. */
#include "../arguments/classical.h"
#include "row_tasks.h"

enum { CYCLES_PER_SEARCH = 8 };

/* Gives the value of a key under a parent, or -1. */
INLINE int32_t find(struct hash_table table, int32_t parent, int64_t key) {
    const uint64_t hash = ((uint64_t)key + (uint64_t)parent * PARENT_FACTOR) * KEY_FACTOR;
    const struct hash_entry *entry = table.entries + (hash >> table.shift);
    /* As one test, this is the same for a key that is there and for one that is not, so it is well predicted. */
    while (((uint64_t)(entry->key ^ key) | (uint32_t)(entry->parent ^ parent)) & ~(int64_t)(entry->value >> 31))
        entry++;
    return entry->value;
}

INLINE int64_t key_of_double(double x) {
    int64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return x != x ? -1 : bits == INT64_MIN ? 0 : bits;
}

static void translate_run(const void *arguments, int64_t first, int64_t end, __attribute__((unused)) int thread) {
    const struct translate_arguments job = *(const struct translate_arguments *)arguments;
    for (int64_t at = first; at < end; at++) {
        const bool is_double = job.element == ELEMENT_FLOAT64;
        const int64_t key = is_double ? key_of_double(((const double *)job.x)[at]) : ((const int64_t *)job.x)[at];
        const int64_t place = find(job.table, 0, key) + 1;
        UNROLLED(power, 4)
            if (job.item_size == 1 << power)
                memcpy((char *)job.out + (at << power), (const char *)job.values + (place << power), 1u << power);
    }
}

KERNEL(translate) {
    const struct translate_arguments *job = arguments;
    for_each_row(pool, job->count, CYCLES_PER_SEARCH, translate_run, job);
    return true;
}

struct marking {
    struct mark_categories_arguments job;
    bool *has_unknown;
};

static void mark_rows(const void *context, int64_t first, int64_t end, __attribute__((unused)) int thread) {
    const struct marking *marking = context;
    const struct mark_categories_arguments job = marking->job;
    for (int64_t row = first; row < end; row++) {
        const int32_t position = find(job.table, 0, job.x[row]);
        for (int64_t at = 0; at < job.width; at += LANES) {
            const vec marks = choose(lane_numbers() + (int32_t)at == position, splat(1), splat(0));
            store_part(job.out + row * job.result_stride + at, marks, smaller(job.width - at, LANES));
        }
        if (job.is_strict && position < 0) __atomic_store_n(marking->has_unknown, true, __ATOMIC_RELAXED);
    }
}

KERNEL(mark_categories) {
    bool has_unknown = false;
    const struct marking marking = {*(const struct mark_categories_arguments *)arguments, &has_unknown};
    for_each_row(pool, marking.job.rows, CYCLES_PER_SEARCH + marking.job.width / 4, mark_rows, &marking);
    return !has_unknown;
}

/* The columns that a row has, in the order of their first appearance, with their values. */
struct sparse_row {
    int32_t *columns;
    float *values;
    int64_t size;
};

/* Lists the column of each n-gram that is found. */
INLINE void list_grams(const struct count_ngrams_arguments *job, const int64_t *tokens, struct sparse_row *row) {
    const int32_t *columns = job->columns + 1;
    const int64_t longest_step = job->longest_gram > 1 ? job->longest_step : 0;
    for (int64_t first = 0; first < job->length; first++) {
        const int32_t start = find(job->table, 0, tokens[first]);
        if (start < 0) continue;
        row->columns[row->size] = columns[start], row->size += columns[start] >= 0;
        for (int64_t step = 1; step <= smaller(longest_step, job->length - first - 1); step++) {
            int32_t node = start;
            for (int64_t at = first + step, left = job->longest_gram - 1; at < job->length; at += step) {
                node = find(job->table, node, tokens[at]);
                row->columns[row->size] = columns[node], row->size += columns[node] >= 0;
                if (!--left || node < 0) break;
            }
        }
    }
}

/* Only the row's own columns of `counts` are cleared, so a wide vocabulary costs nothing. */
INLINE void count_repeats(struct sparse_row *row, int32_t *counts) {
    int64_t distinct = 0;
    for (int64_t at = 0; at < row->size; at++) counts[row->columns[at]] = 0;
    for (int64_t at = 0; at < row->size; at++) {
        const int32_t column = row->columns[distinct] = row->columns[at];
        distinct += !counts[column]++;
    }
    row->size = distinct;
}

INLINE void weigh_row(const struct count_ngrams_arguments *job, const struct sparse_row *row, const int32_t *counts) {
    float *values = row->values;
    double norm = 0;
    for (int64_t at = 0; at < row->size; at++) {
        float value = job->is_binary ? 1 : (float)counts[row->columns[at]];
        if (job->weights) value *= job->weights[row->columns[at]];
        if (job->scales) value *= job->scales[row->columns[at]];
        values[at] = value;
        norm += job->norm == NORM_L1 ? fabs(value) : (double)value * value;
    }
    if (job->norm == NORM_NONE || norm == 0) return;
    const double inverse = 1 / (job->norm == NORM_L1 ? norm : sqrt(norm));
    for (int64_t at = 0; at < row->size; at++) values[at] = (float)(values[at] * inverse);
}

static void count_rows(const void *arguments, int64_t first, int64_t end, int thread) {
    const struct count_ngrams_arguments job = *(const struct count_ngrams_arguments *)arguments;
    int32_t *counts = job.scratch + thread * (job.width + 2 * job.most_grams);
    float *values = (float *)(counts + job.width + job.most_grams);
    for (int64_t index = first; index < end; index++) {
        struct sparse_row row = {counts + job.width, values, 0};
        list_grams(&job, job.x + index * job.length, &row);
        count_repeats(&row, counts);
        weigh_row(&job, &row, counts);
        float *out = job.out + index * job.result_stride;
        if (!job.matrix) {
            memset(out, 0, (size_t)job.width * sizeof *out);
            for (int64_t at = 0; at < row.size; at++) out[row.columns[at]] = values[at];
            continue;
        }
        for (int64_t target = 0; target < job.targets; target += LANES) {
            const int64_t count = smaller(job.targets - target, LANES);
            vec sum = splat(0);
            for (int64_t at = 0; at < row.size; at++)
                sum += values[at] * load_part(job.matrix + row.columns[at] * job.targets + target, count);
            store_part(out + target, sum, count);
        }
    }
}

KERNEL(count_ngrams) {
    const struct count_ngrams_arguments *job = arguments;
    const int64_t writing = job->matrix ? job->targets : job->width / 4;
    for_each_row(pool, job->rows, 2 * CYCLES_PER_SEARCH * job->most_grams + writing, count_rows, job);
    return true;
}
