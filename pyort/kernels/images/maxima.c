/* MaxPool with the places of its maxima, and MaxUnpool, which puts values back at such places. */
#include "ranges.h"
#include "rows.h"
#include "taps.h"

enum { BLOCK_OUTPUTS = 1024 };

/* For a vector of outputs, the maxima so far, and their places in the plane. */
struct maxima {
    vec values;
    ivec places;
};

INLINE void look_along(int64_t stride, const struct locate_maxima_arguments *job, const float *row, int64_t row_place,
                       int64_t output, struct maxima *maxima) {
    const struct window_axis *axis = &job->planes.axes[X];
    int64_t start = output * stride - axis->begin;
    for (int64_t tap = 0; tap < axis->kernel; tap++, start += axis->dilation) {
        const bool is_inside = start >= 0 && start + (LANES - 1) * stride < axis->inputs;
        const vec seen =
            is_inside ? load_stepping(row + start, stride, LANES) : load_within(row, start, stride, axis->inputs);
        const ivec is_greater = ~(seen <= maxima->values) & (maxima->values == maxima->values);
        const ivec wins = lanes_within(start, stride, axis->inputs) & (is_greater | (maxima->places < 0));
        const uvec columns = (uvec)(lane_numbers() * (int32_t)stride + (int32_t)start);
        const uvec places = columns * (uint32_t)job->place_strides[X] + (uint32_t)row_place;
        maxima->values = choose(wins, seen, maxima->values);
        maxima->places = (ivec)choose(wins, (vec)places, (vec)maxima->places);
    }
}

INLINE void locate_in_row(int64_t stride, const struct locate_maxima_arguments *job, const int64_t position[MAX_AXES],
                          int64_t y, int64_t width) {
    const struct planes *planes = &job->planes;
    const struct window_axis *axes = planes->axes;
    const int64_t z = position[2], plane = position[4] * planes->channels + position[3], end = position[0] + width;
    const int64_t first_place = plane * axes[Z].inputs * axes[Y].inputs * axes[X].inputs;
    const int64_t first_result = ((plane * axes[Z].outputs + z) * axes[Y].outputs + y) * axes[X].outputs;
    const float *image = planes->x + position[4] * planes->batch_stride + position[3] * planes->channel_stride;
    const struct taps layers = taps_between(&axes[Z], forward_taps(&axes[Z], z), 0, axes[Z].inputs);
    const struct taps rows = taps_between(&axes[Y], forward_taps(&axes[Y], y), 0, axes[Y].inputs);
    for (int64_t x = position[0]; x < end; x += LANES) {
        struct maxima maxima = {splat(-INFINITY), (ivec){0} - 1};
        for (int64_t i = 0, layer = layers.input; i < layers.count; i++, layer += axes[Z].dilation)
            for (int64_t j = 0, row = rows.input; j < rows.count; j++, row += axes[Y].dilation)
                look_along(stride, job, image + layer * axes[Z].x_stride + row * axes[Y].x_stride,
                           layer * job->place_strides[Z] + row * job->place_strides[Y], x, &maxima);
        const int64_t count = smaller(end - x, LANES);
        store_part(job->out + first_result + x, maxima.values, count);
        int64_t places[LANES], *out = job->out_places + first_result + x;
        for (int lane = 0; lane < LANES; lane++) /* -1 has every bit set, and so stays. */
            places[lane] = (first_place + maxima.places[lane]) | maxima.places[lane] >> 31;
        store_part((float *)out, load(places), smaller(2 * count, LANES));
        if (2 * count > LANES) store_part((float *)out + LANES, load(places + LANES / 2), 2 * count - LANES);
    }
}

static bool locate_in_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct locate_maxima_arguments *job = arguments;
    const int64_t stride = job->planes.axes[X].stride;
    for (int64_t y = position[1]; y < position[1] + rows; y++)
        stride == 2 ? locate_in_row(2, job, position, y, width) : locate_in_row(stride, job, position, y, width);
    return true;
}

KERNEL(locate_maxima) {
    const struct locate_maxima_arguments *job = arguments;
    const struct window_axis *axes = job->planes.axes;
    const int64_t sizes[MAX_AXES] = {axes[X].outputs,      axes[Y].outputs,     axes[Z].outputs,
                                     job->planes.channels, job->planes.batches, 1};
    const int64_t width = smaller(sizes[0], BLOCK_OUTPUTS), cost = 4 + 3 * axes[X].kernel * axes[Y].kernel;
    return for_each_block(pool, sizes, width, BLOCK_OUTPUTS / width, cost, locate_in_block, job);
}

/* Fills each plane while it is in the cache. Fails on a place in another plane. */
static bool unpool_planes(const void *arguments, int64_t first, int64_t end, int thread) {
    (void)thread;
    const struct unpool_arguments *job = arguments;
    const int64_t size = job->result_plane_size, count = job->plane_size;
    for (int64_t plane = first; plane < end; plane++) {
        const int64_t *places = job->places + plane * count;
        const float *x = job->x + plane * count;
        float *out = job->out + plane * size;
        memset(out, 0, (size_t)size * sizeof *out);
        for (int64_t i = 0; i < count; i++) {
            const uint64_t place = (uint64_t)places[i] - (uint64_t)(plane * size);
            if (place >= (uint64_t)size) return false;
            out[place] = x[i];
        }
    }
    return true;
}

KERNEL(unpool) {
    const struct unpool_arguments *job = arguments;
    const int64_t planes = job->planes;
    const double cost = (double)(job->result_plane_size + 4 * job->plane_size);
    if (for_each_range(pool, planes, cost, unpool_planes, job)) return true;
    const struct unpool_arguments whole = {job->x, job->places, job->out, 1, planes * job->plane_size,
                                           planes * job->result_plane_size};
    return unpool_planes(&whole, 0, 1, 0);
}
