/* Sequences that lie end to end. Sequence s has the tokens from bounds[s] up to bounds[s + 1]. */
#pragma once

#include "../blocks.h"

static inline bool bounds_rise(const int32_t *bounds, int64_t sequences, int64_t tokens) {
    for (int64_t sequence = 0; sequence < sequences; sequence++)
        if (bounds[sequence] >= bounds[sequence + 1]) return false;
    return bounds[0] == 0 && bounds[sequences] == tokens;
}

static inline int64_t sequence_with(const int32_t *bounds, int64_t sequences, int64_t token) {
    int64_t low = 0, high = sequences;
    while (high - low > 1) *(bounds[(low + high) / 2] <= token ? &low : &high) = (low + high) / 2;
    return low;
}
