/* Compares rows with many points: CDist, and the support vectors of an SVM.
 *
 * A distance adds squared differences, since expanding the square would cancel for near points. */
#include "../arguments/classical.h"
#include "functions.h"
#include "wide.h"

enum { ROWS = 5, HALF = POINT_PANEL_VECS / 2, PANEL_WORDS = POINT_PANEL_VECS * LANES };
enum { LEAST_THREAD_TERMS = 1 << 16, TASK_PANEL_BYTES = 64 << 10 };

enum term { PRODUCT, SQUARE, SQUARE_OF_DOUBLES };

/* Rows and panels, and the matrix of their sums. Its sizes count words of four bytes, so a double takes two. */
struct comparison {
    const float *x, *panels;
    float *out;
    int64_t rows, depth, width, result_stride;
    bool takes_root;
};

INLINE void compare_tile(const struct comparison *c, int64_t row, int64_t column, enum term term, int rows, int vecs) {
    const int words = term == SQUARE_OF_DOUBLES ? 2 : 1;
    const int64_t depth = c->depth;
    const float *x = c->x + row * depth * words;
    const float *panel = c->panels + column / PANEL_WORDS * PANEL_WORDS * depth + column % PANEL_WORDS;
    vec sums[ROWS][POINT_PANEL_VECS];
    UNROLLED(r, rows) UNROLLED(v, vecs) sums[r][v] = splat(0);
    for (int64_t k = 0; k < depth; k++, panel += PANEL_WORDS) {
        vec points[POINT_PANEL_VECS];
        UNROLLED(v, vecs) points[v] = load(panel + v * LANES);
        UNROLLED(r, rows) UNROLLED(v, vecs) {
            if (term == SQUARE_OF_DOUBLES) {
                const dvec difference = splat_double(((const double *)x)[r * depth + k]) - (dvec)points[v];
                sums[r][v] = (vec)((dvec)sums[r][v] + difference * difference);
            } else {
                const vec own = splat(x[r * depth + k]), difference = own - points[v];
                sums[r][v] += term == PRODUCT ? own * points[v] : difference * difference;
            }
        }
    }
    UNROLLED(r, rows) UNROLLED(v, vecs) {
        const int64_t at = column + v * LANES;
        vec y = sums[r][v];
        if (c->takes_root) y = term == SQUARE_OF_DOUBLES ? (vec)square_root_of_doubles((dvec)y) : square_root(y);
        if (at < c->width) store_part(c->out + (row + r) * c->result_stride + at, y, smaller(c->width - at, LANES));
    }
}

INLINE void compare(struct comparison c, enum term term) {
    for (int64_t column = 0; column < c.width; column += PANEL_WORDS) {
        int64_t row = 0;
        for (; row + ROWS <= c.rows; row += ROWS)
            for (int64_t at = column; at < smaller(column + PANEL_WORDS, c.width); at += HALF * LANES)
                compare_tile(&c, row, at, term, ROWS, HALF);
        for (; row < c.rows; row++) compare_tile(&c, row, column, term, 1, POINT_PANEL_VECS);
    }
}

static void add_products(const struct comparison *c) { compare(*c, PRODUCT); }
static void add_squares(const struct comparison *c) { compare(*c, SQUARE); }
static void add_squares_of_doubles(const struct comparison *c) { compare(*c, SQUARE_OF_DOUBLES); }

static int64_t words_in(const struct distances_arguments *job) { return job->element == ELEMENT_FLOAT64 ? 2 : 1; }

/* A task's panels stay in the second-level cache while it and the next tasks go through the rows. */
static int64_t task_width(const struct distances_arguments *job) {
    return parts_of(TASK_PANEL_BYTES, (job->depth + 1) * PANEL_WORDS * 4) * PANEL_WORDS;
}

