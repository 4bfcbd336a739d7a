/* Convolutions of few filters, with vectors along the rows. In a transposed one, outputs that lie a stride apart see the
 * same taps at neighbouring inputs, so each such phase of a row is a convolution too. Padding is skipped. */
#include "rows.h"
#include "taps.h"

enum { VECS = 4, MOST_FILTERS = 3, BLOCK_OUTPUTS = 1024 };

/* A run of outputs in one row. The first reads the taps `across`, and each next one the inputs a `step` further on. */
struct run {
    const float *x, *weights, *bias;
    float *out;
    int64_t count, result_step, plane_size;
    struct taps across;
    struct walk rows, layers;
};

/* Unless it `is_inside`, the tile is one vector, of which some inputs may lie beside the row. */
INLINE void filter_tile(int filters, int vecs, int step, bool is_inside, const struct filter_planes_arguments *job,
                        const struct run *run, int64_t first) {
    const struct window_axis *axis = &job->planes.axes[X];
    const int64_t input_step = axis->input_step, row_step = axis->tap_step * axis->tap_stride;
    const int64_t weight_step = axis->tap_step * axis->weight_stride, filter_stride = job->weight_filter_stride;
    vec sums[MOST_FILTERS][VECS];
    UNROLLED(f, filters) UNROLLED(v, vecs) sums[f][v] = splat(0);
    for (int64_t channel = 0; channel < job->planes.channels; channel++)
        for (int64_t z = 0; z < run->layers.count; z++) {
            const float *top = run->x + channel * job->planes.channel_stride + z * run->layers.x_step;
            const float *top_weights = run->weights + channel * job->weight_channel_stride + z * run->layers.weight_step;
            for (int64_t y = run->rows.count; y > 0; y--, top += run->rows.x_step, top_weights += run->rows.weight_step) {
                const float *row = top;
                const unaligned_float *weights = top_weights;
                int64_t start = run->across.input + first * step;
                for (int64_t left = run->across.count; left > 0; left--) {
                    vec factors[MOST_FILTERS];
                    UNROLLED(f, filters) {
                        factors[f] = splat(weights[f * filter_stride]);
                        if (!is_inside) factors[f] = (vec)((ivec)factors[f] & lanes_within(start, step, axis->inputs));
                    }
                    UNROLLED(v, vecs) {
                        const vec seen = is_inside ? load_stepping(row + start + v * LANES * step, step, LANES)
                                                   : load_within(row, start, step, axis->inputs);
                        UNROLLED(f, filters) sums[f][v] += seen * factors[f];
                    }
                    start += input_step, row += row_step, weights += weight_step;
                }
            }
        }
    const int64_t count = is_inside ? LANES : smaller(run->count - first, LANES);
    UNROLLED(f, filters) UNROLLED(v, vecs) {
        const vec sum = run->bias ? sums[f][v] + run->bias[f] : sums[f][v];
        float *out = run->out + f * run->plane_size + (first + v * LANES) * run->result_step;
        store_stepping(out, step == 1 ? run->result_step : 1, sum, count);
    }
}

/* Only the outputs from `from` up to `to` have all their inputs. Tiles of those overlap rather than end early. */
INLINE void filter_run(int filters, int step, const struct filter_planes_arguments *job, const struct run *run) {
    const struct window_axis *axis = &job->planes.axes[X];
    const int64_t last_input = run->across.input + (run->across.count - 1) * axis->input_step;
    const int64_t from = steps_over(-smaller(run->across.input, last_input), step);
    const int64_t to = smaller(steps_over(axis->inputs - larger(run->across.input, last_input), step), run->count);
    for (int64_t next = 0; next < run->count;) {
        const int64_t wide = smaller(next, to - VECS * LANES), narrow = smaller(next, to - LANES);
        const bool is_rest_inside = to == run->count && next < to;
        if (wide >= from && (to - next >= 2 * LANES))
            filter_tile(filters, VECS, step, true, job, run, wide), next = wide + VECS * LANES;
        else if (narrow >= from && (narrow == next || is_rest_inside))
            filter_tile(filters, 1, step, true, job, run, narrow), next = narrow + LANES;
        else filter_tile(filters, 1, step, false, job, run, next), next += LANES;
    }
}

static void filter_by_all(const struct filter_planes_arguments *job, struct run run) {
    const bool is_strided = !job->is_transposed && job->planes.axes[X].stride == 2;
    for (int64_t left = job->filters, filters; left > 0; left -= filters) {
        filters = left == MOST_FILTERS + 1 ? 2 : smaller(left, MOST_FILTERS);
#define FILTER(filters) (is_strided ? filter_run(filters, 2, job, &run) : filter_run(filters, 1, job, &run))
        filters == 1 ? FILTER(1) : filters == 2 ? FILTER(2) : FILTER(MOST_FILTERS);
        run.weights += filters * job->weight_filter_stride, run.out += filters * run.plane_size;
        if (run.bias) run.bias += filters;
    }
}

static bool filter_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct filter_planes_arguments *job = arguments;
    const struct planes *planes = &job->planes;
    const struct window_axis *axes = planes->axes;
    const int64_t group = position[3], batch = position[4], phases = job->is_transposed ? axes[X].stride : 1;
    struct run run = {.bias = job->bias ? job->bias + group * job->filters : NULL,
                      .result_step = phases,
                      .plane_size = axes[Z].outputs * axes[Y].outputs * axes[X].outputs,
                      .layers = walk_of(&axes[Z], position[2], job->is_transposed)};
    const float *image = planes->x + batch * planes->batch_stride + group * planes->channels * planes->channel_stride;
    const float *weights = job->weights + group * job->weight_group_stride + run.layers.weight_offset;
    float *out = job->out + (batch * job->groups + group) * job->filters * run.plane_size + position[0];
    for (int64_t y = position[1]; y < position[1] + rows; y++) {
        run.rows = walk_of(&axes[Y], y, job->is_transposed);
        for (int64_t phase = 0; phase < smaller(phases, width); phase++) {
            const int64_t first = position[0] + phase;
            run.across = job->is_transposed ? transposed_taps(&axes[X], first) : forward_taps(&axes[X], first);
            run.x = image + run.layers.x_offset + run.rows.x_offset + run.across.tap * axes[X].tap_stride;
            run.weights = weights + run.rows.weight_offset + run.across.tap * axes[X].weight_stride;
            run.out = out + (position[2] * axes[Y].outputs + y) * axes[X].outputs + phase;
            run.count = steps_over(width - phase, phases);
            filter_by_all(job, run);
        }
    }
    return true;
}

KERNEL(filter_planes) {
    const struct filter_planes_arguments *job = arguments;
    const struct window_axis *axes = job->planes.axes;
    const int64_t sizes[MAX_AXES] = {axes[X].outputs, axes[Y].outputs, axes[Z].outputs, job->groups, job->planes.batches, 1};
    const int64_t phases = job->is_transposed ? axes[X].stride : 1;
    const int64_t width = even_part(sizes[0], larger(BLOCK_OUTPUTS, 2 * VECS * LANES * phases));
    int64_t taps = job->planes.channels;
    for (int axis = 0; axis < WINDOW_AXES; axis++) taps *= parts_of(axes[axis].kernel, axes[axis].tap_step);
    const int64_t cost = job->filters * (taps / 2 + 1 + 3 * (phases > 1));
    return for_each_block(pool, sizes, width, parts_of(BLOCK_OUTPUTS, width), cost, filter_block, job);
}
