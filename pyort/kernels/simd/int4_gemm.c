/* The product with weights of 4 bits, in float32 or on activations that are rounded to 8 bits. */
#include "tile.h"

typedef int16_t pairs __attribute__((vector_size(LANES * 4)));
typedef uint16_t unsigned_pairs __attribute__((vector_size(LANES * 4)));

enum { ROWS = 4, WORDS = INT4_DEPTH / 8, STREAMING_BYTES = 2048, LOW_INT4_MASK = 0x0F0F0F0F, PASS_DEPTH = 256 };

/* Adds the products of int4 weights and signed bytes: with VNNI four to a lane, and otherwise two to each half of a
 * lane. Those of one run fit the halves. */
INLINE uvec add_products(uvec sum, uvec quads, uvec bytes, bool has_vnni) {
    (void)has_vnni;
#if defined(__AVX512F__)
    if (has_vnni) {
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(quads), "v"(bytes));
        return sum;
    }
    unsigned_pairs products = (unsigned_pairs)_mm512_maddubs_epi16((__m512i)quads, (__m512i)bytes);
#elif defined(__AVX2__)
    unsigned_pairs products = (unsigned_pairs)_mm256_maddubs_epi16((__m256i)quads, (__m256i)bytes);
#else
    unsigned_pairs products = (unsigned_pairs)(((pairs)quads & 15) * ((pairs)((unsigned_pairs)bytes << 8) >> 8) +
                                               ((pairs)quads >> 8) * ((pairs)bytes >> 8));
#endif
    sum = (uvec)((unsigned_pairs)sum + products);
#if defined(__AVX2__)
    __asm__("" : "+v"(sum)); /* or else the compiler regroups the additions, and runs out of registers */
#endif
    return sum;
}

INLINE vec total_of_lanes(uvec sum, bool has_vnni) {
#if defined(__AVX512F__)
    ivec total = has_vnni ? (ivec)sum : (ivec)_mm512_madd_epi16((__m512i)sum, _mm512_set1_epi16(1));
#elif defined(__AVX2__)
    ivec total = has_vnni ? (ivec)sum : (ivec)_mm256_madd_epi16((__m256i)sum, _mm256_set1_epi16(1));
#else
    ivec total = has_vnni ? (ivec)sum : ((ivec)sum >> 16) + ((ivec)(sum << 16) >> 16);
#endif
    return __builtin_convertvector(total, vec);
}

static bool round_blocks(const void *arguments, const int64_t position[MAX_AXES], int64_t count, int64_t one) {
    (void)one;
    const struct int4_gemm_arguments *job = arguments;
    for (int64_t block = position[0]; block < position[0] + count; block++) {
        const float *x = job->a + block * job->block;
        ivec bits = {0}; /* as integers, NaN is the largest */
        for (int64_t i = 0; i < job->block; i += LANES) {
            ivec size = (ivec)absolute(load(x + i));
            bits = (ivec)choose(size > bits, (vec)size, (vec)bits);
        }
        UNROLLED(round, __builtin_ctz(LANES)) {
            ivec low = (ivec)interleaved((vec)bits, (vec)bits, 0), high = (ivec)interleaved((vec)bits, (vec)bits, 1);
            bits = (ivec)choose(low > high, (vec)low, (vec)high);
        }
        const float largest = ((vec)bits)[0], inverse = largest > 0x1p-120f && largest < INFINITY ? 127 / largest : 0;
        struct rounded_run *run = job->scratch + block * (job->block / INT4_DEPTH);
        for (const float *end = x + job->block; x < end; x += INT4_DEPTH, run++) {
            vec sums = splat(0);
            UNROLLED(v, INT4_DEPTH / LANES) {
                vec steps = inverse ? rounded(load(x + v * LANES) * inverse) : splat(0);
                store_bytes((uint8_t *)run->steps + v * LANES, __builtin_convertvector(steps, ivec), LANES);
                sums += steps;
            }
            const int32_t sum = (int32_t)total_of(sums),
                          low = (int32_t)total_of(choose((lane_numbers() & 2) == 0, sums, splat(0)));
            run->start =
                job->has_vnni ? -8 * sum : (int32_t)((uint32_t)(-8 * (sum - low)) << 16 | (uint16_t)(-8 * low));
            run->scale = largest / 127;
            run->sum = (float)sum;
        }
    }
    return true;
}

struct strip {
    const struct int4_gemm_arguments *job;
    const uint8_t *panel;
    const float *scales, *zeros;
};

INLINE vec zero_points(const struct strip *strip, int64_t at) {
    return strip->zeros ? load(strip->zeros + at) : splat(8);
}

