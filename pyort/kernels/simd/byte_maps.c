/* Elementwise kernels from bytes to bytes: a table of 256 entries, and the sum or product of quantized tensors. */
#include "../arguments/operations.h"
#include "../arguments/quantized.h"
#include "bytes.h"
#include "functions.h"

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

enum { STEP = sizeof(vec), BLOCK_ELEMENTS = 4096, LONG_ROW = 8 * STEP };

/* Copies any number of bytes without a call. A last vector overlaps the one before. */
INLINE void copy_row(uint8_t *target, const uint8_t *source, int64_t size) {
    if (size < STEP) return copy_few_bytes(target, source, size, STEP / 2);
    for (int64_t i = 0; i < size - STEP; i += STEP) memcpy(target + i, source + i, STEP);
    memcpy(target + size - STEP, source + size - STEP, STEP);
}

/* Gives rows of elements of `size` bytes as one run: where they are, or else copied into `spare`. */
INLINE const uint8_t *as_run(int size, const uint8_t *x, const int64_t strides[], int64_t width, int64_t rows,
                             uint8_t *restrict spare) {
    const int64_t step = strides[0] * size, stride = strides[1] * size;
    if (step == size && (rows == 1 || stride == width * size)) return x;
    for (uint8_t *row = spare; rows--; row += width * size, x += stride) {
        if (step == size) copy_row(row, x, width * size);
        else if (step == 0) for (int64_t i = 0; i < width; i++) memcpy(row + i * size, x, (size_t)size);
        else for (int64_t i = 0; i < width; i++) memcpy(row + i * size, x + i * step, (size_t)size);
    }
    return spare;
}

/* Computes the `rows` from `position` on into one run of `out`. */
typedef void run_function(const void *job, const int64_t position[MAX_AXES], int64_t width, int64_t rows, uint8_t *out);

/* Short rows are joined, since a partial vector at the end of each would cost more than copying them. */
INLINE bool by_runs(run_function *compute, const void *job, const int64_t corner[MAX_AXES], int64_t width, int64_t rows,
                    uint8_t *out, const int64_t result_strides[MAX_AXES]) {
    const int64_t stride = result_strides[1];
    out += offset_of(corner, result_strides);
    if (rows == 1 || width >= LONG_ROW) {
        int64_t position[MAX_AXES];
        memcpy(position, corner, sizeof position);
        for (; rows--; position[1]++, out += stride) compute(job, position, width, 1, out);
        return true;
    }
    _Alignas(64) uint8_t spare[BLOCK_ELEMENTS];
    compute(job, corner, width, rows, stride == width ? out : spare);
    if (stride == width) return true;
    for (int64_t row = 0; row < rows; row++) copy_row(out + row * stride, spare + row * width, width);
    return true;
}

static bool by_blocks(struct thread_pool *pool, const int64_t sizes[MAX_AXES], block_function *block, const void *job) {
    const int64_t width = smaller(sizes[0], BLOCK_ELEMENTS);
    return !width || for_each_block(pool, sizes, width, BLOCK_ELEMENTS / width, 2, block, job);
}

#if defined(__AVX2__)
#if defined(__AVX512F__)
INLINE __m512i sixteen_at(const uint8_t *table) { return _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)); }
INLINE __m512i by_top_bit(__m512i x, __m512i clear, __m512i set) {
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(x), clear, set);
}
#else
INLINE __m256i sixteen_at(const uint8_t *table) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
}
INLINE __m256i by_top_bit(__m256i x, __m256i clear, __m256i set) { return _mm256_blendv_epi8(clear, set, x); }
#endif

/* A shuffle looks up the low four bits, and gives 0 if the top bit is set. The other three bits choose among the
 * results. Going depth first keeps few of those in registers. */
INLINE uvec looked_up(const uint8_t *table, uvec bytes) {
    const x86_integers x = (x86_integers)bytes, flipped = (x86_integers)(bytes ^ 0x80808080);
    x86_integers waiting[4];
    UNROLLED(part, 8) {
        x86_integers found = X86(shuffle_epi8)(sixteen_at(table + 16 * part), x) |
                             X86(shuffle_epi8)(sixteen_at(table + 16 * part + 128), flipped);
        const int levels = __builtin_ctz(part + 1);
        UNROLLED(level, levels) found = by_top_bit((x86_integers)(bytes << (3 - level)), waiting[level], found);
        waiting[levels] = found;
    }
    return (uvec)waiting[3];
}
#elif defined(__aarch64__)
/* Each instruction looks in a quarter of the table, and leaves alone the lanes whose index lies outside. */
INLINE uvec looked_up(const uint8_t *table, uvec bytes) {
    uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(table), (uint8x16_t)bytes);
    UNROLLED(part, 3) {
        const uint8_t first = (uint8_t)(64 * (part + 1));
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + first), (uint8x16_t)bytes ^ first);
    }
    return (uvec)found;
}
#endif

