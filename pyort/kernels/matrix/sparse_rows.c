/* A product of floats whose rows hold many zeros, as they do after a Relu. It leaves those terms out.
 *
 * Each row has its zeros elsewhere, so a tile is one row of several panels, and every multiplication loads a weight.
 * Many rows therefore share a copy of a pass's weights, which stays in the nearest cache. A few rows are bound by the
 * memory instead, and read only the weights that they need. */
#include "driver.h"
#include "float_panels.h"

enum { VECS = 8, WIDTH = VECS * LANES, PANELS = VECS / TILE_VECS, PASS_DEPTH = LANES == 16 ? 48 : 64 };
enum { UNCOPIED_DEPTH = 512, LEAST_COPYING_ROWS = 8 };
enum { MOST_ROWS = LANES == 16 ? 128 : 256, LINE_BYTES = 64, ROWS_AHEAD = 4 };

/* Each pass starts from zero, which keeps a sum of so many terms accurate. */
enum { MOST_DEPTH = 32 << 10 };

#define WITH_CONSTANT_ELEMENT(function, element, ...)                        \
    ((element) == ELEMENT_FLOAT32   ? function(ELEMENT_FLOAT32, __VA_ARGS__) \
     : (element) == ELEMENT_FLOAT16 ? function(ELEMENT_FLOAT16, __VA_ARGS__) \
                                    : function(ELEMENT_BFLOAT16, __VA_ARGS__))

/* They go by panel. The extra row keeps the panels' sums in different sets of the cache. */
typedef vec block_sums[PANELS][MOST_ROWS + 1][TILE_VECS];

struct sparse_product {
    const struct gemm_arguments *job;
    int64_t first, rows, block_rows, strips;
};

/* A pass's part of some neighbouring panels. */
struct sparse_pass {
    const char *panels;
    int64_t panel_bytes, first, depth, width;
};

INLINE enum element element_of(const struct gemm_arguments *job) {
    return micro_kernels[job->micro_kernel]->descriptor.weight_element;
}

/* Has a bit for each of up to 64 floats that is not zero. */
INLINE uint64_t nonzeros_of(const float *x, int64_t count) {
    uint64_t bits = 0;
    if (count == PASS_DEPTH) {
        UNROLLED(v, PASS_DEPTH / LANES) bits |= (uint64_t)lane_bits(load(x + v * LANES) != 0) << v * LANES;
    } else {
        for (int64_t k = 0; k < count; k += LANES)
            bits |= (uint64_t)lane_bits(load_part(x + k, smaller(count - k, LANES)) != 0) << k;
    }
    return bits;
}

INLINE void copy_weights(enum element element, const struct sparse_pass *pass, vec out[][VECS]) {
    for (int64_t panel = 0; panel < PANELS; panel++) {
        const int64_t vecs = parts_of(larger(smaller(pass->width - panel * TILE_WIDTH, TILE_WIDTH), 0), LANES);
        const int64_t step = vecs * LANES >> is_narrow(element);
        const float *x = (const float *)(pass->panels + (vecs ? panel * pass->panel_bytes : 0)) + pass->first * step;
        for (int64_t k = 0; k < pass->depth; k++, x += step)
            UNROLLED(v, TILE_VECS) out[k][panel * TILE_VECS + v] = v < vecs ? weights_in(x, v, element) : splat(0);
    }
}

static void add_pass(enum element element, const struct sparse_pass *pass, const char *const starts[], int64_t offset,
                     int64_t rows, block_sums totals) {
    _Alignas(64) vec weights[PASS_DEPTH][VECS];
    WITH_CONSTANT_ELEMENT(copy_weights, element, pass, weights);
    const int64_t depth = pass->depth, step_bytes = TILE_WIDTH * sizeof(float) >> is_narrow(element);
    const int64_t fetched_bytes = parts_of(depth * step_bytes, rows * LINE_BYTES) * LINE_BYTES;
    const char *ahead = pass->panels + (pass->first + depth) * step_bytes, *const last = ahead + depth * step_bytes;
    uint64_t next = nonzeros_of((const float *)(starts[0] + offset), depth);
    for (int64_t r = 0; r < rows; r++) {
        const unaligned_float *a = (const unaligned_float *)(starts[r] + offset);
        uint64_t terms = next;
        next = nonzeros_of((const float *)(starts[r + 1] + offset), depth);
        UNROLLED(line, PASS_DEPTH * 4 / LINE_BYTES)
            __builtin_prefetch(starts[r + ROWS_AHEAD] + offset + line * LINE_BYTES);
        for (const char *end = ahead + fetched_bytes; ahead < end && ahead < last; ahead += LINE_BYTES)
            UNROLLED(panel, PANELS) __builtin_prefetch(ahead + panel * pass->panel_bytes, 0, 2);
        vec sums[VECS];
        UNROLLED(v, VECS) sums[v] = splat(0);
        for (; terms; terms &= terms - 1) {
            const uint64_t k = (unsigned)__builtin_ctzll(terms);
            const vec factor = splat(a[k]), *step = weights[k];
            __asm__("" : "+r"(step)); /* An indexed address would make two operations of each multiplication. */
            UNROLLED(v, VECS) sums[v] += factor * step[v];
        }
        UNROLLED(v, VECS) totals[v / TILE_VECS][r][v % TILE_VECS] += sums[v];
    }
}

