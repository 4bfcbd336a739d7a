/* The product of a few rows and a matrix that changes from run to run. It reads the matrix once, as it lies. */
#include "../arguments/direct_products.h"
#include "driver.h"

/* A block's sums, and the part of the matrix that its rows take turns at, stay in the nearest cache. */
enum { BLOCK_SUMS = 2048 / TILE_WIDTH, BLOCK_PANELS = 512 / TILE_WIDTH, LINES = 8 };

/* Each pass starts from zero, so that a long sum stays accurate. */
enum { LINES_PASS = 64 * LINES, DOT_PASS = 64 * LANES };

/* They go by panel, and then by row. */
typedef vec block_sums[BLOCK_SUMS][TILE_VECS];

#define SUM(r, column) sums[(uint64_t)(column) / TILE_WIDTH * rows + (r)][(uint64_t)(column) / LANES % TILE_VECS]

INLINE vec weighted_lines(int lines, const vec factors[], const float *b, int64_t stride, int64_t count) {
    vec sum = factors[0] * load_part(b, count);
    UNROLLED(line, lines - 1) sum += factors[line + 1] * load_part(b + (line + 1) * stride, count);
    return sum;
}

INLINE void add_lines(int lines, block_sums sums, int64_t rows, int64_t r, const float *a, const float *b,
                      int64_t stride, int64_t width) {
    vec factors[LINES];
    UNROLLED(line, lines) factors[line] = splat(((const unaligned_float *)a)[line]);
    int64_t column = 0;
    for (; column + LANES <= width; column += LANES)
        SUM(r, column) += weighted_lines(lines, factors, b + column, stride, LANES);
    if (column < width) SUM(r, column) += weighted_lines(lines, factors, b + column, stride, width - column);
}

static void sum_lines(block_sums sums, int64_t rows, const float *const a[], const float *b, int64_t stride,
                      int64_t width, int64_t k, int64_t end) {
    memset(sums, 0, (size_t)(parts_of(width, TILE_WIDTH) * rows) * sizeof *sums);
    for (; k + LINES <= end; k += LINES)
        for (int64_t r = 0; r < rows; r++) add_lines(LINES, sums, rows, r, a[r] + k, b + k * stride, stride, width);
    for (; k < end; k++)
        for (int64_t r = 0; r < rows; r++) add_lines(1, sums, rows, r, a[r] + k, b + k * stride, stride, width);
}

/* The dot products of a row and up to a vector's worth of columns, which lie `stride` apart. */
static vec dot_products(const float *a, const float *b, int64_t stride, int64_t columns, int64_t depth) {
    const float *starts[LANES];
    UNROLLED(lane, LANES) starts[lane] = b + smaller(lane, columns - 1) * stride;
    vec totals = splat(0);
    for (int64_t k = 0; k < depth;) {
        vec sums[LANES] = {0};
        const int64_t end = smaller(k + DOT_PASS, depth);
        for (; k + LANES <= end; k += LANES) UNROLLED(lane, LANES) sums[lane] += load(a + k) * load(starts[lane] + k);
        if (k < end)
            UNROLLED(lane, LANES) sums[lane] += load_part(a + k, end - k) * load_part(starts[lane] + k, end - k);
        totals += totals_of(sums), k = end;
    }
    return totals;
}

static bool multiply_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t one) {
    (void)one;
    const struct unpacked_gemm_arguments *job = arguments;
    const struct gemm_arguments *product = &job->product;
    const int64_t rows = product->rows, depth = product->depth, batch = position[1], stride = job->depth_stride;
    const int64_t across = job->column_stride;
    const float *b = (const float *)product->panels + batch * job->batch_stride + position[0] * across;
    const float *a[MOST_UNPACKED_ROWS];
    struct cursor cursor = cursor_at(product, product->a, sizeof(float), batch * product->batch_rows);
    for (int64_t r = 0; r < rows; r++) a[r] = (const float *)take_row(product, &cursor);
    block_sums sums, pass;
    const int64_t count = parts_of(width, TILE_WIDTH) * rows;
    if (stride == 1) {
        memset(sums, 0, (size_t)count * sizeof *sums);
        for (int64_t column = 0; column < width; column += LANES)
            for (int64_t r = 0; r < rows; r++)
                SUM(r, column) = dot_products(a[r], b + column * across, across, width - column, depth);
    } else {
        sum_lines(sums, rows, a, b, stride, width, 0, smaller(LINES_PASS, depth));
        for (int64_t k = LINES_PASS; k < depth; k += LINES_PASS) {
            sum_lines(pass, rows, a, b, stride, width, k, smaller(k + LINES_PASS, depth));
            for (int64_t i = 0; i < count; i++) UNROLLED(v, TILE_VECS) sums[i][v] += pass[i][v];
        }
    }
    for (int64_t column = 0; column < width; column += TILE_WIDTH)
        end_product(product, &sums[column / TILE_WIDTH * rows],
                    place_of(product, batch, 0, position[0] + column, smaller(width - column, TILE_WIDTH)), rows);
    return true;
}

KERNEL(unpacked_gemm) {
    const struct gemm_arguments *product = &((const struct unpacked_gemm_arguments *)arguments)->product;
    const int64_t sizes[MAX_AXES] = {product->columns, product->batches, 1, 1, 1, 1};
    const int64_t panels = parts_of(product->columns, TILE_WIDTH);
    const int64_t share = parts_of(panels, parts_of(pool_size(pool), product->batches));
    const int64_t cost = parts_of(product->depth * (product->rows + 1), 4);
    const int64_t width = even_part(share, smaller(BLOCK_SUMS / product->rows, BLOCK_PANELS)) * TILE_WIDTH;
    return for_each_block(pool, sizes, width, 1, cost, multiply_block, arguments);
}
