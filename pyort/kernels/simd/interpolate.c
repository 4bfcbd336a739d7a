/* Resamples one axis by the taps of a linear or a cubic filter. Each product is rounded by itself. */
#include "../arguments/resize.h"
#include "bytes.h"

enum { MOST_TAPS = 4, BLOCK_FLOATS = 1024 };

/* Interpolating bytes in float32 misses a whole number by less than this. */
static const float ROUNDING_ERROR = 0x1p-13f;

/* Sums `width` floats of the slices that make output `place`. */
INLINE void mix_slices(int taps, const struct interpolate_arguments *job, const float *x, int64_t place, int64_t width,
                       float *out) {
    const float *slices[MOST_TAPS];
    vec weights[MOST_TAPS];
    UNROLLED(tap, taps) {
        slices[tap] = x + job->indices[tap * job->count + place] * job->inner;
        weights[tap] = splat(job->weights[tap * job->count + place]);
    }
    for (int64_t i = 0; i < width; i += LANES) {
        const int64_t count = smaller(width - i, LANES);
        vec sum = splat(-0.0f);
        UNROLLED(tap, taps) sum += rounded_product(load_part(slices[tap] + i, count), weights[tap]);
        store_part(out + i, sum, count);
    }
}

/* Gives `width` outputs from `first` on, where the axis is the innermost one. */
INLINE void mix_elements(int taps, const struct interpolate_arguments *job, const unaligned_float *x, int64_t first,
                         int64_t width, float *out) {
    for (int64_t i = 0; i < width; i += LANES) {
        const int64_t count = smaller(width - i, LANES);
        vec sum = splat(-0.0f);
        UNROLLED(tap, taps) {
            const int64_t at = tap * job->count + first + i, *indices = job->indices + at;
            vec taken = {0};
            if (count == LANES) UNROLLED(lane, LANES) taken[lane] = x[indices[lane]];
            else for (int lane = 0; lane < count; lane++) taken[lane] = x[indices[lane]];
            sum += rounded_product(taken, load_part(job->weights + at, count));
        }
        store_part(out + i, sum, count);
    }
}

INLINE void store_steps(const struct interpolate_arguments *job, uint8_t *out, float *reals, int64_t count) {
    const vec scale = splat((float)job->scale), shift = splat(0.5f - ROUNDING_ERROR);
    for (int64_t i = 0; i < count; i += LANES) {
        const vec x = load_part(reals + i, smaller(count - i, LANES));
        store(reals + i, job->truncates ? x - with_sign_of(shift, x) : x / scale);
    }
    quantize_row(out, reals, count, job->element, job->zero_point);
}

/* A block has whole rows or a part of one, so its results are contiguous. */
INLINE void mix_block(int taps, const struct interpolate_arguments *job, const int64_t position[MAX_AXES],
                      int64_t width, int64_t rows) {
    _Alignas(64) float reals[BLOCK_FLOATS];
    const int64_t inner = job->inner, outer = position[inner == 1 ? 1 : 2], slab = job->length * inner;
    const int64_t offset = outer * job->count * inner + (inner == 1 ? 0 : position[1] * inner) + position[0];
    const float *x = job->x + outer * slab;
    float *out = job->element == ELEMENT_FLOAT32 ? (float *)job->out + offset : reals;
    for (int64_t row = 0; row < rows; row++) {
        if (inner == 1) mix_elements(taps, job, x + row * slab, position[0], width, out + row * width);
        else mix_slices(taps, job, x + position[0], position[1] + row, width, out + row * width);
    }
    if (out == reals) store_steps(job, (uint8_t *)job->out + offset, reals, rows * width);
}

static bool interpolate_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct interpolate_arguments *job = arguments;
    job->taps == 2 ? mix_block(2, job, position, width, rows) : mix_block(MOST_TAPS, job, position, width, rows);
    return true;
}

KERNEL(interpolate) {
    const struct interpolate_arguments *job = arguments;
    const int64_t axes[MAX_AXES + 1] = {job->inner, job->count, job->outer, 1, 1, 1, 1};
    const int64_t *sizes = axes + (job->inner == 1), width = smaller(sizes[0], BLOCK_FLOATS);
    return !width || for_each_block(pool, sizes, width, BLOCK_FLOATS / width, job->taps, interpolate_block, job);
}