static void look_up_run(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows,
                        uint8_t *restrict out) {
    const struct look_up_arguments *job = arguments;
    _Alignas(64) uint8_t spare[BLOCK_ELEMENTS];
    const uint8_t *x = as_run(1, job->x + offset_of(position, job->x_strides), job->x_strides, width, rows, spare);
    const uint8_t *restrict table = job->table;
    const int64_t count = width * rows;
#if defined(__AVX2__) || defined(__aarch64__)
    if (count >= STEP) {
        for (int64_t i = 0; i < count; i += STEP) {
            const int64_t at = smaller(i, count - STEP);
            store((float *)(out + at), (vec)looked_up(table, (uvec)load(x + at)));
        }
        return;
    }
#endif
    for (int64_t i = 0; i < count; i++) out[i] = table[x[i]];
}

static bool look_up_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct look_up_arguments *job = arguments;
    return by_runs(look_up_run, job, position, width, rows, job->out, job->result_strides);
}

KERNEL(look_up) {
    const struct look_up_arguments *job = arguments;
    return by_blocks(pool, job->sizes, look_up_block, job);
}

/* A run of an operand, with what turns its bytes into reals. */
struct reals {
    const uint8_t *data;
    int32_t flips;
    vec zero_point, scale;
};

INLINE struct reals reals_of(const struct real_operand *x, bool has_floats, const int64_t position[MAX_AXES],
                             int64_t width, int64_t rows, uint8_t *spare) {
    const int size = has_floats ? sizeof(float) : 1, flips = 128 * (x->element == ELEMENT_INT8);
    const uint8_t *first = (const uint8_t *)x->data + offset_of(position, x->strides) * size;
    return (struct reals){as_run(size, first, x->strides, width, rows, spare), flips,
                          splat((float)(x->zero_point + flips)), splat((float)x->scale)};
}

INLINE vec real_at(const struct reals *x, bool has_floats, bool may_flip, int64_t i, int64_t count) {
    if (has_floats) return load_part(x->data + i * sizeof(float), count);
    const ivec steps = (ivec)bytes_as_lanes(x->data + i, count) ^ (may_flip ? x->flips : 0);
    return rounded_product(__builtin_convertvector(steps, vec) - x->zero_point, x->scale);
}

INLINE vec combined(bool adds, vec a, vec b) { return adds ? a + b : a * b; }

INLINE void combine(bool adds, bool has_floats, bool may_flip, const struct byte_arithmetic_arguments *job,
                    const struct reals *a, const struct reals *b, uint8_t *out, int64_t count) {
    const struct byte_range range = byte_range_of(job->element, job->zero_point);
    const vec scale = splat((float)job->scale), inverse = 1 / scale;
    const bool is_moderate = job->scale >= 0x1p-30 && job->scale <= 0x1p30;
    vec four[4];
#define REAL_AT(i, lanes) \
    combined(adds, real_at(a, false, may_flip, i, lanes), real_at(b, has_floats, may_flip, i, lanes))
#define STEPS_AT(i, lanes) (is_moderate ? quotient(REAL_AT(i, lanes), scale, inverse) : REAL_AT(i, lanes) / scale)
    for (int64_t i = 0; count >= STEP && i < count; i += STEP) {
        const int64_t at = smaller(i, count - STEP);
        UNROLLED(v, 4) four[v] = STEPS_AT(at + v * LANES, LANES);
        store_quantized(out + at, 4, four, STEP, range);
    }
    for (int64_t i = 0; count < STEP && i < count; i += LANES) {
        four[0] = STEPS_AT(i, smaller(count - i, LANES));
        store_quantized(out + i, 1, four, smaller(count - i, LANES), range);
    }
}

INLINE void combine_run(bool has_floats, const struct byte_arithmetic_arguments *job, const int64_t position[MAX_AXES],
                        int64_t width, int64_t rows, uint8_t *out) {
    _Alignas(64) uint8_t spare[BLOCK_ELEMENTS * (1 + sizeof(float))];
    const struct reals a = reals_of(&job->a, false, position, width, rows, spare);
    const struct reals b = reals_of(&job->b, has_floats, position, width, rows, spare + BLOCK_ELEMENTS);
    if (a.flips || b.flips) combine(job->operation == OP_ADD, has_floats, true, job, &a, &b, out, width * rows);
    else if (job->operation == OP_ADD) combine(true, has_floats, false, job, &a, &b, out, width * rows);
    else combine(false, has_floats, false, job, &a, &b, out, width * rows);
}

static void arithmetic_run(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows,
                           uint8_t *out) {
    const struct byte_arithmetic_arguments *job = arguments;
    if (job->b.element == ELEMENT_FLOAT32) combine_run(true, job, position, width, rows, out);
    else combine_run(false, job, position, width, rows, out);
}

static bool arithmetic_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct byte_arithmetic_arguments *job = arguments;
    return by_runs(arithmetic_run, job, position, width, rows, job->out, job->result_strides);
}

KERNEL(byte_arithmetic) {
    const struct byte_arithmetic_arguments *job = arguments;
    return by_blocks(pool, job->sizes, arithmetic_block, job);
}
