/* The product of uint8 rows and int8 weights by spans, which spans.h explains, for x86 without VNNI.
 *
 * A step then takes two to three operations for each vector of sums, where the plain product takes up to five. Steps go
 * in twos. An odd last one is followed by zeros in the rows, which meet the next panel or the columns' sums. */
#if defined(__AVX2__)
#include "../integer_tile.h"
#include "../spans.h"

typedef uint8_t unsigned_bytes __attribute__((vector_size(sizeof(vec))));

/* Where a tile is in the depth. `k` counts the bytes of the rows up to 0. The vectors stay in memory. */
struct walk {
    const char *ends[TILE_ROWS], *step, *ahead;
    int64_t k, ahead_step;
    const uvec *lifts, *ones;
};

/* As assembly, the operations stay in their order and their registers. Short spans have none to spare for `lifts`. */
INLINE void load_weights(int vecs, bool is_signed, const struct walk *walk, int turn, const uvec *lifts,
                         uvec weights[]) {
    UNROLLED(v, vecs) {
        const char(*step)[sizeof(vec)] = (const void *)(walk->step + (turn * vecs + v) * sizeof(vec));
        weights[v] = (uvec)load(step);
        if (is_signed && lifts) __asm__ volatile("vpaddb %1, %2, %0" : "=v"(weights[v]) : "m"(*step), "v"(*lifts));
        else if (is_signed) __asm__ volatile("vpaddb %1, %0, %0" : "+v"(weights[v]) : "m"(*walk->lifts));
    }
}

INLINE uvec word_of(const struct walk *walk, int row, int turn) {
    uvec x;
    __asm__ volatile("vbroadcastss %1, %0" : "=v"(x) : "m"(((const uint32_t *)(walk->ends[row] + walk->k))[turn]));
    return x;
}

INLINE uvec halves_of(bool is_signed, uvec x, uvec weights) {
    const uvec unsigned_factor = is_signed ? weights : x, signed_factor = is_signed ? x : weights;
    uvec halves;
    __asm__ volatile("vpmaddubsw %2, %1, %0" : "=v"(halves) : "v"(unsigned_factor), "v"(signed_factor));
    return halves;
}

INLINE uvec plus_in_16_bits(uvec sum, uvec halves) {
    __asm__ volatile("vpaddw %1, %0, %0" : "+v"(sum) : "v"(halves));
    return sum;
}

INLINE void pass_steps(int vecs, int count, struct walk *walk) {
    UNROLLED(turn, count / 2) __builtin_prefetch(walk->ahead + turn * walk->ahead_step, 0, 2);
    walk->ahead += count / 2 * walk->ahead_step, walk->step += count * vecs * sizeof(vec), walk->k += 4 * count;
    /* Left to itself, the compiler gives each row a pointer to advance. */
    __asm__("" : "+r"(walk->ahead), "+r"(walk->k));
}

/* The sums of 32 bits stay in registers. */
INLINE void add_short_spans(int rows, int vecs, bool is_signed, int span_steps, integer_tile sums, struct walk *walk) {
    const uvec lifts = *walk->lifts;
    for (; walk->k; pass_steps(vecs, 2, walk))
        UNROLLED(span, 2 / span_steps) {
            uvec weights[TILE_VECS], next_weights[TILE_VECS];
            load_weights(vecs, is_signed, walk, span, span_steps == 1 ? &lifts : NULL, weights);
            if (span_steps == 2) load_weights(vecs, is_signed, walk, 1, NULL, next_weights);
            UNROLLED(r, rows) {
                const uvec x = word_of(walk, r, span), next_x = span_steps == 2 ? word_of(walk, r, 1) : x;
                UNROLLED(v, vecs) {
                    uvec halves = halves_of(is_signed, x, weights[v]);
                    if (span_steps == 2)
                        halves = plus_in_16_bits(halves, halves_of(is_signed, next_x, next_weights[v]));
                    uvec sum = sums[r][v];
                    __asm__ volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"
                                     : "+v"(sum), "+v"(halves)
                                     : "m"(*walk->ones));
                    sums[r][v] = sum;
                }
            }
        }
}

/* The sums of 16 bits fill the registers, and those of 32 bits stay in memory. Steps that fill no span are left. */
INLINE void add_long_spans(int rows, int vecs, bool is_signed, int span_steps, integer_tile sums, struct walk *walk) {
    const uvec lifts = *walk->lifts, ones = *walk->ones;
    integer_tile totals, halves;
    EACH_SUM(r, v) totals[r][v] = sums[r][v];
    for (; walk->k <= -4 * span_steps; pass_steps(vecs, span_steps, walk)) {
        UNROLLED(turn, span_steps) {
            uvec weights[TILE_VECS];
            load_weights(vecs, is_signed, walk, turn, &lifts, weights);
            UNROLLED(r, rows) {
                const uvec x = word_of(walk, r, turn);
                UNROLLED(v, vecs) {
                    const uvec products = halves_of(is_signed, x, weights[v]);
                    halves[r][v] = turn ? plus_in_16_bits(halves[r][v], products) : products;
                }
            }
        }
        EACH_SUM(r, v)
            __asm__ volatile("vpmaddwd %2, %1, %1\n\tvpaddd %0, %1, %1\n\tvmovups %1, %0"
                             : "+m"(totals[r][v]), "+v"(halves[r][v])
                             : "v"(ones));
    }
    EACH_SUM(r, v) sums[r][v] = totals[r][v];
}

