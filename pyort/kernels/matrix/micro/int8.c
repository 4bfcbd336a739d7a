/* The product of uint8 rows and int8 weights, for processors without a dot product.
 *
 * Adding products in 16 bits is fastest, and may overflow. Each panel's schedule lists its steps by the cheapest method
 * that is exact for them. */
#include "../integer_streams.h"
#include "../integer_tile.h"
#include "../schedule.h"

enum { ROWS = 4 };

/* One row doesn't repay flipping, and multiplies the top bits of its bytes apart instead. */
INLINE bool flips(int rows) { return rows > 1; }

INLINE uvec plus_step(uvec sum, uvec a, uvec weights) {
    sum = plus_halves(sum, byte_products(a & 0x7F7F7F7F, weights));
    return plus_halves(sum, byte_products(a & 0x80808080, weights));
}

INLINE void add_products(int rows, int vecs, enum method method, integer_tile sums, const char *const a[], int64_t k,
                         const char *step) {
    uvec factors[TILE_VECS], others[TILE_VECS];
    UNROLLED(v, vecs) {
        factors[v] = (uvec)load(step + v * sizeof(vec));
        if (method == TWO_STEPS) others[v] = (uvec)load(step + (vecs + v) * sizeof(vec));
        if (method == FLIPPED && flips(rows))
            others[v] = (uvec)opaque((vec)flips_of(factors[v])), factors[v] = magnitudes_of(factors[v]);
    }
    EACH_SUM(r, v) {
        const uvec x = word_at(a[r] + k);
        if (method != FLIPPED) {
            pairs halves = byte_products(x, factors[v]);
            if (method == TWO_STEPS) halves += byte_products(word_at(a[r] + k + 4), others[v]);
            sums[r][v] = plus_halves(sums[r][v], halves);
        } else if (flips(rows)) {
            sums[r][v] = plus_halves(sums[r][v], byte_products(factors[v], x ^ others[v]));
        } else {
            sums[r][v] = plus_step(sums[r][v], x, factors[v]);
        }
    }
}

INLINE const int32_t *schedule_of(const struct pass *pass) {
    const int64_t size = schedule_size(pass->tap_count, (pass->depth + 3) >> 2);
    return pass->job->integers.schedules + (uint64_t)pass->channel / LANES * size;
}

INLINE void add_pass(int rows, int vecs, integer_tile sums, struct pass *pass, const char *const starts[],
                     const int32_t *schedule) {
    const int64_t steps = (pass->depth + 3) >> 2, step_bytes = vecs * sizeof(vec), ahead_step = pass->ahead_step;
    const int32_t *ends = schedule + vecs * LANES;
    if (flips(rows)) EACH_SUM(r, v) sums[r][v] -= (uvec)load(schedule + v * LANES);
    const char *panel = pass->panel, *ahead = pass->ahead;
    const int64_t *tap = pass->taps;
    do {
        const char *a[TILE_ROWS];
        UNROLLED(r, rows) a[r] = starts[r] + *tap;
        int64_t index = 0;
        UNROLLED(method, METHODS)
            for (; index < ends[method]; index++) {
                const int64_t step = ends[METHODS + index];
                __builtin_prefetch(ahead, 0, 2);
                ahead += method == TWO_STEPS ? 2 * ahead_step : ahead_step;
                add_products(rows, vecs, method, sums, a, step * 4, panel + step * step_bytes);
                /* Left to itself, the compiler works out where each loop ends, which is dear for short lists. */
                __asm__("" : "+r"(ahead), "+r"(index));
            }
        panel += steps * step_bytes, ends += METHODS + steps;
    } while (++tap < pass->taps + pass->tap_count);
    pass->ahead = ahead;
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    if (rows > ROWS) __builtin_unreachable();
    WITH_CONSTANT_TILE(multiply_integer_tiles, rows, parts_of(place->width, LANES), 0, schedule_of(pass), pass, starts,
                       place);
}

MICRO_KERNEL(int8) = INTEGER_MICRO_KERNEL(multiply_streams, .tile_rows = ROWS, .step_depth = 4, .has_schedules = true);
