/* Reads an image at the points of a grid. The pixels and weights of a vector of points are worked out together. Then
 * each point mixes whole vectors of channels, or in a planar image each channel gathers the vector of points. */
#include "../arguments/sampling.h"
#include "../simd/tile.h"
#include "rows.h"

enum { POINTS, REPEATS };
enum { MOST_TAPS = 4, MOST_CORNERS = MOST_TAPS * MOST_TAPS * MOST_TAPS, CHANNEL_VECS = 4 };
enum { BLOCK_POINTS = 4 * LANES, BLOCK_REPEATS = 16 };

static const float CUBIC_COEFFICIENT = -0.75f, FAR_OUTSIDE = 0x1p40f, LARGEST_INDEX = 0x1p29f;
static const float ZEROS[CHANNEL_VECS * LANES];

/* One of the pixels that each of a vector of points reads. One that lies outside has the offset 0. */
struct corner {
    ivec offsets, is_inside;
    vec weights;
};

/* The mirrors stand on the centers of the outer pixels, or else on their edges. */
INLINE int32_t period_of(const struct sample_arguments *job, int32_t size) {
    return job->coordinates == COORDINATES_CORNERS ? (int32_t)larger(2 * size - 2, 1) : 2 * size;
}

/* Converts whole numbers to indices. Far ones are brought near, in a way that the padding can't tell. */
INLINE ivec indices_of(const struct sample_arguments *job, vec whole, int32_t size) {
    if (job->padding != PADDING_REFLECTION)
        return __builtin_convertvector(at_most(at_least(whole, splat(-LARGEST_INDEX)), splat(LARGEST_INDEX)), ivec);
    const int32_t period = period_of(job, size);
    if (!any_lane(absolute(whole) >= (float)period)) return __builtin_convertvector(whole, ivec);
    ivec indices = {0};
    for (int lane = 0; lane < LANES; lane++) indices[lane] = (int32_t)((int64_t)whole[lane] % period);
    return indices;
}

INLINE struct corner corner_at(const struct sample_arguments *job, const struct sampled_axis *axis, ivec indices,
                               vec weights) {
    const int32_t size = (int32_t)axis->size;
    if (job->padding == PADDING_REFLECTION) {
        const int32_t period = period_of(job, size), edge = job->coordinates == COORDINATES_EDGES;
        indices = (ivec)choose(indices < 0, (vec)(-indices - edge), (vec)indices);
        indices -= period & (indices >= period);
        indices = (ivec)choose(indices >= size, (vec)(period - edge - indices), (vec)indices);
    }
    if (job->padding != PADDING_ZEROS)
        indices = (ivec)choose(indices >= size, (vec)((ivec){0} + size - 1), (vec)(indices & (indices > 0)));
    const ivec is_inside = (uvec)indices < (uint32_t)size;
    return (struct corner){(indices & is_inside) * (int32_t)axis->x_stride, is_inside, weights};
}

/* The taps along one axis. `origins` are the whole pixels from which the coordinates count. */
INLINE void find_taps(int taps, const struct sample_arguments *job, const struct sampled_axis *axis, vec coordinates,
                      ivec origins, struct corner found[]) {
    if (job->coordinates == COORDINATES_CORNERS)
        coordinates = rounded_product((coordinates + 1) * 0.5f, splat((float)(axis->size - 1)));
    else if (job->coordinates == COORDINATES_EDGES)
        coordinates = (rounded_product(coordinates + 1, splat((float)axis->size)) - 1) * 0.5f;
    coordinates = at_most(at_least(coordinates, splat(-FAR_OUTSIDE)), splat(FAR_OUTSIDE));
    const vec nearest = rounded(choose(coordinates == coordinates, coordinates, splat(-1)));
    const vec whole = taps == 1 ? nearest : if_less(coordinates, nearest, nearest - 1, nearest);
    const ivec first = indices_of(job, whole, (int32_t)axis->size) + origins - (taps == MOST_TAPS);
    /* Just below 0, the distance to the lower pixel has lost the bits of that to the upper one. */
    const vec past = coordinates - whole, before = choose(whole == -1, -coordinates, 1 - past);
    vec weights[MOST_TAPS] = {taps == 1 ? splat(1) : before, past};
    if (taps == MOST_TAPS) { /* This is Keys' cubic convolution, in factors that don't cancel. */
        weights[0] = CUBIC_COEFFICIENT * past * before * before;
        weights[1] = before * (1 + past - (CUBIC_COEFFICIENT + 2) * past * past);
        weights[2] = past * (1 + before - (CUBIC_COEFFICIENT + 2) * before * before);
        weights[3] = CUBIC_COEFFICIENT * before * past * past;
    }
    _Pragma("GCC unroll 2") for (int tap = 0; tap < taps; tap++)
        found[tap] = corner_at(job, axis, first + tap, weights[tap]);
}