/* The panels must be whole. Listing the terms first lets the processor wait for many weights at once. */
INLINE void add_uncopied(enum element element, const struct sparse_pass *pass, const float *a, int64_t r,
                         block_sums totals) {
    int32_t places[UNCOPIED_DEPTH], count = 0;
    for (int32_t k = 0; k < pass->depth; k += PASS_DEPTH)
        for (uint64_t terms = nonzeros_of(a + k, smaller(pass->depth - k, PASS_DEPTH)); terms; terms &= terms - 1)
            places[count++] = k + __builtin_ctzll(terms);
    const int64_t step_floats = TILE_WIDTH >> is_narrow(element);
    vec sums[PANELS][TILE_VECS] = {0};
    for (int32_t term = 0; term < count; term++) {
        const vec factor = splat(((const unaligned_float *)a)[places[term]]);
        const float *step = (const float *)pass->panels + (pass->first + places[term]) * step_floats;
        UNROLLED(panel, PANELS) UNROLLED(v, TILE_VECS)
            sums[panel][v] += factor * weights_in(step + panel * pass->panel_bytes / 4, v, element);
    }
    UNROLLED(panel, PANELS) UNROLLED(v, TILE_VECS) totals[panel][r][v] += sums[panel][v];
}

static void finish_panel(const struct epilogue *epilogue, vec totals[][TILE_VECS], int64_t rows, struct place place) {
    const int64_t vecs = parts_of(place.width, LANES);
    for (int64_t r = 0, waiting = 0, count; r < rows; r += count) {
        tile sums;
        count = rows - r >= TILE_ROWS ? TILE_ROWS : 1;
        if (count == 1) {
            memcpy(sums, totals + r, sizeof *totals);
            WITH_CONSTANT_VECS(finish_tile, 1, vecs, sums, epilogue, &place);
        } else {
            UNROLLED(i, TILE_ROWS) UNROLLED(v, TILE_VECS) sums[i][v] = totals[r + i][v];
            WITH_CONSTANT_VECS(finish_tile, TILE_ROWS, vecs, sums, epilogue, &place);
        }
        pass_tile(&place, count, &epilogue->expression, &waiting, r + count == rows);
    }
}

static void multiply_block(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct sparse_product *product = context;
    const struct gemm_arguments *job = product->job;
    const int64_t done = task / product->strips * product->block_rows, column = task % product->strips * WIDTH;
    const int64_t row = product->first + done, rows = smaller(product->rows - done, product->block_rows);
    const enum element element = element_of(job);
    const int64_t column_bytes = tap_count_of(job) * job->depth * (is_narrow(element) ? 2 : 4);
    const int64_t channel = first_channel(job, micro_kernels[job->micro_kernel], 0) + column;
    struct sparse_pass pass = {(const char *)job->panels + channel * column_bytes, TILE_WIDTH * column_bytes,
                               .width = smaller(job->columns - column, WIDTH)};
    const char *starts[MOST_ROWS + ROWS_AHEAD];
    struct cursor cursor = cursor_at(job, job->a, sizeof(float), row);
    for (int64_t r = 0; r < rows + ROWS_AHEAD; r++) starts[r] = r < rows ? take_row(job, &cursor) : starts[r - rows];
    block_sums totals;
    UNROLLED(panel, PANELS) memset(totals[panel], 0, (size_t)rows * sizeof **totals);
    const bool copies = product->rows >= LEAST_COPYING_ROWS || pass.width < WIDTH;
    const int64_t pass_depth = round_up(even_part(job->depth, copies ? PASS_DEPTH : UNCOPIED_DEPTH), LANES);
    for (int64_t y = 0; y < job->tap_counts[1]; y++)
        for (int64_t x = 0; x < job->tap_counts[0]; x++)
            for (int64_t k = 0; k < job->depth; k += pass.depth, pass.first += pass.depth) {
                const int64_t offset = k + x * job->tap_strides[0] + y * job->tap_strides[1];
                pass.depth = smaller(job->depth - k, pass_depth);
                if (copies) add_pass(element, &pass, starts, offset * (int64_t)sizeof(float), rows, totals);
                for (int64_t r = 0; !copies && r < rows; r++)
                    WITH_CONSTANT_ELEMENT(add_uncopied, element, &pass, (const float *)starts[r] + offset, r, totals);
            }
    for (int64_t at = 0; at < pass.width; at += TILE_WIDTH)
        finish_panel(&job->epilogue, totals[at / TILE_WIDTH], rows,
                     place_of(job, 0, row, column + at, smaller(pass.width - at, TILE_WIDTH)));
}

