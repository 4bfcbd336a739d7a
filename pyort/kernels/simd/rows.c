/* Kernels that gather statistics along an axis: softmax, normalization and reduction. */
#include "../arguments/rows.h"
#include "functions.h"
#include "tile.h"

/* Sums run in float32 for this many steps at most, and then go on in float64. */
enum { CHAINS = 4, SHORT_SUM = 64, ROW_BLOCK_FLOATS = 2048 };

/* Sets `total` to the sum of `term`, an expression of the vector `x` and its first index `i`, over `count` lanes. */
#define SUM_OVER_ROW(total, row, width, term)                                                  \
    total = 0;                                                                                 \
    for (int64_t start = 0; start < width; start += SHORT_SUM * CHAINS * LANES) {              \
        int64_t at = start, end = smaller(start + SHORT_SUM * CHAINS * LANES, width);          \
        vec sums[CHAINS] = {0};                                                                \
        for (; at + CHAINS * LANES <= end; at += CHAINS * LANES)                               \
            UNROLLED(chain, CHAINS) {                                                          \
                __attribute__((unused)) const int64_t i = at + chain * LANES, count = LANES;   \
                vec x = load(row + i);                                                         \
                sums[chain] += term;                                                           \
            }                                                                                  \
        for (int64_t i = at; i < end; i += LANES) {                                            \
            const int64_t count = smaller(end - i, LANES);                                     \
            vec x = load_part(row + i, count);                                                 \
            sums[0] += choose(lane_numbers() < (int32_t)count, term, splat(0));                \
        }                                                                                      \
        total += total_of((sums[0] + sums[1]) + (sums[2] + sums[3]));                          \
    }

/* With NEON, asking whether each vector is whole would cost as much as the arithmetic. This leaves the last one. */
#if defined(__aarch64__)
#define MAP_WHOLE_VECTORS(out, row, width, expression)                                         \
    while (i + CHAINS * LANES < width)                                                         \
        UNROLLED(chain, CHAINS) {                                                              \
            __attribute__((unused)) const int64_t count = LANES;                               \
            vec x = load(row + i);                                                             \
            store(out + i, expression), i += LANES;                                            \
        }
#else
#define MAP_WHOLE_VECTORS(out, row, width, expression)
#endif

#define MAP_ROW(out, row, width, expression)                                                   \
    for (int64_t i = 0; i < width; i += LANES) {                                               \
        MAP_WHOLE_VECTORS(out, row, width, expression)                                         \
        const int64_t count = smaller(width - i, LANES);                                       \
        vec x = load_part(row + i, count);                                                     \
        store_part(out + i, expression, count);                                                \
    }

/* The largest of sign * x, or NaN if there is one. */
INLINE float largest_in(const float *row, int64_t width, float sign) {
#if defined(__aarch64__)
    vec largest[CHAINS];
    UNROLLED(chain, CHAINS) largest[chain] = splat(-INFINITY);
    int64_t i = 0;
    for (; i + CHAINS * LANES <= width; i += CHAINS * LANES)
        UNROLLED(chain, CHAINS) largest[chain] = maximum(largest[chain], sign * load(row + i + chain * LANES));
    for (; i < width; i += LANES)
        largest[0] = maximum(largest[0], sign * load_padded(row + i, smaller(width - i, LANES), row[i]));
    return vmaxvq_f32(maximum(maximum(largest[0], largest[1]), maximum(largest[2], largest[3])));
#else
    vec largest = splat(-INFINITY);
    ivec is_nan = {0};
    for (int64_t i = 0; i < width; i += LANES) {
        vec x = sign * (i + LANES <= width ? load(row + i) : load_padded(row + i, width - i, row[i]));
        largest = at_least(largest, x);
        is_nan |= x != x;
    }
    UNROLLED(round, __builtin_ctz(LANES))
        largest = at_least(interleaved(largest, largest, 0), interleaved(largest, largest, 1));
    return total_of((vec)(is_nan & (ivec)splat(1))) ? NAN : largest[0];
#endif
}

static bool by_rows(struct thread_pool *pool, int64_t rows, int64_t width, int64_t cost, block_function *function,
                    const void *job) {
    if (!width) return true;
    int64_t sizes[MAX_AXES] = {rows, 1, 1, 1, 1, 1};
    return for_each_block(pool, sizes, parts_of(ROW_BLOCK_FLOATS, width), 1, cost * (width + LANES), function, job);
}

