/* Multiplies bytes and adds neighbouring products. */
#pragma once

#include "bytes.h"

/* In each lane, the sum of the two products of 16-bit halves. */
INLINE uvec paired_products(pairs a, pairs b) {
#if defined(X86)
    return (uvec)X86(madd_epi16)((x86_integers)a, (x86_integers)b);
#elif defined(__aarch64__)
    return (uvec)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
#else
    return (uvec)(((ivec)a >> 16) * ((ivec)b >> 16)) +
           (uvec)(((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16));
#endif
}

/* In each half of a lane, the sum of two products of an unsigned and a signed byte. It must fit. */
INLINE pairs byte_products(uvec a, uvec b) {
#if defined(__AVX2__)
    return (pairs)X86(maddubs_epi16)((x86_integers)a, (x86_integers)b);
#else
    return (pairs)((unsigned_pairs)a & 255) * ((pairs)((unsigned_pairs)b << 8) >> 8) +
           (pairs)((unsigned_pairs)a >> 8) * ((pairs)b >> 8);
#endif
}

/* As assembly, the additions stay in their order and their registers. */
INLINE uvec plus_paired_products(uvec sum, pairs a, pairs b) {
#if defined(__AVX2__)
    pairs products;
    __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
    return sum;
#else
    return sum + paired_products(a, b);
#endif
}

/* Adds both halves of each lane to its sum. As assembly, the additions stay in their order and their registers. */
INLINE uvec plus_halves(uvec sum, pairs halves) {
#if defined(__AVX512F__)
    sum += paired_products(halves, (pairs){0} + 1);
    __asm__ volatile("" : "+v"(sum));
    return sum;
#elif defined(__AVX2__)
    __asm__ volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "+v"(halves) : "v"((pairs){0} + 1));
    return sum;
#else
    return sum + paired_products(halves, (pairs){0} + 1);
#endif
}

#if defined(__AVX2__)
/* The feature that gives this build's vectors VNNI, and the encoding that asks for no other. */
#if defined(__AVX512F__)
#define FEATURE_VNNI FEATURE_AVX512_VNNI
#define VNNI_ENCODING ""
#else
#define FEATURE_VNNI FEATURE_AVX_VNNI
#define VNNI_ENCODING "%{vex%} "
#endif

/* Adds four products of unsigned and signed bytes to each lane. It is assembly, because the rest of the build must run
 * without VNNI. */
INLINE uvec plus_dot_products(uvec sum, uvec a, uvec b) {
    __asm__ volatile(VNNI_ENCODING "vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#endif