/* Estimates the share of `a` that is not zero, from pieces that are scattered over its rows and depth. */
static float density_of(const struct sparse_product *product) {
    enum { PIECES = 32, FIRST_PIECES = 4, PIECE = 16 };
    const struct gemm_arguments *job = product->job;
    const int64_t middle = job->tap_counts[0] / 2 * job->tap_strides[0] + job->tap_counts[1] / 2 * job->tap_strides[1];
    int64_t nonzeros = 0;
    for (int64_t piece = 1; piece <= PIECES; piece++) {
        /* Multiples of irrational numbers spread evenly, and fall in step with no image's lines. */
        const int64_t row = product->first + ((piece * 40503 & 0xFFFF) * product->rows >> 16);
        const int64_t place = piece * 27146 & 0xFFFF;
        const int64_t k = (place * (job->depth - PIECE + 1) >> 16) & -LANES;
        const float *a = (const float *)cursor_at(job, job->a, sizeof(float), row).address;
        nonzeros += __builtin_popcountll(nonzeros_of(a + middle + k, PIECE));
        if (piece == FIRST_PIECES && nonzeros == FIRST_PIECES * PIECE) return 1;
    }
    return (float)nonzeros / (PIECES * PIECE);
}

/* The time as a share of the dense product's, as measured on Zen 3. Other builds are unmeasured, and keep a margin. */
static float cost_of(const struct sparse_product *product) {
    const struct gemm_arguments *job = product->job;
    const float waste = (float)(product->strips * WIDTH) / (float)job->columns, margin = LANES == 8 ? 1 : 1.4f;
    if (product->rows < LEAST_COPYING_ROWS) {
        const float copied = job->columns % WIDTH ? 2 / (float)product->strips : 0;
        /* A line of the cache holds more steps of narrow weights, and is read if any of them is needed. */
        const float lines = is_narrow(element_of(job)) ? 1.7f : 1;
        return margin * (0.1f + lines * (2 + 0.35f * (float)product->rows) * density_of(product) + copied);
    }
    const float copying = 3 / (float)product->block_rows, finishing = 12 / (float)(tap_count_of(job) * job->depth);
    return margin * waste * (0.13f + 1.35f * density_of(product) + copying + finishing);
}

bool multiply_sparse_rows(const struct gemm_arguments *job, int64_t first, int64_t rows, struct thread_pool *pool) {
    enum { LEAST_DEPTH = 32, LEAST_WORK = 1 << 19, LEAST_THREAD_WORK = 1 << 18, TASKS_PER_THREAD = 8 };
    const int64_t depth = tap_count_of(job) * job->depth, strips = parts_of(job->columns, WIDTH);
    if (!job->may_skip_zeros || job->batches != 1 || !rows || job->depth < LEAST_DEPTH || depth > MOST_DEPTH)
        return false;
    const double work = (double)(rows + 3) * (double)job->columns * (double)depth;
    if (work < LEAST_WORK || 2 * job->columns < WIDTH) return false;
    pool = pool_for_work(pool, work, LEAST_THREAD_WORK);
    const int64_t threads = pool_size(pool), most_blocks = rows / LEAST_COPYING_ROWS;
    int64_t blocks = parts_of(rows, MOST_ROWS);
    while (blocks * strips % threads && blocks * strips < TASKS_PER_THREAD * threads && blocks < most_blocks) blocks++;
    const struct sparse_product product = {job, first, rows, parts_of(rows, blocks), strips};
    if (cost_of(&product) > 1) return false;
    parallel_for(pool, parts_of(rows, product.block_rows) * strips, multiply_block, &product);
    return true;
}
