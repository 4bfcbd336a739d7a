/* Lays out the second factor of a float32 product. */
#include "expression.h"

const int64_t IN_THIS_BUILD(panel_width) = TILE_WIDTH;

enum { PACKED_AT_ONCE = 128 };

/* Gives each of the four lowest int4 weights a byte. */
INLINE uvec spread_int4(uvec words) {
    words = (words & 0xFF) | (words & 0xFF00) << 8;
    return (words | words << 4) & 0x0F0F0F0F;
}

/* Afterwards byte i of a run of four words has weight i in its low half, and weight 16 + i in its high half. */
INLINE void regroup_int4(float *run, int64_t stride) {
    uvec words[4];
    UNROLLED(k, 4) words[k] = (uvec)load(run + k * stride);
    UNROLLED(k, 4) {
        const uvec low = words[k / 2] >> k % 2 * 16, high = words[2 + k / 2] >> k % 2 * 16;
        store(run + k * stride, (vec)(spread_int4(low) | spread_int4(high) << 4));
    }
}

static bool pack_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t depth) {
    const struct pack_arguments *job = arguments;
    const int64_t column = position[0], padded = whole_vectors(width);
    const int64_t depth_stride = job->depth_stride, column_stride = job->column_stride;
    const float *x = job->x + position[2] * job->batch_stride + position[1] * depth_stride + column * column_stride;
    const int64_t offset = (position[2] * whole_vectors(job->columns) + column) * job->depth + position[1] * padded;
    float whole[PACKED_AT_ONCE * TILE_WIDTH], *out = job->is_bfloat16 ? whole : job->out + offset;
    if (column_stride == 1) {
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < width; j += LANES)
                store(out + k * padded + j, load_part(x + k * depth_stride + j, smaller(width - j, LANES)));
    } else if (depth_stride == 1) {
        for (int64_t j = 0; j < width; j += LANES)
            for (int64_t k = 0; k < depth; k += LANES) {
                vec turned[LANES];
                int64_t count = smaller(depth - k, LANES);
                load_columns(turned, x + j * column_stride + k, column_stride, width - j, count);
                UNROLLED(row, LANES) if (row < count) store(out + (k + row) * padded + j, turned[row]);
            }
    } else {
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < padded; j++)
                out[k * padded + j] =
                    j < width ? ((const unaligned_float *)x)[k * depth_stride + j * column_stride] : 0;
    }
    for (int64_t k = 0; job->is_int4 && k < depth; k += 4)
        for (int64_t j = 0; j < padded; j += LANES) regroup_int4(out + k * padded + j, padded);
    for (int64_t i = 0; job->is_bfloat16 && i < depth * padded; i += 2 * LANES)
        store(job->out + (offset + i) / 2, (vec)((uvec)load(whole + i) >> 16 | (uvec)load(whole + i + LANES)));
    return true;
}

KERNEL(pack) {
    const struct pack_arguments *job = arguments;
    int64_t sizes[MAX_AXES] = {job->columns, job->depth, job->batches, 1, 1, 1};
    return for_each_block(pool, sizes, TILE_WIDTH, job->column_stride == 1 ? 16 : PACKED_AT_ONCE, 2, pack_block, job);
}

static bool transform_panel(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t channels) {
    const struct winograd_pack_arguments *job = arguments;
    const int64_t padded = whole_vectors(width), points = job->points, matrix = job->channels * padded;
    const float(*factors)[3] = (const float(*)[3])job->evaluation;
    for (int64_t channel = position[1]; channel < position[1] + channels; channel++)
        for (int64_t j = 0; j < width; j += LANES) {
            const unaligned_float *x = job->x + ((position[0] + j) * job->channels + channel) * 9;
            float *out = job->out + position[0] * points * points * job->channels + channel * padded + j;
            _Alignas(64) float taps[9][LANES] = {0};
            for (int64_t lane = 0; lane < smaller(width - j, LANES); lane++, x += job->channels * 9)
                UNROLLED(tap, 9) taps[tap][lane] = x[tap];
            float *direct = job->out_direct + position[0] * 9 * job->channels + channel * padded + j;
            UNROLLED(tap, 9) store(direct + tap * matrix, load(taps[tap]));
            for (int64_t y = 0; y < points; y++) {
                vec row[3];
                UNROLLED(k, 3)
                    row[k] = factors[y][0] * load(taps[k]) + factors[y][1] * load(taps[3 + k]) +
                             factors[y][2] * load(taps[6 + k]);
                for (int64_t p = 0; p < points; p++, out += matrix)
                    store(out, factors[p][0] * row[0] + factors[p][1] * row[1] + factors[p][2] * row[2]);
            }
        }
    return true;
}

KERNEL(winograd_pack) {
    const struct winograd_pack_arguments *job = arguments;
    int64_t sizes[MAX_AXES] = {job->columns, job->channels, 1, 1, 1, 1};
    return for_each_block(pool, sizes, TILE_WIDTH, job->channels, 64, transform_panel, job);
}
