/* The product of float32 rows and weights that are quantized in blocks, in float32. Panels are whole. */
#include "../driver.h"

enum { ROWS = 2, STEP = LEAST_BLOCK_DEPTH };

enum decoding { BY_MIDDLE, BY_ZEROS, BY_CODE_BOOK };

/* One block's parameters. `values` has what each code of up to 4 bits stands for. */
struct decoder {
    vec values[16 / LANES], scales[TILE_VECS], zeros[TILE_VECS];
};

INLINE void start_decoder(int bits, enum decoding decoding, struct decoder *decoder,
                          const struct weight_blocks *blocks) {
    const ivec codes = (lane_numbers() & ((1 << bits) - 1)) - (decoding == BY_MIDDLE ? 1 << (bits - 1) : 0);
    UNROLLED(v, 16 / LANES)
        decoder->values[v] =
            decoding == BY_CODE_BOOK ? load(blocks->code_book + v * LANES) : __builtin_convertvector(codes, vec);
}

INLINE void enter_block(enum decoding decoding, struct decoder *decoder, const struct weight_blocks *blocks,
                        int64_t at) {
    UNROLLED(v, TILE_VECS) {
        decoder->scales[v] = load(blocks->scales + at + v * LANES);
        if (decoding == BY_ZEROS) decoder->zeros[v] = load(blocks->zeros + at + v * LANES);
    }
}

/* Looks up the lowest four bits of each lane. */
INLINE vec looked_up(const vec values[], uvec codes) {
#if defined(__AVX512F__)
    return _mm512_permutexvar_ps((__m512i)codes, values[0]);
#elif defined(__AVX2__)
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(values[0], (__m256i)codes),
                            _mm256_permutevar8x32_ps(values[1], (__m256i)codes), (__m256)(codes << 28));
#elif defined(__aarch64__)
    const uint8x16x4_t table = {{(uint8x16_t)values[0], (uint8x16_t)values[1], (uint8x16_t)values[2],
                                 (uint8x16_t)values[3]}};
    return (vec)vqtbl4q_u8(table, (uint8x16_t)((codes & 15) * 0x04040404 + 0x03020100));
#else
    vec found;
    UNROLLED(lane, LANES) found[lane] = ((const float *)values)[codes[lane] & 15];
    return found;
#endif
}

#if defined(__aarch64__)
/* 2^23 plus the code at a `place` in each word. NEON converts integers slowly, and codes share most of these steps. */
INLINE vec lifted_code(int bits, int place, uint8x16_t words) {
    const uint8x16_t codes = words >> place % 8 & (uint8_t)((1 << bits) - 1), zero = {0};
    const uint16x8_t halves = (uint16x8_t)(place & 8 ? vtrn2q_u8(codes, zero) : vtrn1q_u8(codes, zero));
    return (vec)(place & 16 ? vtrn2q_u16(halves, vdupq_n_u16(0x4B00)) : vtrn1q_u16(halves, vdupq_n_u16(0x4B00)));
}
#endif

/* Vector `v` of the weights at depth `k` of a step. The zero point is taken off first, so that a weight which equals it
 * is exactly 0. */
INLINE vec weight_at(int bits, enum decoding decoding, const struct decoder *decoder, const char *step, int k, int v) {
    const int place = (k ^ (decoding == BY_CODE_BOOK)) * bits;
    const uvec words = (uvec)load(step + (place / 32 * TILE_VECS + v) * sizeof(vec)), codes = words >> place % 32;
    const vec middle = splat(decoding == BY_MIDDLE ? 1 << (bits - 1) : 0);
    vec value;
    if (decoding == BY_CODE_BOOK || (LANES == 16 && bits <= 4)) value = looked_up(decoder->values, codes);
#if defined(__aarch64__)
    else value = lifted_code(bits, place, (uint8x16_t)words) - (middle + 0x1p23f);
#else
    else value = __builtin_convertvector((ivec)codes & ((1 << bits) - 1), vec) - middle;
#endif
    return (decoding == BY_ZEROS ? value - decoder->zeros[v] : value) * decoder->scales[v];
}

/* With no rows, it writes `vecs` vectors of each depth to `out`. Otherwise `out` is a tile, and gets the sums. */
INLINE void decode_pass(int rows, int bits, enum decoding decoding, const struct pass *pass, const char *const starts[],
                        int64_t vecs, float *out) {
    const struct weight_blocks *blocks = &pass->job->blocks;
    const int step_bytes = STEP * bits / 8 * TILE_WIDTH;
    int64_t at = pass->channel * (pass->job->depth / blocks->depth) + pass->first / blocks->depth * TILE_WIDTH;
    int64_t left = blocks->depth - pass->first % blocks->depth;
    const char *step = pass->panel;
    struct decoder decoder;
    tile sums = {0};
    start_decoder(bits, decoding, &decoder, blocks);
    for (int64_t first = pass->first, end = first + pass->depth; first < end; at += TILE_WIDTH, left = blocks->depth) {
        enter_block(decoding, &decoder, blocks, at);
        UNROLLED(line, (TILE_WIDTH + 15) / 16)
            __builtin_prefetch(blocks->scales + at + line * 16 + STREAMING_BYTES / 8);
        for (; left && first < end; left -= STEP, first += STEP, step += step_bytes) {
            if (rows) UNROLLED(line, (step_bytes + 63) / 64) __builtin_prefetch(step + STREAMING_BYTES + line * 64);
            UNROLLED(k, STEP) UNROLLED(v, TILE_VECS) {
                const vec weight = weight_at(bits, decoding, &decoder, step, k, v);
                UNROLLED(r, rows) sums[r][v] += ((const float *)starts[r])[first + k] * weight;
                if (!rows && v < vecs) store(out, weight), out += LANES;
            }
        }
    }
    UNROLLED(r, rows) UNROLLED(v, TILE_VECS) store(out + r * TILE_WIDTH + v * LANES, sums[r][v]);
}

INLINE void decode_any_pass(int rows, const struct pass *pass, const char *const starts[], int64_t vecs, float *out) {
    const struct weight_blocks *blocks = &pass->job->blocks;
#define DECODE(bits)                                                             \
    (blocks->zeros ? decode_pass(rows, bits, BY_ZEROS, pass, starts, vecs, out) \
                   : decode_pass(rows, bits, BY_MIDDLE, pass, starts, vecs, out))
    if (blocks->code_book) decode_pass(rows, 4, BY_CODE_BOOK, pass, starts, vecs, out);
    else blocks->bits == 2 ? DECODE(2) : blocks->bits == 4 ? DECODE(4) : DECODE(8);
}

static void multiply(struct pass *pass, const char *const starts[], int64_t rows, const struct place *place) {
    tile sums;
    rows == 1 ? decode_any_pass(1, pass, starts, TILE_VECS, (float *)sums)
              : decode_any_pass(ROWS, pass, starts, TILE_VECS, (float *)sums);
    end_whole_tile(rows, sums, pass, place);
}

static void widen(const struct pass *pass, int64_t vecs, float *out) { decode_any_pass(0, pass, NULL, vecs, out); }

MICRO_KERNEL(blocks) = {
    .descriptor = {.format = "blocks", .tile_rows = ROWS, .panel_width = TILE_WIDTH, .column_step = TILE_WIDTH,
                   .step_depth = STEP},
    .a_size = sizeof(float),
    .pass_depth = 256,
    .multiply = multiply,
    .widen = widen,
    .most_narrow_rows = 2 * ROWS,
};
