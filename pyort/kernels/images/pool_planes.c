/* Pools over planes, with vectors along the rows. The rows under a window are first combined into one padded line, and
 * then the window slides along that, so an output costs the sum of the window's sides and not their product. */
#include "ranges.h"
#include "rows.h"
#include "taps.h"

enum { VECS = 4 };

INLINE vec neutral(bool sums) { return splat(sums ? 0 : -INFINITY); }
INLINE vec combined(bool sums, vec a, vec b) { return sums ? a + b : greater(a, b); }

INLINE void combine_rows(int vecs, bool sums, const float *x, struct walk layers, struct walk rows, int64_t count,
                         float *line) {
    vec results[VECS];
    UNROLLED(v, vecs) results[v] = neutral(sums);
    for (int64_t layer = 0; layer < layers.count; layer++) {
        const float *row = x + layer * layers.x_step;
        for (int64_t left = rows.count; left > 0; left--, row += rows.x_step)
            UNROLLED(v, vecs) results[v] = combined(sums, results[v], load_part(row + v * LANES, count));
    }
    if (count < LANES) results[0] = choose(lane_numbers() < (int32_t)count, results[0], neutral(sums));
    UNROLLED(v, vecs) store(line + v * LANES, results[v]);
}

/* Where the results of a line go, and what sums are divided by. */
struct results {
    float *out;
    const float *counts;
    float rows;
};

/* The `step` is the stride, or 0 if that is more than 2. */
INLINE void slide(int vecs, int step, bool sums, const struct window_axis *axis, const float *line,
                  struct results results, int64_t at, int64_t count) {
    const int64_t stride = step ? step : axis->stride, dilation = axis->dilation, lanes = step ? LANES : count;
    const float *seen = line + at * stride;
    vec pooled[VECS];
    UNROLLED(v, vecs) pooled[v] = load_stepping(seen + v * LANES * stride, stride, lanes);
    for (int64_t left = axis->kernel - 1; left > 0; left--) {
        seen += dilation;
        UNROLLED(v, vecs)
            pooled[v] = combined(sums, pooled[v], load_stepping(seen + v * LANES * stride, stride, lanes));
    }
    UNROLLED(v, vecs) {
        if (sums) pooled[v] /= load(results.counts + at + v * LANES) * results.rows;
        store_part(results.out + at + v * LANES, pooled[v], count);
    }
}

/* Long windows that hardly overlap take vectors along their taps. */
INLINE void pool_each(bool sums, const struct window_axis *axis, const float *line, struct results results,
                      int64_t count) {
    for (int64_t at = 0; at < count; at++, line += axis->stride) {
        vec pooled = neutral(sums);
        for (int64_t tap = 0; tap < axis->kernel; tap += LANES) {
            const vec seen = load_padded(line + tap, smaller(axis->kernel - tap, LANES), neutral(sums)[0]);
            pooled = combined(sums, pooled, seen);
        }
        if (!sums)
            UNROLLED(round, __builtin_ctz(LANES))
                pooled = greater(pooled, shuffled(pooled, pooled, lane_numbers() ^ (1 << round)));
        results.out[at] = sums ? total_of(pooled) / (results.counts[at] * results.rows) : pooled[0];
    }
}

INLINE void slide_along(int step, bool sums, const struct window_axis *axis, const float *line, struct results results,
                        int64_t count) {
    int64_t at = 0;
    for (; step && at + VECS * LANES <= count; at += VECS * LANES)
        slide(VECS, step, sums, axis, line, results, at, LANES);
    for (; step && at + 2 * LANES <= count; at += 2 * LANES) slide(2, step, sums, axis, line, results, at, LANES);
    for (; at < count; at += LANES) slide(1, step, sums, axis, line, results, at, smaller(count - at, LANES));
}

INLINE float counted_taps(const struct pool_planes_arguments *job, int index, int64_t output) {
    const struct window_axis *axis = &job->planes.axes[index];
    const struct taps all = forward_taps(axis, output);
    return (float)larger(taps_between(axis, all, job->counted_from[index], job->counted_to[index]).count, 1);
}

