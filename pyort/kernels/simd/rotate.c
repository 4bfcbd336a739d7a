/* Rotary position embedding. Each product is rounded by itself, as in the operator's definition. */
#include "../arguments/attention.h"
#include "vector.h"

enum { BLOCK_FLOATS = 4096 };

INLINE void turn_halves(const float *x, const float *cos, const float *sin, float *out, int64_t pairs, int64_t count) {
    const vec a = load_part(x, count), b = load_part(x + pairs, count);
    const vec c = load_part(cos, count), s = load_part(sin, count);
    store_part(out, rounded_product(a, c) - rounded_product(b, s), count);
    store_part(out + pairs, rounded_product(a, s) + rounded_product(b, c), count);
}

/* Turns `count` pairs of neighbours, which fill at most one vector. */
INLINE void turn_neighbours(const float *x, const float *cos, const float *sin, float *out, int64_t count) {
    typedef uint64_t pairs __attribute__((vector_size(sizeof(vec))));
    const vec own = load_part(x, 2 * count), other = (vec)((pairs)own << 32 | (pairs)own >> 32);
    const vec c = load_part(cos, count), s = load_part(sin, count);
    const vec kept = rounded_product(own, interleaved(c, c, 0));
    store_part(out, kept + rounded_product(other, interleaved(-s, s, 0)), 2 * count);
}

INLINE void turn_row(const struct rotate_arguments *job, const float *x, int64_t angles, float *out) {
    const float *cos = job->cos + angles, *sin = job->sin + angles;
    const int64_t pairs = job->pairs;
    int64_t i = 0;
    if (job->is_interleaved) {
        for (; i + LANES / 2 <= pairs; i += LANES / 2)
            turn_neighbours(x + 2 * i, cos + i, sin + i, out + 2 * i, LANES / 2);
        if (i < pairs) turn_neighbours(x + 2 * i, cos + i, sin + i, out + 2 * i, pairs - i);
    } else {
        for (; i + LANES <= pairs; i += LANES) turn_halves(x + i, cos + i, sin + i, out + i, pairs, LANES);
        if (i < pairs) turn_halves(x + i, cos + i, sin + i, out + i, pairs, pairs - i);
    }
    if (job->depth > 2 * pairs) memcpy(out + 2 * pairs, x + 2 * pairs, (size_t)(job->depth - 2 * pairs) * sizeof *x);
}

INLINE int64_t given_position(const struct rotate_arguments *job, int64_t index) {
    if (!job->positions) return 0;
    return job->position_element == ELEMENT_INT64 ? ((const int64_t *)job->positions)[index]
                                                  : ((const int32_t *)job->positions)[index];
}

static bool turn_block(const void *arguments, const int64_t corner[MAX_AXES], int64_t width, int64_t rows) {
    const struct rotate_arguments *job = arguments;
    int64_t at[MAX_AXES];
    memcpy(at, corner, sizeof at);
    for (; at[1] < corner[1] + rows; at[1]++) {
        const float *x = job->x + offset_of(at, job->x_strides);
        float *out = job->out + offset_of(at, job->result_strides);
        const int64_t index = offset_of(at, job->position_strides), counted = offset_of(at, job->counting_strides);
        const int64_t angles = offset_of(at, job->angle_strides);
        for (int64_t i = 0; i < width; i++) {
            const int64_t given = given_position(job, index + i * job->position_strides[0]);
            const int64_t added = counted + i * job->counting_strides[0];
            if (given < 0 || given >= job->angle_rows - added) return false;
            turn_row(job, x + i * job->x_strides[0],
                     angles + i * job->angle_strides[0] + (given + added) * job->angle_row_stride,
                     out + i * job->result_strides[0]);
        }
    }
    return true;
}

KERNEL(rotate) {
    const struct rotate_arguments *job = arguments;
    const int64_t rows = parts_of(BLOCK_FLOATS, job->depth), width = smaller(job->sizes[0], rows);
    return for_each_block(pool, job->sizes, width, rows / width, job->depth, turn_block, job);
}
