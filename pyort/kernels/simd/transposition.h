/* Transposes a block of elements of any size. `x` has `width` rows that lie `step` elements apart, and `out` gets its
 * `rows` columns, `stride` elements apart. */
#pragma once

#include "moves.h"

/* A tile's rows have 16 bytes, since every processor shuffles those cheaply. A square block fits the nearest cache. */
enum { TILE_BYTES = 16, TRANSPOSED_SIDE = 64 };

typedef uint8_t tile_row __attribute__((vector_size(TILE_BYTES)));

#if defined(__clang__)
#define SHUFFLED(type, a, b, ...) (tile_row) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define SHUFFLED(type, a, b, ...) (tile_row) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

/* Alternates the elements of the low or the high halves. */
INLINE tile_row interleaved_items(int item_size, tile_row a, tile_row b, int half) {
    typedef uint16_t shorts __attribute__((vector_size(TILE_BYTES)));
    typedef uint32_t words __attribute__((vector_size(TILE_BYTES)));
    typedef uint64_t longs __attribute__((vector_size(TILE_BYTES)));
    if (item_size == 8) return half ? SHUFFLED(longs, a, b, 1, 3) : SHUFFLED(longs, a, b, 0, 2);
    if (item_size == 4) return half ? SHUFFLED(words, a, b, 2, 6, 3, 7) : SHUFFLED(words, a, b, 0, 4, 1, 5);
    if (item_size == 2)
        return half ? SHUFFLED(shorts, a, b, 4, 12, 5, 13, 6, 14, 7, 15)
                    : SHUFFLED(shorts, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    return half ? SHUFFLED(tile_row, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
                : SHUFFLED(tile_row, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

/* Reads `width` rows of `height` elements, and writes their columns. Each size fills TILE_BYTES or half of that. */
INLINE void transpose_tile(int item_size, int width, int height, char *out, int64_t stride, const char *x,
                           int64_t step) {
    tile_row rows[TILE_BYTES] = {0}, mixed[TILE_BYTES];
    UNROLLED(row, width) memcpy(&rows[row], x + row * step * item_size, (size_t)(height * item_size));
    UNROLLED(round, __builtin_ctz(width)) {
        UNROLLED(row, width)
            mixed[row] = interleaved_items(item_size, rows[row / 2], rows[row / 2 + width / 2], row % 2);
        UNROLLED(row, width) rows[row] = mixed[row];
    }
    const int size = width * item_size;
    UNROLLED(row, height) memcpy(out + row * stride * item_size, (const char *)rows + row * size, (size_t)size);
}

/* The same for a square of LANES floats. */
INLINE void transpose_vectors(float *out, int64_t stride, const float *x, int64_t step) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    /* The loads cross the halves of a vector, which shuffles do slowly. */
    UNROLLED(half, 2) {
        __m256 rows[4], mixed[4];
        UNROLLED(row, 4) rows[row] = _mm256_loadu2_m128(x + (row + 4) * step + 4 * half, x + row * step + 4 * half);
        UNROLLED(round, 2) {
            UNROLLED(row, 2) mixed[2 * row] = _mm256_unpacklo_ps(rows[row], rows[row + 2]);
            UNROLLED(row, 2) mixed[2 * row + 1] = _mm256_unpackhi_ps(rows[row], rows[row + 2]);
            UNROLLED(row, 4) rows[row] = mixed[row];
        }
        UNROLLED(row, 4) store(out + (4 * half + row) * stride, rows[row]);
    }
#else
    vec turned[LANES];
    load_columns(turned, x, step, LANES, LANES);
    UNROLLED(row, LANES) store(out + row * stride, turned[row]);
#endif
}

/* A last tile overlaps the one before, so that none is partial. */
INLINE void transpose_tiles(int item_size, int tile_width, int tile_height, char *out, int64_t stride, const char *x,
                            int64_t step, int64_t width, int64_t rows) {
    for (int64_t down = 0; down < rows; down += tile_height)
        for (int64_t across = 0; across < width; across += tile_width) {
            const int64_t top = smaller(down, rows - tile_height), left = smaller(across, width - tile_width);
            char *target = out + (top * stride + left) * item_size;
            const char *source = x + (left * step + top) * item_size;
            if (tile_width * item_size > TILE_BYTES)
                transpose_vectors((float *)target, stride, (const float *)source, step);
            else transpose_tile(item_size, tile_width, tile_height, target, stride, source, step);
        }
}

/* These serve images of a few channels. With a constant count, the compiler makes vector code of them. */
#define INTERLEAVE_AS(type)                                                                     \
    {                                                                                           \
        typedef type unaligned __attribute__((aligned(1)));                                     \
        unaligned *target = (unaligned *)out;                                                   \
        const unaligned *source = (const unaligned *)x;                                         \
        _Pragma("GCC ivdep") for (int64_t i = 0; i < pixels; i++) UNROLLED(channel, channels) { \
            if (separates) target[channel * planes + i] = source[i * channels + channel];       \
            else target[i * channels + channel] = source[channel * planes + i];                 \
        }                                                                                       \
        return;                                                                                 \
    }

/* Interleaves planes that lie `planes` elements apart, or `separates` pixels into such planes. */
INLINE void interleave(int item_size, int channels, bool separates, char *out, const char *x, int64_t planes,
                       int64_t pixels) {
    if (item_size == 1) INTERLEAVE_AS(uint8_t)
    if (item_size == 2) INTERLEAVE_AS(uint16_t)
    if (item_size == 4) INTERLEAVE_AS(uint32_t)
    INTERLEAVE_AS(uint64_t)
}

/* Gives false for a block that is too thin for all of these ways. */
INLINE bool transpose_items(int size, char *out, int64_t stride, const char *x, int64_t step, int64_t width,
                            int64_t rows) {
    const int whole = TILE_BYTES / size, half = size < 4 ? whole / 2 : whole;
    if (size == 4 && width >= LANES && rows >= LANES)
        transpose_tiles(4, LANES, LANES, out, stride, x, step, width, rows);
    else if (width >= whole && rows >= whole) transpose_tiles(size, whole, whole, out, stride, x, step, width, rows);
    else if (width >= whole && rows >= half) transpose_tiles(size, whole, half, out, stride, x, step, width, rows);
    else if (width >= half && rows >= whole) transpose_tiles(size, half, whole, out, stride, x, step, width, rows);
    else if (size == 8) return false;
    else if (width == stride && width == 2) interleave(size, 2, false, out, x, step, rows);
    else if (width == stride && width == 3) interleave(size, 3, false, out, x, step, rows);
    else if (width == stride && width == 4 && size == 1) interleave(size, 4, false, out, x, step, rows);
    else if (rows == step && rows == 2) interleave(size, 2, true, out, x, stride, width);
    else if (rows == step && rows == 3) interleave(size, 3, true, out, x, stride, width);
    else if (rows == step && rows == 4 && size == 1) interleave(size, 4, true, out, x, stride, width);
    else return false;
    return true;
}