/* The zero point is taken off first, so that a weight which equals it is exactly 0. */
INLINE vec weight_of(uvec quads, vec zero, vec scale) {
    return (__builtin_convertvector((ivec)(quads & 15), vec) - zero) * scale;
}

INLINE void multiply_rounded(int rows, int vecs, bool has_vnni, bool has_zeros, const struct strip *strip,
                             const struct place *place) {
    const struct int4_gemm_arguments *job = strip->job;
    const int64_t runs = job->depth / INT4_DEPTH, runs_per_block = job->block / INT4_DEPTH;
    const struct rounded_run *run = job->scratch + place->row * runs;
    const uint8_t *panel = strip->panel;
    tile results;
    EACH_SUM(r, v) results[r][v] = splat(0);
    for (int64_t left = runs, in_block = 0, block = 0; left; left--, run++) {
        uvec sums[ROWS][TILE_VECS];
        EACH_SUM(r, v) sums[r][v] = (uint32_t)run[r * runs].start + (uvec){0};
        UNROLLED(word, WORDS) {
            UNROLLED(line, (vecs * LANES + 15) / 16) __builtin_prefetch(panel + STREAMING_BYTES + line * 64, 0, 2);
            UNROLLED(half, 2) {
                uvec quads[TILE_VECS];
                UNROLLED(v, vecs) quads[v] = (uvec)load(panel + v * sizeof(vec)) >> 4 * half & LOW_INT4_MASK;
                EACH_SUM(r, v)
                    sums[r][v] = add_products(sums[r][v], quads[v],
                                              word_at(run[r * runs].steps + 4 * word + 16 * half), has_vnni);
            }
            panel += vecs * sizeof(vec);
        }
        __builtin_prefetch(strip->scales + block + STREAMING_BYTES / 16, 0, 2);
        EACH_SUM(r, v) {
            vec total = total_of_lanes(sums[r][v], has_vnni); /* a whole number, and so exact */
            if (has_zeros) total += (8 - load(strip->zeros + block + v * LANES)) * run[r * runs].sum;
            results[r][v] += total * (load(strip->scales + block + v * LANES) * run[r * runs].scale);
        }
        if (++in_block == runs_per_block) in_block = 0, block += vecs * LANES;
    }
    finish_tile(rows, vecs, results, &job->epilogue, place);
}

INLINE void multiply_floats(int rows, int vecs, const struct strip *strip, const struct place *place) {
    const struct int4_gemm_arguments *job = strip->job;
    const float *a = job->a + place->row * job->depth;
    const uint8_t *panel = strip->panel;
    const int64_t depth = job->depth;
    tile results;
    EACH_SUM(r, v) results[r][v] = splat(0);
    for (int64_t k = 0; k < depth; k += INT4_DEPTH) {
        const int64_t block = k / job->block * vecs * LANES;
        vec scales[TILE_VECS], zeros[TILE_VECS];
        tile sums;
        UNROLLED(v, vecs) scales[v] = load(strip->scales + block + v * LANES);
        UNROLLED(v, vecs) zeros[v] = zero_points(strip, block + v * LANES);
        EACH_SUM(r, v) sums[r][v] = splat(0);
        for (int word = 0; word < WORDS; word++, panel += vecs * sizeof(vec)) {
            __builtin_prefetch(panel + STREAMING_BYTES, 0, 2);
            UNROLLED(place, 8) UNROLLED(v, vecs) {
                const vec weight = weight_of((uvec)load(panel + v * sizeof(vec)) >> 4 * place, zeros[v], scales[v]);
                UNROLLED(r, rows) sums[r][v] += a[r * depth + k + 4 * word + place / 2 + place % 2 * 16] * weight;
            }
        }
        EACH_SUM(r, v) results[r][v] += sums[r][v];
    }
    finish_tile(rows, vecs, results, &job->epilogue, place);
}

#define MULTIPLY_ROUNDED(has_vnni)                                               \
    (strip->zeros ? multiply_rounded(rows, vecs, has_vnni, true, strip, place)   \
                  : multiply_rounded(rows, vecs, has_vnni, false, strip, place))

INLINE void multiply_tile(int rows, int vecs, const struct strip *strip, const struct place *place) {
    if (!strip->job->scratch) multiply_floats(rows, vecs, strip, place);
    else if (LANES == 16 && strip->job->has_vnni) MULTIPLY_ROUNDED(true);
    else MULTIPLY_ROUNDED(false);
}

