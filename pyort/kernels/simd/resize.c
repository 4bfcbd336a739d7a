/* The taps of Resize along one axis. Each step rounds as it does in `Resampling.taps` of ops/standard/resize.py. */
#include "../arguments/resize.h"
#include "wide.h"

enum { MOST_TAPS = 4 };

static const double TIE_WIDTH = 1e-6;

/* What all the outputs of an axis share. */
struct axis {
    const struct resize_taps_arguments *job;
    bool is_float32;
    dvec scale, offset, last;
};

/* Rounds to the precision of the coordinates. One operation on floats that is computed in float64 and rounded here
 * has the same result as in float32. */
INLINE dvec real(const struct axis *axis, dvec x) {
    typedef float floats __attribute__((vector_size(WIDE_LANES * 4)));
    return axis->is_float32 ? __builtin_convertvector(__builtin_convertvector(x, floats), dvec) : x;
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

/* The indices are whole numbers from 0 up to 2^52, so an addition leaves them in the low bits. */
INLINE void store_indices(int64_t *out, dvec indices, int64_t count) {
    const dvec shifter = splat_double(0x1p52);
    store_part((float *)out, (vec)((lvec)(indices + shifter) - (lvec)shifter), 2 * count);
}

INLINE void store_weights(float *out, dvec weights, int64_t count) {
    vec narrow = {0};
    UNROLLED(lane, WIDE_LANES) narrow[lane] = (float)weights[lane];
    store_part(out, narrow, count);
}

/* Writes the taps of `count` outputs, from `first` on. Taps of no weight, and those that the border has moved onto the
 * heaviest, read the heaviest in equal shares. */
INLINE void interpolate(int taps, const struct axis *axis, dvec coordinates, int64_t first, int64_t count) {
    const struct resize_taps_arguments *job = axis->job;
    dvec indices[MOST_TAPS], weights[MOST_TAPS], total = {0}, shared = {0}, sharers = {0};
    UNROLLED(tap, taps) {
        const dvec index = floor_of_doubles(coordinates) + (double)(tap + 1 - taps / 2);
        const dvec distance = absolute_doubles(index - coordinates);
        indices[tap] = inside(axis, index);
        weights[tap] = taps == MOST_TAPS ? cubic_weight(distance, job->coefficient) : positive_part(1 - distance);
        if (job->excludes_outside) weights[tap] = (dvec)((lvec)weights[tap] & (lvec)(indices[tap] == index));
        total += weights[tap];
    }
    UNROLLED(tap, taps) weights[tap] /= total;
    dvec heaviest = indices[0], most = weights[0];
    UNROLLED(tap, taps) {
        heaviest = choose_doubles((lvec)(weights[tap] > most), indices[tap], heaviest);
        most = choose_doubles((lvec)(weights[tap] > most), weights[tap], most);
    }
    lvec shares[MOST_TAPS];
    UNROLLED(tap, taps) {
        shares[tap] = (lvec)(weights[tap] == 0) | (lvec)(indices[tap] == heaviest);
        shared += (dvec)((lvec)weights[tap] & shares[tap]);
        sharers += truth_as_doubles(shares[tap]);
    }
    UNROLLED(tap, taps) {
        const int64_t at = tap * job->count + first;
        store_indices(job->out + at, choose_doubles(shares[tap], heaviest, indices[tap]), count);
        store_weights(job->out_weights + at, choose_doubles(shares[tap], shared / sharers, weights[tap]), count);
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
    dvec places;
    UNROLLED(lane, WIDE_LANES) places[lane] = lane;
    for (int64_t first = 0; first < job->count; first += WIDE_LANES, places += (double)WIDE_LANES) {
        const int64_t count = smaller(job->count - first, WIDE_LANES);
        const dvec coordinates = coordinates_of(&axis, places);
        if (job->taps == 1) store_indices(job->out + first, inside(&axis, nearest_to(&axis, coordinates)), count);
        else if (job->taps == 2) interpolate(2, &axis, coordinates, first, count);
        else interpolate(MOST_TAPS, &axis, coordinates, first, count);
    }
    return true;
}
