/* Quantizes to uint8 over the range that the values really have. */
#include "../arguments/quantized.h"
#include "bytes.h"
#include "expression.h"

enum { MOST_PARTS = 32, LEAST_PART = 12288 };

struct quantization {
    const struct dynamic_quantize_arguments *job;
    int64_t part;
    float (*ranges)[2];
};

static void measure_part(const void *context, int64_t task, int thread) {
    (void)thread;
    enum { CHAINS = 4 };
    const struct quantization *work = context;
    const float *x = work->job->x + task * work->part;
    const int64_t count = smaller(work->job->count - task * work->part, work->part);
    vec lowest[CHAINS] = {0}, highest[CHAINS] = {0};
    int64_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES)
        UNROLLED(chain, CHAINS) {
            vec values = load(x + i + chain * LANES);
            lowest[chain] = at_most(lowest[chain], values);
            highest[chain] = at_least(highest[chain], values);
        }
    vec low = at_most(at_most(lowest[0], lowest[1]), at_most(lowest[2], lowest[3]));
    vec high = at_least(at_least(highest[0], highest[1]), at_least(highest[2], highest[3]));
    for (; i < count; i += LANES) {
        vec values = load_part(x + i, smaller(count - i, LANES));
        low = at_most(low, values), high = at_least(high, values);
    }
    float least = 0, most = 0;
    for (int lane = 0; lane < LANES; lane++) {
        least = low[lane] < least ? low[lane] : least;
        most = high[lane] > most ? high[lane] : most;
    }
    work->ranges[task][0] = least, work->ranges[task][1] = most;
}

/* NaN becomes 0. */
INLINE ivec saturated(vec steps) {
    return __builtin_convertvector(at_most(at_least(splat(0), steps), splat(255)), ivec);
}

static void quantize_part(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct quantization *work = context;
    const struct dynamic_quantize_arguments *job = work->job;
    const float *x = job->x, scale = *job->out_scale, zero = *job->out_zero;
    uint8_t *out = job->out;
    int64_t i = task * work->part, end = smaller(i + work->part, job->count);
#if defined(__FMA__) || defined(__aarch64__)
    /* One correction makes the product with the inverse the exact quotient, at a third of a division's cost. */
    const struct byte_range range = byte_range_of(ELEMENT_UINT8, *job->out_zero);
    if (scale > 0x1p-60f && scale < 0x1p60f)
        for (const float inverse = 1 / scale; i + 4 * LANES <= end; i += 4 * LANES) {
            vec steps[4];
            UNROLLED(v, 4) {
                const vec values = load(x + i + v * LANES), guess = values * inverse;
                steps[v] = guess + (values - guess * scale) * inverse;
            }
            store((float *)(out + i), (vec)quantized_in_order(steps, range));
        }
#endif
    for (; i < end; i += LANES) {
        int64_t count = smaller(end - i, LANES);
        store_bytes(out + i, saturated(rounded(load_part(x + i, count) / scale) + zero), count);
    }
}

KERNEL(dynamic_quantize) {
    const struct dynamic_quantize_arguments *job = arguments;
    float ranges[MOST_PARTS][2], lowest = 0, highest = 0;
    int64_t parts = smaller(parts_of(job->count, LEAST_PART), smaller(2 * pool_size(pool), MOST_PARTS));
    struct quantization work = {job, whole_vectors(parts_of(job->count, parts)), ranges};
    parts = parts_of(job->count, work.part);
    parallel_for(pool, parts, measure_part, &work);
    for (int64_t part = 0; part < parts; part++)
        lowest = fminf(lowest, ranges[part][0]), highest = fmaxf(highest, ranges[part][1]);
    *job->out_scale = lowest == highest ? 1 : (highest - lowest) / 255;
    *job->out_zero = (uint8_t)saturated(rounded(splat(-lowest / *job->out_scale)))[0];
    parallel_for(pool, parts, quantize_part, &work);
    return true;
}
