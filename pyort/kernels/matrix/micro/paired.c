/* A float32 product with a quarter fewer multiplications, for processors whose adders would otherwise be idle.
 *
 * Winograd's inner product: a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1, where the last two terms belong to a
 * row and to a column alone. Half of the depth is paired so. Every second pair has the opposite signs, which keeps the
 * extra terms from piling up.
 *
 * Sums of a and b keep their digits only if the two are alike in size, so each row and column is first divided by a
 * power of two, its unit, that brings it near the size of most weights. The error is then relative to the norms of the
 * two. That is small beside a result's own terms if neither has its weight in a few elements, so other rows and columns
 * are computed directly. */
#include "../pairs.h"

enum { ROWS = 4 };
enum { PASS_DEPTH = LANES == 16 ? 128 : 256, LINE_BYTES = 64, FETCHED_LINES = LANES == 16 ? 2 : 1 };

/* If more than one row in so many doesn't suit, the direct product of all is faster. */
enum { ROWS_PER_UNSUITED = 16 };

/* A thread's copy of some rows of `a`, by pass, tile, group and row. A tile's rows come first, for gathering taps.
 * A row that doesn't suit has the unit NaN. */
struct block {
    struct block_header header;
    float units[PAIRED_MOST_ROWS], extras[PAIRED_MOST_ROWS];
};

_Static_assert(sizeof(struct block) <= SHORTCUT_HEADER * sizeof(float), "the rows follow the header");

struct work {
    const struct gemm_arguments *job, *direct;
    int64_t depth, padded_depth, pass_depth;
    float size, least_spread;
};

/* Each even lane gets the next one's number. */
INLINE vec partners_of(vec x) {
    typedef uint64_t twos __attribute__((vector_size(LANES * 4)));
    return (vec)((twos)x >> 32);
}

/* For vector `v` of a group: the sign of the pair that starts at each lane, or 0. */
INLINE vec signs_of_pairs(int v) {
    const ivec place = (lane_numbers() + v * LANES) & 7;
    return choose(place == 0, splat(1), choose(place == 4, splat(-1), splat(0)));
}

/* One row, contiguous and in whole groups. */
static const float *gathered(const struct work *work, const float *row, float *line) {
    const struct gemm_arguments *product = work->job;
    if (product->depth == work->padded_depth) return row;
    float *next = line;
    for (int64_t y = 0; y < product->tap_counts[1]; y++)
        for (int64_t x = 0; x < product->tap_counts[0]; x++, next += product->depth) {
            const float *run = row + x * product->tap_strides[0] + y * product->tap_strides[1];
            int64_t k = 0;
            for (; k + LANES <= product->depth; k += LANES) store(next + k, load(run + k));
            for (; k < product->depth; k++) next[k] = run[k];
        }
    return line;
}

/* 0 for a row of zeros, and NaN for one that is not finite, is extreme or has its weight in a few elements. */
INLINE float unit_of_row(const struct work *work, const float *row) {
    vec squares[4] = {0}, sizes[4] = {0};
    int64_t at = 0;
#define ADD(v) squares[v] += load(row + at + v * LANES) * load(row + at + v * LANES), \
               sizes[v] += absolute(load(row + at + v * LANES))
    for (; at + 4 * LANES <= work->padded_depth; at += 4 * LANES) UNROLLED(v, 4) ADD(v);
    for (; at < work->padded_depth; at += LANES) ADD(0);
    const float energy = total_of((squares[0] + squares[1]) + (squares[2] + squares[3]));
    const float mass = total_of((sizes[0] + sizes[1]) + (sizes[2] + sizes[3])), mean = energy / (float)work->depth;
    if (mean > 0x1p-80f && mean < 0x1p80f && mass >= work->least_spread * sqrtf(energy))
        return power_of_two_near(sqrtf(mean)) / work->size;
    return mass == 0 ? 0 : NAN;
}

/* A last tile is filled up with copies of its first row. */
static bool copy_rows(const struct work *work, struct block *block, int64_t first, int64_t count) {
    const struct gemm_arguments *product = work->job;
    const int64_t padded_rows = parts_of(count, ROWS) * ROWS, padded_depth = work->padded_depth;
    float *lines = (float *)block + SHORTCUT_HEADER, *copy = lines + ROWS * padded_depth;
    UNROLLED(r, ROWS) UNROLLED(v, GROUP / LANES) store(lines + (r + 1) * padded_depth - (v + 1) * LANES, splat(0));
    struct cursor cursor = cursor_at(product, product->a, sizeof(float), first);
    bool has_numbers = false;
    int64_t unsuited = 0;
    for (int64_t top = 0; top < count; top += ROWS) {
        const float *rows[ROWS];
        vec units = splat(0), extras[ROWS][GROUP / LANES] = {0};
        UNROLLED(r, ROWS) {
            const bool is_there = !r || top + r < count;
            rows[r] = is_there ? gathered(work, (const float *)take_row(product, &cursor), lines + r * padded_depth)
                               : rows[0];
            units[r] = block->units[top + r] = unit_of_row(work, rows[r]);
            unsuited += is_there && isnan(units[r]);
        }
        if (unsuited * ROWS_PER_UNSUITED > count) return false;
        has_numbers |= any_lane(units != 0);
        const vec inverses = inverses_of(units);
        for (int64_t start = 0; start < padded_depth; start += work->pass_depth) {
            const int64_t end = smaller(start + work->pass_depth, padded_depth);
            float *out = copy + start * padded_rows + top * (end - start);
            for (int64_t k = start; k < end; k += GROUP, out += ROWS * GROUP)
                UNROLLED(r, ROWS) UNROLLED(v, GROUP / LANES) {
                    const vec x = load(rows[r] + k + v * LANES) * inverses[r];
                    store(out + r * GROUP + v * LANES, x);
                    extras[r][v] += x * partners_of(x);
                }
        }
        UNROLLED(r, ROWS) {
            vec extra = splat(0);
            UNROLLED(v, GROUP / LANES) extra += extras[r][v] * signs_of_pairs(v);
            block->extras[top + r] = total_of(extra);
        }
    }
    return has_numbers;
}

