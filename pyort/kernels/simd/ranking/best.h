/* ArgMax and ArgMin: the position of the lowest key along an axis. */
#pragma once

#include "keys.h"

/* A chunk of keys stays in the nearest cache. Lines shorter than SHORTEST_SEARCH are compared side by side. */
enum { CHUNK = 1024, SHORTEST_SEARCH = 16 };

INLINE key lowest_of(const key *keys, int64_t count) {
    kvec lows = load_keys(keys);
    for (int64_t i = KEY_LANES; i < count; i += KEY_LANES) lows = lower_keys(lows, load_keys(keys + i));
    key lowest = lows[0];
    UNROLLED(lane, KEY_LANES) lowest = lows[lane] < lowest ? lows[lane] : lowest;
    return lowest;
}

/* The first or the last position of a key that is there. It has no branch that depends on the keys. */
INLINE int64_t position_of(key wanted, const key *keys, int64_t count, bool takes_last) {
    const key flip = takes_last ? -1 : 0;
    kvec places = key_lane_numbers(), found = (kvec){0} + HIGHEST_KEY;
    for (int64_t i = 0; i < count; i += KEY_LANES, places += (key)KEY_LANES) {
        const kvec is_wanted = (load_keys(keys + i) == wanted) & (places < (key)count);
        found = lower_keys(found, choose_keys(is_wanted, places ^ flip, (kvec){0} + HIGHEST_KEY));
    }
    return lowest_of((const key *)&found, KEY_LANES) ^ flip;
}

/* The chunk that holds the best key so far is kept, so only one is ever searched. */
static int64_t best_of_line(const struct find_best_arguments *job, const char *x) {
    _Alignas(VECTOR_BYTES) key chunks[2][CHUNK];
    const int64_t length = job->length, step = job->inner;
    int64_t best_start = 0, kept = 0;
    key best = 0;
    for (int64_t start = 0; start < length; start += CHUNK) {
        const int64_t count = smaller(length - start, CHUNK);
        make_keys(chunks[!kept], x + start * step * job->ranking.item_size, step, count, &job->ranking);
        const key lowest = lowest_of(chunks[!kept], count);
        if (!start || lowest < best || (job->takes_last && lowest == best)) best = lowest, best_start = start, kept = !kept;
    }
    return best_start + position_of(best, chunks[kept], smaller(length - best_start, CHUNK), job->takes_last);
}

/* Compares `count` lines side by side, which start `across` elements apart. */
static void best_of_lines(const struct find_best_arguments *job, const char *x, int64_t across, int64_t *out,
                          int64_t out_step, int64_t count) {
    _Alignas(VECTOR_BYTES) key keys[CHUNK], best[CHUNK], places[CHUNK];
    const key ties = job->takes_last ? -1 : 0;
    make_keys(best, x, across, count, &job->ranking);
    memset(places, 0, (size_t)in_whole_vectors(count) * sizeof(key));
    for (int64_t place = 1; place < job->length; place++) {
        make_keys(keys, x + place * job->inner * job->ranking.item_size, across, count, &job->ranking);
        for (int64_t i = 0; i < count; i += KEY_LANES) {
            const kvec next = load_keys(keys + i), so_far = load_keys(best + i);
            const kvec wins = (next < so_far) | ((next == so_far) & ties);
            store_keys(best + i, lower_keys(next, so_far));
            store_keys(places + i, choose_keys(wins, (kvec){0} + (key)place, load_keys(places + i)));
        }
    }
    for (int64_t i = 0; i < count; i++) out[i * out_step] = places[i];
}

static bool find_best_in_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct find_best_arguments *job = arguments;
    const int64_t size = job->ranking.item_size, inner = job->inner, plane = job->length * inner;
    const char *x = (const char *)job->x + (position[1] * plane + position[0]) * size;
    int64_t *out = job->out + position[1] * inner + position[0];
    if (inner >= SHORT_LINE)
        for (int64_t row = 0; row < rows; row++) best_of_lines(job, x + row * plane * size, 1, out + row * inner, 1, width);
    else if (job->length < SHORTEST_SEARCH && rows >= SHORT_LINE)
        for (int64_t column = 0; column < width; column++)
            best_of_lines(job, x + column * size, plane, out + column, inner, rows);
    else
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = 0; column < width; column++)
                out[row * inner + column] = best_of_line(job, x + (row * plane + column) * size);
    return true;
}

static bool find_best_by_keys(const struct find_best_arguments *job, struct thread_pool *pool) {
    const int64_t sizes[MAX_AXES] = {job->inner, job->outer, 1, 1, 1, 1};
    if (!job->inner || !job->outer) return true;
    if (!job->length) return false;
    const int64_t share = parts_of(job->inner, parts_of(pool_size(pool), job->outer));
    const int64_t width = even_part(job->inner, smaller(larger(share, CHUNK / 8), CHUNK));
    const int64_t rows = smaller(parts_of(BLOCK_BYTES / sizeof(key), width * job->length), CHUNK);
    return for_each_block(pool, sizes, width, rows, 2 * job->length + 16, find_best_in_block, job);
}
