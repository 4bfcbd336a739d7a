/* Turns elements of any type into keys: signed integers, of which the lowest ranks first. So one piece of code serves
 * every type and both directions, and NaN needs no care. The including file defines `key` and `unsigned_key`. */
#pragma once

#include "../../arguments/selection.h"
#include "../moves.h"

typedef key kvec __attribute__((vector_size(VECTOR_BYTES)));

enum { KEY_LANES = VECTOR_BYTES / sizeof(key), KEY_BITS = 8 * sizeof(key) };

#define HIGHEST_KEY ((key)((unsigned_key)-1 >> 1))
#define LOWEST_KEY (-HIGHEST_KEY - 1)

INLINE kvec load_keys(const void *source) { return (kvec)load(source); }
INLINE void store_keys(key *target, kvec keys) { store((float *)target, (vec)keys); }
INLINE int64_t in_whole_vectors(int64_t count) { return (count + KEY_LANES - 1) & -(int64_t)KEY_LANES; }

INLINE kvec key_lane_numbers(void) {
    kvec numbers;
    UNROLLED(lane, KEY_LANES) numbers[lane] = lane;
    return numbers;
}

INLINE kvec choose_keys(kvec condition, kvec a, kvec b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    return (kvec)_mm256_blendv_ps((__m256)b, (__m256)a, (__m256)condition);
#else
    return (kvec)choose((ivec)condition, (vec)a, (vec)b);
#endif
}

INLINE kvec lower_keys(kvec a, kvec b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    if (KEY_BITS == 32) return (kvec)_mm256_min_epi32((__m256i)a, (__m256i)b);
#endif
    return choose_keys(a < b, a, b);
}

/* The lanes hold elements in their highest bits, as `infinity` does. `flip` has the bits to invert. */
INLINE kvec keys_of(bool is_float, kvec bits, key infinity, key flip, key of_nan) {
    if (!is_float) return bits ^ flip;
    const kvec magnitude = bits & HIGHEST_KEY, sign = bits < 0;
    return choose_keys(magnitude > infinity, (kvec){0} + of_nan, ((magnitude ^ sign) - sign) ^ flip);
}

INLINE void convert_to_keys(bool is_float, key *keys, const char *bits, int64_t count, const struct ranking *ranking) {
    const key infinity = (key)(ranking->infinity << (KEY_BITS - 8 * ranking->item_size));
    const key flip = (ranking->descends ? -1 : 0) ^ (ranking->is_unsigned ? LOWEST_KEY : 0);
    const key of_nan = ranking->nan_is_first ? LOWEST_KEY : HIGHEST_KEY;
    int64_t i = 0;
    for (; i + KEY_LANES <= count; i += KEY_LANES)
        store_keys(keys + i, keys_of(is_float, load_keys(bits + i * sizeof(key)), infinity, flip, of_nan));
    if (i == count) return;
    const kvec rest = (kvec)load_part(bits + i * sizeof(key), (count - i) * KEY_BITS / 32);
    const kvec is_used = key_lane_numbers() < (key)(count - i), filler = (kvec){0} + HIGHEST_KEY;
    store_keys(keys + i, choose_keys(is_used, keys_of(is_float, rest, infinity, flip, of_nan), filler));
}

INLINE void collect_bits(int item_size, key *restrict bits, const char *restrict x, int64_t step, int64_t count) {
    if ((item_size == 8) != (KEY_BITS == 64)) return;
    const int shift = (KEY_BITS - 8 * item_size) & 63;
    if (step == 1)
        for (int64_t i = 0; i < count; i++)
            bits[i] = (key)((unsigned_key)bits_at(x + i * item_size, item_size) << shift);
    else
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)
            bits[i] = (key)((unsigned_key)bits_at(x + i * step * item_size, item_size) << shift);
}

/* Makes the keys of `count` elements that lie `step` apart. The highest key fills the last vector up. */
static void make_keys(key *keys, const char *x, int64_t step, int64_t count, const struct ranking *ranking) {
    if (step != 1 || ranking->item_size != sizeof(key)) {
        WITH_ITEM_SIZE(ranking->item_size, collect_bits, keys, x, step, count);
        x = (const char *)keys;
    }
    if (ranking->infinity) convert_to_keys(true, keys, x, count, ranking);
    else convert_to_keys(false, keys, x, count, ranking);
}
