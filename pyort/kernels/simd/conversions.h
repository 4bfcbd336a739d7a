/* Converts elements of any type to the three types in which a fused expression computes. */
#pragma once

#include "bytes.h"
#include "float16.h"
#include "registers.h"
#include "wide.h"

/* Rows of elements in memory. `offset`, `step` and `stride` count elements. */
struct source {
    const void *data;
    int64_t offset, step, stride;
};

INLINE int64_t truncated(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN; }

#define CONVERT(from, to, vector, expression)                                                             \
    for (int64_t row = 0; row < rows; row++) {                                                            \
        typedef from unaligned __attribute__((aligned(1)));                                               \
        const unaligned *elements = (const unaligned *)source.data + source.offset + row * source.stride; \
        to *out = (to *)(target.data + row * target.stride);                                              \
        if (target.step == 0) {                                                                           \
            const from x = *elements;                                                                     \
            store((float *)out, (vec)((to)(expression) - (vector){0}));                                   \
        } else if (source.step == 1) {                                                                    \
            for (int64_t i = 0; i < width; i++) {                                                         \
                const from x = elements[i];                                                               \
                out[i] = (to)(expression);                                                                \
            }                                                                                             \
        } else {                                                                                          \
            for (int64_t i = 0; i < width; i++) {                                                         \
                const from x = elements[i * source.step];                                                 \
                out[i] = (to)(expression);                                                                \
            }                                                                                             \
        }                                                                                                 \
    }                                                                                                     \
    break

/* `from_float` is applied to each float first. */
#define CONVERT_ANY(to, vector, from_float)                                           \
    switch (element) {                                                                \
    case ELEMENT_FLOAT32: CONVERT(float, to, vector, from_float(x));                  \
    case ELEMENT_FLOAT64: CONVERT(double, to, vector, from_float(x));                 \
    case ELEMENT_FLOAT16: CONVERT(uint16_t, to, vector, from_float(from_float16(x))); \
    case ELEMENT_BOOL: CONVERT(uint8_t, to, vector, x != 0);                          \
    case ELEMENT_INT8: CONVERT(int8_t, to, vector, x);                                \
    case ELEMENT_INT16: CONVERT(int16_t, to, vector, x);                              \
    case ELEMENT_INT32: CONVERT(int32_t, to, vector, x);                              \
    case ELEMENT_INT64: CONVERT(int64_t, to, vector, x);                              \
    case ELEMENT_UINT8: CONVERT(uint8_t, to, vector, x);                              \
    case ELEMENT_UINT16: CONVERT(uint16_t, to, vector, x);                            \
    case ELEMENT_UINT32: CONVERT(uint32_t, to, vector, x);                            \
    case ELEMENT_UINT64: CONVERT(uint64_t, to, vector, x);                            \
    case ELEMENT_BFLOAT16: break;                                                     \
    }

/* The elements of 8 and 16 bits that fast models hold, a vector at a time. A register has room for whole vectors. */
INLINE void widen_rows(enum element element, struct source source, struct value target, int64_t width, int64_t rows) {
    const int64_t size = element == ELEMENT_FLOAT16 ? 2 : 1;
    for (int64_t row = 0; row < rows; row++) {
        const char *x = (const char *)source.data + (source.offset + row * source.stride) * size;
        for (int64_t i = 0; i < width; i += LANES) {
            const int64_t count = smaller(width - i, LANES);
            vec wide;
            if (element == ELEMENT_FLOAT16) {
                const uvec part = count < LANES ? load_bytes(x + 2 * i, 2 * count) : (uvec){0};
                wide = count < LANES ? load_float16(&part) : load_float16(x + 2 * i);
            } else {
                const ivec bytes = (ivec)bytes_as_lanes(x + i, count);
                wide = __builtin_convertvector(element == ELEMENT_INT8 ? (bytes ^ 128) - 128 : bytes, vec);
            }
            store(target.data + row * target.stride + i, wide);
        }
    }
}

/* Fills a register of this `type`. One whose step is 0 gets one vector for each row. */
INLINE void convert(enum element element, struct source source, enum element type, struct value target, int64_t width,
                    int64_t rows) {
    const bool is_dense = type == ELEMENT_FLOAT32 && source.step == 1 && target.step;
    if (is_dense && element == ELEMENT_UINT8) widen_rows(ELEMENT_UINT8, source, target, width, rows);
    else if (is_dense && element == ELEMENT_INT8) widen_rows(ELEMENT_INT8, source, target, width, rows);
    else if (is_dense && element == ELEMENT_FLOAT16) widen_rows(ELEMENT_FLOAT16, source, target, width, rows);
    else if (type == ELEMENT_FLOAT32) CONVERT_ANY(float, vec, )
    else if (type == ELEMENT_FLOAT64) CONVERT_ANY(double, dvec, )
    else CONVERT_ANY(int64_t, lvec, truncated)
}