/* Only outputs near the ends of a row can have fewer taps than the others. */
static void count_along(const struct pool_planes_arguments *job, int64_t first, int64_t count, float *counts) {
    const float all = job->counted_from[X] < job->counted_to[X] ? (float)job->planes.axes[X].kernel : 1;
    for (int64_t i = 0; i < count; i += LANES) store(counts + i, splat(all));
    int64_t left = 0;
    while (left < count && (counts[left] = counted_taps(job, X, first + left)) != all) left++;
    while (--count > left && (counts[count] = counted_taps(job, X, first + count)) != all) {}
}

/* Pools one block of the rows from `row` up to `end`, which are numbered through all the planes. */
INLINE void pool_block(bool sums, const struct pool_planes_arguments *job, int64_t first, int64_t row, int64_t end,
                       float *line) {
    const struct planes *planes = &job->planes;
    const struct window_axis across = planes->axes[X], down = planes->axes[Y], *deep = &planes->axes[Z];
    const int64_t count = smaller(across.outputs - first, job->block), left = first * across.stride - across.begin;
    const int64_t span = (count - 1) * across.stride + (across.kernel - 1) * across.dilation + 1;
    const int64_t from = larger(left, 0), width = smaller(left + span, across.inputs) - from;
    float *counts = line + job->line_size;
    for (int64_t i = 0; i < job->line_size; i += LANES) store(line + i, neutral(sums));
    if (sums) count_along(job, first, count, counts);
    struct results results = {job->out + row * across.outputs + first, counts, 1};
    int64_t y = row % down.outputs, z = row / down.outputs % deep->outputs, plane = row / down.outputs / deep->outputs;
    int64_t channel = plane % planes->channels, batch = plane / planes->channels;
    while (row < end) {
        const struct walk layers = walk_of(deep, z, false);
        const float *image = planes->x + batch * planes->batch_stride + channel * planes->channel_stride;
        const float counted_layers = sums ? counted_taps(job, Z, z) : 1;
        for (; y < down.outputs && row < end; y++, row++, results.out += across.outputs) {
            const struct walk rows = walk_of(&down, y, false);
            const float *x = image + layers.x_offset + rows.x_offset + from;
            float *inside = line + (from - left);
            int64_t at = 0;
            for (; at + VECS * LANES <= width; at += VECS * LANES)
                combine_rows(VECS, sums, x + at, layers, rows, LANES, inside + at);
            for (; at + 2 * LANES <= width; at += 2 * LANES)
                combine_rows(2, sums, x + at, layers, rows, LANES, inside + at);
            for (; at < width; at += LANES)
                combine_rows(1, sums, x + at, layers, rows, smaller(width - at, LANES), inside + at);
            if (sums) results.rows = counted_layers * counted_taps(job, Y, y);
            if (across.stride == 1) slide_along(1, sums, &across, line, results, count);
            else if (across.stride == 2) slide_along(2, sums, &across, line, results, count);
            else if (across.kernel >= LANES && across.dilation == 1) pool_each(sums, &across, line, results, count);
            else slide_along(0, sums, &across, line, results, count);
        }
        y = 0;
        if (++z < deep->outputs) continue;
        z = 0;
        if (++channel == planes->channels) channel = 0, batch++;
    }
}

INLINE int64_t rows_in(const struct planes *planes) {
    return planes->batches * planes->channels * planes->axes[Z].outputs * planes->axes[Y].outputs;
}

/* The items are all the rows of the first block, then those of the second, and so on. */
static bool pool_items(const void *arguments, int64_t first, int64_t end, int thread) {
    const struct pool_planes_arguments *job = arguments;
    const int64_t rows = rows_in(&job->planes);
    float *line = job->scratch + thread * (job->line_size + job->block + 2 * LANES);
    for (int64_t block = first / rows; block * rows < end; block++) {
        const int64_t row = larger(first - block * rows, 0), stop = smaller(end - block * rows, rows);
        if (job->sums) pool_block(true, job, block * job->block, row, stop, line);
        else pool_block(false, job, block * job->block, row, stop, line);
    }
    return true;
}

KERNEL(pool_planes) {
    const struct pool_planes_arguments *job = arguments;
    const struct window_axis *axes = job->planes.axes;
    const double cost = (double)job->line_size * (double)axes[Y].kernel * (double)axes[Z].kernel / 2 +
                        (double)job->block * (double)axes[X].kernel / 2 + 64;
    return for_each_range(pool, rows_in(&job->planes) * parts_of(axes[X].outputs, job->block), cost, pool_items, job);
}
