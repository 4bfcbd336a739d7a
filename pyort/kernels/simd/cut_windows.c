/* A causal convolution of sequences that lie end to end, and a pool with a mask. */
#include <float.h>

#include "../arguments/cut_windows.h"
#include "bounds.h"
#include "vector.h"

enum { BLOCK_CHANNELS = 1024, BLOCK_TOKENS = 8, BLOCK_POSITIONS = 1024 };

/* A sequence's past lies at negative places. */
INLINE const float *row_at(const struct convolve_sequences_arguments *job, int64_t sequence, int64_t place) {
    if (place >= 0) return job->x + (job->bounds[sequence] + place) * job->channels;
    return job->past + ((sequence + 1) * (job->taps - 1) * job->dilation + place) * job->channels;
}

static bool convolve_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t tokens) {
    const struct convolve_sequences_arguments *job = arguments;
    const int64_t first = position[0], end = first + width;
    int64_t sequence = sequence_with(job->bounds, job->sequences, position[1]);
    for (int64_t token = position[1]; token < position[1] + tokens; token++) {
        sequence += token == job->bounds[sequence + 1];
        float *out = job->out + token * job->channels;
        for (int64_t tap = 0; tap < job->taps; tap++) {
            const int64_t place = token - job->bounds[sequence] - (job->taps - 1 - tap) * job->dilation;
            const float *x = row_at(job, sequence, place), *weights = job->weights + tap * job->channels;
            const float *sums = tap ? out : job->bias;
            for (int64_t i = first; i < end; i += LANES) {
                const int64_t count = smaller(end - i, LANES);
                const vec sum = sums ? load_part(sums + i, count) : splat(0);
                store_part(out + i, sum + load_part(x + i, count) * load_part(weights + i, count), count);
            }
        }
    }
    return true;
}

KERNEL(convolve_sequences) {
    const struct convolve_sequences_arguments *job = arguments;
    const int64_t kept = (job->taps - 1) * job->dilation, sizes[MAX_AXES] = {job->channels, job->tokens, 1, 1, 1, 1};
    const size_t row_bytes = (size_t)job->channels * sizeof(float);
    if (!bounds_rise(job->bounds, job->sequences, job->tokens)) return false;
    for (int64_t sequence = 0; sequence < job->sequences; sequence++) {
        const int64_t length = job->bounds[sequence + 1] - job->bounds[sequence];
        for (int64_t row = 0; row < kept; row++) {
            float *out = job->out_present + (sequence * kept + row) * job->channels;
            memcpy(out, row_at(job, sequence, length - kept + row), row_bytes);
        }
        for (int64_t row = 0; row < job->capacity; row++) {
            float *out = job->out_updates + (sequence * job->capacity + row) * job->channels;
            const bool is_captured = row < smaller(job->capture_counts[sequence], length);
            if (is_captured) memcpy(out, row_at(job, sequence, row), row_bytes);
            else memset(out, 0, row_bytes);
        }
    }
    return for_each_block(pool, sizes, BLOCK_CHANNELS, BLOCK_TOKENS, job->taps, convolve_block, job);
}

/* The elements along one axis that a window covers. */
struct span {
    int64_t first, end;
};

INLINE struct span span_of(const struct masked_maxima_arguments *job, int axis, int64_t position) {
    const int64_t start = position * job->strides[axis] - job->begins[axis];
    return (struct span){larger(start, 0), smaller(start + job->kernel[axis], job->inputs[axis])};
}

/* Takes one row of the input into some positions of one row of the result. */
static void take_row(const struct masked_maxima_arguments *job, const float *x, const int32_t *mask, int64_t unmasked,
                     float *restrict out, int64_t first, int64_t end) {
    for (int64_t position = first; position < end; position++) {
        const struct span span = span_of(job, 0, position);
        float best = out[position];
        for (int64_t i = span.first; i < span.end && (mask[i] || i < unmasked); i++) best = x[i] > best ? x[i] : best;
        out[position] = best;
    }
}

static bool pool_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct masked_maxima_arguments *job = arguments;
    const int64_t plane = position[3], area = job->inputs[0] * job->inputs[1] * job->inputs[2];
    const float *x = job->x + plane * area;
    const int32_t *mask = job->mask + plane * area % job->mask_planes;
    const struct span layers = span_of(job, 2, position[2]);
    const int64_t rows_before = (plane * job->positions[2] + position[2]) * job->positions[1];
    for (int64_t row = position[1]; row < position[1] + rows; row++) {
        float *out = job->out + (rows_before + row) * job->positions[0];
        const struct span lines = span_of(job, 1, row);
        for (int64_t i = position[0]; i < position[0] + width; i++) out[i] = -FLT_MAX;
        for (int64_t layer = layers.first; layer < layers.end; layer++)
            for (int64_t line = lines.first; line < lines.end; line++) {
                const int64_t at = (layer * job->inputs[1] + line) * job->inputs[0];
                take_row(job, x + at, mask + at, job->always_counts && !at, out, position[0], position[0] + width);
            }
    }
    return true;
}

KERNEL(masked_maxima) {
    const struct masked_maxima_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->positions[0], job->positions[1], job->positions[2], job->planes, 1, 1};
    int64_t cost = 8;
    for (int axis = 0; axis < MASKED_POOL_AXES; axis++) cost *= smaller(job->kernel[axis], job->inputs[axis]);
    return for_each_block(pool, sizes, BLOCK_POSITIONS, parts_of(BLOCK_POSITIONS, sizes[0]), cost, pool_block, job);
}
