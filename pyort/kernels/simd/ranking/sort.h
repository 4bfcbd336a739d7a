/* A stable sort of keys that carry indices. No branch in it depends on their order, so no input is slow. */
#pragma once

#include "keys.h"

struct list {
    key *keys, *indices;
};

/* Takes a list with room for `count` from the front of a kernel's scratch space. */
INLINE struct list take_list(key **scratch, int64_t count) {
    const struct list list = {*scratch, *scratch + count + KEY_SLACK};
    *scratch += 2 * (count + KEY_SLACK);
    return list;
}

/* Copies the elements that a list's indices select, of those that lie `step` apart. */
INLINE void take_items(int item_size, char *out, const char *x, int64_t step, const key *indices, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        memcpy(out + i * item_size, x + indices[i] * step * item_size, (size_t)item_size);
}

/* Up to MOST_COUNTED keys, comparing all pairs in vectors is faster than the passes of a radix sort. Digits are wider
 * once the keys outnumber their counters. */
enum { MOST_COUNTED = 12 * LANES, NARROW_DIGIT = 8, WIDE_DIGIT = 11 };

/* Moves each key to the place that the number of those before it gives. */
INLINE void sort_by_counting(struct list from, struct list to, int64_t count) {
    for (int64_t first = 0; first < count; first += KEY_LANES) {
        const int64_t end = smaller(first + KEY_LANES, count);
        const kvec own = load_keys(from.keys + first), places = key_lane_numbers() + (key)first;
        kvec ranks = (kvec){0} + (key)first;
        for (int64_t i = 0; i < first; i++) ranks += from.keys[i] > own;
        for (int64_t i = first; i < end; i++)
            ranks -= (own > from.keys[i]) | ((own == from.keys[i]) & (places > (key)i));
        for (int64_t i = end; i < count; i++) ranks -= own > from.keys[i];
        for (int64_t i = first; i < end; i++)
            to.keys[ranks[i - first]] = from.keys[i], to.indices[ranks[i - first]] = from.indices[i];
    }
}

static void sort_by_digit(struct list from, struct list to, int64_t count, key lowest, int shift, int bits) {
    const unsigned_key mask = ((unsigned_key)1 << bits) - 1;
    key starts[1 << WIDE_DIGIT], total = 0;
    memset(starts, 0, sizeof(key) << bits);
    for (int64_t i = 0; i < count; i++) starts[((unsigned_key)from.keys[i] - (unsigned_key)lowest) >> shift & mask]++;
    for (unsigned_key digit = 0; digit <= mask; digit++) {
        const key size = starts[digit];
        starts[digit] = total, total += size;
    }
    for (int64_t i = 0; i < count; i++) {
        const key own = from.keys[i], place = starts[((unsigned_key)own - (unsigned_key)lowest) >> shift & mask]++;
        to.keys[place] = own, to.indices[place] = from.indices[i];
    }
}

/* Sorts at least one key, and gives whichever of the two lists then holds the result. */
static struct list sorted(struct list list, struct list spare, int64_t count) {
    if (count <= MOST_COUNTED) return sort_by_counting(list, spare, count), spare;
    key lowest = list.keys[0];
    unsigned_key used = 0;
    for (int64_t i = 0; i < count; i++) lowest = list.keys[i] < lowest ? list.keys[i] : lowest;
    for (int64_t i = 0; i < count; i++) used |= (unsigned_key)list.keys[i] - (unsigned_key)lowest;
    if (!used) return list;
    const int first = __builtin_ctzll(used), end = 64 - __builtin_clzll(used);
    const int bits = (int)even_part(end - first, count < 1 << WIDE_DIGIT ? NARROW_DIGIT : WIDE_DIGIT);
    for (int shift = first; shift < end; shift += bits) {
        const struct list result = spare;
        sort_by_digit(list, result, count, lowest, shift, bits);
        spare = list, list = result;
    }
    return list;
}
