/* The product of rounded rows and weights in blocks, with AVX-512 VNNI or AVX-VNNI. */
#if defined(__AVX2__)
#define ROUNDED_ROWS (LANES == 16 ? 6 : 5)
#include "../rounded_tile.h"

INLINE bool centers_codes(int bits) { return (void)bits, false; }

INLINE void add_step(int rows, int bits, integer_tile sums, const char *const a[], int64_t k, const char *step) {
    const int vecs = TILE_VECS;
    UNROLLED(quad, QUADS) {
        uvec codes[TILE_VECS];
        /* Keeping the words for the next quad would take more registers than there are. */
        if (rows > 4) __asm__ volatile("" ::: "memory");
        UNROLLED(v, vecs) codes[v] = codes_in(bits, step, quad, v);
        EACH_SUM(r, v) sums[r][v] = plus_dot_products(sums[r][v], codes[v], word_at(a[r] + k + 4 * quad));
    }
}

MICRO_KERNEL(rounded_blocks_vnni) = ROUNDED_MICRO_KERNEL(FEATURE_VNNI);
#else
#include "../micro_kernel.h"

MICRO_KERNEL(rounded_blocks_vnni) = {0};
#endif
