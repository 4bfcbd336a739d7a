/* The kernels for quantized tensors, other than products. */
#pragma once

#include "common.h"

/* out = table[x], for a table of 256 bytes. The result is contiguous along the innermost axis. */
struct look_up_arguments {
    const uint8_t *x, *table;
    uint8_t *out;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], result_strides[MAX_AXES];
};

/* Bytes that stand for (data - zero_point) * scale, or floats that stand for themselves. */
struct real_operand {
    const void *data;
    int64_t element, zero_point, strides[MAX_AXES];
    double scale;
};

/* Combines `a`, which has bytes, with `b` by OP_ADD or OP_MUL, divides by `scale` and quantizes. Each step rounds as
 * in a fused expression. The result is contiguous along the innermost axis. */
struct byte_arithmetic_arguments {
    struct real_operand a, b;
    uint8_t *out;
    int64_t operation, element, zero_point, sizes[MAX_AXES], result_strides[MAX_AXES];
    double scale;
};

struct dynamic_quantize_arguments {
    const float *x;
    uint8_t *out, *out_zero;
    float *out_scale;
    int64_t count;
};

/* Sums (x - zero_point) exactly along the middle axis of [outer, length, inner], and multiplies by `scale`. */
struct byte_sums_arguments {
    const uint8_t *x;
    float *out;
    int64_t element, zero_point, outer, length, inner, averages;
    double scale;
};

/* A word of weights holds those of four taps in 8 bits, which takes VNNI, or those of two taps in 16 bits. */
enum byte_window_kind { BYTES_BY_FOURS, BYTES_BY_TWOS, BYTES_MAXIMUM };
enum { MOST_BYTE_WINDOW_TAPS = 1024 };

/* A depthwise convolution of unsigned bytes, or a max pool of bytes of the type `element`. Channels are contiguous,
 * pairs are (x, y), and `padding` is the pixel that lies beside the image, with room for whole groups. Sums begin with
 * `starts`. Unless `element` is int32, they are multiplied by `scales`, and quantized.
 * Channels come in groups of four vectors, in which lane 4 i + j of vector v is channel 16 i + 4 v + j. `starts` and
 * `scales` have whole groups, and `weights` has for each group all its words. */
struct byte_window_arguments {
    const uint8_t *x, *padding;
    const int32_t *weights, *starts;
    const float *scales;
    void *out;
    int64_t kind, element, zero_point, batches, channels, x_strides[3];
    int64_t inputs[2], positions[2], kernel[2], strides[2], dilations[2], begins[2];
};

/* Dequantizes the slices of a table [length, rows, width] that `indices` name. An index out of bounds gives zeros. Each
 * row has a scale for every `block_size` fields. Its fields, and its `zeros` if given, are packed into whole bytes from
 * the lowest bits on. A block takes whole bytes too. */
struct gather_blocks_arguments {
    const uint8_t *table, *zeros;
    const float *scales;
    const void *indices;
    float *out;
    int64_t index_element, count, length, rows, width, block_size, bits;
};
