/* Converts rows of elements from one type to another.
 *
 * An integer wraps around, and any byte but 0 is true. float16 converts only to and from float32. Floats convert to
 * int32 and int64 by truncation, and one that the type can't hold becomes its lowest, as on x86. They convert to uint64
 * in the same way, except that the upper half of its range is exact too. float32 converts to 8 bits by rounding and
 * saturating, where NaN becomes the lowest. */
#include "../float16.h"
#include "../wide.h"
#include "registers.h"

#define EACH_ROW(from, to)                                                                  \
    typedef from source_item __attribute__((aligned(1)));                                   \
    typedef to target_item __attribute__((aligned(1)));                                     \
    if (source.stride == width * (int64_t)sizeof(from) && target.stride == width * (int64_t)sizeof(to)) \
        width *= rows, rows = 1;                                                            \
    for (int64_t row = 0; row < rows; row++, source.data += source.stride, target.data += target.stride)

/* The compiler makes vector code of these where the processor has the instructions. */
#define BY_ELEMENTS(from, to, expression)                                  \
    {                                                                      \
        EACH_ROW(from, to) _Pragma("GCC ivdep") for (int64_t i = 0; i < width; i++) { \
            const from x = ((const source_item *)source.data)[i];          \
            ((target_item *)target.data)[i] = (to)(expression);            \
        }                                                                  \
        return;                                                            \
    }

/* The statement converts the LANES elements at `x` to `out`. */
#define BY_VECTORS(from, to, statement)                                                          \
    {                                                                                            \
        EACH_ROW(from, to) {                                                                     \
            const source_item *x = (const source_item *)source.data;                             \
            target_item *out = (target_item *)target.data;                                       \
            for (int64_t i = (uint64_t)width / LANES; i; i--, x += LANES, out += LANES) statement; \
            if (width % LANES) {                                                                 \
                from padded[LANES] = {0};                                                        \
                to results[LANES];                                                               \
                void *end = out;                                                                 \
                copy_few_bytes(padded, x, width % LANES * sizeof(from), sizeof padded / 2);      \
                x = padded, out = results;                                                       \
                statement;                                                                       \
                copy_few_bytes(end, results, width % LANES * sizeof(to), sizeof results / 2);    \
            }                                                                                    \
        }                                                                                        \
        return;                                                                                  \
    }

#define FROM_WORDS(to)                                        \
    case ELEMENT_INT16: BY_ELEMENTS(int16_t, to, x)           \
    case ELEMENT_INT32: BY_ELEMENTS(int32_t, to, x)           \
    case ELEMENT_UINT16: BY_ELEMENTS(uint16_t, to, x)         \
    case ELEMENT_UINT32: BY_ELEMENTS(uint32_t, to, x)         \
    case ELEMENT_UINT64: BY_ELEMENTS(uint64_t, to, x)         \
    default: return;

#define FROM_INTEGERS(to)                                     \
    case ELEMENT_BOOL: BY_ELEMENTS(uint8_t, to, x != 0)       \
    case ELEMENT_INT8: BY_ELEMENTS(int8_t, to, x)             \
    case ELEMENT_UINT8: BY_ELEMENTS(uint8_t, to, x)           \
    case ELEMENT_INT64: BY_ELEMENTS(int64_t, to, x)           \
    FROM_WORDS(to)

INLINE int64_t truncated(double x) {
#if defined(__x86_64__)
    return _mm_cvttsd_si64(_mm_set_sd(x));
#else
    return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN;
#endif
}

INLINE uint64_t truncated_unsigned(double x) {
    return x >= 0x1p63 && x < 0x1p64 ? (uint64_t)x : (uint64_t)truncated(x);
}

INLINE vec truncated_floats(vec x) {
    return (vec)__builtin_convertvector(if_less(absolute(x), splat(0x1p31f), x, splat(-0x1p31f)), ivec);
}

INLINE int32_t truncated_to_int32(double x) {
#if defined(__x86_64__)
    return _mm_cvttsd_si32(_mm_set_sd(x));
#else
    return fabs(x) < 0x1p31 ? (int32_t)x : INT32_MIN;
#endif
}

INLINE vec as_floats(ivec x) { return __builtin_convertvector(x, vec); }
INLINE ivec lanes_of_bytes(const void *x) { return (ivec)bytes_as_lanes(x, LANES); }

