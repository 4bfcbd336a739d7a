/* Transforms and lays out the weights of Winograd's convolution. */
#include "../arguments/winograd.h"
#include "expression.h"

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
