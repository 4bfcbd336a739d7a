/* The sums, norms and extremes of float32, which real models spend time on. */
#include "../tile.h"
#include "rows.h"

bool IN_THIS_BUILD(reduce_any_type)(const struct reduce_arguments *job, struct thread_pool *pool);

INLINE bool finds_extreme(const struct reduce_arguments *job) {
    return job->operation == OP_MIN || job->operation == OP_MAX;
}

/* Turns a sum from float32 arithmetic into the result. If that may have overflowed or lost squares, it sums again. */
static float finished_sum(const struct reduce_arguments *job, double total, const float *x) {
    const bool is_norm = job->operation == OP_SQRT;
    if (!isfinite(total) || (is_norm && total < 0x1p-80)) {
        total = 0;
        for (int64_t k = 0; k < job->length; k++, x += job->inner) total += is_norm ? (double)*x * *x : *x;
    }
    if (job->averages) total /= (double)job->count;
    return (float)(is_norm ? sqrt(total) : total);
}

/* The same for `count` short sums, whose terms begin `gap` apart. */
INLINE vec finished_sums(const struct reduce_arguments *job, vec y, const float *x, int64_t gap, int64_t count) {
    const ivec is_doubtful = ~(absolute(y) < INFINITY) | (y < (job->operation == OP_SQRT ? 0x1p-80f : -INFINITY));
    if (job->averages) y /= (float)job->count;
    if (job->operation == OP_SQRT) y = square_root(y);
    if (any_lane(is_doubtful))
        for (int lane = 0; lane < count; lane++)
            if (is_doubtful[lane]) y[lane] = finished_sum(job, NAN, x + lane * gap);
    return y;
}

/* An extreme, or a sum that is still to be finished. */
static double combined(enum operation operation, const float *row, int64_t width) {
    double total;
    if (operation == OP_MAX) return largest_in(row, width, 1, false);
    if (operation == OP_MIN) return -largest_in(row, width, -1, false);
    if (operation == OP_SQRT) {
        SUM_OVER_ROW(total, row, width, x * x);
    } else {
        SUM_OVER_ROW(total, row, width, x);
    }
    return total;
}

struct long_row {
    const struct reduce_arguments *job;
    const float *x;
    double *results;
};

static void combine_part(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct long_row *row = context;
    const int64_t length = row->job->length, part = part_of_long_row(length);
    row->results[task] = combined(row->job->operation, row->x + task * part, smaller(length - task * part, part));
}

static double combined_in_parts(const struct reduce_arguments *job, const float *x, struct thread_pool *pool) {
    double results[MOST_PARTS], total = 0;
    float extremes[MOST_PARTS];
    const int64_t parts = parts_of(job->length, part_of_long_row(job->length));
    parallel_for(pool, parts, combine_part, &(struct long_row){job, x, results});
    for (int64_t part = 0; part < parts; part++) total += results[part], extremes[part] = (float)results[part];
    return finds_extreme(job) ? combined(job->operation, extremes, parts) : total;
}

INLINE void reduce_row(const struct reduce_arguments *job, int64_t index, struct thread_pool *pool) {
    const int64_t length = job->length;
    const float *x = (const float *)job->x + index * length;
    const double result = is_long(length) ? combined_in_parts(job, x, pool) : combined(job->operation, x, length);
    ((float *)job->out)[index] = finds_extreme(job) ? (float)result : finished_sum(job, result, x);
}

static bool reduce_rows(const void *job, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    for (int64_t index = position[0]; index < position[0] + rows; index++) reduce_row(job, index, NULL);
    return true;
}

static bool reduce_short_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct reduce_arguments *job = arguments;
    const int64_t width = job->length, operation = job->operation;
    for (int64_t first = position[0], end = first + rows; first < end; first += LANES) {
        const int64_t count = smaller(end - first, LANES);
        const float *x = (const float *)job->x + first * width;
        vec columns[LONGEST_SHORT_ROW];
        load_short_rows(columns, x, count, width);
        vec y = splat(operation == OP_MAX ? -INFINITY : operation == OP_MIN ? INFINITY : 0);
        if (operation == OP_MAX) for (int64_t c = 0; c < width; c++) y = maximum(y, columns[c]);
        else if (operation == OP_MIN) for (int64_t c = 0; c < width; c++) y = minimum(y, columns[c]);
        else if (operation == OP_ADD) for (int64_t c = 0; c < width; c++) y += columns[c];
        else for (int64_t c = 0; c < width; c++) y += columns[c] * columns[c];
        store_part((float *)job->out + first, finds_extreme(job) ? y : finished_sums(job, y, x, width, count), count);
    }
    return true;
}