/* For more than a few rows it pays to turn a pass of the weights into floats once. */
static void widen(const struct strip *strip, int64_t vecs, int64_t first, int64_t depth, float *out) {
    for (int64_t k = 0; k < depth; k += INT4_DEPTH)
        for (int64_t v = 0; v < vecs; v++) {
            const int64_t at = ((first + k) / strip->job->block * vecs + v) * LANES;
            const vec scale = load(strip->scales + at), zero = zero_points(strip, at);
            UNROLLED(word, WORDS) {
                const uvec codes = (uvec)load(strip->panel + (((first + k) / 8 + word) * vecs + v) * sizeof(vec));
                UNROLLED(place, 8)
                    store(out + (k + 4 * word + place / 2 + place % 2 * 16) * TILE_WIDTH + v * LANES,
                          weight_of(codes >> 4 * place, zero, scale));
            }
        }
}

INLINE void multiply_widened(int rows, int vecs, const struct int4_gemm_arguments *job, const float *weights,
                             int64_t first, int64_t depth, const struct place *place) {
    const float *a[TILE_ROWS];
    tile sums;
    UNROLLED(r, rows) a[r] = job->a + (place->row + r) * job->depth + first;
    EACH_SUM(r, v) sums[r][v] = splat(0);
    for (int64_t k = 0; k < depth; k += 4, weights += 4 * TILE_WIDTH)
        UNROLLED(turn, 4) add_outer_product(rows, vecs, sums, a, k + turn, weights + turn * TILE_WIDTH);
    if (first) EACH_SUM(r, v) sums[r][v] += load_in_row(place->out + r * place->stride, v, vecs, place->width);
    if (first + depth == job->depth) finish_tile(rows, vecs, sums, &job->epilogue, place);
    else store_tile(rows, vecs, sums, place->out, place->stride, place->width);
}

__attribute__((noinline)) static void multiply_many(const struct strip *strip, struct place start, int64_t rows) {
    const struct int4_gemm_arguments *job = strip->job;
    const int64_t vecs = parts_of(start.width, LANES);
    _Alignas(64) float weights[PASS_DEPTH * TILE_WIDTH];
    for (int64_t first = 0; first < job->depth; first += PASS_DEPTH) {
        const int64_t depth = smaller(job->depth - first, PASS_DEPTH);
        const struct expression *expression = first + depth == job->depth ? &job->epilogue.expression : NULL;
        struct place place = start;
        widen(strip, vecs, first, depth, weights);
        for (int64_t left = rows, waiting = 0, count; left; left -= count) {
            count = next_tile_rows(left);
            WITH_CONSTANT_TILE(multiply_widened, count, vecs, job, weights, first, depth, &place);
            pass_tile(&place, count, expression, &waiting, count == left);
        }
    }
}

struct product {
    const struct int4_gemm_arguments *job;
    struct division division;
};

static void multiply_block(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct product *product = context;
    const struct int4_gemm_arguments *job = product->job;
    const int64_t column = task % product->division.panels * TILE_WIDTH,
                  row = task / product->division.panels * product->division.block_rows;
    const int64_t width = smaller(job->columns - column, TILE_WIDTH),
                  blocks_before = column * (job->depth / job->block);
    struct place place = {job->out + row * job->result_stride + column, job->result_stride, row, column, width};
    const struct strip strip = {job, job->panels + column * job->depth / 2, job->scales + blocks_before,
                                job->zeros ? job->zeros + blocks_before : NULL};
    int64_t rows = smaller(job->rows - row, product->division.block_rows);
    if (!job->scratch && (job->rows > ROWS || job->batch_invariant)) return multiply_many(&strip, place, rows);
    for (int64_t waiting = 0, count; rows; rows -= count) {
        count = rows >= ROWS ? ROWS : 1;
        if (count == ROWS) WITH_CONSTANT_VECS(multiply_tile, ROWS, parts_of(width, LANES), &strip, &place);
        else WITH_CONSTANT_VECS(multiply_tile, 1, parts_of(width, LANES), &strip, &place);
        pass_tile(&place, count, &job->epilogue.expression, &waiting, count == rows);
    }
}

KERNEL(int4_gemm) {
    const struct int4_gemm_arguments *job = arguments;
    int64_t sizes[MAX_AXES] = {job->rows * job->depth / job->block, 1, 1, 1, 1, 1};
    if (job->scratch) for_each_block(pool, sizes, 64, 1, 4 * job->block, round_blocks, job);
    struct product product = {job, divide_product(pool, 1, job->rows, job->columns,
                                                  job->scratch ? job->depth : 4 * job->depth, 2 * job->depth)};
    product.division.block_rows = parts_of(product.division.block_rows, ROWS) * ROWS;
    int64_t tasks = parts_of(job->rows, product.division.block_rows) * product.division.panels;
    parallel_for(product.division.is_shared ? pool : NULL, tasks, multiply_block, &product);
    return true;
}
