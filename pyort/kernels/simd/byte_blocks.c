/* Decodes rows of ggml's blocks. The plain loops have fixed lengths, so the compiler can vectorize them. */
#include "../arguments/byte_blocks.h"
#include "bytes.h"
#include "float16.h"

enum { BLOCK_FLOATS = 4096 };

/* A decoder writes one block's floats. */
#define DECODER(name)                                                                                  \
    INLINE void name(const uint8_t *restrict block, __attribute__((unused)) const int8_t *restrict levels, \
                     float *restrict out)

INLINE uint32_t little_endian(const uint8_t *bytes, size_t count) {
    uint32_t word = 0;
    memcpy(&word, bytes, count);
    return word;
}

INLINE float scale_at(const uint8_t *bytes) {
#if defined(__F16C__)
    return _cvtsh_ss((uint16_t)little_endian(bytes, 2));
#else
    return from_float16((uint16_t)little_endian(bytes, 2));
#endif
}

INLINE vec signed_bytes(const void *bytes, int64_t count) {
    return __builtin_convertvector((ivec)(bytes_as_lanes(bytes, count) << 24) >> 24, vec);
}

INLINE int field_at(const uint8_t *bytes, int bits, int index) {
    return bytes[index * bits / 8] >> index * bits % 8 & ((1 << bits) - 1);
}

DECODER(q2_0) {
    const float scale = scale_at(block);
    for (int i = 0; i < 16; i++)
        UNROLLED(field, 4) out[4 * i + field] = scale * (float)((block[2 + i] >> 2 * field & 3) - 1);
}

DECODER(q4_0) {
    const float scale = scale_at(block);
    UNROLLED(half, 2)
        for (int i = 0; i < 16; i++) out[16 * half + i] = scale * (float)((block[2 + i] >> 4 * half & 15) - 8);
}

DECODER(q5_0) {
    const float scale = scale_at(block);
    const uint32_t high = little_endian(block + 2, 4);
    UNROLLED(half, 2)
        for (int i = 0; i < 16; i++) {
            const int code = (block[6 + i] >> 4 * half & 15) | (int)(high >> (16 * half + i) & 1) << 4;
            out[16 * half + i] = scale * (float)(code - 16);
        }
}

DECODER(q8_0) {
    const float scale = scale_at(block);
    UNROLLED(v, 32 / LANES) store(out + v * LANES, scale * signed_bytes(block + 2 + v * LANES, LANES));
}

DECODER(q5_k) {
    const uint8_t *groups = block + 4, *high = block + 16, *low = block + 48;
    for (int g = 0; g < 8; g++) {
        const int steps = g < 4 ? groups[g] & 63 : (groups[g + 4] & 15) | groups[g - 4] >> 6 << 4;
        const int least = g < 4 ? groups[g + 4] & 63 : groups[g + 4] >> 4 | groups[g] >> 6 << 4;
        const float scale = scale_at(block) * (float)steps, minimum = scale_at(block + 2) * (float)least;
        for (int i = 0; i < 32; i++) {
            const int code = (low[g / 2 * 32 + i] >> g % 2 * 4 & 15) | (high[i] >> g & 1) << 4;
            out[32 * g + i] = scale * (float)code - minimum;
        }
    }
}

DECODER(q6_k) {
    for (int g = 0; g < 16; g++) {
        const uint8_t *low = block + g / 8 * 64 + g % 4 * 16, *high = block + 128 + g / 8 * 32 + g % 2 * 16;
        const float scale = scale_at(block + 208) * (float)(int8_t)block[192 + g];
        for (int i = 0; i < 16; i++) {
            const int code = (low[i] >> g / 4 % 2 * 4 & 15) | (high[i] >> g / 2 % 4 * 2 & 3) << 4;
            out[16 * g + i] = scale * (float)(code - 32);
        }
    }
}

/* 32 codes of four bits, each of which selects a level. */
INLINE void put_levels(float scale, const uint8_t *codes, const int8_t *levels, float *restrict out) {
    float scaled[16];
    for (int i = 0; i < 16; i++) scaled[i] = scale * (float)levels[i];
    for (int i = 0; i < 16; i++) out[i] = scaled[codes[i] & 15], out[16 + i] = scaled[codes[i] >> 4];
}

DECODER(iq4_nl) { put_levels(scale_at(block), block + 2, levels, out); }

DECODER(iq4_xs) {
    for (int g = 0; g < 8; g++) {
        const int steps = field_at(block + 4, 4, g) + 16 * field_at(block + 2, 2, g) - 32;
        put_levels(scale_at(block) * (float)steps, block + 8 + 16 * g, levels, out + 32 * g);
    }
}

/* Eight levels of a codebook, which come in two halves. Each has a bit of `signs`. */
INLINE void put_signed(float scale, const int8_t *first, const int8_t *second, uint32_t signs, float *restrict out) {
    int8_t entry[8];
    memcpy(entry, first, 4), memcpy(entry + 4, second, 4);
    for (int i = 0, count = LANES < 8 ? LANES : 8; i < 8; i += count) {
        const uvec flips = ((signs >> i) + (uvec){0}) >> (uvec)lane_numbers() << 31;
        store_part(out + i, (vec)((uvec)(scale * signed_bytes(entry + i, count)) ^ flips), count);
    }
}

