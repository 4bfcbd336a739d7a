/* Resamples one axis or two by the taps of a filter. Input rows are mixed first, which takes whole vectors. So does
 * mixing along a row if its places are wide. If they are narrow, a vector of rows is transposed, so that each lane is a
 * row. Each product is rounded by itself, and the bits are the same whichever way is taken. */
#include "../arguments/resize.h"
#include "../simd/bytes.h"
#include "../simd/transposition.h"
#include "../simd/wide.h"
#include "ranges.h"
#include "rows.h"

enum { VECS = 4, CHUNK_FLOATS = 512, BLOCK_FLOATS = 2048 };

/* Interpolating bytes in float32 misses a whole number by less than this. */
static const float ROUNDING_ERROR = 0x1p-13f;

INLINE vec load_reals(enum element element, const void *x, int64_t at, int64_t count) {
    if (element == ELEMENT_FLOAT32) return load_part((const float *)x + at, count);
    const int32_t flip = element == ELEMENT_INT8 ? 128 : 0;
    return __builtin_convertvector(((ivec)bytes_as_lanes((const uint8_t *)x + at, count) ^ flip) - flip, vec);
}

/* Stores `width` results, of which only the last vector may be partial. */
INLINE void store_results(int vecs, bool quantizes, const struct interpolate_arguments *job, int64_t at, vec reals[],
                          int64_t width) {
    UNROLLED(v, vecs) {
        const int64_t count = v < vecs - 1 ? LANES : width - v * LANES;
        if (!quantizes) store_part((float *)job->out + at + v * LANES, reals[v], count);
        else if (job->truncates) reals[v] -= with_sign_of(splat(0.5f - ROUNDING_ERROR), reals[v]);
        else reals[v] /= (float)job->scale;
    }
    if (quantizes)
        store_quantized((uint8_t *)job->out + at, vecs, reals, width, byte_range_of(job->element, job->zero_point));
}

/* Sums the slices of `x` that make one output along an axis. They lie `stride` elements apart. */
INLINE void mix_slices(int vecs, enum element element, const struct resampled_axis *axis, int64_t output, const void *x,
                       int64_t at, int64_t stride, int64_t count, vec sums[]) {
    const int32_t *index = axis->indices + output;
    const float *weight = (const float *)axis->weights + output;
    UNROLLED(v, vecs) sums[v] = splat(-0.0f);
    for (int64_t left = axis->taps; left > 0; left--, index += axis->count, weight += axis->count)
        UNROLLED(v, vecs)
            sums[v] += rounded_product(load_reals(element, x, at + *index * stride + v * LANES, count), splat(*weight));
}

INLINE void mix_rows_of(enum element element, const struct interpolate_arguments *job, int64_t row, int64_t first,
                        int64_t width, float *line) {
    const struct resampled_axis down = job->down;
    const int64_t stride = job->across.length * job->inner, output = row % down.count;
    const int64_t start = row / down.count * down.length * stride + first;
    vec sums[VECS];
    int64_t i = 0;
    for (; i + VECS * LANES <= width; i += VECS * LANES) {
        mix_slices(VECS, element, &down, output, job->x, start + i, stride, LANES, sums);
        UNROLLED(v, VECS) store(line + i + v * LANES, sums[v]);
    }
    for (; i < width; i += LANES) {
        mix_slices(1, element, &down, output, job->x, start + i, stride, smaller(width - i, LANES), sums);
        store(line + i, sums[0]);
    }
}

/* Gives a part of what an output row is resampled from. That is in `line`, unless the input has it as it is. */
static const float *source_of(const struct interpolate_arguments *job, int64_t row, int64_t first, int64_t width,
                              float *line) {
    if (!job->down.indices) return (const float *)job->x + row * job->across.length * job->inner + first;
    if (job->x_element == ELEMENT_FLOAT32) mix_rows_of(ELEMENT_FLOAT32, job, row, first, width, line);
    else if (job->x_element == ELEMENT_UINT8) mix_rows_of(ELEMENT_UINT8, job, row, first, width, line);
    else mix_rows_of(ELEMENT_INT8, job, row, first, width, line);
    return line;
}

