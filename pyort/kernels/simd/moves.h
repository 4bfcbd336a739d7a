/* Moves elements of any size, which lie at any address. The macros call a function with a constant first argument. */
#pragma once

#include "vector.h"

/* A block stays in the nearest cache. A line shorter than SHORT_LINE costs more to start than to walk. */
enum { BLOCK_BYTES = 16384, LONGEST_INLINE_COPY = 1024, SHORT_LINE = 8, VECTOR_BYTES = sizeof(vec) };

typedef double unaligned_double __attribute__((aligned(1)));

#define WITH_ITEM_SIZE(size, function, ...)   \
    ((size) == 4   ? function(4, __VA_ARGS__) \
     : (size) == 8 ? function(8, __VA_ARGS__) \
     : (size) == 2 ? function(2, __VA_ARGS__) \
                   : function(1, __VA_ARGS__))

/* Chooses the piece in which `copy_in_pieces` moves this many bytes. */
#define WITH_PIECE_FOR(size, function, ...)                                    \
    ((size) > LONGEST_INLINE_COPY ? function(LONGEST_INLINE_COPY, __VA_ARGS__) \
     : (size) >= VECTOR_BYTES     ? function(VECTOR_BYTES, __VA_ARGS__)        \
     : (size) >= 32               ? function(32, __VA_ARGS__)                  \
     : (size) >= 16               ? function(16, __VA_ARGS__)                  \
     : (size) >= 8                ? function(8, __VA_ARGS__)                   \
     : (size) >= 4                ? function(4, __VA_ARGS__)                   \
     : (size) >= 2                ? function(2, __VA_ARGS__)                   \
                                  : function(1, __VA_ARGS__))

/* The last piece overlaps the one before, so that none is partial. */
INLINE void copy_in_pieces(int piece, char *target, const char *source, int64_t size) {
    const int64_t last = size - piece;
    if (piece == LONGEST_INLINE_COPY) {
        memcpy(target, source, (size_t)size);
    } else if (piece == VECTOR_BYTES) {
        _Pragma("GCC unroll 2") for (int64_t done = 0; done < last; done += piece)
            store((float *)(target + done), load(source + done));
        store((float *)(target + last), load(source + last));
    } else {
        memcpy(target, source, (size_t)piece);
        if (piece > 1) memcpy(target + last, source + last, (size_t)piece);
    }
}

/* Copies at least one byte. */
INLINE void copy_bytes(char *target, const char *source, int64_t size) {
    WITH_PIECE_FOR(size, copy_in_pieces, target, source, size);
}

/* A signed integer of 2, 4 or 8 bytes. */
INLINE int64_t integer_at(const void *address, int64_t size) {
    typedef int16_t unaligned_int16 __attribute__((aligned(1)));
    typedef int32_t unaligned_int32 __attribute__((aligned(1)));
    typedef int64_t unaligned_int64 __attribute__((aligned(1)));
    if (size == 8) return *(const unaligned_int64 *)address;
    return size == 4 ? *(const unaligned_int32 *)address : *(const unaligned_int16 *)address;
}

/* The bits of an element. */
INLINE uint64_t bits_at(const void *address, int size) {
    return size == 1 ? *(const uint8_t *)address : (uint64_t)integer_at(address, size) & UINT64_MAX >> (64 - 8 * size);
}

/* Repeats one element over at least 16 bytes. */
INLINE void fill_items(int item_size, char *out, const char *item, int64_t count) {
    typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));
    const words pattern = (words){0} + bits_at(item, item_size) * (UINT64_MAX / (UINT64_MAX >> (64 - 8 * item_size)));
    const int64_t size = count * item_size;
    if (size < VECTOR_BYTES) {
        for (int64_t done = 0; done < size; done += 16) memcpy(out + smaller(done, size - 16), &pattern, 16);
        return;
    }
    for (int64_t done = 0; done < size - VECTOR_BYTES; done += VECTOR_BYTES) store((float *)(out + done), (vec)pattern);
    store((float *)(out + size - VECTOR_BYTES), (vec)pattern);
}

#define COPY_AS(type)                                                                            \
    {                                                                                            \
        typedef type unaligned __attribute__((aligned(1)));                                      \
        unaligned *target = (unaligned *)out;                                                    \
        const unaligned *source = (const unaligned *)x;                                          \
        _Pragma("GCC ivdep") for (int64_t i = 0; i < count; i++) target[i] = source[i * x_step]; \
        return;                                                                                  \
    }

/* With a constant step, the compiler makes vector code of this. */
INLINE void pick_items(int item_size, char *out, const char *x, int x_step, int64_t count) {
    if (item_size == 1) COPY_AS(uint8_t)
    if (item_size == 2) COPY_AS(uint16_t)
    if (item_size == 4) COPY_AS(uint32_t)
    COPY_AS(uint64_t)
}

/* Copies a line of elements. The steps count elements. */
INLINE void copy_items(int item_size, char *out, int64_t out_step, const char *x, int64_t x_step, int64_t count) {
    if (out_step == 1 && count * item_size >= 16) {
        if (x_step == 0) return fill_items(item_size, out, x, count);
        if (x_step == 2) return pick_items(item_size, out, x, 2, count);
        if (x_step == -1) return pick_items(item_size, out, x, -1, count);
    }
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)
        memcpy(out + i * out_step * item_size, x + i * x_step * item_size, (size_t)item_size);
}
