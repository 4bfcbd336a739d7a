/* The tiles of an 8-bit product. Their sums are exact, and wrap around as int32 does.
 *
 * The file that includes this then defines `add_pass`. */
#pragma once

#include "../simd/byte_products.h"
#include "driver.h"

/* Adds the products of the rows' bytes and the whole of a panel. */
INLINE void add_pass(int rows, int vecs, integer_tile sums, struct pass *pass, const char *const starts[],
                     const int32_t *schedule);

/* Stores the sums as they are, or else converts them, applies the epilogue and stores floats or bytes. */
INLINE void end_integer_tile(int rows, int vecs, integer_tile sums, const struct pass *pass,
                             const struct place *place) {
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

/* As a call, the many cases of an epilogue take no registers from the loop over tiles. */
__attribute__((noinline)) static void end_any_tile(int64_t rows, integer_tile sums, const struct pass *pass,
                                                   const struct place *place) {
    WITH_CONSTANT_TILE(end_integer_tile, rows, parts_of(place->width, LANES), sums, pass, place);
}

/* Scales the sums and stores them as bytes. Rows of two whole vectors share their conversions in twos. */
INLINE void requantize_tile(int rows, int vecs, integer_tile sums, const vec scales[], struct byte_range range,
                            uint8_t *out, int64_t stride) {
    const int together = vecs == 2 && LANES < 16 ? 2 : 1;
    UNROLLED(turn, (rows + together - 1) / together) {
        const int first = turn * together, count = first + together <= rows ? together : 1;
        vec four[4];
        UNROLLED(v, 4) four[v] = __builtin_convertvector((ivec)sums[first + v / vecs % count][v % vecs], vec);
        UNROLLED(v, 4) four[v] *= scales[v % vecs];
        const uvec bytes = quantized_in_order(four, range);
        UNROLLED(r, count) store_vectors_of_bytes(out + (first + r) * stride, bytes, r * vecs, vecs);
    }
}

/* Scales the sums, adds the `bias` if there is one, and stores them as floats. */
INLINE void dequantize_tile(int rows, int vecs, integer_tile sums, const vec scales[], const float *bias, float *out,
                            int64_t stride) {
    tile results;
    EACH_SUM(r, v) results[r][v] = rounded_product(__builtin_convertvector((ivec)sums[r][v], vec), scales[v]);
    if (bias) EACH_SUM(r, v) results[r][v] += load(bias + v * LANES);
    store_tile(rows, vecs, results, out, stride, vecs * LANES);
}

INLINE bool only_scales(const struct epilogue *epilogue) {
    return epilogue->stage_count == 1 && epilogue->stages[0].scale && !epilogue->residual && !epilogue->clamps;
}

/* Computes the pass's tiles. `add_pass` takes `a_offset` off each byte of `a`, and may follow a `schedule`.
 * In shallow layers a tile has little arithmetic, so all that the tiles share is settled before them. */
INLINE void multiply_integer_tiles(int rows, int vecs, uint32_t a_offset, const int32_t *schedule, struct pass *pass,
                                   const char *const starts[], const struct place *first) {
    const struct gemm_arguments *job = pass->job;
    const struct integer_factors *factors = &job->integers;
    const uint32_t a_zero = factors->a_zero ? *factors->a_zero : 0;
    const int32_t *row_sums = factors->weight_zeros ? factors->scratch + pass->first_row_sum + first->row : NULL;
    const float *bias = job->epilogue.stages[0].bias;
    const bool is_simple = first->width == vecs * LANES && only_scales(&job->epilogue);
    const bool requantizes = is_simple && size_of_result(pass->element) == 1 && !bias;
    const bool dequantizes = is_simple && pass->element == ELEMENT_FLOAT32;
    struct byte_range range = byte_range_of(pass->element, job->epilogue.zero_point);
    const int64_t a_step = rows * job->row_strides[0], out_stride = first->stride * size_of_result(pass->element);
    struct place place = *first;
    uvec begins[TILE_VECS], zeros[TILE_VECS];
    vec scales[TILE_VECS];
    UNROLLED(v, vecs) {
        begins[v] = (uvec)load(factors->column_sums + pass->channel + v * LANES) * (a_offset - a_zero);
        if (factors->bias) begins[v] += (uvec)load_in_row(factors->bias + place.column, v, vecs, place.width);
        zeros[v] = row_sums ? (uvec)load_in_row(factors->weight_zeros + place.column, v, vecs, place.width) : (uvec){0};
        scales[v] = is_simple ? load(job->epilogue.stages[0].scale + place.column + v * LANES) : splat(0);
    }
    const char *a[TILE_ROWS];
    UNROLLED(r, rows) a[r] = starts[r];
    for (int64_t left = pass->tiles; left; left--) {
        integer_tile sums;
        /* A store that waits for its line would hold up those of the next tile. */
        UNROLLED(r, rows) __builtin_prefetch((char *)place.out + r * out_stride, 1);
        /* Only the sums may take registers while the products are added. */
        __asm__ volatile("" : "+m"(begins), "+m"(zeros), "+m"(scales));
        EACH_SUM(r, v) sums[r][v] = begins[v];
        if (row_sums) {
            EACH_SUM(r, v) sums[r][v] -= zeros[v] * (uint32_t)row_sums[r];
            row_sums += rows;
        }
        add_pass(rows, vecs, sums, pass, a, schedule);
        __asm__ volatile("" : "+m"(scales), "+m"(range));
        if (requantizes) {
            requantize_tile(rows, vecs, sums, scales, range, (uint8_t *)place.out, place.stride);
        } else if (dequantizes) {
            dequantize_tile(rows, vecs, sums, scales, bias ? bias + place.column : NULL, place.out, place.stride);
        } else {
            integer_tile stored;
            EACH_SUM(r, v) stored[r][v] = sums[r][v];
            end_any_tile(rows, stored, pass, &place);
        }
        UNROLLED(r, rows) a[r] += a_step;
        place.row += rows, place.out = (float *)((char *)place.out + rows * out_stride);
    }
}

#define INTEGER_MICRO_KERNEL(streams, ...)                                                                  \
    {                                                                                                   \
        .descriptor = {.format = "int8", .panel_width = TILE_WIDTH, .column_step = LANES, .weight_bits = 8, \
                       __VA_ARGS__},                                                                    \
        .a_size = 1, .multiply = multiply, .repeats_tiles = true, .multiply_streams = streams,          \
    }
