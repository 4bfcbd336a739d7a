/* Convolutions of few filters, with vectors along the rows. Padding is skipped. In a transposed one, outputs that lie a
 * stride apart see the same taps at neighbouring inputs, so each such phase of a row is a convolution too. */
#include "rows.h"
#include "taps.h"

enum { VECS = 4, MOST_FILTERS = 3, BLOCK_OUTPUTS = 2048, MOST_ROWS = 32 };

/* A run of outputs in one row. The first reads the taps `across`, and each next one the inputs a `step` further on. */
struct run {
    const float *x, *weights, *bias;
    float *out;
    int64_t count, result_step, plane_size;
    struct taps across;
    struct walk rows, layers;
};

/* Adds the taps along one row of the input. Unless the tile `is_inside`, some inputs may lie beside the row. */
INLINE void add_row(int filters, int vecs, int step, bool is_inside, const struct filter_planes_arguments *job,
                    const float *row, const unaligned_float *weights, struct taps taps, vec sums[][VECS]) {
    const struct window_axis *axis = &job->planes.axes[X];
    for (int64_t left = taps.count, start = taps.input; left > 0; left--, start += axis->input_step) {
        const uvec places = (uvec)(lane_numbers() * step) + (uint32_t)start;
        UNROLLED(v, vecs) {
            const int64_t at = start + v * LANES * step;
            const ivec is_there = places + (uint32_t)(v * LANES * step) < (uint32_t)axis->inputs;
            const ivec mask = is_inside ? (ivec){0} - 1 : is_there;
            const vec seen = is_inside   ? load_stepping(row + at, step, LANES)
                             : step == 1 ? load_masked(row + at, mask)
                                         : load_within(row, at, step, axis->inputs);
            UNROLLED(f, filters) sums[f][v] += seen * (vec)((ivec)splat(weights[f * job->weight_filter_stride]) & mask);
        }
        row += axis->tap_step * axis->tap_stride, weights += axis->tap_step * axis->weight_stride;
    }
}

INLINE void filter_tile(int filters, int vecs, int step, bool is_inside, const struct filter_planes_arguments *job,
                        const struct run *run, int64_t first) {
    const struct taps across = {0, run->across.input + first * step, run->across.count};
    const struct walk layers = run->layers, rows = run->rows;
    vec sums[MOST_FILTERS][VECS];
    UNROLLED(f, filters) UNROLLED(v, vecs) sums[f][v] = splat(0);
    for (int64_t channel = 0; channel < job->planes.channels; channel++)
        for (int64_t z = 0; z < layers.count; z++) {
            const float *row = run->x + channel * job->planes.channel_stride + z * layers.x_step;
            const float *weights = run->weights + channel * job->weight_channel_stride + z * layers.weight_step;
            for (int64_t left = rows.count; left > 0; left--, row += rows.x_step, weights += rows.weight_step)
                add_row(filters, vecs, step, is_inside, job, row, weights, across, sums);
        }
    UNROLLED(f, filters) UNROLLED(v, vecs) {
        const int64_t count = is_inside ? LANES : smaller(run->count - first - v * LANES, LANES);
        const vec sum = run->bias ? sums[f][v] + run->bias[f] : sums[f][v];
        float *out = run->out + f * run->plane_size + (first + v * LANES) * run->result_step;
        if (count > 0) store_stepping(out, step == 1 ? run->result_step : 1, sum, count);
    }
}

/* Only the outputs from `from` up to `to` have all their inputs. */
INLINE void filter_run(int filters, int step, const struct filter_planes_arguments *job, const struct run *run) {
    const struct window_axis *axis = &job->planes.axes[X];
    const int64_t last_input = run->across.input + (run->across.count - 1) * axis->input_step;
    const int64_t from = steps_over(-smaller(run->across.input, last_input), step);
    const int64_t to = smaller(steps_over(axis->inputs - larger(run->across.input, last_input), step), run->count);
    for (int64_t first = 0; first < run->count; first += VECS * LANES)
        if (first >= from && first + VECS * LANES <= to) filter_tile(filters, VECS, step, true, job, run, first);
        else if (run->count - first > VECS / 2 * LANES) filter_tile(filters, VECS, step, false, job, run, first);
        else filter_tile(filters, VECS / 2, step, false, job, run, first);
}