INLINE vec stored(float *target, vec x, int64_t count) {
    store_part(target, x, count);
    return x;
}

/* The scores of a few classes would leave most lanes idle, so each row takes one lane. */
static bool softmax_narrow_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct softmax_arguments *job = arguments;
    const int64_t width = job->width;
    for (int64_t first = position[0], end = first + rows; first < end; first += LANES) {
        const int64_t count = smaller(end - first, LANES);
        vec columns[LANES], largest = splat(-INFINITY), total = splat(0);
        load_columns(columns, job->x + first * width, width, count, width);
        for (int64_t at = 0; at < width; at++) largest = at_least(largest, columns[at]);
        for (int64_t at = 0; at < width; at++) total += columns[at] = exponential(columns[at] - largest);
        for (int64_t at = 0; at < width; at++) columns[at] /= total;
        transpose(columns);
        UNROLLED(row, LANES) if (row < count) store_part(job->out + (first + row) * width, columns[row], width);
    }
    return true;
}

static bool softmax_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct softmax_arguments *job = arguments;
    const int64_t width = job->width;
    for (int64_t index = position[0]; index < position[0] + rows; index++) {
        const float *row = job->x + index * width, largest = largest_in(row, width, 1);
        float *out = job->out + index * width;
        double total, ties;
        if (job->gives_logarithm) { /* leaving out the largest weight keeps the digits of a logarithm close to 0 */
            SUM_OVER_ROW(total, row, width, choose(x - largest == 0, splat(0), exponential(x - largest)));
            SUM_OVER_ROW(ties, row, width, choose(x - largest == 0, splat(1), splat(0)));
            const float logarithm = (float)log1p(total + (ties - 1));
            MAP_ROW(out, row, width, x - largest - logarithm);
        } else {
            SUM_OVER_ROW(total, row, width, stored(out + i, exponential(x - largest), count));
            const float inverse = (float)(1 / total);
            MAP_ROW(out, out, width, x * inverse);
        }
    }
    return true;
}

KERNEL(softmax) {
    const struct softmax_arguments *job = arguments;
    const bool is_narrow = job->width < LANES && !job->gives_logarithm;
    return by_rows(pool, job->rows, job->width, 6, is_narrow ? softmax_narrow_rows : softmax_rows, job);
}

INLINE vec staged(vec x, const float *scale, const float *bias, int64_t i, int64_t count) {
    return rounded_product(x, scale ? load_part(scale + i, count) : splat(1)) +
           (bias ? load_part(bias + i, count) : splat(-0.0f));
}

/* For a row whose squares or sum overflow float32. */
static void normalize_in_float64(const struct normalize_arguments *job, const float *row, float *out) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; job->centers && i < job->width; i++) mean += row[i];
    mean /= (double)job->width;
    for (int64_t i = 0; i < job->width; i++) variance += (row[i] - mean) * (row[i] - mean);
    double inverse = 1 / sqrt(variance / (double)job->width + job->epsilon);
    const float *scale = job->epilogue.stages[0].scale, *bias = job->epilogue.stages[0].bias;
    for (int64_t i = 0; i < job->width; i++) out[i] = (float)((row[i] - mean) * inverse);
    MAP_ROW(out, out, job->width, staged(x, scale, bias, i, count));
}

static bool normalize_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct normalize_arguments *job = arguments;
    const int64_t width = job->width;
    const float *scale = job->epilogue.stages[0].scale, *bias = job->epilogue.stages[0].bias;
    const double share = 1 / (double)width;
    for (int64_t index = position[0]; index < position[0] + rows; index++) {
        const float *row = job->x + index * width;
        float *out = job->out + index * job->result_stride;
        double total = 0, squares, drift = 0;
        if (job->centers) {
            SUM_OVER_ROW(total, row, width, x);
        }
        const float mean = (float)(total * share);
        SUM_OVER_ROW(squares, row, width, (x - mean) * (x - mean));
        if ((double)mean * mean > squares * share) { /* the mean's rounding matters beside so small a spread */
            SUM_OVER_ROW(drift, row, width, x - mean);
            drift *= share;
        }
        double variance = squares * share - drift * drift;
        if (!(variance < INFINITY) || variance + job->epsilon < 0x1p-100) {
            normalize_in_float64(job, row, out);
            continue;
        }
        const float inverse = 1 / sqrtf((float)(variance + job->epsilon)), shift = (float)drift * inverse;
        MAP_ROW(out, row, width, staged((x - mean) * inverse - shift, scale, bias, i, count));
    }
    if (job->epilogue.expression.instruction_count)
        finish_by_expression(&job->epilogue.expression, position[0], 0, job->out + position[0] * job->result_stride,
                             job->result_stride, width, rows);
    return true;
}

