/* A schedule tells how each step of a panel is multiplied exactly, where two products of bytes are added in 16 bits.
 *
 * It starts with what the method FLIPPED adds too much to each column. Each run then has where the list of each method
 * ends, and those lists of steps. */
#pragma once

#include "../arguments/matrix.h"
#include "../simd/bytes.h"

enum method {
    TWO_STEPS, /* The products of this step and the next fit together. */
    ONE_STEP,  /* The products of this step fit. */
    FLIPPED,   /* The weights' signs move to `a`, whose bytes become signed. Any two products then fit. */
    METHODS
};
_Static_assert(METHODS == (int)SCHEDULE_LISTS, "The planner makes room for the lists.");

typedef int8_t signed_bytes __attribute__((vector_size(sizeof(vec))));

/* A matrix's last panel may be narrow, so schedules are spaced by vectors, each of which has this many numbers. */
INLINE int64_t schedule_size(int64_t runs, int64_t steps) { return LANES + runs * (METHODS + steps); }

INLINE uvec negative_bytes(uvec weights) { return (uvec)((signed_bytes)weights < 0); }

/* XORed with these, a byte becomes a - 128, or for a negative weight 127 - a. */
INLINE uvec flips_of(uvec weights) { return negative_bytes(weights) ^ 0x80808080; }

INLINE uvec magnitudes_of(uvec weights) {
#if defined(__AVX2__)
    return (uvec)X86(abs_epi8)((x86_integers)weights);
#else
    typedef uint8_t bytes __attribute__((vector_size(sizeof(vec))));
    return (uvec)((bytes)(weights ^ negative_bytes(weights)) - (bytes)negative_bytes(weights));
#endif
}
