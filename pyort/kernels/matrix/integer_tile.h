/* How a tile of an 8-bit product starts and ends. Its sums are exact, and wrap around as int32 does. */
#pragma once

#include "../simd/byte_products.h"
#include "micro_kernel.h"

/* Each lane has a part of the sum of the bytes. */
INLINE uvec partial_sums(uvec bytes) {
#if defined(X86)
    return (uvec)X86(sad_epu8)((x86_integers)bytes, (x86_integers){0});
#else
    const uvec halves = (bytes & 0x00FF00FF) + (bytes >> 8 & 0x00FF00FF);
    return (halves & 0xFFFF) + (halves >> 16);
#endif
}

/* The sum of a row's elements, each less the zero point. */
__attribute__((noinline, unused)) static uint32_t centered_sum(const struct pass *pass, const char *start, uint32_t zero) {
    const int64_t depth = pass->depth, whole = depth & -(int64_t)sizeof(vec);
    uvec sums = {0};
    for (int64_t tap = 0; tap < pass->tap_count; tap++) {
        const char *run = start + pass->taps[tap];
        for (int64_t k = 0; k < whole; k += sizeof(vec)) sums += partial_sums((uvec)load(run + k));
        if (whole < depth) sums += partial_sums(load_bytes(run + whole, depth - whole));
    }
    uint32_t sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
    return sum - (uint32_t)(depth * pass->tap_count) * zero;
}

/* Starts the sums with all that the products of the raw bytes lack. The tile takes `a_offset` off each byte of `a`. */
INLINE void start_integer_tile(int rows, int vecs, integer_tile sums, uint32_t a_offset, const struct pass *pass,
                               const char *const starts[], const struct place *place) {
    const struct integer_factors *factors = &pass->job->integers;
    const uint32_t a_zero = factors->a_zero ? *factors->a_zero : 0;
    const int32_t *zeros = factors->weight_zeros;
    uint32_t row_sums[TILE_ROWS];
    UNROLLED(r, rows) row_sums[r] = zeros ? centered_sum(pass, starts[r], a_zero) : 0;
    UNROLLED(v, vecs) {
        uvec start = (uvec)load(factors->column_sums + pass->channel + v * LANES) * (a_offset - a_zero);
        if (factors->bias) start += (uvec)load_in_row(factors->bias + place->column, v, vecs, place->width);
        UNROLLED(r, rows) sums[r][v] = start;
    }
    if (zeros) EACH_SUM(r, v) sums[r][v] -= (uvec)load_in_row(zeros + place->column, v, vecs, place->width) * row_sums[r];
}

/* Stores the sums as they are, or else converts them, applies the epilogue and stores floats or bytes. */
INLINE void end_integer_tile(int rows, int vecs, integer_tile sums, const struct pass *pass, const struct place *place) {
    const struct epilogue *epilogue = &pass->job->epilogue;
    tile results;
    if (pass->element == ELEMENT_INT32) {
        EACH_SUM(r, v) results[r][v] = (vec)sums[r][v];
    } else {
        EACH_SUM(r, v) results[r][v] = __builtin_convertvector((ivec)sums[r][v], vec);
        apply_stages(rows, vecs, results, epilogue, place, 1);
    }
    if (pass->element == ELEMENT_INT32 || pass->element == ELEMENT_FLOAT32)
        return store_tile(rows, vecs, results, place->out, place->stride, place->width);
    const struct byte_range range = byte_range_of(pass->element, epilogue->zero_point);
    uint8_t *out = (uint8_t *)place->out;
    const int64_t stride = place->stride, width = place->width;
    UNROLLED(r, rows) store_quantized(out + r * stride, vecs, results[r], width, range);
}

#define INTEGER_DESCRIPTOR(...) \
    {.format = "int8", .panel_width = TILE_WIDTH, .column_step = LANES, .weight_bits = 8, __VA_ARGS__}
