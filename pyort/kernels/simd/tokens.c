/* Hashes n-grams of tokens, and looks for them in a source. */
#include "../arguments/tokens.h"
#include "bounds.h"
#include "vector.h"

enum { BLOCK_TOKENS = 256, HASH_COST = 16 };

INLINE int64_t item_at(const struct hash_ngrams_arguments *job, const void *items, int64_t index) {
    return job->item_size == 8 ? ((const int64_t *)items)[index] : ((const int32_t *)items)[index];
}

INLINE void put_item(const struct hash_ngrams_arguments *job, void *items, int64_t index, int64_t item) {
    if (job->item_size == 8) ((int64_t *)items)[index] = item;
    else ((int32_t *)items)[index] = (int32_t)item;
}

/* One sequence. Its past lies at negative places. */
struct sequence {
    int64_t number, start, length, filler;
};

INLINE struct sequence sequence_of(const struct hash_ngrams_arguments *job, int64_t number) {
    const int64_t length = job->bounds ? job->bounds[number + 1] - job->bounds[number] : job->tokens / job->sequences;
    return (struct sequence){number, job->bounds ? job->bounds[number] : number * length, length,
                             job->end ? item_at(job, job->end, 0) : job->pad};
}

INLINE int64_t token_at(const struct hash_ngrams_arguments *job, struct sequence own, int64_t place) {
    if (place >= 0) return item_at(job, job->ids, own.start + place);
    return job->past ? item_at(job, job->past, (own.number + 1) * job->reach + place) : own.filler;
}

INLINE int32_t segment_at(const struct hash_ngrams_arguments *job, struct sequence own, int64_t place) {
    if (!job->segments) return 0;
    if (place < 0 && job->past_segments) return job->past_segments[(own.number + 1) * job->reach + place];
    return job->segments[own.start + larger(place, 0)];
}

static bool hash_block(const void *arguments, const int64_t position[MAX_AXES], int64_t count, int64_t one) {
    (void)one;
    const struct hash_ngrams_arguments copy = *(const struct hash_ngrams_arguments *)arguments, *job = &copy;
    const int64_t first = position[0], width = job->reach * job->heads;
    struct sequence own = sequence_of(
        job, job->bounds ? sequence_with(job->bounds, job->sequences, first) : first / (job->tokens / job->sequences));
    for (int64_t token = first; token < first + count; token++) {
        if (token == own.start + own.length) own = sequence_of(job, own.number + 1);
        const int64_t place = token - own.start;
        uint64_t mixed = (uint64_t)token_at(job, own, place) * (uint64_t)item_at(job, job->multipliers, 0);
        bool is_cut = false;
        for (int64_t shift = 1, head = 0; shift <= job->reach; shift++) {
            const int64_t earlier = token_at(job, own, place - shift);
            is_cut |= job->resets && earlier == own.filler;
            is_cut |= segment_at(job, own, place - shift) != segment_at(job, own, place);
            mixed ^= (uint64_t)(is_cut ? own.filler : earlier) * (uint64_t)item_at(job, job->multipliers, shift);
            for (; head < shift * job->heads; head++) {
                const int64_t size = item_at(job, job->sizes, head);
                const int64_t rest = job->item_size == 8 ? (int64_t)mixed % size : (int32_t)mixed % (int32_t)size;
                const uint64_t offset = job->offsets ? (uint64_t)item_at(job, job->offsets, head) : 0;
                put_item(job, job->out, token * width + head, (int64_t)((uint64_t)(rest + (rest < 0) * size) + offset));
            }
        }
    }
    return true;
}

KERNEL(hash_ngrams) {
    const struct hash_ngrams_arguments *job = arguments;
    const int64_t reach = job->reach, sizes[MAX_AXES] = {job->tokens, 1, 1, 1, 1, 1};
    if (job->bounds && !bounds_rise(job->bounds, job->sequences, job->tokens)) return false;
    for (int64_t head = 0; head < reach * job->heads; head++)
        if (item_at(job, job->sizes, head) <= 0) return false;
    for (int64_t number = 0; number < job->sequences; number++) {
        const struct sequence own = sequence_of(job, number);
        for (int64_t i = 0; i < reach; i++) {
            put_item(job, job->out_present, number * reach + i, token_at(job, own, own.length - reach + i));
            job->out_segments[number * reach + i] = segment_at(job, own, own.length - reach + i);
            for (int64_t step = 0; step < job->capacity; step++) {
                const bool is_captured = step < smaller(job->capture_counts[number], own.length);
                const int64_t token = is_captured ? token_at(job, own, step + 1 - reach + i) : job->pad;
                put_item(job, job->out_updates, (number * job->capacity + step) * reach + i, token);
            }
        }
    }
    return for_each_block(pool, sizes, BLOCK_TOKENS, 1, HASH_COST * reach * job->heads, hash_block, job);
}

/* Gives the place after the first occurrence, or 0, and tells whether there is a second. */
static int64_t end_of_first(const struct follow_source_arguments *job, const int64_t *gram, int64_t size,
                            bool *recurs) {
    int64_t end = 0;
    for (int64_t at = 0; at + size <= job->source_count; at++) {
        if (job->source[at] != gram[0] || memcmp(job->source + at, gram, (size_t)size * sizeof *gram)) continue;
        if ((*recurs = end != 0)) break;
        end = at + size;
    }
    return end;
}

KERNEL(follow_source) {
    (void)pool;
    const struct follow_source_arguments *job = arguments;
    int64_t count = job->current_count, match = -1;
    memcpy(job->out, job->current, (size_t)count * sizeof *job->out);
    if (job->predicted) {
        const int64_t start = *job->start;
        if (start < 0 || start != job->source_count + 1 - job->predicted_count) return false;
        memcpy(job->out + count, job->predicted, (size_t)job->predicted_count * sizeof *job->out);
        int64_t agreed = 0;
        while (start + agreed < job->source_count && job->predicted[agreed] == job->source[start + agreed]) agreed++;
        count += agreed + 1;
    }
    for (int64_t size = job->shortest; size <= smaller(job->longest, count) && match != job->source_count; size++) {
        bool recurs = false;
        const int64_t end = end_of_first(job, job->out + count - size, size, &recurs);
        if (!end) break;
        match = recurs ? -1 : end;
    }
    *job->out_count = count, *job->out_match = match;
    return true;
}
