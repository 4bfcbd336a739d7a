/* Adds up a transposed window, with vectors along the channels. Each output collects its own taps, so it is written
 * once. A tile is a few outputs that lie a stride apart, since those see the same taps at neighbouring inputs. */
#include "../simd/tile.h"
#include "taps.h"

enum { PIXELS = 4, BLOCK_WIDTH = 128, MOST_ROWS = 16 };

INLINE void fold_tile(int rows, int vecs, const struct fold_arguments *job, const float *x,
                      const struct walk *const walks[WINDOW_AXES], const struct place *place) {
    const struct walk *across = walks[X], *down = walks[Y], *deep = walks[Z];
    const int64_t width = place->width, step = job->axes[X].x_stride;
    const int64_t first_weight = deep->weight_offset + down->weight_offset + across->weight_offset + place->column;
    tile sums;
    EACH_SUM(r, v) sums[r][v] = splat(0);
    for (int64_t z = 0; z < deep->count; z++)
        for (int64_t y = 0; y < down->count; y++) {
            const float *seen = x + z * deep->x_step + y * down->x_step;
            int64_t weight = first_weight + z * deep->weight_step + y * down->weight_step;
            for (int64_t left = across->count; left > 0; left--, seen += across->x_step, weight += across->weight_step)
                UNROLLED(v, vecs) {
                    const vec factor = job->weights ? load_in_row(job->weights + weight, v, vecs, width) : splat(1);
                    UNROLLED(r, rows) sums[r][v] += load_in_row(seen + r * step, v, vecs, width) * factor;
                }
        }
    finish_rows_apart(rows, vecs, sums, &job->epilogue, place, job->axes[X].stride);
}

INLINE void fold_pixels(int pixels, const struct fold_arguments *job, const float *image,
                        const struct walk *const walks[WINDOW_AXES], int64_t row) {
    const int64_t channels = job->channels;
    const float *x = image + walks[Z]->x_offset + walks[Y]->x_offset + walks[X]->x_offset;
    for (int64_t group = 0; group < job->groups; group++, x += job->group_stride)
        for (int64_t channel = 0; channel < channels; channel += TILE_WIDTH) {
            const int64_t column = group * channels + channel, width = smaller(channels - channel, TILE_WIDTH);
            float *out = job->out + row * job->result_stride + column;
            const struct place place = {out, job->result_stride, row, column, width};
            WITH_CONSTANT_VECS(fold_tile, pixels, parts_of(width, LANES), job, x + channel, walks, &place);
        }
}

/* Tells whether two outputs, a tile's length apart, have the same taps. Then so have those between them. */
INLINE bool are_alike(const struct walk *first, const struct walk *last, int64_t x_stride) {
    return first->count == last->count && first->weight_offset == last->weight_offset &&
           last->x_offset - first->x_offset == (PIXELS - 1) * x_stride;
}

static bool fold_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct fold_arguments *job = arguments;
    const struct window_axis *axes = job->axes;
    const int64_t stride = axes[X].stride, reach = (PIXELS - 1) * stride;
    const float *image = job->x + position[3] * job->batch_stride;
    const struct walk deep = walk_of(&axes[Z], position[2], true);
    struct walk across[BLOCK_WIDTH];
    for (int64_t x = 0; x < width; x++) across[x] = walk_of(&axes[X], position[0] + x, true);
    for (int64_t y = position[1]; y < position[1] + rows; y++) {
        const int64_t line = (position[3] * axes[Z].outputs + position[2]) * axes[Y].outputs + y;
        const int64_t row = line * axes[X].outputs + position[0];
        const struct walk down = walk_of(&axes[Y], y, true);
        for (int64_t start = 0; start < width; start += PIXELS * stride)
            for (int64_t x = start; x < smaller(start + stride, width); x++) {
                const struct walk *walks[WINDOW_AXES] = {&across[x], &down, &deep};
                if (x + reach < width && are_alike(&across[x], &across[x + reach], axes[X].x_stride)) {
                    fold_pixels(PIXELS, job, image, walks, row + x);
                    continue;
                }
                for (int64_t one = x; one <= x + reach && one < width; one += stride)
                    walks[X] = &across[one], fold_pixels(1, job, image, walks, row + one);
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
    const int64_t rows = even_part(sizes[1], smaller(parts_of(sizes[1], 4 * pool_size(pool)) * sizes[2], MOST_ROWS));
    return for_each_block(pool, sizes, BLOCK_WIDTH, rows, cost, fold_block, job);
}
