/* Adds up a transposed window, with vectors along the channels. Each output collects its own taps, so it is written once. */
#include "../simd/tile.h"
#include "taps.h"

enum { BLOCK_WIDTH = 64, BLOCK_ROWS = 4, TILES_AT_ONCE = 2 };

/* Computes `tiles` tiles of one row each, which lie side by side. */
INLINE void fold_tiles(int tiles, int vecs, bool weighs, const struct fold_arguments *job, const float *x,
                       const struct walk walks[WINDOW_AXES], struct place place) {
    tile sums;
    UNROLLED(t, tiles) UNROLLED(v, vecs) sums[t][v] = splat(0);
    const int64_t first_weight = walks[Z].weight_offset + walks[Y].weight_offset + walks[X].weight_offset + place.column;
    for (int64_t z = 0; z < walks[Z].count; z++)
        for (int64_t y = 0; y < walks[Y].count; y++) {
            const float *seen = x + z * walks[Z].x_step + y * walks[Y].x_step;
            int64_t weight = first_weight + z * walks[Z].weight_step + y * walks[Y].weight_step;
            for (int64_t left = walks[X].count; left > 0; left--, seen += walks[X].x_step, weight += walks[X].weight_step)
                UNROLLED(t, tiles) UNROLLED(v, vecs) {
                    const vec term = load_in_row(seen + t * TILE_WIDTH, v, vecs, place.width);
                    if (weighs) sums[t][v] += term * load_in_row(job->weights + weight + t * TILE_WIDTH, v, vecs, place.width);
                    else sums[t][v] += term;
                }
        }
    UNROLLED(t, tiles) {
        finish_tile(1, vecs, sums + t, &job->epilogue, &place);
        place.out += TILE_WIDTH, place.column += TILE_WIDTH;
    }
}

INLINE void fold_pixel(bool weighs, const struct fold_arguments *job, const float *image,
                       const struct walk walks[WINDOW_AXES], int64_t row) {
    const int64_t channels = job->channels;
    const float *x = image + walks[Z].x_offset + walks[Y].x_offset + walks[X].x_offset;
    float *out = job->out + row * job->result_stride;
    for (int64_t group = 0; group < job->groups; group++, x += job->group_stride)
        for (int64_t channel = 0; channel < channels;) {
            const int64_t column = group * channels + channel, left = channels - channel;
            struct place place = {out + column, job->result_stride, row, column, TILE_WIDTH};
            if (left >= TILES_AT_ONCE * TILE_WIDTH) {
                fold_tiles(TILES_AT_ONCE, TILE_VECS, weighs, job, x + channel, walks, place);
                channel += TILES_AT_ONCE * TILE_WIDTH;
                continue;
            }
            place.width = smaller(left, TILE_WIDTH);
            WITH_CONSTANT_VECS(fold_tiles, 1, parts_of(place.width, LANES), weighs, job, x + channel, walks, place);
            channel += TILE_WIDTH;
        }
}

static bool fold_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct fold_arguments *job = arguments;
    const struct window_axis *axes = job->axes;
    const float *image = job->x + position[3] * job->batch_stride;
    struct walk across[BLOCK_WIDTH], walks[WINDOW_AXES];
    for (int64_t x = 0; x < width; x++) across[x] = walk_of(&axes[X], position[0] + x, true);
    walks[Z] = walk_of(&axes[Z], position[2], true);
    for (int64_t y = position[1]; y < position[1] + rows; y++) {
        const int64_t line = (position[3] * axes[Z].outputs + position[2]) * axes[Y].outputs + y;
        const int64_t row = line * axes[X].outputs + position[0];
        walks[Y] = walk_of(&axes[Y], y, true);
        for (int64_t x = 0; x < width; x++) {
            walks[X] = across[x];
            job->weights ? fold_pixel(true, job, image, walks, row + x) : fold_pixel(false, job, image, walks, row + x);
        }
        if (job->epilogue.expression.instruction_count)
            finish_by_expression(&job->epilogue.expression, row, 0, job->out + row * job->result_stride,
                                 job->result_stride, job->groups * job->channels, width);
    }
    return true;
}

KERNEL(fold) {
    const struct fold_arguments *job = arguments;
    const struct window_axis *axes = job->axes;
    const int64_t sizes[MAX_AXES] = {axes[X].outputs, axes[Y].outputs, axes[Z].outputs, job->batches, 1, 1};
    int64_t taps = 1;
    for (int axis = 0; axis < WINDOW_AXES; axis++) taps *= parts_of(axes[axis].kernel, axes[axis].tap_step);
    const int64_t cost = job->groups * (job->channels + 32) * (taps / 2 + 1);
    return for_each_block(pool, sizes, BLOCK_WIDTH, BLOCK_ROWS, cost, fold_block, job);
}
