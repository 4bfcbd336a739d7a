/* What speech models compute around their spectra: the mel filter bank, and the alignment of tokens with time. */
#include "../../arguments/signals.h"
#include "../vector.h"

static double mels_of(double hertz) { return 2595 * log10(1 + hertz / 700); }

KERNEL(mel_filters) {
    (void)pool;
    const struct mel_filters_arguments *job = arguments;
    const double rate = *job->sample_rate, lower = *job->lower_edge, upper = *job->upper_edge;
    const double points = (double)job->points;
    if (!(rate >= 1 && 0 <= lower && lower <= upper && floor(upper * points / rate) <= (double)job->bins)) return false;
    memset(job->out, 0, (size_t)(job->bins * job->bands) * sizeof(float));
    const double lowest = mels_of(lower), step = (mels_of(upper) - lowest) / (double)(job->bands + 2);
    int64_t left = 0, peak = 0;
    for (int64_t corner = 0; corner < job->bands + 2; corner++) {
        const int64_t right = (int64_t)(700 * (pow(10, ((double)corner * step + lowest) / 2595) - 1) * points / rate);
        for (int64_t bin = left; corner >= 2 && bin <= smaller(right, job->bins - 1); bin++) {
            const int64_t foot = bin < peak ? left : right;
            const double weight = bin == peak ? 1 : bin == foot ? 0 : (double)(bin - foot) / (double)(peak - foot);
            job->out[bin * job->bands + corner - 2] = (float)weight;
        }
        left = peak, peak = right;
    }
    return true;
}

enum move { MOVE_BOTH, MOVE_UP, MOVE_LEFT };

KERNEL(time_warp) {
    (void)pool;
    const struct time_warp_arguments *job = arguments;
    const int64_t height = job->height, width = job->width, longest = height + width;
    float *above = job->scratch, *totals = above + width + 1;
    uint8_t *moves = (uint8_t *)(totals + width + 1);
    for (int64_t column = 0; column <= width; column++) above[column] = column ? INFINITY : 0;
    for (int64_t row = 0; row < height; row++) {
        const float *costs = job->costs + row * width;
        float left = totals[0] = INFINITY;
        for (int64_t column = 0; column < width; column++) {
            /* Only the comparison with `left` waits for the last cell, and the moves are too random to branch on. */
            const float both = above[column], up = above[column + 1], lower = both < up ? both : up;
            const float rival = (both < up) | (up < both) ? lower : INFINITY;
            const int leaves_row = rival < left;
            moves[row * width + column] = (uint8_t)(MOVE_LEFT - leaves_row - (leaves_row & (both < up)));
            totals[column + 1] = left = costs[column] + (rival < left ? rival : left);
        }
        float *const finished = totals;
        totals = above, above = finished;
    }
    int64_t count = 0;
    for (int64_t row = height - 1, column = width - 1; row >= 0 && column >= 0;) {
        const enum move move = !column ? MOVE_UP : !row ? MOVE_LEFT : moves[row * width + column];
        count++;
        job->out[longest - count] = (int32_t)row, job->out[2 * longest - count] = (int32_t)column;
        row -= move != MOVE_LEFT, column -= move != MOVE_UP;
    }
    *job->out_count = count;
    return true;
}
