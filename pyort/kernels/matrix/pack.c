/* Lays out the second factor of a product of floats. */
#include "../arguments/matrix.h"
#include "../simd/bytes.h"
#include "float_panels.h"

const int64_t IN_THIS_BUILD(panel_width) = TILE_WIDTH;

enum { PACKED_AT_ONCE = 128 };

/* Reads `count` neighbouring elements, and gives zeros after them. */
INLINE vec load_floats(enum element element, const char *x, int64_t count) {
    if (element == ELEMENT_FLOAT32) return load_part(x, count);
    uint16_t __attribute__((vector_size(LANES * 2))) halves = {0};
    count == LANES ? (void)memcpy(&halves, x, sizeof halves) : copy_few_bytes(&halves, x, 2 * count, sizeof halves);
    return element == ELEMENT_FLOAT16 ? load_float16(&halves) : (vec)(__builtin_convertvector(halves, uvec) << 16);
}

/* Gathers a part of a panel as float32. */
INLINE void gather_block(enum element element, const struct pack_arguments *job, const char *x, int64_t width,
                         int64_t depth, float *out) {
    const int64_t size = is_narrow(element) ? 2 : 4, padded = whole_vectors(width);
    const int64_t down = job->depth_stride * size, across = job->column_stride * size;
    if (across == size) {
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < width; j += LANES)
                store(out + k * padded + j, load_floats(element, x + k * down + j * size, smaller(width - j, LANES)));
    } else if (down == size) {
        for (int64_t j = 0; j < width; j += LANES)
            for (int64_t k = 0; k < depth; k += LANES) {
                vec turned[LANES];
                const int64_t count = smaller(depth - k, LANES);
                UNROLLED(lane, LANES)
                    turned[lane] =
                        j + lane < width ? load_floats(element, x + (j + lane) * across + k * size, count) : splat(0);
                transpose(turned);
                UNROLLED(row, LANES) if (row < count) store(out + (k + row) * padded + j, turned[row]);
            }
    } else {
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < padded; j++)
                out[k * padded + j] = j < width ? load_floats(element, x + k * down + j * across, 1)[0] : 0;
    }
}

/* `count` is in whole vectors. */
INLINE bool are_finite(const float *x, int64_t count) {
    uvec differences = {0};
    for (int64_t i = 0; i < count; i += LANES) differences |= (uvec)(load(x + i) - load(x + i));
    return !any_lane((vec)differences != 0);
}

static bool pack_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t depth) {
    const struct pack_arguments *job = arguments;
    const int64_t column = position[0], padded = whole_vectors(width);
    const int64_t first =
        position[2] * job->batch_stride + position[1] * job->depth_stride + column * job->column_stride;
    const char *x = (const char *)job->x + first * (is_narrow(job->x_element) ? 2 : 4);
    const int64_t offset = (position[2] * whole_vectors(job->columns) + column) * job->depth + position[1] * padded;
    float whole[PACKED_AT_ONCE * TILE_WIDTH], *floats = is_narrow(job->element) ? whole : (float *)job->out + offset;
    if (job->x_element == ELEMENT_FLOAT16) gather_block(ELEMENT_FLOAT16, job, x, width, depth, floats);
    else if (job->x_element == ELEMENT_BFLOAT16) gather_block(ELEMENT_BFLOAT16, job, x, width, depth, floats);
    else gather_block(ELEMENT_FLOAT32, job, x, width, depth, floats);
    if (job->out_finite && !are_finite(floats, depth * padded)) __atomic_store_n(job->out_finite, 0, __ATOMIC_RELAXED);
    uint16_t *halves = (uint16_t *)job->out + offset;
    for (int64_t i = 0; job->element == ELEMENT_FLOAT16 && i < depth * padded; i += LANES)
        store_float16(halves + i, load(whole + i), LANES);
    for (int64_t i = 0; job->element == ELEMENT_BFLOAT16 && i < depth * padded; i += 2 * LANES)
        store((float *)(halves + i), (vec)((uvec)load(whole + i) >> 16 | (uvec)load(whole + i + LANES)));
    return true;
}

/* A double is two words, so a panel has half as many columns. */
static bool pack_doubles(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t depth) {
    const struct pack_arguments *job = arguments;
    typedef double unaligned_double __attribute__((aligned(1)));
    const unaligned_double *x = (const unaligned_double *)job->x + position[2] * job->batch_stride +
                                position[1] * job->depth_stride + position[0] * job->column_stride;
    const int64_t padded = whole_vectors(2 * width) / 2, columns = whole_vectors(2 * job->columns) / 2;
    double *out = (double *)job->out + (position[2] * columns + position[0]) * job->depth + position[1] * padded;
    for (int64_t k = 0; k < depth; k++, out += padded, x += job->depth_stride) {
        for (int64_t j = 0; j < width; j++) out[j] = x[j * job->column_stride];
        for (int64_t j = width; j < padded; j++) out[j] = 0;
    }
    return true;
}

KERNEL(pack) {
    const struct pack_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->columns, job->depth, job->batches, 1, 1, 1};
    const int64_t depth = job->column_stride == 1 ? 16 : PACKED_AT_ONCE;
    if (job->element == ELEMENT_FLOAT64)
        return for_each_block(pool, sizes, TILE_WIDTH / 2, depth, 4, pack_doubles, job);
    return for_each_block(pool, sizes, TILE_WIDTH, depth, 2, pack_block, job);
}