INLINE void add_spans(int rows, int vecs, bool is_signed, int64_t span_steps, integer_tile sums, struct walk *walk) {
    if (span_steps == 1) return add_short_spans(rows, vecs, is_signed, 1, sums, walk);
    if (span_steps == 8) add_long_spans(rows, vecs, is_signed, 8, sums, walk);
    else if (span_steps == 4) add_long_spans(rows, vecs, is_signed, 4, sums, walk);
    add_short_spans(rows, vecs, is_signed, 2, sums, walk);
}

INLINE void add_outliers(int rows, int vecs, integer_tile sums, const char *panel, const char *const starts[],
                         int64_t offset) {
    UNROLLED(r, rows) {
        const struct outlier *outlier = (const struct outlier *)(starts[r] + offset);
        const struct outlier *const end = outlier + ((const struct spanned_row *)starts[r])->outlier_count;
        for (; outlier < end; outlier++) {
            const uvec selector = word_at(&outlier->selector), values = word_at(&outlier->values);
            UNROLLED(v, vecs) {
                const uvec weights = (uvec)load(panel + (size_t)outlier->place * vecs + v * sizeof(vec));
                sums[r][v] = plus_paired_products(sums[r][v], byte_products(selector, weights), (pairs)values);
            }
        }
    }
}

INLINE const struct spanned_block *block_in(const struct pass *pass) {
    return (const struct spanned_block *)pass->job->shortcut.scratch;
}

INLINE void add_pass(int rows, int vecs, integer_tile sums, struct pass *pass, const char *const starts[],
                     __attribute__((unused)) const int32_t *schedule) {
    const struct spanned_block *block = block_in(pass);
    uvec lifts = (uvec)((unsigned_bytes){0} + (uint8_t)block->lift), ones = (uvec)((pairs){0} + 1);
    __asm__("" : "+m"(lifts), "+m"(ones));
    struct walk walk = {{0}, pass->panel, pass->ahead, -round_up(pass->depth, 8), 2 * pass->ahead_step, &lifts, &ones};
    int64_t span_steps = INT64_MAX;
    UNROLLED(r, rows) {
        const struct spanned_row *row = (const struct spanned_row *)starts[r];
        span_steps = smaller(span_steps, row->span_steps);
        walk.ends[r] = row->bytes - walk.k;
        if (block->is_signed) UNROLLED(v, vecs) sums[r][v] -= word_at(&row->excess);
    }
    if (block->is_signed) add_spans(rows, vecs, true, span_steps, sums, &walk);
    else add_spans(rows, vecs, false, span_steps, sums, &walk);
    pass->ahead = walk.ahead;
    add_outliers(rows, vecs, sums, pass->panel, starts, block->outliers_offset);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    if (rows > SPANNED_ROWS) __builtin_unreachable();
    WITH_CONSTANT_TILE(multiply_integer_tiles, rows, parts_of(place->width, LANES), block_in(pass)->center, NULL, pass,
                       starts, place);
}

static void multiply_by_spans(const struct gemm_arguments *job, const struct gemm_arguments *direct, int64_t batch,
                              int64_t first, int64_t rows, int64_t column, int thread) {
    struct spanned_block *block = (struct spanned_block *)header_of(job, thread);
    if (block->header.first != batch * job->rows + first) {
        const bool is_usable = prepare_spans(block, job, batch, first, rows, parts_of(job->columns, TILE_WIDTH));
        block->header = (struct block_header){batch * job->rows + first, is_usable};
        if (is_usable) block->job = by_spans(block, job, batch, first);
    }
    multiply_strip(block->header.is_usable ? &block->job : direct, batch, first, rows, column);
}

MICRO_KERNEL(int8_spans) = {
    .descriptor = {.format = "int8 by spans", .tile_rows = SPANNED_ROWS, .panel_width = TILE_WIDTH,
                   .column_step = LANES, .step_depth = 4, .weight_bits = 8},
    .a_size = 1,
    .multiply = multiply,
    .repeats_tiles = true,
    .shortcut = &(const struct shortcut){1, multiply_by_spans},
};
#else
#include "../micro_kernel.h"

MICRO_KERNEL(int8_spans) = {0};
#endif
