/* Pools the regions of an image. Each side of a box is cut into bins, and each bin gets a list of weighted pixels. An
 * output combines the products of two such lists. Coordinates round as in the operators' numpy definitions. */
#include "../arguments/sampling.h"
#include "../simd/tile.h"
#include "ranges.h"
#include "rows.h"

enum { X, Y, CHANNEL_VECS = 4, PLANES_AT_ONCE = 4 };

struct tap {
    int64_t offset;
    float weight;
};

/* One side of a box. Bin b has the taps from starts[b] up to starts[b + 1]. */
struct side {
    const struct region_axis *axis;
    int64_t *starts, count;
    struct tap *taps;
};

/* Neighbouring samples share pixels, so a tap joins one of the bin's last two if it can. Fails if there is no room. */
INLINE bool add_tap(struct side *side, int64_t bin, int64_t index, float weight, bool sums) {
    const int64_t offset = index * side->axis->x_stride;
    for (int64_t old = side->count - 1; old >= larger(side->count - 2, side->starts[bin]); old--)
        if (side->taps[old].offset == offset && (sums || side->taps[old].weight == weight)) {
            if (sums) side->taps[old].weight += weight;
            return true;
        }
    if (side->count == side->axis->most_taps) return false;
    side->taps[side->count++] = (struct tap){offset, weight};
    return true;
}

static bool list_samples(const struct pool_regions_arguments *job, struct side *side, float start, float end) {
    const int64_t bins = side->axis->bins, last = side->axis->size - 1;
    const float shift = job->is_shifted ? 0.5f : 0, scale = (float)job->scale;
    start = times(start, scale) - shift, end = times(end, scale) - shift;
    const float step = (job->is_shifted || end - start > 1 ? end - start : 1) / (float)bins;
    const float samples = job->sampling_ratio ? (float)job->sampling_ratio : ceilf(step);
    if (!isfinite(start) || !isfinite(end) || !isfinite(step)) return false;
    if (samples * (float)bins > MAX_REGION_SAMPLES) return false;
    const bool sums = job->kind == REGION_AVERAGE;
    const float share = sums ? 1 / samples : 1;
    for (int64_t bin = 0; bin < bins; side->starts[++bin] = side->count)
        for (float sample = 0.5f; sample < samples; sample++) {
            const float place = start + times((float)bin, step) + sample * step / samples;
            const float weight = place >= -1 && place <= (float)(last + 1) ? share : 0;
            const float inside = !(place > 0) ? 0 : place < (float)last ? place : (float)last;
            const int64_t index = smaller((int64_t)inside, last);
            const float past = inside - (float)index;
            if (!add_tap(side, bin, index, (1 - past) * weight, sums)) return false;
            if (!add_tap(side, bin, smaller(index + 1, last), past * weight, sums)) return false;
        }
    return true;
}

INLINE int64_t clipped(double index, int64_t size) {
    return !(index > 0) ? 0 : index < (double)size ? (int64_t)index : size;
}

static bool list_pixels(const struct pool_regions_arguments *job, struct side *side, float start, float end) {
    const int64_t bins = side->axis->bins, size = side->axis->size;
    const double first = round(start * (float)job->scale), last = round(end * (float)job->scale);
    if (!isfinite(first) || !isfinite(last)) return false;
    const float step = (float)(last > first ? last - first + 1 : 1) / (float)bins;
    for (int64_t bin = 0; bin < bins; side->starts[++bin] = side->count) {
        const int64_t stop = clipped(ceilf((float)(bin + 1) * step) + first, size);
        for (int64_t index = clipped(floorf((float)bin * step) + first, size); index < stop; index++)
            if (!add_tap(side, bin, index, 1, false)) return false;
    }
    return true;
}

static bool list_crop(const struct pool_regions_arguments *job, struct side *side, float start, float end) {
    const int64_t bins = side->axis->bins, last = side->axis->size - 1;
    const float length = (float)last, step = (end - start) * length / (float)larger(bins - 1, 1);
    for (int64_t bin = 0; bin < bins; side->starts[++bin] = side->count) {
        float place = bins == 1        ? (start + end) * length / 2
                      : bin < bins - 1 ? times(start, length) + times((float)bin, step)
                                       : times(end, length);
        if (!(place >= 0 && place <= length)) continue;
        if (job->kind == REGION_NEAREST_CROP) place = floorf(place + 0.5f);
        const int64_t index = smaller((int64_t)place, last);
        const float past = place - (float)index;
        add_tap(side, bin, index, 1 - past, true);
        if (past != 0) add_tap(side, bin, smaller(index + 1, last), past, true);
    }
    return true;
}

static bool list_taps(const struct pool_regions_arguments *job, struct side *side, const float *box) {
    const float start = box[side->axis->coordinate], end = box[side->axis->coordinate + 2];
    side->starts[0] = side->count = 0;
    if (job->kind == REGION_MAXIMUM) return list_pixels(job, side, start, end);
    return job->kind < REGION_MAXIMUM ? list_samples(job, side, start, end) : list_crop(job, side, start, end);
}

/* The taps of one output. */
struct bin {
    const struct tap *rows, *rows_end, *columns, *columns_end;
};

