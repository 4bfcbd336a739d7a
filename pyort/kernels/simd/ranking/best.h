/* ArgMax and ArgMin: the position of the lowest key along an axis. */
#pragma once

#include "keys.h"

/* A chunk of keys stays in the nearest cache. Lines shorter than a vector are compared side by side. */
enum { CHUNK = 2048, ACCUMULATORS = 4 };

/* Gives the lowest of the lanes, in every lane. */
INLINE kvec lowest_lane(kvec keys) {
    UNROLLED(round, __builtin_ctz(KEY_LANES)) {
#if defined(__clang__)
        kvec swapped;
        UNROLLED(lane, KEY_LANES) swapped[lane] = keys[lane ^ 1 << round];
#else
        const kvec swapped = __builtin_shuffle(keys, key_lane_numbers() ^ 1 << round);
#endif
        keys = lower_keys(keys, swapped);
    }
    return keys;
}

/* This and `position_of` take at least a vector of keys. The last vector overlaps the one before. */
INLINE kvec lowest_of(const key *keys, int64_t count) {
    kvec lows[ACCUMULATORS];
    UNROLLED(turn, ACCUMULATORS) lows[turn] = load_keys(keys + count - KEY_LANES);
    int64_t i = 0;
    if (count > ACCUMULATORS * KEY_LANES) {
        for (; i + ACCUMULATORS * KEY_LANES <= count; i += ACCUMULATORS * KEY_LANES)
            UNROLLED(turn, ACCUMULATORS) lows[turn] = lower_keys(lows[turn], load_keys(keys + i + turn * KEY_LANES));
        lows[0] = lower_keys(lower_keys(lows[0], lows[1]), lower_keys(lows[2], lows[3]));
    }
    for (; i + KEY_LANES < count; i += KEY_LANES) lows[0] = lower_keys(lows[0], load_keys(keys + i));
    return lowest_lane(lows[0]);
}

/* The first or the last position of a key that is there. It walks towards that end, with no branch on a key. */
INLINE int64_t position_of(kvec wanted, const key *keys, int64_t count, bool takes_last) {
    const int64_t last = count - KEY_LANES, end = takes_last ? last : 0, step = takes_last ? KEY_LANES : -KEY_LANES;
    const key flip = takes_last ? -1 : 0;
    kvec places = key_lane_numbers() + (key)(last - end), found = (kvec){0} + (takes_last ? -1 : HIGHEST_KEY);
    for (int64_t left = last, at = last - end; left > 0; left -= KEY_LANES, at += step, places += (key)step)
        found = choose_keys(load_keys(keys + at) == wanted, places, found);
    places = key_lane_numbers() + (key)end;
    found = choose_keys(load_keys(keys + end) == wanted, places, found);
    return lowest_lane(found ^ flip)[0] ^ flip;
}

/* The chunk that holds the best key so far is kept, so only one is ever searched. The line has at least a vector. */
static int64_t best_of_long_line(const struct find_best_arguments *job, const char *x) {
    _Alignas(VECTOR_BYTES) key chunks[2][CHUNK];
    const int64_t length = job->length, step = job->inner, count = even_part(length, CHUNK);
    int64_t best_start = 0, kept = 0;
    kvec best = {0};
    for (int64_t next = 0; next < length; next += count) {
        const int64_t start = smaller(next, length - count);
        make_keys(chunks[!kept], x + start * step * job->ranking.item_size, step, count, &job->ranking);
        const kvec lowest = lowest_of(chunks[!kept], count);
        if (!next || lowest[0] < best[0] || (job->takes_last && lowest[0] == best[0]))
            best = lowest, best_start = start, kept = !kept;
    }
    return best_start + position_of(best, chunks[kept], count, job->takes_last);
}

/* For contiguous rows that together fit a chunk, and so get their keys at once. */
static void best_of_short_rows(const struct find_best_arguments *job, const char *x, int64_t *out, int64_t rows) {
    _Alignas(VECTOR_BYTES) key keys[CHUNK];
    const int64_t length = job->length;
    make_keys(keys, x, 1, rows * length, &job->ranking);
    for (const key *row = keys; rows--; row += length) {
        const kvec best = lowest_of(row, length);
        *out++ = job->takes_last ? position_of(best, row, length, true) : position_of(best, row, length, false);
    }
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
        for (int64_t row = 0; row < rows; row++)
            best_of_lines(job, x + row * plane * size, 1, out + row * inner, 1, width);
    else if (job->length < KEY_LANES)
        for (int64_t column = 0; column < width; column++)
            best_of_lines(job, x + column * size, plane, out + column, inner, rows);
    else if (inner == 1 && job->length * rows <= CHUNK) best_of_short_rows(job, x, out, rows);
    else
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = 0; column < width; column++)
                out[row * inner + column] = best_of_long_line(job, x + (row * plane + column) * size);
    return true;
}

static bool find_best_by_keys(const struct find_best_arguments *job, struct thread_pool *pool) {
    const int64_t sizes[MAX_AXES] = {job->inner, job->outer, 1, 1, 1, 1};
    if (!job->inner || !job->outer) return true;
    if (!job->length) return false;
    const int64_t share = parts_of(job->inner, parts_of(pool_size(pool), job->outer));
    const int64_t least = job->inner < SHORT_LINE && job->length > CHUNK ? 1 : CHUNK / 16;
    const int64_t width = even_part(job->inner, smaller(larger(share, least), CHUNK / 2));
    const int64_t rows = larger(CHUNK / (width * job->length), 1);
    return for_each_block(pool, sizes, width, rows, 2 * job->length + 16, find_best_in_block, job);
}