/* Combines each tap along an axis with each of the `count` corners of the axes before it. */
INLINE void add_axis(int taps, const struct corner along[], int count, struct corner corners[]) {
    _Pragma("GCC unroll 2") for (int tap = taps - 1; tap >= 0; tap--)
        _Pragma("GCC unroll 2") for (int old = 0; old < count; old++) {
            const ivec is_inside = corners[old].is_inside & along[tap].is_inside;
            corners[tap * count + old] = (struct corner){corners[old].offsets + along[tap].offsets, is_inside,
                                                         corners[old].weights * along[tap].weights};
        }
}

/* A vector of points, and where its results go. */
struct points {
    const float *image;
    float *out;
    int64_t count;
    bool adds;
    vec factors;
    struct corner corners[MOST_CORNERS];
};

INLINE void mix_channels(int vecs, int corners, const struct sample_arguments *job, const struct points *points,
                         int64_t lane, int64_t channel, int64_t width) {
    vec sums[CHANNEL_VECS];
    UNROLLED(v, vecs) sums[v] = splat(-0.0f);
    _Pragma("GCC unroll 4") for (const struct corner *corner = points->corners; corners--; corner++) {
        /* A branch would be mispredicted all along the borders. */
        const uintptr_t mask = (uintptr_t)(intptr_t)corner->is_inside[lane];
        const uintptr_t pixel = (uintptr_t)(points->image + corner->offsets[lane] + channel);
        const float *source = (const float *)((pixel & mask) | ((uintptr_t)ZEROS & ~mask));
        UNROLLED(v, vecs) sums[v] += load_in_row(source, v, vecs, width) * corner->weights[lane];
    }
    float *out = points->out + lane * job->result_strides[POINTS] + channel;
    if (job->factors) UNROLLED(v, vecs) sums[v] = rounded_product(sums[v], splat(points->factors[lane]));
    if (points->adds) UNROLLED(v, vecs) sums[v] += load_in_row(out, v, vecs, width);
    UNROLLED(v, vecs) store_part(out + v * LANES, sums[v], v < vecs - 1 ? LANES : width - v * LANES);
}

INLINE void mix_pixels(int corners, const struct sample_arguments *job, const struct points *points) {
    const int64_t channels = job->channels;
    for (int64_t lane = 0; lane < points->count; lane++) {
        int64_t channel = 0;
        for (; channel + CHANNEL_VECS * LANES <= channels; channel += CHANNEL_VECS * LANES)
            mix_channels(CHANNEL_VECS, corners, job, points, lane, channel, CHANNEL_VECS * LANES);
        for (; channel < channels; channel += LANES)
            mix_channels(1, corners, job, points, lane, channel, smaller(channels - channel, LANES));
    }
}

INLINE void mix_planes(int corners, const struct sample_arguments *job, const struct points *points) {
    for (int64_t channel = 0; channel < job->channels; channel++) {
        const float *plane = points->image + channel * job->channel_stride;
        vec sum = splat(-0.0f);
        for (const struct corner *corner = points->corners; corner < points->corners + corners; corner++) {
            const vec seen = gathered(plane, (const int32_t *)&corner->offsets);
            sum += (vec)((ivec)seen & corner->is_inside) * corner->weights;
        }
        store_part(points->out + channel * job->result_channel_stride, sum, points->count);
    }
}

