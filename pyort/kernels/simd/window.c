/* Depthwise convolution and pooling. A tile is a few neighbouring positions times a few vectors of channels. */
#include "window.h"

#include "../images/rows.h"

enum { PIXELS = 4, BLOCK_POSITIONS = 64 };

static float counted_taps(const struct window_arguments *job, int axis, int64_t position) {
    struct taps taps = taps_within(job, axis, position, job->counted_from[axis], job->counted_to[axis]);
    return (float)larger(taps.end - taps.first, 1);
}

/* The taps that a tile's first position has within the image. */
struct spot {
    const float *x;
    int64_t first_tap, across, down, deep;
    float count;
};

INLINE void window_tile(int rows, int vecs, enum window_kind kind, const struct window_arguments *job,
                        const struct spot *spot, const struct place *place) {
    const int64_t width = place->width, step = job->strides[X] * job->x_strides[X];
    const int64_t tap_step = job->dilations[X] * job->x_strides[X], channels = job->channels;
    tile sums;
    EACH_SUM(r, v) sums[r][v] = splat(kind == WINDOW_MAXIMUM ? -INFINITY : 0);
    for (int64_t deep = 0; deep < spot->deep; deep++) {
        const float *line = spot->x + deep * job->dilations[Z] * job->x_strides[3] + place->column;
        int64_t first_tap = spot->first_tap + deep * job->kernel[Y] * job->kernel[X];
        for (int64_t down = spot->down; down > 0; down--) {
            const float *x = line;
            int64_t weight = first_tap * channels + place->column;
            for (int64_t across = spot->across; across > 0; across--, x += tap_step, weight += channels)
                UNROLLED(v, vecs) {
                    vec factor = splat(1);
                    if (kind == WINDOW_WEIGHTED) factor = load_in_row(job->weights + weight, v, vecs, width);
                    UNROLLED(r, rows) {
                        const vec seen = load_in_row(x + r * step, v, vecs, width);
                        sums[r][v] = kind == WINDOW_MAXIMUM ? greater(sums[r][v], seen) : sums[r][v] + seen * factor;
                    }
                }
            line += job->dilations[Y] * job->x_strides[Y], first_tap += job->kernel[X];
        }
    }
    if (kind == WINDOW_AVERAGE) EACH_SUM(r, v) sums[r][v] /= spot->count;
    finish_tile(rows, vecs, sums, &job->epilogue, place);
}

INLINE void window_pixels(int pixels, enum window_kind kind, const struct window_arguments *job,
                          const struct spot *spot, int64_t row) {
    struct place place = {job->out + row * job->result_stride, job->result_stride, row, 0, TILE_WIDTH};
    for (; place.column + TILE_WIDTH <= job->channels; place.column += TILE_WIDTH, place.out += TILE_WIDTH)
        window_tile(pixels, TILE_VECS, kind, job, spot, &place);
    place.width = job->channels - place.column;
    if (place.width) WITH_CONSTANT_VECS(window_tile, pixels, parts_of(place.width, LANES), kind, job, spot, &place);
}

/* The input that the first of a position's `taps` reads. */
INLINE int64_t first_input(const struct window_arguments *job, int axis, int64_t position, struct taps taps) {
    return position * job->strides[axis] - job->begins[axis] + taps.first * job->dilations[axis];
}

INLINE void window_row(enum window_kind kind, const struct window_arguments *job, const int64_t position[MAX_AXES],
                       int64_t count) {
    const int64_t y = position[1], z = position[2], batch = position[3], end = position[0] + count;
    const int64_t first_row = ((batch * job->positions[Z] + z) * job->positions[Y] + y) * job->positions[X];
    const int64_t reach = (PIXELS - 1) * job->strides[X] + (job->kernel[X] - 1) * job->dilations[X];
    const struct taps down = taps_within(job, Y, y, 0, job->inputs[Y]);
    const struct taps deep = taps_within(job, Z, z, 0, job->inputs[Z]);
    const float *line = job->x + batch * job->x_strides[2] + first_input(job, Z, z, deep) * job->x_strides[3] +
                        first_input(job, Y, y, down) * job->x_strides[Y];
    const float counted_rows = kind == WINDOW_AVERAGE ? counted_taps(job, Y, y) * counted_taps(job, Z, z) : 1;
    struct spot spot = {.down = down.end - down.first, .deep = deep.end - deep.first};
    for (int64_t x = position[0], finished = x; x < end;) {
        const struct taps across = taps_within(job, X, x, 0, job->inputs[X]);
        const int64_t left = first_input(job, X, x, across);
        spot.x = line + left * job->x_strides[X], spot.across = across.end - across.first;
        spot.first_tap = (deep.first * job->kernel[Y] + down.first) * job->kernel[X] + across.first;
        if (kind == WINDOW_AVERAGE) spot.count = counted_taps(job, X, x) * counted_rows;
        if (x + PIXELS <= end && !across.first && left + reach < job->inputs[X])
            window_pixels(PIXELS, kind, job, &spot, first_row + x), x += PIXELS;
        else window_pixels(1, kind, job, &spot, first_row + x), x++;
        const struct expression *expression = &job->epilogue.expression;
        if (expression->instruction_count && (x == end || (x - finished) * job->channels >= BLOCK_FLOATS)) {
            const int64_t row = first_row + finished;
            finish_by_expression(expression, row, 0, job->out + row * job->result_stride, job->result_stride,
                                 job->channels, x - finished);
            finished = x;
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
    if (slides_along_rows(job)) return slide_along_rows(job, pool);
    int64_t sizes[MAX_AXES] = {job->positions[X], job->positions[Y], job->positions[Z], job->batches, 1, 1};
    int64_t cost = whole_vectors(job->channels) * (job->kernel[X] * job->kernel[Y] * job->kernel[Z] / 2 + 1);
    return for_each_block(pool, sizes, BLOCK_POSITIONS, 1, cost, window_block, job);
}