struct paired_pass {
    const float *weights;
    int64_t depth, ahead_step;
    const char *ahead; /* the next pass's weights, fetched bit by bit during this one */
    const float *row_extras, *column_extras; /* The first pass has these. */
    const float *out;                        /* The last one fetches the result's lines. */
    int64_t out_stride;
};

INLINE void copy_weights(enum element element, int64_t vecs, float *out, const float *panel, int64_t depth,
                         const float *units) {
    vec factors[TILE_VECS];
    UNROLLED(v, TILE_VECS) factors[v] = inverses_of(load(units + v * LANES));
    for (int64_t k = 0; k < depth; k++, out += TILE_WIDTH, panel += vecs * LANES >> is_narrow(element))
        UNROLLED(v, TILE_VECS)
            store(out + v * LANES, v < vecs ? weights_in(panel, v, element) * factors[v] : splat(0));
    memset(out, 0, (size_t)(-depth & (GROUP - 1)) * TILE_WIDTH * sizeof(float));
}

INLINE void add_pair(bool is_negated, tile sums, const float *a, const float *b) {
    vec first[TILE_VECS], second[TILE_VECS];
    UNROLLED(v, TILE_VECS) first[v] = load(b + v * LANES), second[v] = load(b + TILE_WIDTH + v * LANES);
    UNROLLED(r, ROWS) {
        const vec x = splat(a[r * GROUP]), y = splat(a[r * GROUP + 1]);
        UNROLLED(v, TILE_VECS)
            sums[r][v] = is_negated ? plus_product(sums[r][v], second[v] - x, y - first[v])
                                    : plus_product(sums[r][v], second[v] + x, y + first[v]);
    }
}

INLINE void add_single(tile sums, const float *a, const float *b) {
    vec factors[TILE_VECS];
    UNROLLED(v, TILE_VECS) factors[v] = load(b + v * LANES);
    UNROLLED(r, ROWS) UNROLLED(v, TILE_VECS) sums[r][v] = plus_product(sums[r][v], splat(a[r * GROUP]), factors[v]);
}

/* Adds a pass to each row of `totals`, or in the first one to the extra terms. */
__attribute__((noinline)) static void run_pass(struct paired_pass *pass, const float *a, int64_t first, int64_t end_row,
                                               vec totals[][TILE_VECS]) {
    const char *ahead = pass->ahead;
    const int64_t ahead_step = pass->ahead_step;
    const float *end = pass->weights + pass->depth * TILE_WIDTH;
    a += first * pass->depth;
    for (int64_t row = first; row < end_row; row += ROWS) {
        tile sums;
        if (pass->out)
            UNROLLED(r, ROWS) UNROLLED(line, (TILE_WIDTH + 15) / 16)
                __builtin_prefetch(pass->out + (row + r) * pass->out_stride + 16 * line, 1);
        UNROLLED(r, ROWS) UNROLLED(v, TILE_VECS) sums[r][v] = splat(0);
        for (const float *b = pass->weights; b < end; b += GROUP * TILE_WIDTH, a += ROWS * GROUP)
            UNROLLED(pair, GROUP / 4) {
                UNROLLED(line, FETCHED_LINES) __builtin_prefetch(ahead + line * LINE_BYTES, 0, 2);
                ahead += ahead_step;
                add_pair(pair % 2, sums, a + 4 * pair, b + 4 * pair * TILE_WIDTH);
                UNROLLED(k, 2) add_single(sums, a + 4 * pair + 2 + k, b + (4 * pair + 2 + k) * TILE_WIDTH);
            }
        if (pass->row_extras)
            UNROLLED(r, ROWS) UNROLLED(v, TILE_VECS)
                totals[row + r][v] = sums[r][v] - (load(pass->column_extras + v * LANES) + pass->row_extras[row + r]);
        else UNROLLED(r, ROWS) UNROLLED(v, TILE_VECS) totals[row + r][v] += sums[r][v];
    }
    pass->ahead = ahead;
}

