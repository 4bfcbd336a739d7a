/* The sizes of Resize, and its taps along one axis. Each step rounds as it does in ops/standard/resize.py. */
#include "../arguments/resize.h"
#include "../simd/wide.h"

enum { LONGEST_EXACT_DENOMINATOR = 256 };

static const double TIE_WIDTH = 1e-6;

/* What all the outputs of an axis share. */
struct axis {
    const struct resize_taps_arguments *job;
    bool is_float32;
    dvec scale, offset, last, start, end;
};

/* Rounds to the precision of the coordinates. One operation on floats that is computed in float64 and rounded here
 * has the same result as in float32. */
INLINE dvec real(const struct axis *axis, dvec x) {
    typedef float floats __attribute__((vector_size(WIDE_LANES * 4)));
    return axis->is_float32 ? __builtin_convertvector(__builtin_convertvector(x, floats), dvec) : x;
}

INLINE dvec cropped(const struct axis *axis, dvec places) {
    const int64_t count = axis->job->count;
    if (count == 1) return real(axis, real(axis, axis->start + axis->end) / 2 * axis->last);
    const dvec covered = real(axis, real(axis, places * real(axis, axis->end - axis->start)) * axis->last);
    const dvec first = real(axis, rounded_product_of_doubles(axis->start, axis->last));
    return real(axis, first + real(axis, covered / (double)(count - 1)));
}

/* Where the outputs at these places lie in the input. */
INLINE dvec coordinates_of(const struct axis *axis, dvec places) {
    const int64_t count = axis->job->count;
    switch ((enum resize_transform)axis->job->transform) {
    case TRANSFORM_ASYMMETRIC: return real(axis, places / axis->scale);
    case TRANSFORM_TF_HALF_PIXEL_FOR_NN: return real(axis, (places + 0.5) / axis->scale);
    case TRANSFORM_HALF_PIXEL_SYMMETRIC: return real(axis, axis->offset + (places + 0.5) / axis->scale - 0.5);
    case TRANSFORM_ALIGN_CORNERS:
        return count == 1 ? places : real(axis, real(axis, places * axis->last) / (double)(count - 1));
    case TRANSFORM_TF_CROP_AND_RESIZE: return cropped(axis, places);
    case TRANSFORM_PYTORCH_HALF_PIXEL:
        if (count == 1) return places;
        break;
    case TRANSFORM_HALF_PIXEL: break;
    }
    return real(axis, real(axis, (places + 0.5) / axis->scale) - 0.5);
}

INLINE dvec nearest_to(const struct axis *axis, dvec coordinates) {
    switch ((enum resize_rounding)axis->job->rounding) {
    case ROUNDING_PREFER_FLOOR: return ceiling_of_doubles(coordinates - 0.5 - TIE_WIDTH);
    case ROUNDING_PREFER_CEIL: return floor_of_doubles(coordinates + 0.5 + TIE_WIDTH);
    case ROUNDING_CEIL: return ceiling_of_doubles(coordinates);
    case ROUNDING_BY_SCALE:
        if (axis->scale[0] < 1) return ceiling_of_doubles(coordinates);
        break;
    case ROUNDING_FLOOR: break;
    }
    return floor_of_doubles(coordinates);
}

INLINE dvec positive_part(dvec x) { return (dvec)((lvec)x & (lvec)(x > 0)); }

/* Moves indices that lie beyond the input onto its border. */
INLINE dvec inside(const struct axis *axis, dvec indices) {
    return choose_doubles((lvec)(indices > axis->last), axis->last, positive_part(indices));
}

/* Keys' cubic convolution. */
INLINE dvec cubic_weight(dvec distance, double coefficient) {
    const dvec slope = rounded_product_of_doubles(splat_double(coefficient + 2), distance) - (coefficient + 3);
    const dvec near = rounded_product_of_doubles(slope * distance, distance) + 1, rest = positive_part(2 - distance);
    const dvec far = rounded_product_of_doubles(coefficient * (distance - 1), rest * rest);
    return choose_doubles((lvec)(distance < 1), near, far);
}

INLINE void store_indices(int32_t *out, dvec indices, int64_t count) {
    ivec narrow = {0};
    UNROLLED(lane, WIDE_LANES) narrow[lane] = (int32_t)indices[lane];
    store_part((float *)out, (vec)narrow, count);
}

INLINE void store_weights(const struct resize_taps_arguments *job, int64_t at, dvec weights, int64_t count) {
    if (job->has_double_weights) return store_part((float *)job->out_weights + 2 * at, (vec)weights, 2 * count);
    vec narrow = {0};
    UNROLLED(lane, WIDE_LANES) narrow[lane] = (float)weights[lane];
    store_part((float *)job->out_weights + at, narrow, count);
}

/* A filter around a vector of coordinates. Its weights are divided by their `total`. */
struct filter {
    int64_t taps, radius;
    double stretch;
    dvec coordinates, total;
};

struct tap {
    dvec index, weight;
};

