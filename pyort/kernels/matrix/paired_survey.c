/* Measures packed weights for paired products, once. */
#include "pairs.h"

/* Keeps the squares of very small weights, which the dead channels of trained networks have, above 0. */
static const float LIFT = 0x1p40f;

/* A column within this factor of the usual size needs no scaling. */
static const float LEEWAY = 3;

/* A weight below this share of its column's size is small. */
static const float SMALL = 0x1p-8f;

static ivec count_small(const struct survey_arguments *job, const float *panel, int64_t step, int v, vec sizes) {
    ivec count = {0};
    for (int64_t k = 0; k < job->depth; k++)
        count -= absolute(weights_in(panel + k * step, v, job->element)) < sizes * SMALL;
    return count;
}

/* Leaves each column's root mean square in place of its unit, and its extra terms lifted twice. The number after the
 * usual size becomes the most small weights that a column has. A column with many of those may ignore most of a row,
 * and one of whole numbers must give exact sums, so their panels don't suit. */
static bool measure_panel(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t one) {
    (void)one;
    const struct survey_arguments *job = arguments;
    const int64_t step = whole_vectors(width) >> is_narrow(job->element), depth = job->depth;
    const float *panel = job->panels + (position[0] >> is_narrow(job->element)) * depth;
    float *sizes = job->out + position[0], *extras = sizes + whole_panels(job->columns);
    bool suits = true;
    int32_t most_small = 0;
    for (int v = 0; suits && v < TILE_VECS; v++) {
        vec squares = splat(0), extra = splat(0);
        ivec has_number = {0}, has_fraction = {0};
        for (int64_t start = 0; start < depth; start += GROUP) {
            vec lifted[GROUP], own_squares = splat(0), own_extra = splat(0);
            UNROLLED(k, GROUP) {
                const bool is_there = start + k < depth && v * LANES < width;
                const vec x = is_there ? weights_in(panel + (start + k) * step, v, job->element) : splat(0);
                lifted[k] = x * LIFT, own_squares += lifted[k] * lifted[k];
                has_number |= x != 0, has_fraction |= x != rounded(x);
            }
            UNROLLED(pair, GROUP / 4) own_extra += (pair % 2 ? -1.f : 1.f) * lifted[4 * pair] * lifted[4 * pair + 1];
            squares += own_squares, extra += own_extra;
        }
        const vec mean = squares / (float)depth, size = square_root(mean) / LIFT;
        const ivec small = v * LANES < width ? count_small(job, panel, step, v, size) : (ivec){0};
        const ivec is_dense = (small <= (int32_t)(depth / 8)) & has_fraction;
        suits = !any_lane(has_number & ~(is_dense & (mean > 0x1p-110f) & (mean < INFINITY)));
        for (int lane = 0; lane < LANES; lane++) most_small = (int32_t)larger(most_small, small[lane]);
        store(sizes + v * LANES, size);
        store(extras + v * LANES, extra);
    }
    if (!suits) sizes[0] = NAN;
    int32_t *most = (int32_t *)job->out + 2 * whole_panels(job->columns) + 1;
    for (int32_t seen = 0; suits && seen < most_small;)
        if (__atomic_compare_exchange_n(most, &seen, most_small, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;
    return true;
}

KERNEL(survey) {
    const struct survey_arguments *job = arguments;
    int64_t sizes[MAX_AXES] = {job->columns, 1, 1, 1, 1, 1};
    float *units = job->out, *extras = units + whole_panels(job->columns), *last = extras + whole_panels(job->columns);
    int32_t *most_small = (int32_t *)last + 1;
    *most_small = 0;
    for_each_block(pool, sizes, TILE_WIDTH, 1, job->depth, measure_panel, job);
    double total = 0, count = 0;
    for (int64_t j = 0; j < job->columns; j++)
        if (!isnan(units[j & -TILE_WIDTH])) total += units[j], count++;
    /* The bounds keep squares of this size, and the rows' units, well inside float32. */
    const float usual = power_of_two_near(fminf(fmaxf((float)(total / fmax(count, 1)), 0x1p-20f), 0x1p20f));
    for (int64_t panel = 0; panel < job->columns; panel += TILE_WIDTH)
        for (int64_t j = panel; j < panel + TILE_WIDTH && !isnan(units[panel]); j++) {
            const float ratio = units[j] / usual;
            units[j] = ratio > 1 / LEEWAY && ratio < LEEWAY ? 1 : power_of_two_near(ratio);
            if (units[j]) extras[j] = (float)(extras[j] / ((double)LIFT * LIFT * units[j] * units[j]));
        }
    /* Any n elements of a row have at most sqrt(n) times its 2-norm together. So a row of this spread keeps several
     * elements, and a sixteenth of what an even one has, beyond the small weights of any column. */
    last[1] = sqrtf((float)*most_small + 4) + sqrtf((float)job->depth) / 16;
    last[0] = usual;
    return true;
}
