/* Arm's instructions that multiply bytes and add neighbouring products.
 *
 * They are assembly, because the rest of the build must run without their features. That also keeps them in the order
 * in which they are written, which is chosen so that a tile fits the registers. */
#pragma once

#include "bytes.h"

/* The assembler grants these features only from Armv8.2 on. A build for a later version must keep that. */
#if defined(__ARM_FEATURE_DOTPROD)
#define WITH_FEATURE(name) ".arch_extension " name "\n\t"
#else
#define WITH_FEATURE(name) ".arch armv8.2-a+" name "\n\t"
#endif

/* Reads half a vector, and clears the other half. */
INLINE uvec load_eight_bytes(const void *source) { return (uvec)vcombine_u8(vld1_u8(source), vdup_n_u8(0)); }

INLINE uvec load_halves(const void *low, const void *high) { return (uvec)vcombine_u8(vld1_u8(low), vld1_u8(high)); }

/* Reads a word into the first lane, and clears the others. */
INLINE uvec load_four_bytes(const void *source) { return (uvec){word_at(source)[0]}; }

/* The products of the signed bytes in the low or the high halves, in 16 bits. */
INLINE pairs long_products(uvec a, uvec b, int half) {
    pairs products;
    if (half) __asm__ volatile("smull2 %0.8h, %1.16b, %2.16b" : "=w"(products) : "w"(a), "w"(b));
    else __asm__ volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products) : "w"(a), "w"(b));
    return products;
}

INLINE pairs plus_long_products(pairs sum, uvec a, uvec b, int half) {
    if (half) __asm__ volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
    else __asm__ volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

/* Adds both halves of each lane to its sum. */
INLINE uvec plus_both_halves(uvec sum, pairs halves) {
    __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(halves));
    return sum;
}

/* Adds to 16 sums the products of one or two vectors of unsigned bytes and their alternating 16-bit weights. */
INLINE void add_widened_products(int count, uvec sums[4], const uvec x[], const void *weights) {
    UNROLLED(half, 2) {
        const int16x8x2_t factors = vld2q_s16((const int16_t *)weights + 16 * half);
        UNROLLED(i, count) {
            const uint8x16_t bytes = (uint8x16_t)x[i];
            const uint16x8_t wide = half ? vmovl_high_u8(bytes) : vmovl_u8(vget_low_u8(bytes));
            __asm__("smlal %0.4s, %1.4h, %2.4h" : "+w"(sums[2 * half]) : "w"(wide), "w"(factors.val[i]));
            __asm__("smlal2 %0.4s, %1.8h, %2.8h" : "+w"(sums[2 * half + 1]) : "w"(wide), "w"(factors.val[i]));
        }
    }
}

/* Adds to each lane the products of its four bytes of `a` and of `b`, all signed. It needs dotprod. */
INLINE uvec plus_dot_products(uvec sum, uvec a, uvec b) {
    __asm__ volatile(WITH_FEATURE("dotprod") "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

/* The same, but every lane takes the bytes in one lane of `b`. */
INLINE uvec plus_dot_products_by_lane(uvec sum, uvec a, uvec b, int lane) {
#define BY_LANE(number) \
    __asm__ volatile(WITH_FEATURE("dotprod") "sdot %0.4s, %1.16b, %2.4b[" #number "]" : "+w"(sum) : "w"(a), "w"(b))
    if (lane == 0) BY_LANE(0);
    else if (lane == 1) BY_LANE(1);
    else if (lane == 2) BY_LANE(2);
    else BY_LANE(3);
    return sum;
}

/* Adds the product of two rows of 8 unsigned bytes and two columns of 8 signed ones, row by row. It needs i8mm. */
INLINE uvec plus_matrix_product(uvec sum, uvec rows, uvec columns) {
    __asm__ volatile(WITH_FEATURE("i8mm") "usmmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows), "w"(columns));
    return sum;
}