INLINE void finish_rows(int rows, int vecs, vec totals[][TILE_VECS], const float *row_units, const float *units,
                        const struct epilogue *epilogue, const struct place *place) {
    tile results;
    /* Adding 0 turns the -0 of a row or column of zeros into the 0 that a direct sum gives. */
    EACH_SUM(r, v) results[r][v] = totals[r][v] * row_units[r] * load(units + v * LANES) + 0.0f;
    finish_tile(rows, vecs, results, epilogue, place);
}

static void multiply_in_pairs(const struct work *work, const struct block *block, int64_t first, int64_t rows,
                              int64_t column) {
    const struct gemm_arguments *product = work->job;
    const int64_t width = smaller(product->columns - column, TILE_WIDTH), vecs = parts_of(width, LANES);
    const enum element element = micro_kernels[product->shortcut.direct]->descriptor.weight_element;
    const int64_t padded_rows = parts_of(rows, ROWS) * ROWS, step = vecs * LANES >> is_narrow(element);
    const float *units = product->shortcut.survey + column, *extras = units + whole_panels(product->columns);
    const float *a = (const float *)block + SHORTCUT_HEADER + ROWS * work->padded_depth;
    const float *panel = (const float *)product->panels + (column >> is_narrow(element)) * work->depth;
    _Alignas(64) float copy[PASS_DEPTH * TILE_WIDTH];
    vec totals[PAIRED_MOST_ROWS][TILE_VECS];
    bool is_scaled = false;
    UNROLLED(v, TILE_VECS) {
        const vec unit = load(units + v * LANES);
        is_scaled |= any_lane((unit != 1) & (unit != 0));
    }
    struct place place = place_of(product, 0, first, column, width);
    struct paired_pass pass = {.row_extras = block->extras, .column_extras = extras, .out_stride = place.stride};
    pass.ahead_step = smaller(parts_of(4 * step * 4, padded_rows / ROWS), FETCHED_LINES * LINE_BYTES);
    for (int64_t start = 0;; start += work->pass_depth) {
        pass.depth = smaller(work->padded_depth - start, work->pass_depth);
        const int64_t count = smaller(work->depth - start, pass.depth);
        pass.weights = copy;
        const float *part = panel + start * step;
        if (vecs < TILE_VECS) copy_weights(element, vecs, copy, part, count, units);
        else if (element == ELEMENT_BFLOAT16) copy_weights(ELEMENT_BFLOAT16, TILE_VECS, copy, part, count, units);
        else if (element == ELEMENT_FLOAT16) copy_weights(ELEMENT_FLOAT16, TILE_VECS, copy, part, count, units);
        else if (is_scaled || count < pass.depth) copy_weights(ELEMENT_FLOAT32, TILE_VECS, copy, part, count, units);
        else pass.weights = part;
        pass.ahead = (const char *)(panel + (start + count) * step);
        if (start + pass.depth == work->padded_depth) break;
        run_pass(&pass, a, 0, rows, totals);
        a += pass.depth * padded_rows, pass.row_extras = NULL;
    }
    /* Each tile is stored as its last pass ends, so that the stores overlap with the next one's arithmetic. */
    pass.out = place.out;
    for (int64_t r = 0, waiting = 0, count; r < rows; r += count) {
        if (r % ROWS == 0) run_pass(&pass, a, r, r + ROWS, totals);
        count = rows - r >= ROWS ? ROWS : 1;
        const float *own = block->units + r;
        if (count == ROWS)
            WITH_CONSTANT_VECS(finish_rows, ROWS, vecs, totals + r, own, units, &product->epilogue, &place);
        else
            WITH_CONSTANT_VECS(finish_rows, 1, vecs, totals + r, own, units, &product->epilogue, &place);
        pass_tile(&place, count, &product->epilogue.expression, &waiting, r + count == rows);
    }
    for (int64_t r = 0; r < rows; r++)
        if (isnan(block->units[r])) multiply_strip(work->direct, 0, first + r, 1, column);
}

static void multiply_paired_strip(const struct gemm_arguments *job, const struct gemm_arguments *direct, int64_t batch,
                                  int64_t first, int64_t rows, int64_t column, int thread) {
    (void)batch; /* The planner pairs only a single matrix. */
    const int64_t depth = job->depth * job->tap_counts[0] * job->tap_counts[1], groups = parts_of(depth, GROUP);
    const float *last = job->shortcut.survey + 2 * whole_panels(job->columns);
    const struct work work = {job,     direct, depth, groups * GROUP, even_part(groups, PASS_DEPTH / GROUP) * GROUP,
                              last[0], last[1]};
    if (!isnan(job->shortcut.survey[column])) {
        struct block *block = (struct block *)header_of(job, thread);
        if (block->header.first != first)
            block->header = (struct block_header){first, copy_rows(&work, block, first, rows)};
        if (block->header.is_usable) return multiply_in_pairs(&work, block, first, rows, column);
    }
    multiply_strip(direct, 0, first, rows, column);
}

MICRO_KERNEL(paired) = {
    .descriptor = {.format = "paired", .tile_rows = ROWS, .panel_width = TILE_WIDTH},
    .a_size = sizeof(float),
    .shortcut = &(const struct shortcut){PAIRED_LEAST_ROWS, multiply_paired_strip},
};
