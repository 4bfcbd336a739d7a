/* The pixels that a tile of Winograd's method reads: whether they suit the method, and the direct product if not.
 *
 * The method mixes all of a patch into each result, so a result's error follows the 2-norm of the whole patch. Its own
 * terms follow the 1-norm of its own window. A tile suits if each window has at least LEAST_SPREAD times the patch's
 * norm, which takes many terms of like size. So holes, silence, impulses, outliers and NaN are computed directly. */
#pragma once

#include "../arguments/winograd.h"
#include "../matrix/driver.h"

enum { X, Y };

/* Trained networks give 2 to 16 on photographs and speech. `tools/fuzz numerics` tests that 2 is enough. */
static const float LEAST_SPREAD = 2;

/* Squares start at this, so that a patch too faint to square doesn't suit, and none is a slow subnormal. */
static const float LEAST_SQUARE = 0x1p-60f;

/* The first pixel, which may lie beside the image. The others follow a dilation apart. */
struct patch {
    int64_t batch, y, x;
};

/* NULL for a pixel of the padding. */
INLINE const float *pixel_at(const struct tiled_convolution *job, struct patch patch, int64_t down, int64_t across) {
    const int64_t y = patch.y + down * job->dilations[Y], x = patch.x + across * job->dilations[X];
    if ((uint64_t)y >= (uint64_t)job->inputs[Y] || (uint64_t)x >= (uint64_t)job->inputs[X]) return NULL;
    return job->x + patch.batch * job->x_strides[2] + y * job->x_strides[Y] + x * job->x_strides[X];
}

/* Adds the 1-norm of each of some neighbours along x to `masses`, and gives their squared 2-norm, both lane by lane. */
INLINE vec measure_pixels(int count, const struct tiled_convolution *job, struct patch patch, int64_t down,
                          int64_t across, vec masses[]) {
    const int64_t channels = job->channels, step = job->dilations[X] * job->x_strides[X];
    const float *least_gains = job->gains, *error_gains = least_gains + whole_vectors(channels);
    const float *first = pixel_at(job, patch, down, across);
    vec energy = splat(0);
    if (first && pixel_at(job, patch, down, across + count - 1) && channels % LANES == 0) {
        for (int64_t c = 0; c < channels; c += LANES) {
            const vec gain = load(least_gains + c);
            vec squares = splat(LEAST_SQUARE);
            UNROLLED(x, count) {
                const vec value = load(first + x * step + c);
                squares += value * value, masses[x] += absolute(value) * gain;
            }
            energy += squares * load(error_gains + c);
        }
        return energy;
    }
    UNROLLED(x, count) {
        const float *pixel = pixel_at(job, patch, down, across + x);
        for (int64_t c = 0; pixel && c < channels; c += LANES) {
            const vec value = load_part(pixel + c, smaller(channels - c, LANES));
            energy += (value * value + LEAST_SQUARE) * load(error_gains + c);
            masses[x] += absolute(value) * load(least_gains + c);
        }
    }
    return energy;
}

/* The least 1-norm that a window of this patch may have. It is NaN if the patch is not finite. */
INLINE float least_mass(vec energy) {
    const float norm = sqrtf(total_of(energy));
    return norm < INFINITY ? LEAST_SPREAD * norm : NAN;
}

/* The size of the patch behind `results` x and y. */
INLINE int64_t patch_side(const struct tiled_convolution *job, const int64_t results[2], int axis) {
    return job->taps[axis] + results[axis] - 1;
}

INLINE int64_t patch_floats(const struct tiled_convolution *job, const int64_t results[2]) {
    return patch_side(job, results, X) * patch_side(job, results, Y) * job->channels;
}

/* Copies a patch with its padding, by y, x and channel. */
__attribute__((unused)) static void gather_patch(const struct tiled_convolution *job, const int64_t results[2],
                                                 struct patch patch, float *out) {
    const size_t bytes = (size_t)job->channels * sizeof(float);
    for (int64_t down = 0; down < patch_side(job, results, Y); down++)
        for (int64_t across = 0; across < patch_side(job, results, X); across++, out += job->channels) {
            const float *pixel = pixel_at(job, patch, down, across);
            pixel ? memcpy(out, pixel, bytes) : memset(out, 0, bytes);
        }
}

/* Multiplies gathered patches with one panel of the direct product. `sums` goes by patch, y and x, TILE_WIDTH apart. */
__attribute__((unused)) static void multiply_patches(const struct tiled_convolution *job, const int64_t results[2],
                                                     const float *patches, int64_t count, int64_t column, float *sums) {
    const int64_t line = patch_side(job, results, X) * job->channels, depth = job->taps[X] * job->channels;
    const int64_t weight_bits = micro_kernels[job->micro_kernel]->descriptor.weight_bits;
    const struct gemm_arguments product = {
        .a = patches,
        .panels = (const char *)job->direct + column * job->taps[Y] * depth * weight_bits / 8,
        .out = sums,
        .rows = count * results[Y] * results[X],
        .columns = smaller(job->columns - column, TILE_WIDTH),
        .depth = depth,
        .result_stride = TILE_WIDTH,
        .row_sizes = {results[X], results[Y], count, 1},
        .row_strides = {job->channels, line, patch_floats(job, results)},
        .tap_counts = {job->taps[Y], 1},
        .tap_strides = {line},
        .batches = 1,
        .micro_kernel = job->micro_kernel,
    };
    multiply_strip(&product, 0, 0, product.rows, 0);
}

/* Sends `count` results that lie a dilation apart along x through all of the epilogue but its expression. */
__attribute__((unused)) static void finish_sums(const struct tiled_convolution *job, const float *sums, int64_t count,
                                                int64_t row, int64_t column) {
    const int64_t width = smaller(job->columns - column, TILE_WIDTH);
    for (; count; count--, sums += TILE_WIDTH, row += job->dilations[X])
        for (int64_t c = 0; c < width; c += LANES) {
            tile result;
            result[0][0] = load_part(sums + c, smaller(width - c, LANES));
            const struct place place = {job->out + row * job->result_stride + column + c, job->result_stride, row,
                                        column + c, smaller(width - c, LANES)};
            finish_tile(1, 1, result, &job->epilogue, &place);
        }
}