KERNEL(normalize) {
    const struct normalize_arguments *job = arguments;
    return by_rows(pool, job->rows, job->width, 3, normalize_rows, job);
}

/* Turns a sum from float32 arithmetic into the result. Where that may have overflowed, or lost squares, it sums again.
 */
static float finished_sum(const struct reduce_arguments *job, double total, const float *x) {
    const bool is_norm = job->operation == OP_SQRT;
    if (!isfinite(total) || (is_norm && total < 0x1p-80)) {
        total = 0;
        for (int64_t k = 0; k < job->length; k++, x += job->inner) total += is_norm ? (double)*x * *x : *x;
    }
    return (float)(is_norm ? sqrt(total) : job->averages ? total / (double)job->length : total);
}

static bool reduce_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct reduce_arguments *job = arguments;
    const int64_t width = job->length;
    for (int64_t index = position[0]; index < position[0] + rows; index++) {
        const float *row = job->x + index * width, sign = job->operation == OP_MIN ? -1 : 1;
        double total;
        if (job->operation == OP_MIN || job->operation == OP_MAX) {
            job->out[index] = sign * largest_in(row, width, sign);
        } else {
            SUM_OVER_ROW(total, row, width, x * (job->operation == OP_SQRT ? x : splat(1)));
            job->out[index] = finished_sum(job, total, row);
        }
    }
    return true;
}

INLINE void reduce_strip(int rows, int vecs, const struct reduce_arguments *job, const float *x, float *out,
                         int64_t width) {
    const int64_t length = job->length, stride = job->inner;
    tile results;
    if (job->operation == OP_MIN || job->operation == OP_MAX) {
        UNROLLED(v, vecs) results[0][v] = load_in_row(x, v, vecs, width);
        for (int64_t k = 1; k < length; k++)
            UNROLLED(v, vecs) {
                vec next = load_in_row(x + k * stride, v, vecs, width);
                results[0][v] = job->operation == OP_MAX ? maximum(results[0][v], next) : minimum(results[0][v], next);
            }
        return store_tile(rows, vecs, results, out, 0, width);
    }
    double totals[TILE_WIDTH] = {0};
    for (int64_t start = 0; start < length; start += SHORT_SUM) {
        UNROLLED(v, vecs) results[0][v] = splat(0);
        for (int64_t k = start; k < smaller(start + SHORT_SUM, length); k++)
            UNROLLED(v, vecs) {
                vec next = load_in_row(x + k * stride, v, vecs, width);
                results[0][v] += job->operation == OP_SQRT ? next * next : next;
            }
        float parts[TILE_WIDTH];
        store_tile(rows, vecs, results, parts, 0, vecs * LANES);
        for (int j = 0; j < vecs * LANES; j++) totals[j] += parts[j];
    }
    for (int64_t j = 0; j < width; j++) out[j] = finished_sum(job, totals[j], x + j);
}

static bool reduce_columns(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t one) {
    (void)one;
    const struct reduce_arguments *job = arguments;
    const float *x = job->x + position[1] * job->length * job->inner + position[0];
    float *out = job->out + position[1] * job->inner + position[0];
    WITH_CONSTANT_VECS(reduce_strip, 1, parts_of(width, LANES), job, x, out, width);
    return true;
}

static bool reduce_nothing(const struct reduce_arguments *job) {
    const float sum = job->averages ? NAN : 0;
    const float result = job->operation == OP_MIN ? INFINITY : job->operation == OP_MAX ? -INFINITY : sum;
    for (int64_t index = 0; index < job->outer * job->inner; index++) job->out[index] = result;
    return true;
}

KERNEL(reduce) {
    const struct reduce_arguments *job = arguments;
    if (!job->length || !job->inner) return reduce_nothing(job);
    if (job->inner == 1) return by_rows(pool, job->outer, job->length, 1, reduce_rows, job);
    int64_t sizes[MAX_AXES] = {job->inner, job->outer, 1, 1, 1, 1};
    return for_each_block(pool, sizes, whole_vectors(even_part(job->inner, TILE_WIDTH)), 1, job->length, reduce_columns,
                          job);
}