/* Few processors convert vectors of int64, but nearly all such numbers fit in int32. */
INLINE vec longs_as_floats(const void *x) {
    int64_t __attribute__((vector_size(LANES * 8))) longs;
    memcpy(&longs, x, sizeof longs);
    const ulvec first = (ulvec)load(x) + 0x80000000, second = (ulvec)load((const char *)x + sizeof(vec)) + 0x80000000;
    if (any_lane((ivec)((first | second) >> 32 != 0))) return __builtin_convertvector(longs, vec);
    return as_floats(__builtin_convertvector(longs, ivec));
}

static void to_floats(enum element element, struct value source, struct value target, int64_t width, int64_t rows) {
    switch (element) {
    case ELEMENT_FLOAT32: BY_ELEMENTS(uint32_t, uint32_t, x)
    case ELEMENT_FLOAT64: BY_ELEMENTS(double, float, x)
    case ELEMENT_FLOAT16: BY_VECTORS(uint16_t, float, store(out, load_float16(x)))
    case ELEMENT_BOOL: BY_VECTORS(uint8_t, float, store(out, (vec)((lanes_of_bytes(x) > 0) & (ivec)splat(1))))
    case ELEMENT_INT8: BY_VECTORS(int8_t, float, store(out, as_floats((lanes_of_bytes(x) ^ 128) - 128)))
    case ELEMENT_UINT8: BY_VECTORS(uint8_t, float, store(out, as_floats(lanes_of_bytes(x))))
    case ELEMENT_INT64: BY_VECTORS(int64_t, float, store(out, longs_as_floats(x)))
    FROM_WORDS(float)
    }
}

static void to_doubles(enum element element, struct value source, struct value target, int64_t width, int64_t rows) {
    switch (element) {
    case ELEMENT_FLOAT32: BY_ELEMENTS(float, double, x)
    case ELEMENT_FLOAT64: BY_ELEMENTS(uint64_t, uint64_t, x)
    FROM_INTEGERS(double)
    }
}

static void to_float16(struct value source, struct value target, int64_t width, int64_t rows) {
    BY_VECTORS(float, uint16_t, store_as_float16(out, load(x)))
}

static void to_8_bits(enum element element, struct value source, enum element type, struct value target, int64_t width,
                      int64_t rows) {
    switch (element) {
    case ELEMENT_FLOAT32: {
        EACH_ROW(float, uint8_t) quantize_row((target_item *)target.data, (source_item *)source.data, width, type, 0);
        return;
    }
    FROM_INTEGERS(uint8_t)
    }
}

static void to_16_bits(enum element element, struct value source, struct value target, int64_t width, int64_t rows) {
    switch (element) { FROM_INTEGERS(uint16_t) }
}

static void to_32_bits(enum element element, struct value source, struct value target, int64_t width, int64_t rows) {
    switch (element) {
    case ELEMENT_FLOAT32: BY_VECTORS(float, float, store(out, truncated_floats(load(x))))
    case ELEMENT_FLOAT64: BY_ELEMENTS(double, int32_t, truncated_to_int32(x))
    FROM_INTEGERS(uint32_t)
    }
}

static void to_64_bits(enum element element, struct value source, enum element type, struct value target, int64_t width,
                       int64_t rows) {
    if (type == ELEMENT_UINT64 && element == ELEMENT_FLOAT32) BY_ELEMENTS(float, uint64_t, truncated_unsigned(x))
    if (type == ELEMENT_UINT64 && element == ELEMENT_FLOAT64) BY_ELEMENTS(double, uint64_t, truncated_unsigned(x))
    switch (element) {
    case ELEMENT_FLOAT32: BY_ELEMENTS(float, int64_t, truncated(x))
    case ELEMENT_FLOAT64: BY_ELEMENTS(double, int64_t, truncated(x))
    FROM_INTEGERS(uint64_t)
    }
}

void convert_rows(enum element element, struct value source, enum element type, struct value target, int64_t width,
                  int64_t rows) {
    if (type == ELEMENT_FLOAT32) to_floats(element, source, target, width, rows);
    else if (type == ELEMENT_FLOAT64) to_doubles(element, source, target, width, rows);
    else if (type == ELEMENT_FLOAT16) to_float16(source, target, width, rows);
    else if (size_of(type) == 1) to_8_bits(element, source, type, target, width, rows);
    else if (size_of(type) == 2) to_16_bits(element, source, target, width, rows);
    else if (size_of(type) == 4) to_32_bits(element, source, target, width, rows);
    else to_64_bits(element, source, type, target, width, rows);
}
