/* The kernel for tables of plain bytes, in which each block holds its own scale. */
#pragma once

#include "common.h"

/* These are ggml's formats. ops/standard/gguf_blocks.py defines the quantized ones. */
enum packing {
    PACKED_FLOAT32, PACKED_FLOAT16, PACKED_BFLOAT16, PACKED_Q2_0, PACKED_Q4_0, PACKED_Q5_0, PACKED_Q8_0, PACKED_Q5_K,
    PACKED_Q6_K, PACKED_IQ4_NL, PACKED_IQ4_XS, PACKED_IQ2_XXS, PACKED_IQ2_XS, PACKED_IQ2_S, PACKED_IQ3_XXS
};

/* Decodes the rows of `table` [length, row_bytes] at `count` indices, into `out` [count, width]. An index that is out
 * of bounds selects the first row. `levels` is the format's codebook, if it has one. */
struct gather_packed_arguments {
    const uint8_t *table;
    const int8_t *levels;
    const void *indices;
    float *out;
    int64_t packing, length, row_bytes, width, count, index_size;
};