/* Gives the places from `first` up to `end` of one output row. */
INLINE void mix_places(bool quantizes, const struct interpolate_arguments *job, const float *source, int64_t row,
                       int64_t first, int64_t end) {
    const struct resampled_axis across = job->across;
    const int64_t inner = job->inner, stride = job->result_stride;
    const float *weights = across.weights;
    vec sums[VECS];
    for (; inner == 1 && stride == 1 && first + LANES <= end; first += LANES) {
        sums[0] = splat(-0.0f);
        for (int64_t tap = 0, at = first; tap < across.taps; tap++, at += across.count)
            sums[0] += rounded_product(gathered(source, across.indices + at), load(weights + at));
        store_results(1, quantizes, job, row * across.count + first, sums, LANES);
    }
    for (int64_t place = first; place < end; place++) {
        const int64_t at = (row * across.count + place) * stride;
        int64_t i = 0;
        for (; i + VECS * LANES <= inner; i += VECS * LANES) {
            mix_slices(VECS, ELEMENT_FLOAT32, &across, place, source, i, inner, LANES, sums);
            store_results(VECS, quantizes, job, at + i, sums, VECS * LANES);
        }
        for (; i < inner; i += LANES) {
            mix_slices(1, ELEMENT_FLOAT32, &across, place, source, i, inner, smaller(inner - i, LANES), sums);
            store_results(1, quantizes, job, at + i, sums, smaller(inner - i, LANES));
        }
    }
}

/* A row that needs no mixing is cut into blocks of so many places, so that threads can share a few long rows. */
INLINE int64_t block_places(const struct interpolate_arguments *job) {
    return job->down.indices ? job->across.count : parts_of(BLOCK_FLOATS, job->inner);
}

static bool resample_blocks(const void *arguments, int64_t first, int64_t end, int thread) {
    const struct interpolate_arguments *job = arguments;
    const int64_t count = job->across.count, places = block_places(job), blocks = parts_of(count, places);
    float *line = job->scratch + thread * job->scratch_size;
    for (int64_t row = first / blocks; row * blocks < end; row++) {
        const int64_t from = larger(first - row * blocks, 0) * places;
        const int64_t to = smaller((end - row * blocks) * places, count);
        const float *source = source_of(job, row, 0, job->across.length * job->inner, line);
        if (job->element == ELEMENT_FLOAT32) mix_places(false, job, source, row, from, to);
        else mix_places(true, job, source, row, from, to);
    }
    return true;
}

/* Makes a vector of each column of the sources of LANES output rows. */
static void transpose_sources(const struct interpolate_arguments *job, int64_t row, float *columns) {
    _Alignas(64) float lines[LANES][CHUNK_FLOATS + LANES];
    const int64_t length = job->across.length * job->inner;
    for (int64_t first = 0; first < length; first += CHUNK_FLOATS) {
        const int64_t width = smaller(length - first, CHUNK_FLOATS);
        const float *top = source_of(job, row, first, width, lines[0]);
        const int64_t step = job->down.indices ? CHUNK_FLOATS + LANES : length;
        for (int lane = 1; lane < LANES; lane++) source_of(job, row + lane, first, width, lines[lane]);
        int64_t i = 0;
        for (; i + LANES <= width; i += LANES) transpose_vectors(columns + (first + i) * LANES, LANES, top + i, step);
        if (i == width) continue;
        vec rest[LANES];
        load_columns(rest, top + i, step, LANES, width - i);
        UNROLLED(lane, LANES) store(columns + (first + i + lane) * LANES, rest[lane]);
    }
}

/* Gives `count` results in each of LANES rows. They lie at these places, and at these columns within them. */
INLINE void mix_columns(const struct interpolate_arguments *job, const float *columns, int64_t inner,
                        const int64_t places[LANES], const int64_t offsets[LANES], int64_t at, int64_t count) {
    const int64_t outputs = job->across.count;
    const int32_t *indices = job->across.indices;
    const float *weights = job->across.weights;
    vec sums[LANES];
    UNROLLED(i, LANES) sums[i] = splat(-0.0f);
    for (int64_t left = job->across.taps; left > 0; left--, indices += outputs, weights += outputs)
        UNROLLED(i, LANES) {
            const vec column = load(columns + (indices[places[i]] * inner + offsets[i]) * LANES);
            sums[i] += rounded_product(column, splat(weights[places[i]]));
        }
    if (job->element == ELEMENT_FLOAT32 && count == LANES) {
        _Alignas(64) float square[LANES * LANES];
        UNROLLED(i, LANES) store(square + i * LANES, sums[i]);
        return transpose_vectors((float *)job->out + at, outputs * inner, square, LANES);
    }
    transpose(sums);
    if (job->element == ELEMENT_FLOAT32)
        UNROLLED(lane, LANES) store_results(1, false, job, at + lane * outputs * inner, sums + lane, count);
    else UNROLLED(lane, LANES) store_results(1, true, job, at + lane * outputs * inner, sums + lane, count);
}

