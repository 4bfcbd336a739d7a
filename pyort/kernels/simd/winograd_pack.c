/* Lays out the weights of a 3x3 convolution, without the copy that arranging them as a matrix would take. */
#include "../arguments/winograd.h"
#include "expression.h"

static bool pack_panel(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t channels) {
    const struct winograd_pack_arguments *job = arguments;
    const int64_t padded = whole_vectors(width);
    for (int64_t channel = position[1]; channel < position[1] + channels; channel++)
        for (int64_t j = 0; j < width; j += LANES) {
            const unaligned_float *x = job->x + ((position[0] + j) * job->channels + channel) * 9;
            _Alignas(64) float taps[9][LANES] = {0};
            for (int64_t lane = 0; lane < smaller(width - j, LANES); lane++, x += job->channels * 9)
                UNROLLED(tap, 9) taps[tap][lane] = x[tap];
            float *out = job->out + position[0] * 9 * job->channels + channel * padded + j;
            UNROLLED(tap, 9) store(out + tap * job->channels * padded, load(taps[tap]));
        }
    return true;
}

KERNEL(winograd_pack) {
    const struct winograd_pack_arguments *job = arguments;
    int64_t sizes[MAX_AXES] = {job->columns, job->channels, 1, 1, 1, 1};
    return for_each_block(pool, sizes, TILE_WIDTH, job->channels, 16, pack_panel, job);
}