INLINE uint32_t with_parity(uint32_t bits) { return (bits & 127) | (uint32_t)__builtin_parity(bits & 127) << 7; }
INLINE float half_steps(const uint8_t *block, uint32_t steps) { return scale_at(block) * ((float)steps + 0.5f); }

DECODER(iq2_xxs) {
    for (int e = 0; e < 32; e++) {
        const uint8_t *group = block + 2 + e / 4 * 8;
        const uint32_t extras = little_endian(group + 4, 4);
        const int8_t *entry = levels + 8 * group[e % 4];
        const float scale = half_steps(block, extras >> 28) / 4;
        put_signed(scale, entry, entry + 4, with_parity(extras >> e % 4 * 7), out + 8 * e);
    }
}

DECODER(iq2_xs) {
    for (int e = 0; e < 32; e++) {
        const uint32_t word = little_endian(block + 2 + 2 * e, 2), steps = (uint32_t)field_at(block + 66, 4, e / 2);
        const int8_t *entry = levels + 8 * (word & 511);
        put_signed(half_steps(block, steps) / 4, entry, entry + 4, with_parity(word >> 9), out + 8 * e);
    }
}

DECODER(iq2_s) {
    for (int e = 0; e < 32; e++) {
        const uint32_t steps = (uint32_t)field_at(block + 74, 4, e / 2);
        const int8_t *entry = levels + 8 * (block[2 + e] + 256 * field_at(block + 66, 2, e));
        put_signed(half_steps(block, steps) / 4, entry, entry + 4, block[34 + e], out + 8 * e);
    }
}

DECODER(iq3_xxs) {
    for (int e = 0; e < 32; e++) {
        const uint32_t extras = little_endian(block + 66 + e / 4 * 4, 4);
        const int8_t *first = levels + 4 * block[2 + 2 * e], *second = levels + 4 * block[3 + 2 * e];
        put_signed(half_steps(block, extras >> 28) / 2, first, second, with_parity(extras >> e % 4 * 7), out + 8 * e);
    }
}

static void decode_row(const struct gather_packed_arguments *job, const uint8_t *restrict row, float *restrict out) {
    const int64_t width = job->width;
    const int8_t *levels = job->levels;
    int64_t i = 0;
#define BY_BLOCKS(decoder, elements, bytes)                                    \
    for (; i < width; i += elements, row += bytes) decoder(row, levels, out + i); \
    break
    switch ((enum packing)job->packing) {
    case PACKED_FLOAT32: memcpy(out, row, (size_t)job->row_bytes); break;
    case PACKED_FLOAT16:
        for (; i + LANES <= width; i += LANES) store(out + i, load_float16(row + 2 * i));
        for (; i < width; i++) out[i] = scale_at(row + 2 * i);
        break;
    case PACKED_BFLOAT16:
        for (; i < width; i++) ((uint32_t *)out)[i] = (uint32_t)(row[2 * i] | row[2 * i + 1] << 8) << 16;
        break;
    case PACKED_Q2_0: BY_BLOCKS(q2_0, 64, 18);
    case PACKED_Q4_0: BY_BLOCKS(q4_0, 32, 18);
    case PACKED_Q5_0: BY_BLOCKS(q5_0, 32, 22);
    case PACKED_Q8_0: BY_BLOCKS(q8_0, 32, 34);
    case PACKED_Q5_K: BY_BLOCKS(q5_k, 256, 176);
    case PACKED_Q6_K: BY_BLOCKS(q6_k, 256, 210);
    case PACKED_IQ4_NL: BY_BLOCKS(iq4_nl, 32, 18);
    case PACKED_IQ4_XS: BY_BLOCKS(iq4_xs, 256, 136);
    case PACKED_IQ2_XXS: BY_BLOCKS(iq2_xxs, 256, 66);
    case PACKED_IQ2_XS: BY_BLOCKS(iq2_xs, 256, 74);
    case PACKED_IQ2_S: BY_BLOCKS(iq2_s, 256, 82);
    case PACKED_IQ3_XXS: BY_BLOCKS(iq3_xxs, 256, 98);
    }
}

static bool decode_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t count, int64_t one) {
    (void)one;
    const struct gather_packed_arguments *job = arguments;
    for (int64_t i = position[0]; i < position[0] + count; i++) {
        const int64_t index =
            job->index_size == 8 ? ((const int64_t *)job->indices)[i] : ((const int32_t *)job->indices)[i];
        const int64_t row = index < 0 || index >= job->length ? 0 : index;
        decode_row(job, job->table + row * job->row_bytes, job->out + i * job->width);
    }
    return true;
}

KERNEL(gather_packed) {
    const struct gather_packed_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->count, 1, 1, 1, 1, 1};
    return for_each_block(pool, sizes, parts_of(BLOCK_FLOATS, job->width), 1, job->width, decode_rows, job);
}
