/* Scales rows by their own statistics. */
#include "../expression.h"
#include "rows.h"

INLINE vec staged(vec x, const float *scale, const float *bias, int64_t i, int64_t count) {
    return rounded_product(x, scale ? load_part(scale + i, count) : splat(1)) +
           (bias ? load_part(bias + i, count) : splat(-0.0f));
}

INLINE void keep_statistics(const struct normalize_arguments *job, int64_t index, double mean, double inverse) {
    if (job->out_means) job->out_means[index] = (float)mean;
    if (job->out_inverses) job->out_inverses[index] = (float)inverse;
}

/* For a row whose squares or sum overflow float32. */
static void normalize_in_float64(const struct normalize_arguments *job, int64_t index, const float *row, float *out) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; job->centers && i < job->width; i++) mean += row[i];
    mean /= (double)job->width;
    for (int64_t i = 0; i < job->width; i++) variance += (row[i] - mean) * (row[i] - mean);
    double inverse = 1 / sqrt(variance / (double)job->width + job->epsilon);
    const float *scale = job->epilogue.stages[0].scale, *bias = job->epilogue.stages[0].bias;
    keep_statistics(job, index, mean, inverse);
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
            normalize_in_float64(job, index, row, out);
            continue;
        }
        const float inverse = 1 / sqrtf((float)(variance + job->epsilon)), shift = (float)drift * inverse;
        keep_statistics(job, index, mean + drift, inverse);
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