/* Gives, along each axis, where the first tap of a convolution lies for a vector of positions. */
static void find_origins(const struct sample_arguments *job, int64_t position, ivec origins[SPATIAL_AXES]) {
    int64_t index[SPATIAL_AXES];
    for (int axis = 0; axis < job->rank; axis++)
        index[axis] = position % job->axes[axis].outputs, position /= job->axes[axis].outputs;
    for (int lane = 0; lane < LANES; lane++) {
        for (int axis = 0; axis < job->rank; axis++)
            origins[axis][lane] = (int32_t)(index[axis] * job->axes[axis].stride - job->axes[axis].begin);
        for (int axis = 0; axis < job->rank && ++index[axis] == job->axes[axis].outputs; axis++) index[axis] = 0;
    }
}

INLINE void sample_points(int taps, int rank, const struct sample_arguments *job, const int64_t at[MAX_AXES],
                          int64_t count, int64_t repeats) {
    const bool is_convolution = job->coordinates == COORDINATES_OFFSETS;
    const float *grid = job->grid + offset_of(at, job->grid_strides);
    const int64_t first_factor = offset_of(at, job->factor_strides);
    ivec origins[SPATIAL_AXES] = {0};
    if (is_convolution) find_origins(job, at[POINTS], origins);
    struct points points;
    points.image = job->x + offset_of(at, job->x_strides), points.out = job->out + offset_of(at, job->result_strides);
    points.count = count;
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
        int corners = 1;
        uint32_t tap = (uint32_t)(at[REPEATS] + repeat);
        _Pragma("GCC unroll 2") for (int index = 0; index < rank; index++, corners *= taps) {
            const struct sampled_axis *axis = &job->axes[index];
            const vec coordinates = load_stepping(grid + axis->grid_offset, job->grid_strides[POINTS], count);
            ivec from = origins[index];
            if (is_convolution) from += (int32_t)(tap % (uint32_t)axis->kernel * axis->dilation), tap /= axis->kernel;
            struct corner along[MOST_TAPS];
            find_taps(taps, job, axis, coordinates, from, index ? along : points.corners);
            if (index) add_axis(taps, along, corners, points.corners);
        }
        if (job->factors)
            points.factors = load_stepping(job->factors + first_factor + repeat * job->factor_strides[REPEATS],
                                           job->factor_strides[POINTS], count);
        points.adds = job->accumulates || (job->sums && repeat);
        job->is_planar ? mix_planes(corners, job, &points) : mix_pixels(corners, job, &points);
        grid += job->grid_strides[REPEATS], points.out += job->result_strides[REPEATS];
    }
}

static bool sample_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t repeats) {
    const struct sample_arguments *job = arguments;
    int64_t at[MAX_AXES];
    memcpy(at, position, sizeof at);
    for (const int64_t end = at[POINTS] + width; at[POINTS] < end; at[POINTS] += LANES) {
        const int64_t count = smaller(end - at[POINTS], LANES);
        if (job->taps == 2 && job->rank == 2) sample_points(2, 2, job, at, count, repeats);
        else sample_points((int)job->taps, (int)job->rank, job, at, count, repeats);
    }
    return true;
}

KERNEL(sample) {
    const struct sample_arguments *job = arguments;
    int64_t cost = job->is_planar ? 4 * job->channels + 4 : job->channels / 2 + 12;
    for (int axis = 0; axis < job->rank; axis++) cost *= job->taps;
    const int64_t repeats = job->sums ? job->sizes[REPEATS] : BLOCK_REPEATS;
    return for_each_block(pool, job->sizes, BLOCK_POINTS, repeats, cost + job->channels, sample_block, job);
}
