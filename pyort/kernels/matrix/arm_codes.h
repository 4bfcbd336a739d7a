/* How Arm's micro-kernels for rounded rows read the weights' codes. Their instructions take both factors as signed. */
#pragma once

#include "../simd/arm_products.h"
#include "rounded_tile.h"

/* Narrower codes are signed bytes as they are. */
INLINE bool centers_codes(int bits) { return bits == 8; }

/* Like `codes_in`. NEON shifts each byte by itself, so the highest field needs no mask. */
INLINE uvec signed_codes_in(int bits, const char *step, int quad, int v) {
    const int fields = 8 / bits, field = quad % fields;
    const uint8x16_t bytes = (uint8x16_t)load(step + (quad / fields * TILE_VECS + v) * sizeof(vec));
    if (bits == 8) return (uvec)(bytes ^ 128);
    const uint8x16_t shifted = bytes >> field * bits;
    return (uvec)(field == fields - 1 ? shifted : shifted & (uint8_t)((1 << bits) - 1));
}
