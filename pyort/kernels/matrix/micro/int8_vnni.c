/* The product of uint8 rows and int8 weights, with AVX-512 VNNI or AVX-VNNI. */
#if defined(__AVX2__)
#include "../integer_streams.h"
#include "../integer_tile.h"

INLINE uvec plus_step(uvec sum, uvec a, uvec weights) { return plus_dot_products(sum, a, weights); }

INLINE void add_pass(int rows, int vecs, integer_tile sums, struct pass *pass, const char *const starts[],
                     __attribute__((unused)) const int32_t *schedule) {
    const int64_t depth = (pass->depth + 3) & -4, ahead_step = pass->ahead_step;
    const char *panel = pass->panel, *ahead = pass->ahead;
    for (int64_t tap = 0; tap < pass->tap_count; tap++) {
        const char *a[TILE_ROWS];
        UNROLLED(r, rows) a[r] = starts[r] + pass->taps[tap] + depth;
        for (int64_t k = -depth; k; k += 4, panel += vecs * sizeof(vec), ahead += ahead_step) {
            uvec factors[TILE_VECS];
            __builtin_prefetch(ahead, 0, 2);
            UNROLLED(v, vecs) factors[v] = (uvec)load(panel + v * sizeof(vec));
            EACH_SUM(r, v) sums[r][v] = plus_dot_products(sums[r][v], word_at(a[r] + k), factors[v]);
        }
    }
    pass->ahead = ahead;
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    WITH_CONSTANT_TILE(multiply_integer_tiles, rows, parts_of(place->width, LANES), 0, NULL, pass, starts, place);
}

MICRO_KERNEL(int8_vnni) =
    INTEGER_MICRO_KERNEL(multiply_streams, .features = FEATURE_VNNI, .tile_rows = TILE_ROWS, .step_depth = 4);
#else
#include "../micro_kernel.h"

MICRO_KERNEL(int8_vnni) = {0};
#endif