INLINE struct tap tap_of(const struct axis *axis, struct filter filter, int64_t tap) {
    const dvec index = floor_of_doubles(filter.coordinates) + (double)(tap + 1 - filter.taps / 2);
    const dvec distance = absolute_doubles(index - filter.coordinates) / filter.stretch;
    dvec weight = filter.radius == 2 ? cubic_weight(distance, axis->job->coefficient) : positive_part(1 - distance);
    if (axis->job->excludes_outside) weight = (dvec)((lvec)weight & (lvec)(inside(axis, index) == index));
    return (struct tap){inside(axis, index), weight / filter.total};
}

/* The usual filters are unrolled, and then the compiler computes each tap only once. */
#define EACH_TAP(tap) _Pragma("GCC unroll 4") for (int64_t tap = 0; tap < filter.taps; tap++)

/* Writes the taps of `count` outputs, from `first` on. Taps of no weight, and those that the border has moved onto the
 * heaviest, read the heaviest in equal shares. */
INLINE void write_taps(const struct axis *axis, struct filter filter, int64_t first, int64_t count) {
    const struct resize_taps_arguments *job = axis->job;
    dvec total = {0}, shared = {0}, sharers = {0};
    EACH_TAP(number) total += tap_of(axis, filter, number).weight;
    filter.total = total;
    struct tap heaviest = tap_of(axis, filter, 0);
    EACH_TAP(number) {
        const struct tap tap = tap_of(axis, filter, number);
        heaviest.index = choose_doubles((lvec)(tap.weight > heaviest.weight), tap.index, heaviest.index);
        heaviest.weight = choose_doubles((lvec)(tap.weight > heaviest.weight), tap.weight, heaviest.weight);
    }
    EACH_TAP(number) {
        const struct tap tap = tap_of(axis, filter, number);
        const lvec shares = (lvec)(tap.weight == 0) | (lvec)(tap.index == heaviest.index);
        shared += (dvec)((lvec)tap.weight & shares);
        sharers += truth_as_doubles(shares);
    }
    EACH_TAP(number) {
        const struct tap tap = tap_of(axis, filter, number);
        const lvec shares = (lvec)(tap.weight == 0) | (lvec)(tap.index == heaviest.index);
        const int64_t at = number * job->count + first;
        store_indices(job->out + at, choose_doubles(shares, heaviest.index, tap.index), count);
        store_weights(job, at, choose_doubles(shares, shared / sharers, tap.weight), count);
    }
}

KERNEL(resize_taps) {
    (void)pool;
    const struct resize_taps_arguments *job = arguments;
    if (!job->size) return !job->count;
    const dvec size = splat_double((double)job->size);
    struct axis axis = {job, larger(job->size, job->count) <= job->longest_in_float32, .last = size - 1};
    const dvec numerator = real(&axis, splat_double(job->factor * (double)job->numerator));
    axis.scale = real(&axis, numerator / real(&axis, splat_double((double)job->denominator)));
    const dvec covered = real(&axis, (double)job->count / real(&axis, axis.scale * size));
    axis.offset = real(&axis, rounded_product_of_doubles(size / 2, real(&axis, 1 - covered)));
    axis.start = real(&axis, splat_double(job->region ? job->region[0] : 0));
    axis.end = real(&axis, splat_double(job->region ? job->region[job->region_stride] : 1));
    const double stretch = job->antialiases && axis.scale[0] < 1 ? 1 / axis.scale[0] : 1;
    const bool is_plain = stretch == 1 && job->taps == 2 * job->radius;
    const dvec one = splat_double(1);
    dvec places;
    UNROLLED(lane, WIDE_LANES) places[lane] = lane;
    for (int64_t first = 0; first < job->count; first += WIDE_LANES, places += (double)WIDE_LANES) {
        const int64_t count = smaller(job->count - first, WIDE_LANES);
        dvec at = coordinates_of(&axis, places);
        if (job->out_outside) {
            const lvec is_inside = (lvec)(at >= 0) & (lvec)(at <= axis.last);
            for (int lane = 0; lane < count; lane++) job->out_outside[first + lane] = !is_inside[lane];
            at = (dvec)((lvec)at & is_inside);
        }
        if (!job->radius) store_indices(job->out + first, inside(&axis, nearest_to(&axis, at)), count);
        else if (is_plain && job->radius == 1) write_taps(&axis, (struct filter){2, 1, 1, at, one}, first, count);
        else if (is_plain) write_taps(&axis, (struct filter){4, 2, 1, at, one}, first, count);
        else write_taps(&axis, (struct filter){job->taps, job->radius, stretch, at, one}, first, count);
    }
    return true;
}

KERNEL(scale_sizes) {
    (void)pool;
    const struct scale_sizes_arguments *job = arguments;
    for (int64_t axis = 0; axis < job->count; axis++) {
        const double scale = job->scales[axis], size = (double)job->sizes[axis] * scale;
        if (!(scale >= 0x1p-24 && scale < 0x1p24 && size < 0x1p52)) return false;
        int64_t denominator = 1;
        while (scale * (double)denominator != floor(scale * (double)denominator)) denominator *= 2;
        job->out[axis] = denominator <= LONGEST_EXACT_DENOMINATOR ? (int64_t)size : (int64_t)(float)size;
        job->out[job->count + axis] = (int64_t)(scale * (double)denominator);
        job->out[2 * job->count + axis] = denominator;
    }
    return true;
}
