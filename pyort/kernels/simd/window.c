/* Depthwise convolution and pooling. A tile is a few neighbouring positions times a few vectors of channels. */
#include "window.h"

enum { PIXELS = 4, BLOCK_POSITIONS = 64 };

static float counted_taps(const struct window_arguments *job, int axis, int64_t position) {
    struct taps taps = taps_within(job, axis, position, job->counted_from[axis], job->counted_to[axis]);
    return (float)larger(taps.end - taps.first, 1);
}

struct spot {
    const float *image; /* at the layer of the window's first tap */
    int64_t x, y;
    struct taps across, down, deep;
    float counted_rows;
};

INLINE void window_tile(int rows, int vecs, enum window_kind kind, const struct window_arguments *job,
                        const struct spot *spot, const struct place *place) {
    const int64_t width = place->width, step = job->strides[X] * job->x_strides[X];
    const int64_t tap_step = job->dilations[X] * job->x_strides[X], channels = job->channels;
    const int64_t left = spot->x * job->strides[X] - job->begins[X] + spot->across.first * job->dilations[X];
    tile sums;
    ivec is_nan[PIXELS][TILE_VECS];
    EACH_SUM(r, v) sums[r][v] = splat(kind == WINDOW_MAXIMUM ? -INFINITY : 0), is_nan[r][v] = (ivec){0};
    for (int64_t deep = spot->deep.first; deep < spot->deep.end; deep++)
        for (int64_t down = spot->down.first; down < spot->down.end; down++) {
            const int64_t y = spot->y * job->strides[Y] - job->begins[Y] + down * job->dilations[Y];
            const float *layer = spot->image + deep * job->dilations[Z] * job->x_strides[3];
            const float *x = layer + y * job->x_strides[Y] + left * job->x_strides[X] + place->column;
            const int64_t first_tap = (deep * job->kernel[Y] + down) * job->kernel[X] + spot->across.first;
            int64_t weight = first_tap * channels + place->column;
            for (int64_t across = spot->across.first; across < spot->across.end;
                 across++, x += tap_step, weight += channels)
                UNROLLED(v, vecs) {
                    vec factor = splat(1);
                    if (kind == WINDOW_WEIGHTED) factor = load_in_row(job->weights + weight, v, vecs, width);
                    UNROLLED(r, rows) {
                        vec seen = load_in_row(x + r * step, v, vecs, width);
                        if (kind != WINDOW_MAXIMUM) sums[r][v] += seen * factor;
                        else if (MAXIMUM_IS_ONE_INSTRUCTION) sums[r][v] = maximum(sums[r][v], seen);
                        else sums[r][v] = at_least(sums[r][v], seen), is_nan[r][v] |= seen != seen;
                    }
                }
        }
    if (kind == WINDOW_MAXIMUM) EACH_SUM(r, v) sums[r][v] = (vec)((ivec)sums[r][v] | is_nan[r][v]);
    if (kind == WINDOW_AVERAGE) {
        const float count = counted_taps(job, X, spot->x) * spot->counted_rows;
        EACH_SUM(r, v) sums[r][v] /= count;
    }
    finish_tile(rows, vecs, sums, &job->epilogue, place);
}

INLINE void window_row(enum window_kind kind, const struct window_arguments *job, const int64_t position[MAX_AXES],
                       int64_t count) {
    const int64_t y = position[1], z = position[2], batch = position[3], end = position[0] + count;
    const int64_t first_row = ((batch * job->positions[Z] + z) * job->positions[Y] + y) * job->positions[X];
    const int64_t reach = (PIXELS - 1) * job->strides[X] + (job->kernel[X] - 1) * job->dilations[X];
    const int64_t layer = z * job->strides[Z] - job->begins[Z];
    struct spot spot = {.image = job->x + batch * job->x_strides[2] + layer * job->x_strides[3],
                        .y = y,
                        .down = taps_within(job, Y, y, 0, job->inputs[Y]),
                        .deep = taps_within(job, Z, z, 0, job->inputs[Z])};
    if (kind == WINDOW_AVERAGE) spot.counted_rows = counted_taps(job, Y, y) * counted_taps(job, Z, z);
    for (int64_t column = 0; column < job->channels; column += TILE_WIDTH) {
        struct place place = {NULL, job->result_stride, first_row + position[0], column,
                              smaller(job->channels - column, TILE_WIDTH)};
        place.out = job->out + place.row * place.stride + column;
        int64_t vecs = parts_of(place.width, LANES), waiting = 0, pixels;
        for (spot.x = position[0]; spot.x < end; spot.x += pixels) {
            int64_t left = spot.x * job->strides[X] - job->begins[X];
            pixels = spot.x + PIXELS <= end && left >= 0 && left + reach < job->inputs[X] ? PIXELS : 1;
            spot.across = taps_within(job, X, spot.x, 0, job->inputs[X]);
            if (pixels == PIXELS) WITH_CONSTANT_VECS(window_tile, PIXELS, vecs, kind, job, &spot, &place);
            else WITH_CONSTANT_VECS(window_tile, 1, vecs, kind, job, &spot, &place);
            pass_tile(&place, pixels, &job->epilogue.expression, &waiting, spot.x + pixels == end);
        }
    }
}

static bool window_block(const void *arguments, const int64_t position[MAX_AXES], int64_t count, int64_t one) {
    (void)one;
    const struct window_arguments *job = arguments;
    if (job->kind == WINDOW_WEIGHTED) window_row(WINDOW_WEIGHTED, job, position, count);
    else if (job->kind == WINDOW_MAXIMUM) window_row(WINDOW_MAXIMUM, job, position, count);
    else window_row(WINDOW_AVERAGE, job, position, count);
    return true;
}

KERNEL(window) {
    const struct window_arguments *job = arguments;
    const bool is_flat = job->positions[Z] == 1 && job->kernel[Z] == 1 && !job->begins[Z];
    if (is_flat && slide_along_rows(job, pool)) return true;
    int64_t sizes[MAX_AXES] = {job->positions[X], job->positions[Y], job->positions[Z], job->batches, 1, 1};
    int64_t cost = whole_vectors(job->channels) * (job->kernel[X] * job->kernel[Y] * job->kernel[Z] / 2 + 1);
    return for_each_block(pool, sizes, BLOCK_POSITIONS, 1, cost, window_block, job);
}
