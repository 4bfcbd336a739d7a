/* Softmax and its logarithm, along rows of any length and down columns, and the loss that follows them.
 *
 * For the logarithm, the largest weights are counted and not added, which keeps the digits of a result close to 0.
 * A NaN needs no care, since it spoils the sum. */
#include "../functions.h"
#include "rows.h"

struct weights {
    double total;
    int64_t largest;
};

/* Weighs `count` elements from `i` on, and stores the weights unless they are for a logarithm. */
INLINE void add_weights(bool is_logarithm, const float *row, float *out, int64_t i, int64_t count, float peak, vec *sum,
                        ivec *ties) {
    const vec x = (count == LANES ? load(row + i) : load_padded(row + i, count, -INFINITY)) - peak, weight = decay(x);
    if (is_logarithm) {
        const ivec is_largest = (ivec)opaque((vec)(x == 0));
        *sum += (vec)((ivec)weight & ~is_largest), *ties -= is_largest;
    } else {
        *sum += opaque(weight), store_part(out + i, weight, count);
    }
}

INLINE struct weights weights_of(bool is_logarithm, const float *row, float *out, int64_t width, float peak) {
    struct weights weights = {0};
    for (int64_t i = 0; i < width;) {
        vec sum = {0};
        ivec ties = {0};
        const int64_t end = smaller(i + SHORT_SUM * LANES, width);
        for (; i + LANES <= end; i += LANES) add_weights(is_logarithm, row, out, i, LANES, peak, &sum, &ties);
        if (i < end) add_weights(is_logarithm, row, out, i, end - i, peak, &sum, &ties), i = end;
        weights.total += total_of(sum);
        if (is_logarithm) weights.largest += (int64_t)total_of(__builtin_convertvector(ties, vec));
    }
    return weights;
}

static struct weights weigh(bool is_logarithm, const float *row, float *out, int64_t width, float peak) {
    return is_logarithm ? weights_of(true, row, out, width, peak) : weights_of(false, row, out, width, peak);
}

/* The logarithm of the sum, or else its inverse. */
INLINE float correction_for(bool is_logarithm, struct weights weights) {
    return (float)(is_logarithm ? log1p(weights.total + (double)(weights.largest - 1)) : 1 / weights.total);
}

INLINE void correct(bool is_logarithm, const float *row, float *out, int64_t width, float peak, float correction) {
    if (is_logarithm) {
        MAP_ROW(out, row, width, x - peak - correction);
    } else {
        MAP_ROW(out, out, width, x * correction);
    }
}

/* Each stage takes all the rows, so that none waits for the last row's horizontal steps. */
static bool softmax_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct softmax_arguments *job = arguments;
    const int64_t width = job->length;
    const bool is_logarithm = job->gives_logarithm;
    const float *x = job->x + position[0] * width;
    float *out = job->out + position[0] * width;
    float peaks[ROW_BLOCK_FLOATS / LONGEST_SHORT_ROW], corrections[ROW_BLOCK_FLOATS / LONGEST_SHORT_ROW];
    for (int64_t r = 0; r < rows; r++) peaks[r] = largest_in(x + r * width, width, 1, true);
    for (int64_t r = 0; r < rows; r++) {
        const struct weights weights = weigh(is_logarithm, x + r * width, out + r * width, width, peaks[r]);
        corrections[r] = correction_for(is_logarithm, weights);
    }
    for (int64_t r = 0; r < rows; r++)
        correct(is_logarithm, x + r * width, out + r * width, width, peaks[r], corrections[r]);
    return true;
}

struct long_row {
    const float *x;
    float *out;
    int64_t width, part;
    bool is_logarithm;
    enum { FINDS_PEAKS, WEIGHS, CORRECTS } stage;
    float peak, correction, *peaks;
    struct weights *weights;
};

static void work_on_part(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct long_row *row = context;
    const int64_t start = task * row->part, width = smaller(row->width - start, row->part);
    const float *x = row->x + start;
    if (row->stage == FINDS_PEAKS) row->peaks[task] = largest_in(x, width, 1, true);
    else if (row->stage == WEIGHS) row->weights[task] = weigh(row->is_logarithm, x, row->out + start, width, row->peak);
    else correct(row->is_logarithm, x, row->out + start, width, row->peak, row->correction);
}

static void softmax_long_row(const struct softmax_arguments *job, int64_t index, struct thread_pool *pool) {
    float peaks[MOST_PARTS];
    struct weights weights[MOST_PARTS], all = {0};
    const int64_t width = job->length, part = part_of_long_row(width), parts = parts_of(width, part);
    struct long_row row = {job->x + index * width, job->out + index * width, width, part, job->gives_logarithm,
                           .peaks = peaks, .weights = weights};
    parallel_for(pool, parts, work_on_part, &row);
    row.peak = largest_in(peaks, parts, 1, true), row.stage = WEIGHS;
    parallel_for(pool, parts, work_on_part, &row);
    for (int64_t i = 0; i < parts; i++) all.total += weights[i].total, all.largest += weights[i].largest;
    row.correction = correction_for(row.is_logarithm, all), row.stage = CORRECTS;
    parallel_for(pool, parts, work_on_part, &row);
}

static void softmax_whole_long_row(const void *job, int64_t task, int thread) {
    (void)thread;
    softmax_long_row(job, task, NULL);
}

enum { STRIP = 128, STRIP_VECS = STRIP / LANES };

