/* The product of uint8 rows and int8 weights by spans, which spans.h explains, for x86 without VNNI.
 *
 * A step then takes two operations for each vector of sums, where the plain product takes three to five. The sums of 16
 * bits fill the registers, and those of 32 bits stay in memory. */
#if defined(__AVX2__)
#include "../integer_tile.h"
#include "../spans.h"

typedef uint8_t unsigned_bytes __attribute__((vector_size(sizeof(vec))));

/* As assembly, the operations stay in their order and their registers. */
INLINE void add_step(int rows, int vecs, bool is_signed, bool is_first, integer_tile halves, const char *a,
                     const char *step, const uvec *lift) {
    uvec factors[TILE_VECS];
    UNROLLED(v, vecs) {
        factors[v] = (uvec)load(step + v * sizeof(vec));
        if (is_signed) __asm__ volatile("vpaddb %1, %0, %0" : "+v"(factors[v]) : "m"(*lift));
    }
    UNROLLED(r, rows) {
        const uvec x = word_at(a + r * CHUNK_BYTES);
        UNROLLED(v, vecs) {
            const uvec first = is_signed ? factors[v] : x, second = is_signed ? x : factors[v];
            uvec product;
            __asm__ volatile("vpmaddubsw %2, %1, %0" : "=v"(product) : "v"(first), "v"(second));
            if (is_first) halves[r][v] = product;
            else __asm__ volatile("vpaddw %1, %0, %0" : "+v"(halves[r][v]) : "v"(product));
        }
    }
}

INLINE void add_spans(int rows, int vecs, bool is_signed, integer_tile sums, struct pass *pass,
                      const struct spanned_tile *tile, int32_t lift) {
    const int64_t step_bytes = vecs * sizeof(vec), ahead_step = pass->ahead_step;
    const struct span *const list = (const struct span *)(tile->chunks + tile->list_offset), *span = list;
    const char *const panel = pass->panel, *ahead = pass->ahead;
    uvec lifts = (uvec)((unsigned_bytes){0} + (uint8_t)lift), ones = (uvec)((pairs){0} + 1);
    __asm__("" : "+m"(lifts), "+m"(ones));
    for (int kind = 0; kind < SPAN_KINDS; kind++)
        for (const struct span *end = list + tile->ends[kind]; span < end; span++) {
            const char *a = tile->chunks + 4 * span->word, *step = panel + span->step * step_bytes;
            const char *const last = a + (CHUNK_BYTES >> kind) - 4;
            integer_tile halves;
            __builtin_prefetch(ahead, 0, 2), ahead += ahead_step;
            add_step(rows, vecs, is_signed, true, halves, a, step, &lifts);
            while (a < last) {
                __builtin_prefetch(ahead, 0, 2), ahead += ahead_step;
                add_step(rows, vecs, is_signed, false, halves, a += 4, step += step_bytes, &lifts);
            }
            uvec one;
            __asm__ volatile("vmovups %1, %0" : "=v"(one) : "m"(ones));
            EACH_SUM(r, v)
                __asm__ volatile("vpmaddwd %2, %1, %1\n\tvpaddd %0, %1, %1\n\tvmovups %1, %0"
                                 : "+m"(sums[r][v]), "+v"(halves[r][v])
                                 : "v"(one));
        }
    pass->ahead = ahead;
}

INLINE const struct spanned_block *block_in(const struct pass *pass) {
    return (const struct spanned_block *)pass->job->shortcut.scratch;
}

INLINE void add_pass(int rows, int vecs, integer_tile sums, struct pass *pass, const char *const starts[],
                     __attribute__((unused)) const int32_t *schedule) {
    const struct spanned_block *block = block_in(pass);
    const struct spanned_tile *tile = (const struct spanned_tile *)starts[0];
    if (!block->is_signed) return add_spans(rows, vecs, false, sums, pass, tile, 0);
    EACH_SUM(r, v) sums[r][v] -= (uint32_t)(block->lift * tile->sums[r]);
    add_spans(rows, vecs, true, sums, pass, tile, block->lift);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    WITH_CONSTANT_TILE(multiply_integer_tiles, rows, parts_of(place->width, LANES), block_in(pass)->center, NULL, pass,
                       starts, place);
}

static void multiply_by_spans(const struct gemm_arguments *job, const struct gemm_arguments *direct, int64_t first,
                              int64_t rows, int64_t column, int thread) {
    struct spanned_block *block = (struct spanned_block *)header_of(job, thread);
    if (block->header.first != first)
        block->header = (struct block_header){first, prepare_spans(block, job, first, rows)};
    multiply_strip(block->header.is_usable ? &block->job : direct, 0, first, rows, column);
}

MICRO_KERNEL(int8_spans) = {
    .descriptor = {.format = "int8 by spans", .tile_rows = TILE_ROWS, .panel_width = TILE_WIDTH, .column_step = LANES,
                   .step_depth = 4, .weight_bits = 8},
    .a_size = 1,
    .multiply = multiply,
    .repeats_tiles = true,
    .shortcut = &(const struct shortcut){1, multiply_by_spans},
};
#else
#include "../micro_kernel.h"

MICRO_KERNEL(int8_spans) = {0};
#endif