/* An item is LANES rows. The last also does those that are left over, one by one. */
static bool resample_by_lanes(const void *arguments, int64_t first, int64_t end, int thread) {
    const struct interpolate_arguments *job = arguments;
    const int64_t inner = job->inner, outputs = job->across.count, width = outputs * inner;
    float *columns = job->scratch + thread * job->scratch_size;
    for (int64_t row = first * LANES; row < end * LANES; row += LANES) {
        transpose_sources(job, row, columns);
        int64_t places[LANES], offsets[LANES], done = 0;
        for (; inner == 1 && done + LANES <= width; done += LANES) {
            int64_t neighbours[LANES];
            UNROLLED(i, LANES) neighbours[i] = done + i;
            mix_columns(job, columns, 1, neighbours, (const int64_t[LANES]){0}, row * width + done, LANES);
        }
        for (int64_t place = done, offset = 0; done < width; done += LANES) {
            UNROLLED(i, LANES) {
                places[i] = smaller(place, outputs - 1), offsets[i] = offset;
                if (++offset == inner) offset = 0, place++;
            }
            mix_columns(job, columns, inner, places, offsets, row * width + done, smaller(width - done, LANES));
        }
    }
    const int64_t rows = job->outer * job->down.count, blocks = parts_of(outputs, block_places(job));
    return end < rows / LANES || resample_blocks(job, end * LANES * blocks, rows * blocks, thread);
}

/* Gives a vector of results: neighbouring places if they have one double each, and otherwise a part of one place. */
INLINE void mix_doubles(bool gathers, const struct interpolate_arguments *job, const unaligned_double *x, int64_t place,
                        int64_t count, double *out) {
    const double *weights = job->across.weights;
    const int32_t *indices = job->across.indices;
    dvec sum = splat_double(-0.0);
    for (int64_t left = job->across.taps, at = place; left > 0; left--, at += job->across.count) {
        dvec seen;
        if (gathers) UNROLLED(lane, WIDE_LANES) seen[lane] = x[indices[at + smaller(lane, count - 1)]];
        else seen = (dvec)load_part(x + indices[at] * job->inner, 2 * count);
        const dvec factors = gathers ? (dvec)load_part(weights + at, 2 * count) : splat_double(weights[at]);
        sum += rounded_product_of_doubles(seen, factors);
    }
    store_part((float *)out, (vec)sum, 2 * count);
}

static bool resample_doubles(const void *arguments, const int64_t position[MAX_AXES], int64_t places, int64_t rows) {
    const struct interpolate_arguments *job = arguments;
    const int64_t inner = job->inner, end = position[0] + places;
    for (int64_t row = position[1]; row < position[1] + rows; row++) {
        const unaligned_double *x = (const unaligned_double *)job->x + row * job->across.length * inner;
        double *out = (double *)job->out + row * job->across.count * inner;
        for (int64_t place = position[0]; inner == 1 && place < end; place += WIDE_LANES)
            mix_doubles(true, job, x, place, smaller(end - place, WIDE_LANES), out + place);
        for (int64_t place = position[0]; inner > 1 && place < end; place++)
            for (int64_t i = 0; i < inner; i += WIDE_LANES)
                mix_doubles(false, job, x + i, place, smaller(inner - i, WIDE_LANES), out + place * inner + i);
    }
    return true;
}

KERNEL(interpolate) {
    const struct interpolate_arguments *job = arguments;
    if (job->x_element == ELEMENT_FLOAT64) {
        const int64_t sizes[MAX_AXES] = {job->across.count, job->outer, 1, 1, 1, 1}, places = block_places(job);
        const int64_t cost = job->inner * job->across.taps;
        return for_each_block(pool, sizes, places, parts_of(places, sizes[0]), cost, resample_doubles, job);
    }
    const int64_t rows = job->outer * job->down.count, blocks = parts_of(job->across.count, block_places(job));
    const double reads = (double)job->across.length * (double)(job->down.taps + 1);
    const double cost = (double)job->inner * (reads + (double)job->across.count * (double)(job->across.taps + 1)) / 2;
    if (job->by_lanes && rows >= LANES) return for_each_range(pool, rows / LANES, cost * LANES, resample_by_lanes, job);
    return for_each_range(pool, rows * blocks, cost / (double)blocks, resample_blocks, job);
}