#define EACH_VECTOR(from, to, ...)                                                    \
    for (int64_t k = from; k < to; k++)                                               \
        for (int64_t v = 0; v < vecs; v++) {                                          \
            const int64_t at = k * stride + v * LANES, count = smaller(width - v * LANES, LANES); \
            __VA_ARGS__;                                                              \
        }

/* Works down up to STRIP columns. `out` may be `x`. */
static void softmax_strip(bool is_logarithm, const float *x, float *out, int64_t length, int64_t stride,
                          int64_t width) {
    const int64_t vecs = parts_of(width, LANES);
    vec peaks[STRIP_VECS], totals[STRIP_VECS], sums[STRIP_VECS], ties[STRIP_VECS];
    for (int64_t v = 0; v < vecs; v++) peaks[v] = splat(-INFINITY), totals[v] = sums[v] = splat(0), ties[v] = splat(-1);
    EACH_VECTOR(0, length, peaks[v] = at_least(peaks[v], load_part(x + at, count)))
    for (int64_t start = 0; start < length; start += SHORT_SUM) {
        EACH_VECTOR(start, smaller(start + SHORT_SUM, length), {
            const vec shifted = load_part(x + at, count) - peaks[v], weight = opaque(decay(shifted));
            if (!is_logarithm) sums[v] += weight, store_part(out + at, weight, count);
            else sums[v] += (vec)((ivec)weight & (shifted != 0)), ties[v] += (vec)((ivec)weight & (shifted == 0));
        })
        for (int64_t v = 0; v < vecs; v++) totals[v] += sums[v], sums[v] = splat(0);
    }
    for (int64_t v = 0; v < vecs; v++)
        totals[v] = is_logarithm ? logarithm_of_one_plus(totals[v] + ties[v]) : 1 / totals[v];
    if (is_logarithm)
        EACH_VECTOR(0, length, store_part(out + at, load_part(x + at, count) - peaks[v] - totals[v], count))
    else EACH_VECTOR(0, length, store_part(out + at, load_part(out + at, count) * totals[v], count))
}

static bool softmax_columns(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t one) {
    (void)one;
    const struct softmax_arguments *job = arguments;
    const int64_t offset = position[1] * job->length * job->inner + position[0];
    softmax_strip(job->gives_logarithm, job->x + offset, job->out + offset, job->length, job->inner, width);
    return true;
}

static bool softmax_short_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct softmax_arguments *job = arguments;
    const int64_t width = job->length, vecs = parts_of(rows, LANES);
    vec strip[LONGEST_SHORT_ROW][STRIP_VECS], turned[LONGEST_SHORT_ROW];
    strip[0][0] = splat(0); /* The compiler can't tell that there is always an element. */
    for (int64_t v = 0; v < vecs; v++) {
        load_short_rows(turned, job->x + (position[0] + v * LANES) * width, smaller(rows - v * LANES, LANES), width);
        for (int64_t c = 0; c < width; c++) strip[c][v] = turned[c];
    }
    softmax_strip(job->gives_logarithm, (float *)strip, (float *)strip, width, STRIP, vecs * LANES);
    for (int64_t v = 0; v < vecs; v++)
        for (int64_t c = 0; c < width; c += LANES) {
            const int64_t count = smaller(width - c, LANES);
            float *out = job->out + (position[0] + v * LANES) * width + c;
            load_columns(turned, (float *)&strip[c][v], STRIP, count, LANES);
            for (int64_t r = 0; r < smaller(rows - v * LANES, LANES); r++)
                store_part(out + r * width, turned[r], count);
        }
    return true;
}

KERNEL(softmax) {
    enum { COST = 6 };
    const struct softmax_arguments *job = arguments;
    const int64_t length = job->length, sizes[MAX_AXES] = {job->inner, job->outer, 1, 1, 1, 1};
    const int64_t rows[MAX_AXES] = {job->outer, 1, 1, 1, 1, 1};
    if (job->inner != 1) return for_each_block(pool, sizes, STRIP, 1, COST * length, softmax_columns, job);
    if (length <= LONGEST_SHORT_ROW)
        return for_each_block(pool, rows, STRIP, 1, 2 * COST * length, softmax_short_rows, job);
    if (!is_long(length)) return by_rows(pool, job->outer, length, COST, softmax_rows, job);
    if (!shares_rows(pool, job->outer)) parallel_for(pool, job->outer, softmax_whole_long_row, job);
    else for (int64_t row = 0; row < job->outer; row++) softmax_long_row(job, row, pool);
    return true;
}

KERNEL(likelihood_loss) {
    (void)pool;
    const struct likelihood_loss_arguments *job = arguments;
    double total = 0, weights = 0;
    for (int64_t image = 0, at = 0; image < job->batch; image++)
        for (int64_t place = 0; place < job->places; place++, at++) {
            const int64_t label = job->labels[at];
            double loss = 0;
            if (!job->ignores || label != job->ignored) {
                if (label < 0 || label >= job->classes) return false;
                const double weight = job->weights ? job->weights[label] : 1;
                loss = -job->scores[(image * job->classes + label) * job->places + place] * weight;
                total += loss, weights += weight;
            }
            if (job->reduction == LOSS_OF_EACH) job->out[at] = (float)loss;
        }
    if (job->reduction != LOSS_OF_EACH) *job->out = (float)(job->reduction == LOSS_MEAN ? total / weights : total);
    return true;
}
