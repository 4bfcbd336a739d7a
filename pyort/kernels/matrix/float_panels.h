/* Reads panels of float32, float16 or bfloat16 weights. */
#pragma once

#include "../simd/expression.h"
#include "../simd/float16.h"

INLINE bool is_narrow(enum element element) { return element != ELEMENT_FLOAT32; }

/* Vector `v` of one step of a panel. */
INLINE vec weights_in(const float *step, int v, enum element element) {
    if (element == ELEMENT_FLOAT32) return load(step + v * LANES);
    if (element == ELEMENT_FLOAT16) return load_float16(step + v * LANES / 2);
    const uvec both = (uvec)load(step + v / 2 * LANES);
    return (vec)(v % 2 ? both & 0xFFFF0000 : both << 16);
}