static void filter_by_all(const struct filter_planes_arguments *job, struct run *run) {
    const bool is_strided = !job->is_transposed && job->planes.axes[X].stride == 2;
    for (int64_t left = job->filters, filters; left > 0; left -= filters) {
        filters = left == MOST_FILTERS + 1 ? 2 : smaller(left, MOST_FILTERS);
#define FILTER(filters) (is_strided ? filter_run(filters, 2, job, run) : filter_run(filters, 1, job, run))
        filters == 1 ? FILTER(1) : filters == 2 ? FILTER(2) : FILTER(MOST_FILTERS);
        run->weights += filters * job->weight_filter_stride, run->out += filters * run->plane_size;
        if (run->bias) run->bias += filters;
    }
}

static bool filter_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct filter_planes_arguments *job = arguments;
    const struct planes *planes = &job->planes;
    const struct window_axis *axes = planes->axes;
    const int64_t group = position[3], batch = position[4], phases = job->is_transposed ? axes[X].stride : 1;
    struct run run = {.result_step = phases,
                      .plane_size = axes[Z].outputs * axes[Y].outputs * axes[X].outputs,
                      .layers = walk_of(&axes[Z], position[2], job->is_transposed)};
    const float *image = planes->x + batch * planes->batch_stride + group * planes->channels * planes->channel_stride;
    const float *weights = job->weights + group * job->weight_group_stride + run.layers.weight_offset;
    float *out = job->out + (batch * job->groups + group) * job->filters * run.plane_size + position[0];
    out += (position[2] * axes[Y].outputs + position[1]) * axes[X].outputs;
    struct walk down[MOST_ROWS];
    for (int64_t y = 0; y < rows; y++) down[y] = walk_of(&axes[Y], position[1] + y, job->is_transposed);
    for (int64_t phase = 0; phase < smaller(phases, width); phase++) {
        const int64_t first = position[0] + phase;
        run.across = job->is_transposed ? transposed_taps(&axes[X], first) : forward_taps(&axes[X], first);
        run.count = steps_over(width - phase, phases);
        for (int64_t y = 0; y < rows; y++) {
            run.rows = down[y];
            run.x = image + run.layers.x_offset + down[y].x_offset + run.across.tap * axes[X].tap_stride;
            run.weights = weights + down[y].weight_offset + run.across.tap * axes[X].weight_stride;
            run.bias = job->bias ? job->bias + group * job->filters : NULL;
            run.out = out + y * axes[X].outputs + phase;
            filter_by_all(job, &run);
        }
    }
    return true;
}

KERNEL(filter_planes) {
    const struct filter_planes_arguments *job = arguments;
    const struct window_axis *axes = job->planes.axes;
    const int64_t sizes[MAX_AXES] = {axes[X].outputs, axes[Y].outputs, axes[Z].outputs,
                                     job->groups,     job->planes.batches, 1};
    const int64_t phases = job->is_transposed ? axes[X].stride : 1;
    const int64_t width = even_part(sizes[0], larger(BLOCK_OUTPUTS, 2 * VECS * LANES * phases));
    int64_t taps = job->planes.channels;
    for (int axis = 0; axis < WINDOW_AXES; axis++) taps *= parts_of(axes[axis].kernel, axes[axis].tap_step);
    const int64_t cost = job->filters * (taps / 2 + 1 + 3 * (phases > 1));
    const int64_t rows = even_part(sizes[1], smaller(parts_of(BLOCK_OUTPUTS, width), MOST_ROWS));
    return for_each_block(pool, sizes, width, rows, cost, filter_block, job);
}
