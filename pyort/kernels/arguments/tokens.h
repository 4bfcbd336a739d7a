/* The kernels that look at n-grams of tokens. */
#pragma once

#include "common.h"

/* Hashes the n-grams of 2 to reach + 1 tokens that end at each token, into `out` [tokens, reach, heads]. A hash is the
 * exclusive or of the tokens times their `multipliers`, modulo the head's entry of `sizes`, plus that of `offsets`.
 * The sequences lie between the `bounds`, or without those have equal lengths. Each follows its row of `past`
 * [sequences, reach], and `out_present` gets the row for the next call. Segments have such rows too.
 * The filler is `end`, or without that `pad`. It stands for a missing past, for the tokens before a change of segment,
 * and if the kernel `resets`, for those before a filler.
 * `out_updates` [sequences, capacity, reach] gets the row after each of the first `capture_counts` tokens.
 * It fails on bounds that don't rise from 0 to `tokens`, and on a size that is not positive. */
struct hash_ngrams_arguments {
    const void *ids, *multipliers, *sizes, *offsets, *past, *end;
    const int32_t *bounds, *segments, *past_segments, *capture_counts;
    void *out, *out_present, *out_updates;
    int32_t *out_segments;
    int64_t item_size, tokens, sequences, reach, heads, pad, resets, capacity;
};

/* `out` gets the `current` tokens and then the `predicted` ones, if given, and `out_count` how many of those count: up
 * to the first that differs from the source, read from `start` on. `out_match` gets the place in the source that
 * follows the longest of their last n-grams that it has, or -1 if it has that twice.
 * It fails unless there is one more predicted token than the source has from `start` on. */
struct follow_source_arguments {
    const int64_t *source, *current, *start, *predicted;
    int64_t *out, *out_count, *out_match;
    int64_t source_count, current_count, predicted_count, shortest, longest;
};