static void measure_block(const void *arguments, int64_t task, __attribute__((unused)) int thread) {
    const struct distances_arguments *job = arguments;
    const int64_t words = words_in(job), width = job->count * words, blocks = parts_of(job->rows, POINT_BLOCK_ROWS);
    const int64_t row = task % blocks * POINT_BLOCK_ROWS, column = task / blocks * task_width(job);
    const struct comparison c = {
        .x = (const float *)job->x + row * job->depth * words,
        .panels = (const float *)job->panels + column * job->depth,
        .out = (float *)job->out + row * width + column,
        .rows = smaller(job->rows - row, POINT_BLOCK_ROWS),
        .depth = job->depth,
        .width = smaller(width - column, task_width(job)),
        .result_stride = width,
        .takes_root = job->takes_root,
    };
    words == 2 ? add_squares_of_doubles(&c) : add_squares(&c);
}

KERNEL(distances) {
    const struct distances_arguments *job = arguments;
    const int64_t width = job->count * words_in(job);
    parallel_for(pool_for_work(pool, (double)(job->rows * width * job->depth), LEAST_THREAD_TERMS),
                 parts_of(job->rows, POINT_BLOCK_ROWS) * parts_of(width, task_width(job)), measure_block, job);
    return true;
}

INLINE vec power(vec x, double degree) {
    vec y = splat(1);
    if (degree >= 0 && degree < 1024 && degree == (int)degree)
        for (int bits = (int)degree; bits; bits >>= 1, x *= x) y = bits & 1 ? y * x : y;
    else
        for (int lane = 0; lane < LANES; lane++) y[lane] = powf(x[lane], (float)degree);
    return y;
}

static void make_similarities(const struct svm_margins_arguments *job, float *row, int64_t width) {
    const float gamma = (float)job->gamma, offset = (float)job->offset, *end = row + width;
    if (job->similarity == SIMILARITY_RBF)
        for (; row < end; row += LANES) store(row, exponential(-gamma * load(row)));
    else if (job->similarity == SIMILARITY_SIGMOID)
        for (; row < end; row += LANES) store(row, hyperbolic_tangent(gamma * load(row) + offset));
    else
        for (; row < end; row += LANES) store(row, power(gamma * load(row) + offset, job->degree));
}

INLINE vec weighted_span(const float *similarities, const float *weights, struct vector_span span) {
    vec sum = splat(0);
    similarities += span.first, weights += span.first_weight;
    int64_t at = 0;
    for (; at + LANES <= span.count; at += LANES) sum += load(similarities + at) * load(weights + at);
    if (at < span.count)
        sum += load_part(similarities + at, span.count - at) * load_part(weights + at, span.count - at);
    return sum;
}

struct sharing {
    const struct svm_margins_arguments *job;
    int64_t task_rows;
};

static void find_margins(const void *context, int64_t task, int thread) {
    const struct sharing *sharing = context;
    const struct svm_margins_arguments *job = sharing->job;
    const int64_t first = task * sharing->task_rows, stride = parts_of(job->count, PANEL_WORDS) * PANEL_WORDS;
    const struct comparison c = {
        .x = job->x + first * job->depth,
        .panels = job->panels,
        .out = job->scratch + thread * job->block_rows * stride,
        .rows = smaller(job->rows - first, sharing->task_rows),
        .depth = job->depth,
        .width = parts_of(job->count, LANES) * LANES,
        .result_stride = stride,
    };
    job->similarity == SIMILARITY_RBF ? add_squares(&c) : add_products(&c);
    for (int64_t row = 0; row < c.rows; row++) {
        float *similarities = c.out + row * stride, *out = job->out + (first + row) * job->margins;
        make_similarities(job, similarities, c.width);
        for (int64_t margin = 0; margin < job->margins; margin++) {
            const vec sum = weighted_span(similarities, job->weights, job->spans[2 * margin]) +
                            weighted_span(similarities, job->weights, job->spans[2 * margin + 1]);
            out[margin] = (float)(total_of(sum) + job->rho[margin]);
        }
    }
}

KERNEL(svm_margins) {
    const struct svm_margins_arguments *job = arguments;
    pool = pool_for_work(pool, (double)(job->rows * job->count * (job->depth + 16)), LEAST_THREAD_TERMS);
    const int64_t share = parts_of(job->rows, pool_size(pool));
    const struct sharing sharing = {job, smaller(share < ROWS ? share : parts_of(share, ROWS) * ROWS, job->block_rows)};
    parallel_for(pool, parts_of(job->rows, sharing.task_rows), find_margins, &sharing);
    return true;
}
