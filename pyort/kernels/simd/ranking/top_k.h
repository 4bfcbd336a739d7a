/* TopK. It deals a row's keys into at least 2k groups, and finds the lowest of each. The kth lowest of those bounds the
 * result, and few other keys pass that bound, whether the row is random or sorted. Only those are sorted. */
#pragma once

#include "sort.h"

/* With this many groups, no step waits for the one before. */
enum { AMPLE_GROUPS = 8 * KEY_LANES, LEAST_TASK_KEYS = 4096 };

/* Gives a key that at least `wanted` of the keys don't exceed, and that fewer than about half of them are below. */
static key bound_for(const key *keys, int64_t count, int64_t wanted, struct list lows, struct list spare) {
    const int64_t groups = in_whole_vectors(larger(2 * wanted, smaller(count / 32, AMPLE_GROUPS)));
    const int64_t whole = count & -(int64_t)KEY_LANES;
    for (int64_t i = 0; i < groups; i += KEY_LANES) store_keys(lows.keys + i, load_keys(keys + i));
    for (int64_t start = groups; start < whole; start += groups)
        for (int64_t i = 0, end = smaller(groups, whole - start); i < end; i += KEY_LANES)
            store_keys(lows.keys + i, lower_keys(load_keys(lows.keys + i), load_keys(keys + start + i)));
    return sorted(lows, spare, groups).keys[wanted - 1];
}

/* Keeps the keys within the bound, in order, and gives their number. Ties with it count only until there are enough. */
INLINE int64_t keep_within(bool has_indices, struct list list, int64_t count, int64_t wanted, key bound) {
    int64_t kept = 0;
    key limit = bound;
    for (int64_t first = 0; first < count; first += KEY_LANES) {
        if (!any_lane((ivec)(load_keys(list.keys + first) <= limit))) continue;
        for (int64_t i = first, end = smaller(first + KEY_LANES, count); i < end; i++) {
            const key own = list.keys[i]; /* Writing before the test saves a branch that can't be predicted. */
            list.keys[kept] = own, list.indices[kept] = has_indices ? list.indices[i] : (key)i;
            kept += own <= limit;
        }
        if (kept >= wanted && bound == LOWEST_KEY) break;
        if (kept >= wanted) limit = bound - 1;
    }
    return kept;
}

struct top_k_shares {
    const struct top_k_arguments *job;
    int64_t tasks;
};

static void top_k_of_rows(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct top_k_shares *shares = context;
    const struct top_k_arguments *job = shares->job;
    const int64_t length = job->length, wanted = job->count, size = job->ranking.item_size;
    const int64_t room = smaller(length, 4 * wanted), most_sorted = 4 * wanted + 4 * KEY_LANES;
    key *scratch = (key *)job->scratch + task * (2 * (length + KEY_SLACK) + 4 * (room + KEY_SLACK));
    const struct list list = take_list(&scratch, length);
    const struct list lows = take_list(&scratch, room), spare = take_list(&scratch, room);
    for (int64_t row = job->rows * task / shares->tasks; row < job->rows * (task + 1) / shares->tasks; row++) {
        const char *x = (const char *)job->x + row * length * size;
        int64_t count = length;
        make_keys(list.keys, x, 1, length, &job->ranking);
        if (count <= most_sorted)
            for (int64_t i = 0; i < count; i++) list.indices[i] = (key)i;
        else count = keep_within(false, list, count, wanted, bound_for(list.keys, count, wanted, lows, spare));
        /* A row with a period may have its best keys in a few groups. Those that are left no longer have the period. */
        while (count > most_sorted)
            count = keep_within(true, list, count, wanted, bound_for(list.keys, count, wanted, lows, spare));
        const key *best = sorted(list, spare, count).indices;
        for (int64_t i = 0; i < wanted; i++) job->out_indices[row * wanted + i] = best[i];
        WITH_ITEM_SIZE(size, take_items, (char *)job->out + row * wanted * size, x, 1, best, wanted);
    }
}

static bool top_k_by_keys(const struct top_k_arguments *job, struct thread_pool *pool) {
    if (!job->rows || !job->count) return true;
    const int64_t worthwhile = parts_of(job->rows * (job->length + 16 * job->count), 2 * LEAST_TASK_KEYS);
    const int64_t tasks = smaller(smaller(job->tasks, pool_size(pool)), worthwhile);
    parallel_for(pool, tasks, top_k_of_rows, &(struct top_k_shares){job, tasks});
    return true;
}
