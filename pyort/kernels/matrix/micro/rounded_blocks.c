/* The product of rounded rows and weights in blocks, for processors without a dot product. */
#define ROUNDED_ROWS 4
#include "../rounded_tile.h"

INLINE bool centers_codes(int bits) { return bits == 8; }

/* Adds the products of centered 8-bit codes and bytes. With the codes' signs moved to the bytes, two fit 16 bits. */
INLINE uvec plus_centered_products(uvec sum, uvec codes, uvec bytes) {
    const uvec centered = codes ^ 0x80808080;
#if defined(__AVX512F__)
    const __m512i turned = _mm512_mask_sub_epi8((__m512i)bytes, _mm512_movepi8_mask((__m512i)centered), (__m512i){0},
                                                (__m512i)bytes);
    return plus_halves(sum, byte_products((uvec)_mm512_abs_epi8((__m512i)centered), (uvec)turned));
#elif defined(__AVX2__)
    const __m256i turned = _mm256_sign_epi8((__m256i)bytes, (__m256i)centered);
    return plus_halves(sum, byte_products((uvec)_mm256_abs_epi8((__m256i)centered), (uvec)turned));
#else
    return sum + paired_products((pairs)(centered << 8) >> 8, (pairs)(bytes << 8) >> 8) +
           paired_products((pairs)centered >> 8, (pairs)bytes >> 8);
#endif
}

INLINE void add_step(int rows, int bits, integer_tile sums, const char *const a[], int64_t k, const char *step) {
    UNROLLED(v, TILE_VECS) {
        if (bits == 8) {
            UNROLLED(quad, QUADS) UNROLLED(r, rows)
                sums[r][v] =
                    plus_centered_products(sums[r][v], codes_in(8, step, quad, v), word_at(a[r] + k + 4 * quad));
            continue;
        }
        uvec codes[QUADS];
        UNROLLED(quad, QUADS) codes[quad] = codes_in(bits, step, quad, v);
        /* Keeping every row's bytes for the next vector would take more registers than there are. */
        if (rows > 1) __asm__ volatile("" ::: "memory");
        UNROLLED(r, rows) {
            pairs halves = {0}; /* A step's products with codes of 4 bits fit. */
            UNROLLED(quad, QUADS) halves += byte_products(codes[quad], word_at(a[r] + k + 4 * quad));
            sums[r][v] = plus_halves(sums[r][v], halves);
        }
    }
}

MICRO_KERNEL(rounded_blocks) = ROUNDED_MICRO_KERNEL(0);
