/* Measures a convolution's weights for Winograd's method, once.
 *
 * Trained weights are about as large as their filter's size times their channel's gain. The kernels weigh each channel
 * of a tile by that gain, so what remains to be checked here is how far the weights stray from it. */
#include "../arguments/winograd.h"
#include "../matrix/float_panels.h"

/* A filter's use of a channel may be this many times above or below the gain before that changes the gain. */
static const float LEEWAY = 8;

/* A weight is small below this share of its expected size, and a tap is neglected below this share of a usual one. */
static const float SMALL_WEIGHT = 1.0f / 16, NEGLECTED_TAP = 1.0f / 8;

/* Channels with less gain than this count as adding nothing to the terms, and this much to the error. */
static const float LEAST_GAIN = 0x1p-30f;

enum { MOST_CHANNELS = 4096 };

/* One vector of filters. */
struct filters {
    const struct winograd_survey_arguments *job;
    const float *panel;
    int64_t step;
    int v;
};

struct channel {
    float total, least, most;
};

static struct filters filters_at(const struct winograd_survey_arguments *job, int64_t column) {
    const int64_t first = column - column % TILE_WIDTH, width = smaller(job->columns - first, TILE_WIDTH);
    return (struct filters){job, job->panels + (first >> is_narrow(job->element)) * job->taps * job->channels,
                            whole_vectors(width) >> is_narrow(job->element), (int)(column - first) / LANES};
}

INLINE vec weight_at(const struct filters *filters, int64_t k) {
    return weights_in(filters->panel + k * filters->step, filters->v, filters->job->element);
}

/* Gives each filter's mean magnitude, or NaN if it is extreme or looks hand-made. Filters of nearly one sign or of
 * short binary fractions are for counting and selecting, and their sums are expected to be exact. */
static vec sizes_of(const struct filters *filters) {
    const int64_t depth = filters->job->taps * filters->job->channels;
    vec total = splat(0), sum = splat(0);
    ivec has_fraction = {0};
    for (int64_t k = 0; k < depth; k++) {
        const vec x = weight_at(filters, k);
        total += absolute(x), sum += x;
        has_fraction |= x * 256 != rounded(x * 256);
    }
    const ivec suits = has_fraction & (absolute(sum) < total * 0.875f) & (total > 0x1p-80f) & (total < 0x1p40f);
    return choose(suits | (total == 0), total / (float)depth, splat(NAN));
}

/* Adds how much each filter uses each channel, in units of the filter's size. */
static void measure_channels(const struct filters *filters, vec sizes, struct channel *channels) {
    const int64_t taps = filters->job->taps, count = filters->job->channels;
    const vec inverse = choose(sizes == 0, sizes, 1 / (sizes * (float)taps));
    for (int64_t c = 0; c < count; c++) {
        vec use = splat(0);
        for (int64_t tap = 0; tap < taps; tap++) use += absolute(weight_at(filters, tap * count + c));
        use *= inverse;
        vec least = choose(sizes == 0, splat(INFINITY), use), most = use;
        UNROLLED(round, __builtin_ctz(LANES)) {
            least = at_most(interleaved(least, least, 0), interleaved(least, least, 1));
            most = at_least(interleaved(most, most, 0), interleaved(most, most, 1));
        }
        channels[c].total += total_of(use);
        channels[c].least = least[0] < channels[c].least ? least[0] : channels[c].least;
        channels[c].most = most[0] > channels[c].most ? most[0] : channels[c].most;
    }
}

/* Whether each filter uses all its taps and most of its weights, among the channels that count toward the terms. */
static bool are_dense(const struct filters *filters, vec sizes, const float *gains) {
    const int64_t taps = filters->job->taps, count = filters->job->channels;
    ivec small = {0}, zeros = {0};
    vec least_tap = splat(INFINITY), total = splat(0);
    int32_t counted = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        vec own = splat(0);
        for (int64_t c = 0; c < count; c++) {
            if (!gains[c]) continue;
            const vec size = absolute(weight_at(filters, tap * count + c));
            own += size * (1 / gains[c]), counted++;
            small -= size < sizes * (gains[c] * SMALL_WEIGHT), zeros -= size == 0;
        }
        least_tap = at_most(least_tap, own), total += own;
    }
    const ivec uses_taps = least_tap * (float)taps >= total * NEGLECTED_TAP;
    const ivec suits = (small <= counted / 4) & (zeros <= counted / 8) & uses_taps;
    return !any_lane(~suits & (sizes != 0));
}

static bool measure_gains(const struct winograd_survey_arguments *job, float *least_gains, float *error_gains) {
    struct channel channels[MOST_CHANNELS];
    float filter_count = 0, total_gain = 0;
    for (int64_t c = 0; c < job->channels; c++) channels[c] = (struct channel){0, INFINITY, 0};
    for (int64_t column = 0; column < job->columns; column += LANES) {
        const struct filters filters = filters_at(job, column);
        const vec sizes = sizes_of(&filters);
        if (any_lane(sizes != sizes)) return false;
        filter_count += total_of(choose(sizes == 0, sizes, splat(1)));
        measure_channels(&filters, sizes, channels);
    }
    if (!filter_count) return false;
    for (int64_t c = 0; c < job->channels; c++) {
        const float gain = channels[c].total / filter_count, least = fminf(gain, channels[c].least * LEEWAY);
        const float most = fmaxf(fmaxf(gain, channels[c].most / LEEWAY), LEAST_GAIN);
        total_gain += least_gains[c] = least < LEAST_GAIN ? 0 : least;
        error_gains[c] = most * most;
    }
    /* The gains' mean is 1. With less than half of that left, few tiles would pass their check. */
    return total_gain >= (float)job->channels / 2;
}

KERNEL(winograd_survey) {
    (void)pool;
    const struct winograd_survey_arguments *job = arguments;
    const int64_t row = whole_vectors(job->channels);
    memset(job->out, 0, 3 * (size_t)row * sizeof(float));
    bool suits = job->channels <= MOST_CHANNELS && measure_gains(job, job->out, job->out + row);
    for (int64_t column = 0; suits && column < job->columns; column += LANES) {
        const struct filters filters = filters_at(job, column);
        suits = are_dense(&filters, sizes_of(&filters), job->out);
    }
    job->out[2 * row] = suits;
    return true;
}
