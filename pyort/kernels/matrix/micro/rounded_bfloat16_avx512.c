/* The product of factors that were rounded to bfloat16, with AVX-512 BF16. An element has two steps of depth. */
#if defined(__AVX512F__)
#include "../float_tile.h"

INLINE void add_step(int rows, int vecs, tile sums, const float *const a[], int64_t k, const float *step) {
    vec factors[TILE_VECS];
    UNROLLED(v, vecs) factors[v] = load(step + v * LANES);
    /* This is assembly, because the rest of the build must run without the instruction. */
    EACH_SUM(r, v) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums[r][v]) : "v"(word_at(a[r] + k)), "v"(factors[v]));
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    multiply_floats(LANES, pass, starts, rows, place);
}

MICRO_KERNEL(rounded_bfloat16_avx512) = {
    .descriptor = {.format = "rounded bfloat16", .features = FEATURE_AVX512_BF16, .tile_rows = TILE_ROWS,
                   .panel_width = TILE_WIDTH, .column_step = LANES, .step_depth = 1, .weight_bits = 32},
    .a_size = sizeof(float),
    .pass_depth = FLOAT_PASS_DEPTH,
    .multiply = multiply,
};
#else
#include "../micro_kernel.h"

MICRO_KERNEL(rounded_bfloat16_avx512) = {0};
#endif
