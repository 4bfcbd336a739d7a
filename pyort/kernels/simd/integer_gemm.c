/* The product of uint8 and int8 matrices. No step saturates, so the result is exact on every instruction set. */
#include "tile.h"

typedef int16_t pairs __attribute__((vector_size(LANES * 4)));
typedef uint16_t unsigned_pairs __attribute__((vector_size(LANES * 4)));

/* In each lane, the sum of the two products of 16-bit halves. */
INLINE uvec paired_products(pairs a, pairs b) {
#if defined(__AVX512F__)
    return (uvec)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return (uvec)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return (uvec)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    ivec products = (ivec)(a * b); /* a uint8 times an int8 fits */
    return (uvec)((products >> 16) + ((ivec)((uvec)products << 16) >> 16));
#endif
}

/* In each half of a lane, the sum of two products of an unsigned and a signed byte. It must fit. */
INLINE pairs byte_products(uvec a, uvec b) {
#if defined(__AVX512F__)
    return (pairs)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return (pairs)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
#else
    return (pairs)((unsigned_pairs)a & 255) * ((pairs)((unsigned_pairs)b << 8) >> 8) +
           (pairs)((unsigned_pairs)a >> 8) * ((pairs)b >> 8);
#endif
}

/* AVX2 has no register to spare for the ones. */
INLINE uvec plus_halves(uvec sum, pairs halves) {
#if defined(__AVX512F__)
    sum += paired_products(halves, (pairs){0} + 1);
    __asm__ volatile("" : "+v"(sum));
    return sum;
#elif defined(__AVX2__)
    static const pairs ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    __asm__ volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "+v"(halves) : "m"(ones));
    return sum;
#else
    return sum + paired_products(halves, (pairs){0} + 1);
#endif
}

/* The first three are the lists of a schedule. */
enum method { TWO_WORDS, ONE_WORD, WIDENED, VNNI };

/* In each lane, adds the products of the unsigned bytes at `k` in each row and the signed bytes of `b`. */
INLINE void add_products(int rows, int vecs, enum method method, uvec sums[][TILE_VECS], const uint8_t *const a[],
                         int64_t k, const int8_t *b) {
    uvec factors[2][TILE_VECS];
    const int words = method == TWO_WORDS ? 2 : 1;
    UNROLLED(word, words)
        UNROLLED(v, vecs) factors[word][v] = (uvec)load(b + (word * vecs + v) * sizeof(vec));
    EACH_SUM(r, v) {
        const uvec x = word_at(a[r] + k), y = factors[0][v];
        if (method == TWO_WORDS) {
            const pairs next = byte_products(word_at(a[r] + k + 4), factors[1][v]);
            sums[r][v] = plus_halves(sums[r][v], byte_products(x, y) + next);
        } else if (method == ONE_WORD) {
            sums[r][v] = plus_halves(sums[r][v], byte_products(x, y));
        } else if (method == WIDENED) {
            sums[r][v] += paired_products((pairs)((unsigned_pairs)x & 255), (pairs)((unsigned_pairs)y << 8) >> 8) +
                          paired_products((pairs)((unsigned_pairs)x >> 8), (pairs)y >> 8);
        } else {
#if defined(__AVX512F__) /* as assembly, because the rest of this build must run without VNNI */
            __asm__("vpdpbusd %2, %1, %0" : "+v"(sums[r][v]) : "v"(x), "v"(y));
#endif
        }
    }
}

struct strip {
    const struct integer_gemm_arguments *job;
    const int8_t *panel, *ahead;
    const int32_t *schedule;
    int64_t ahead_step;
    uint32_t a_zero;
};

static uint32_t centered_sum(const uint8_t *row, int64_t depth, uint32_t zero) {
    uint32_t sum = 0;
    for (int64_t k = 0; k < depth; k++) sum += row[k];
    return sum - (uint32_t)depth * zero;
}