INLINE void reduce_strip(int rows, int vecs, const struct reduce_arguments *job, const float *x, float *out,
                         int64_t width) {
    const int64_t length = job->length, stride = job->inner;
    tile results;
    if (finds_extreme(job)) {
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
        if (length <= SHORT_SUM) {
            UNROLLED(v, vecs)
                results[0][v] = finished_sums(job, results[0][v], x + v * LANES, 1, smaller(width - v * LANES, LANES));
            return store_tile(rows, vecs, results, out, 0, width);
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
    const float *x = (const float *)job->x + position[1] * job->length * job->inner + position[0];
    float *out = (float *)job->out + position[1] * job->inner + position[0];
    for (; width > TILE_WIDTH; width -= TILE_WIDTH, x += TILE_WIDTH, out += TILE_WIDTH)
        reduce_strip(1, TILE_VECS, job, x, out, TILE_WIDTH);
    WITH_CONSTANT_VECS(reduce_strip, 1, parts_of(width, LANES), job, x, out, width);
    return true;
}

/* Long sums of few columns, such as an image's mean. Strips would take a little of each line of the cache, so tasks
 * take whole rows instead. */
enum { MOST_TALL_COLUMNS = 512, MOST_TALL_PARTS = 16, LEAST_TALL_LENGTH = 8 * SHORT_SUM };

struct tall_sums {
    const struct reduce_arguments *job;
    const float *x;
    int64_t part;
    float (*results)[MOST_TALL_COLUMNS];
};

INLINE void add_rows(int count, const float *x, int64_t inner, vec sums[]) {
    for (int64_t j = 0; j < inner; j += LANES) {
        vec sum = sums[j / LANES];
        UNROLLED(r, count) sum += load_part(x + r * inner + j, smaller(inner - j, LANES));
        sums[j / LANES] = sum;
    }
}

static void sum_tall_part(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct tall_sums *work = context;
    const int64_t inner = work->job->inner, end = smaller((task + 1) * work->part, work->job->length);
    double totals[MOST_TALL_COLUMNS];
    vec sums[MOST_TALL_COLUMNS / LANES];
    memset(totals, 0, (size_t)whole_vectors(inner) * sizeof *totals);
    for (int64_t k = task * work->part; k < end;) {
        const int64_t stop = smaller(k + SHORT_SUM, end);
        memset(sums, 0, (size_t)whole_vectors(inner) * sizeof(float));
        for (; k + 8 <= stop; k += 8) add_rows(8, work->x + k * inner, inner, sums);
        for (; k < stop; k++) add_rows(1, work->x + k * inner, inner, sums);
        for (int64_t j = 0; j < inner; j += LANES) UNROLLED(lane, LANES) totals[j + lane] += sums[j / LANES][lane];
    }
    for (int64_t j = 0; j < inner; j++) work->results[task][j] = (float)totals[j];
}

static void sum_tall_columns(const struct reduce_arguments *job, int64_t index, struct thread_pool *pool) {
    float results[MOST_TALL_PARTS][MOST_TALL_COLUMNS];
    const int64_t part = larger(parts_of(job->length, MOST_TALL_PARTS), SHORT_SUM), parts = parts_of(job->length, part);
    const float *x = (const float *)job->x + index * job->length * job->inner;
    parallel_for(pool, parts, sum_tall_part, &(struct tall_sums){job, x, part, results});
    for (int64_t j = 0; j < job->inner; j++) {
        double total = 0;
        for (int64_t task = 0; task < parts; task++) total += results[task][j];
        ((float *)job->out)[index * job->inner + j] = finished_sum(job, total, x + j);
    }
}

static void sum_tall_matrix(const void *job, int64_t index, int thread) {
    (void)thread;
    sum_tall_columns(job, index, NULL);
}

/* The bits are the same whether threads take matrices or share each. */
static bool sum_tall_matrices(const struct reduce_arguments *job, struct thread_pool *pool) {
    const double floats = (double)(job->length * job->inner);
    struct thread_pool *for_all = pool_for_work(pool, floats * (double)job->outer, LEAST_PART);
    struct thread_pool *for_one = pool_for_work(pool, floats, LEAST_PART);
    const bool are_enough = job->outer >= smaller(pool_size(for_one), MOST_TALL_PARTS);
    if (are_enough) parallel_for(for_all, job->outer, sum_tall_matrix, job);
    else for (int64_t index = 0; index < job->outer; index++) sum_tall_columns(job, index, for_one);
    return true;
}

static bool reduce_nothing(const struct reduce_arguments *job) {
    const float sum = job->averages ? NAN : 0;
    const float result = job->operation == OP_MIN ? INFINITY : job->operation == OP_MAX ? -INFINITY : sum;
    for (int64_t index = 0; index < job->outer * job->inner; index++) ((float *)job->out)[index] = result;
    return true;
}

KERNEL(reduce) {
    const struct reduce_arguments *job = arguments;
    const int64_t length = job->length;
    if (!job->inner) return true;
    if (job->element != ELEMENT_FLOAT32 || job->operation == OP_MUL) return IN_THIS_BUILD(reduce_any_type)(job, pool);
    if (!length) return reduce_nothing(job);
    const int64_t rows[MAX_AXES] = {job->outer, 1, 1, 1, 1, 1};
    const int64_t columns[MAX_AXES] = {job->inner, job->outer, 1, 1, 1, 1};
    const bool is_tall = job->inner >= LANES && job->inner <= MOST_TALL_COLUMNS && length >= LEAST_TALL_LENGTH;
    if (job->operation == OP_ADD && is_tall) return sum_tall_matrices(job, pool);
    if (job->inner > 1) {
        const int64_t strip = whole_vectors(even_part(job->inner, parts_of(SHORT_SUM, length) * TILE_WIDTH));
        return for_each_block(pool, columns, strip, 1, length, reduce_columns, job);
    }
    if (length <= LONGEST_SHORT_ROW) return for_each_block(pool, rows, 256, 1, length + LANES, reduce_short_rows, job);
    if (!is_long(length) || !shares_rows(pool, job->outer))
        return by_rows(pool, job->outer, length, 1, reduce_rows, job);
    for (int64_t row = 0; row < job->outer; row++) reduce_row(job, row, pool);
    return true;
}
