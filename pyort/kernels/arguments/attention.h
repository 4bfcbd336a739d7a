/* Attention, its cache and its rotation of positions. */
#pragma once

#include "common.h"

enum { ATTENTION_KEYS = 128, ATTENTION_HEADER = 16 };

struct heads {
    const float *data;
    int64_t batch_stride, head_stride, row_stride;
};

/* softmax(queries keys' * scale + mask) values. A row of `values` must be readable up to a whole number of vectors.
 * If `is_causal`, query i sees the keys up to i + causal_offset, or the last `window` of them if that is not 0.
 * `last_keys`, if given, has the last key of each sequence, with which its queries end. `scratch` has `scratch_size`
 * floats for each thread: for a run of scores and a tile of queries, and unless `head_room` is 0, ATTENTION_HEADER
 * and that many more, into which a head's keys and values are copied if they fit.
 * With `zeroes_nan`, weights that would be NaN are 0. A key that a query doesn't see is not read, and with `mask_hides`
 * neither is one whose mask is -inf.
 * `key_counts`, if given, has how many keys each sequence uses, and the kernel fails on one that is out of range. With
 * `counts_move_queries`, `causal_offset` counts from where the last query meets the last of those keys.
 * Unless `soft_cap` is 0, a score s becomes soft_cap * tanh(s / soft_cap) before the mask is added. `sinks` may have
 * one more score for each head, whose weight is dropped. */
struct attention_arguments {
    struct heads queries, keys, values, mask;
    const int32_t *last_keys;
    const int64_t *key_counts;
    const float *sinks;
    float *out, *scratch;
    int64_t result_batch_stride, result_head_stride, result_row_stride, mask_key_stride, scratch_size;
    int64_t batches, heads, heads_per_key, query_count, key_count, depth, value_depth;
    int64_t is_causal, causal_offset, window, zeroes_masked_rows, zeroes_nan, mask_hides, head_room, batch_invariant;
    int64_t counts_move_queries;
    double scale, soft_cap;
};

/* Appends new keys and values to caches [batches, key_heads, capacity, depth], where each sequence then ends at its
 * `last_keys`. A cache may be its own past. Turns queries, into `out` [batches, length, heads, depth], and keys by
 * `pairs` angles a position. Fails on a position that is out of range.
 * With `out_wide_keys` and `out_wide_values` [batches, key_heads, total, depth], the caches hold float16, and those
 * two get the positions that are in use as float32. The other positions of a new cache are zeros, or if it
 * `keeps_rest`, those of a past that has the same capacity. */
struct extend_cache_arguments {
    struct heads queries, keys, values;
    const void *past_keys, *past_values;
    const float *cos, *sin;
    const int32_t *last_keys;
    void *out_keys, *out_values;
    float *out, *out_wide_keys, *out_wide_values;
    int64_t batches, heads, key_heads, length, depth, total, past_capacity, capacity, angle_rows, pairs, is_interleaved;
    int64_t keeps_rest;
};

/* Turns the first `pairs` pairs of channels in each row of `depth`, and copies the others. `sizes` counts the rows. A
 * row's position is the sum of its element of `positions`, if given, and of its offset by `counting_strides`.
 * Its angles lie at its offset by `angle_strides`, plus `angle_row_stride` for each position. Fails unless the position
 * is from 0 up to `angle_rows`. */
struct rotate_arguments {
    const float *x, *cos, *sin;
    const void *positions;
    float *out;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], result_strides[MAX_AXES];
    int64_t position_strides[MAX_AXES], counting_strides[MAX_AXES], angle_strides[MAX_AXES];
    int64_t position_element, angle_rows, angle_row_stride, depth, pairs, is_interleaved;
};

/* Linear attention. Each head has a state [key_depth, value_depth], which `out_states` comes with. A token first
 * multiplies the state by its `decays`, if given. It then adds its key times its value, or with `rates`, times the rate
 * and what the value has beyond the state's reading of the key. Last, `readers` queries read the state.
 * The strides of the `heads` are those of a sequence, a head and a token. Head h has the key h / key_repeats, and its
 * reader r has the query (h * readers + r) / query_repeats. `decay_stride` is that along the key, which may be 0.
 * `out` is [sequences, tokens, heads * readers, value_depth]. With `starts`, all the `tokens` lie in one row, and
 * sequence s has those from starts[s] up to starts[s + 1]. It fails unless these rise from 0 to `tokens`. */
struct linear_attention_arguments {
    struct heads queries, keys, values, decays, rates;
    const int32_t *starts;
    float *out, *out_states;
    int64_t sequences, tokens, heads, readers, key_depth, value_depth, query_repeats, key_repeats, decay_stride;
    double scale;
};
