/* A schedule tells how each step of a panel is multiplied exactly, where two products of bytes are added in 16 bits.
 *
 * It starts with what the method FLIPPED adds too much to each column. Each run then has where the list of each method
 * ends, and those lists of steps. */
#pragma once

#include "../simd/bytes.h"

enum method {
    TWO_STEPS, /* The products of this step and the next fit together. */
    ONE_STEP,  /* The products of this step fit. */
    FLIPPED,   /* They fit once two neighbours have opposite signs: a * w is (255 - a) * -w + 255 * w. */
    SPLIT,     /* A weight is -128, which can't be negated. The top bits of `a` are multiplied apart. */
    METHODS
};
_Static_assert(METHODS == (int)SCHEDULE_LISTS, "The planner makes room for the lists.");

typedef int8_t signed_bytes __attribute__((vector_size(sizeof(vec))));

/* A matrix's last panel may be narrow, so schedules are spaced by vectors, each of which has this many numbers. */
INLINE int64_t schedule_size(int64_t runs, int64_t steps) { return LANES + runs * (METHODS + steps); }

/* Marks the weights to negate so that the first of each pair is not below 0, and the second not above. */
INLINE uvec flips_of(uvec weights) { return (uvec)((signed_bytes)(weights ^ 0xFF00FF00) < 0); }

INLINE uvec negated_where(uvec flips, uvec weights) {
    typedef uint8_t bytes __attribute__((vector_size(sizeof(vec))));
    return (uvec)((bytes)(weights ^ flips) - (bytes)flips);
}