INLINE void multiply_tile(int rows, int vecs, bool has_vnni, struct strip *strip, const struct place *place) {
    const struct integer_gemm_arguments *job = strip->job;
    const int64_t depth = (job->depth + 3) & -4, ahead_step = strip->ahead_step;
    const uint8_t *a[TILE_ROWS];
    uint32_t row_sums[TILE_ROWS];
    UNROLLED(r, rows) a[r] = job->a + (place->row + r) * job->a_stride;
    UNROLLED(r, rows) row_sums[r] = job->weight_zeros ? centered_sum(a[r], job->depth, strip->a_zero) : 0;
    uvec sums[TILE_ROWS][TILE_VECS];
    UNROLLED(v, vecs) {
        uvec start = (uvec)load_in_row(job->column_sums + place->column, v, vecs, place->width) * -strip->a_zero;
        UNROLLED(r, rows) sums[r][v] = start;
    }
    const int8_t *panel = strip->panel, *ahead = strip->ahead;
    for (int64_t k = 0; has_vnni && k < depth; k += 4, panel += vecs * sizeof(vec), ahead += ahead_step) {
        __builtin_prefetch(ahead, 0, 2);
        add_products(rows, vecs, VNNI, sums, a, k, panel);
    }
    const int32_t *words = strip->schedule + VNNI, *word = words;
    UNROLLED(method, VNNI)
        for (const int32_t *end = words + strip->schedule[method]; !has_vnni && word < end; word++) {
            __builtin_prefetch(ahead, 0, 2);
            ahead += method == TWO_WORDS ? 2 * ahead_step : ahead_step;
            add_products(rows, vecs, method, sums, a, *word * 4ll, panel + *word * (int64_t)(vecs * sizeof(vec)));
        }
    strip->ahead = ahead;
    if (job->weight_zeros)
        EACH_SUM(r, v)
            sums[r][v] -= (uvec)load_in_row(job->weight_zeros + place->column, v, vecs, place->width) * row_sums[r];
    tile results;
    if (job->gives_float) {
        EACH_SUM(r, v) results[r][v] = __builtin_convertvector((ivec)sums[r][v], vec);
        finish_tile(rows, vecs, results, &job->epilogue, place);
    } else {
        EACH_SUM(r, v) results[r][v] = (vec)sums[r][v];
        store_tile(rows, vecs, results, place->out, place->stride, place->width);
    }
}

struct product {
    const struct integer_gemm_arguments *job;
    struct division division;
};

static void multiply_block(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct product *product = context;
    const struct integer_gemm_arguments *job = product->job;
    int64_t column = task % product->division.panels * TILE_WIDTH, depth = (job->depth + 3) & -4;
    int64_t row = task / product->division.panels * product->division.block_rows;
    int64_t rows = smaller(job->rows - row, product->division.block_rows),
            width = smaller(job->columns - column, TILE_WIDTH);
    struct place place = {(float *)job->out + row * job->result_stride + column, job->result_stride, row, column,
                          width};
    struct strip strip = {job, job->panels + column * depth, job->panels + (column + whole_vectors(width)) * depth,
                          job->schedules + column / TILE_WIDTH * (VNNI + depth / 4),
                          smaller(parts_of(TILE_WIDTH * 4, parts_of(rows, TILE_ROWS)), 64),
                          job->a_zero ? *job->a_zero : 0};
    for (int64_t vecs = parts_of(width, LANES), waiting = 0, count; rows; rows -= count) {
        count = LANES == 16 && job->has_vnni ? next_tile_rows(rows) : rows;
        if (LANES == 16 && job->has_vnni) WITH_CONSTANT_TILE(multiply_tile, count, vecs, true, &strip, &place);
        else if (count >= 4) count = 4, WITH_CONSTANT_VECS(multiply_tile, 4, vecs, false, &strip, &place);
        else if (count >= 2) count = 2, WITH_CONSTANT_VECS(multiply_tile, 2, vecs, false, &strip, &place);
        else count = 1, WITH_CONSTANT_VECS(multiply_tile, 1, vecs, false, &strip, &place);
        pass_tile(&place, count, &job->epilogue.expression, &waiting, count == rows);
    }
}

KERNEL(integer_gemm) {
    const struct integer_gemm_arguments *job = arguments;
    struct product product = {job, divide_product(pool, 1, job->rows, job->columns, job->depth, job->depth)};
    int64_t tasks = product.division.blocks * product.division.panels;
    parallel_for(product.division.is_shared ? pool : NULL, tasks, multiply_block, &product);
    return true;
}
