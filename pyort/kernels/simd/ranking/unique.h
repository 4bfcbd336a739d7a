/* Unique. Single elements are grouped by hashing. Otherwise it sorts the rows by their first column, and then
 * sorts each group of equals by the next. */
#pragma once

#include "sort.h"

/* Sorts the rows of one group by a column, and gives each of the new groups its end, at the place of its first row. */
static void refine(const struct unique_arguments *job, int64_t column, struct list list, struct list spare,
                   int64_t *ends, int64_t first) {
    const int64_t size = job->ranking.item_size, count = ends[first] - first;
    const struct list group = {list.keys, list.indices + first};
    const char *x = (const char *)job->x + column * size;
    WITH_ITEM_SIZE(size, take_items, (char *)spare.keys, x, job->width, group.indices, count);
    make_keys(group.keys, (const char *)spare.keys, 1, count, &job->ranking);
    const struct list result = sorted(group, spare, count);
    if (result.indices != group.indices) memcpy(group.indices, result.indices, (size_t)count * sizeof(key));
    for (int64_t i = count - 1, end = count; i >= 0; i--) {
        ends[first + i] = first + end;
        end = i && result.keys[i - 1] == result.keys[i] ? end : i;
    }
}

/* Gives the first column, from this one on, in which the bits of a group's rows differ, or else the width. */
static int64_t first_difference(const struct unique_arguments *job, int64_t column, const key *rows, int64_t count) {
    const int64_t size = job->ranking.item_size, stride = job->width * size, start = column * size;
    const char *first = (const char *)job->x + rows[0] * stride;
    int64_t end = stride;
    for (int64_t i = 1; i < count && end >= start + size; i++) {
        const char *other = (const char *)job->x + rows[i] * stride;
        int64_t at = start;
        while (at + 8 <= end && bits_at(first + at, 8) == bits_at(other + at, 8)) at += 8;
        while (at < end && first[at] == other[at]) at++;
        end = at;
    }
    return end / size;
}

/* Puts the rows in order. `ends` then leads from each group's first place to the next group's. */
static void sort_rows(const struct unique_arguments *job, struct list list, struct list spare, int64_t *ends,
                      int64_t *columns) {
    for (int64_t i = 0; i < job->length; i++) list.indices[i] = (key)i;
    /* For the first place of a group, `columns` says how many are known to be equal. */
    ends[0] = job->length, columns[0] = 0;
    for (int64_t first = 0; first < job->length;) {
        const int64_t end = ends[first], width = job->width;
        const bool is_settled = end - first == 1 || columns[first] == width;
        const key *rows = list.indices + first;
        const int64_t column = is_settled ? width : first_difference(job, columns[first], rows, end - first);
        if (column == width) {
            first = end;
        } else {
            refine(job, column, list, spare, ends, first);
            for (int64_t i = first; i < end; i++) columns[i] = column + 1;
        }
    }
}

/* Gives the number of distinct rows, which it lists in sorted order. */
static int64_t group_by_sorting(const struct unique_arguments *job, struct list list, struct list spare) {
    const int64_t length = job->length;
    int64_t *firsts = job->out, *inverse = firsts + length, *counts = inverse + length, *ends = counts, found = 0;
    sort_rows(job, list, spare, ends, inverse);
    for (int64_t first = 0; first < length; found++) {
        const int64_t end = ends[first];
        firsts[found] = list.indices[first], counts[found] = end - first;
        for (; first < end; first++) inverse[list.indices[first]] = found;
    }
    return found;
}

/* Sorting all the elements is faster than hashing them and then sorting more than MOST_SORTED_GROUPS. */
enum { LEAST_HASHED = 256, MOST_SORTED_GROUPS = 4096, PROBES_PER_ELEMENT = 4 };

/* Gives the number of distinct elements, which it lists as they first appear, and leaves their keys in `list`.
 * Gives 0 if they are too many, or collide too often. The `table` is at most half full, of groups' numbers plus 1. */
static int64_t group_by_hashing(const struct unique_arguments *job, struct list list, key *table) {
    const int64_t length = job->length, most = job->sorts ? smaller(length, MOST_SORTED_GROUPS) : length;
    const int bits = 64 - __builtin_clzll((uint64_t)smaller(2 * length, 4 * most) - 1);
    int64_t *firsts = job->out, *inverse = firsts + length, *counts = inverse + length;
    int64_t found = 0, probes = PROBES_PER_ELEMENT * length;
    memset(table, 0, sizeof(key) << bits);
    make_keys(list.keys, job->x, 1, length, &job->ranking);
    for (int64_t i = 0; i < length; i++) {
        const key own = list.keys[i];
        const uint64_t mixed = (uint64_t)own * 0x9E3779B97F4A7C15u;
        uint64_t slot = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15u >> (64 - bits);
        for (; table[slot] && list.keys[table[slot] - 1] != own; slot = (slot + 1) & ((1ull << bits) - 1))
            if (!probes--) return 0;
        if (!table[slot]) {
            if (found == most) return 0;
            list.keys[found] = own, firsts[found] = i, counts[found] = 0;
            table[slot] = (key)++found;
        }
        const int64_t group = table[slot] - 1;
        inverse[i] = group, counts[group]++;
    }
    return found;
}

/* Puts the groups into the order of the keys that `list` has for them. */
static void reorder_groups(const struct unique_arguments *job, struct list list, struct list spare, int64_t found) {
    int64_t *firsts = job->out, *inverse = firsts + job->length, *counts = inverse + job->length;
    for (int64_t group = 0; group < found; group++) list.indices[group] = (key)group;
    const struct list order = sorted(list, spare, found), old = order.keys == list.keys ? spare : list;
    key *numbers = order.keys;
    for (int64_t group = 0; group < found; group++)
        old.keys[group] = (key)firsts[group], old.indices[group] = (key)counts[group];
    for (int64_t place = 0; place < found; place++) {
        const key group = order.indices[place];
        firsts[place] = old.keys[group], counts[place] = old.indices[group], numbers[group] = (key)place;
    }
    for (int64_t i = 0; i < job->length; i++) inverse[i] = numbers[inverse[i]];
}

static bool unique_by_keys(const struct unique_arguments *job, struct thread_pool *pool) {
    (void)pool;
    const int64_t length = job->length;
    key *scratch = job->scratch;
    const struct list list = take_list(&scratch, length), spare = take_list(&scratch, length);
    int64_t found = job->width == 1 && length >= LEAST_HASHED ? group_by_hashing(job, list, scratch) : 0;
    if (found && job->sorts) reorder_groups(job, list, spare, found);
    if (!found && length) {
        found = group_by_sorting(job, list, spare);
        for (int64_t group = 0; group < found; group++) list.keys[group] = (key)job->out[group];
        if (!job->sorts) reorder_groups(job, list, spare, found);
    }
    job->out[3 * length] = found;
    return true;
}