/* Gives `width` channels. With `planes`, they lie at those offsets, and otherwise they are contiguous. */
INLINE void pool_channels(int vecs, bool sums, struct bin bin, const float *image, const int64_t *planes, int64_t width,
                          float fill, vec results[]) {
    const bool is_empty = bin.rows == bin.rows_end || bin.columns == bin.columns_end;
    UNROLLED(v, vecs) results[v] = splat(is_empty ? fill : sums ? -0.0f : -INFINITY);
    for (const struct tap *row = bin.rows; row < bin.rows_end; row++)
        for (const struct tap *column = bin.columns; column < bin.columns_end; column++) {
            const float *pixel = image + row->offset + column->offset;
            const vec weight = splat(row->weight) * splat(column->weight);
            UNROLLED(v, vecs) {
                const vec seen = planes ? (vec){pixel[0], pixel[planes[1]], pixel[planes[2]], pixel[planes[3]]}
                                        : load_in_row(pixel, v, vecs, width);
                results[v] = sums ? results[v] + seen * weight : greater(results[v], seen * weight);
            }
        }
}

INLINE void pool_row(bool sums, const struct pool_regions_arguments *job, const struct side sides[2],
                     const float *image, int64_t region, int64_t y) {
    const int64_t width = job->axes[X].bins, area = width * job->axes[Y].bins, channels = job->channels;
    const int64_t *starts = sides[X].starts;
    const float fill = (float)job->fill;
    struct bin bin = {.rows = sides[Y].taps + sides[Y].starts[y], .rows_end = sides[Y].taps + sides[Y].starts[y + 1]};
    vec results[CHANNEL_VECS];
    for (int64_t channel = 0; job->is_planar && channel < channels; channel += PLANES_AT_ONCE) {
        const int64_t count = smaller(channels - channel, PLANES_AT_ONCE);
        float *out = job->out + (region * channels + channel) * area + y * width;
        int64_t planes[PLANES_AT_ONCE];
        UNROLLED(plane, PLANES_AT_ONCE) planes[plane] = smaller(plane, count - 1) * job->channel_stride;
        for (int64_t x = 0; x < width; x++) {
            bin.columns = sides[X].taps + starts[x], bin.columns_end = sides[X].taps + starts[x + 1];
            pool_channels(1, sums, bin, image + channel * job->channel_stride, planes, count, fill, results);
            UNROLLED(plane, PLANES_AT_ONCE) if (plane < count) out[plane * area + x] = results[0][plane];
        }
    }
    for (int64_t x = 0; !job->is_planar && x < width; x++) {
        float *out = job->out + (region * area + y * width + x) * channels;
        bin.columns = sides[X].taps + starts[x], bin.columns_end = sides[X].taps + starts[x + 1];
        int64_t channel = 0;
        for (; channel + CHANNEL_VECS * LANES <= channels; channel += CHANNEL_VECS * LANES) {
            pool_channels(CHANNEL_VECS, sums, bin, image + channel, NULL, CHANNEL_VECS * LANES, fill, results);
            UNROLLED(v, CHANNEL_VECS) store(out + channel + v * LANES, results[v]);
        }
        for (; channel < channels; channel += LANES) {
            const int64_t count = smaller(channels - channel, LANES);
            pool_channels(1, sums, bin, image + channel, NULL, count, fill, results);
            store_part(out + channel, results[0], count);
        }
    }
}

INLINE double image_of(const struct pool_regions_arguments *job, int64_t region) {
    const int64_t at = region * job->image_stride;
    if (job->image_element == ELEMENT_FLOAT32) return ((const float *)job->images)[at];
    if (job->image_element == ELEMENT_INT32) return ((const int32_t *)job->images)[at];
    return (double)((const int64_t *)job->images)[at];
}

/* Computes rows of bins, which are numbered through all the regions. */
static bool pool_rows(const void *arguments, int64_t first, int64_t end, int thread) {
    const struct pool_regions_arguments *job = arguments;
    const struct region_axis *axes = job->axes;
    const int64_t height = axes[Y].bins, words[2] = {axes[X].bins + 1 + 2 * axes[X].most_taps,
                                                     height + 1 + 2 * axes[Y].most_taps};
    int64_t *scratch = job->scratch + thread * (words[X] + words[Y]);
    struct side sides[2];
    for (int axis = X; axis <= Y; scratch += words[axis++])
        sides[axis] = (struct side){&axes[axis], scratch, 0, (struct tap *)(scratch + axes[axis].bins + 1)};
    for (int64_t region = first / height; region * height < end; region++) {
        const float *box = job->boxes + region * job->box_stride;
        const double index = image_of(job, region);
        if (!(index >= 0 && index < (double)job->batches)) return false;
        if (!list_taps(job, &sides[X], box) || !list_taps(job, &sides[Y], box)) return false;
        const float *image = job->x + (int64_t)index * job->batch_stride;
        for (int64_t y = larger(first - region * height, 0); y < smaller(end - region * height, height); y++)
            if (job->kind == REGION_LARGEST_CORNER || job->kind == REGION_MAXIMUM)
                pool_row(false, job, sides, image, region, y);
            else pool_row(true, job, sides, image, region, y);
    }
    return true;
}

KERNEL(pool_regions) {
    const struct pool_regions_arguments *job = arguments;
    const double cost = (double)job->axes[X].bins * (double)(4 * job->channels + 64);
    return for_each_range(pool, job->regions * job->axes[Y].bins, cost, pool_rows, job);
}
