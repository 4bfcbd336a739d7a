/* A convolution much of whose window lies in the padding, as with a wide dilation or on a small image.
 *
 * Each tap is a product of its own, with only the positions at which it sees the image. */
#include "../arguments/direct_products.h"
#include "driver.h"

enum { BLOCK_ROWS = 32 * TILE_ROWS, PASS_DEPTH = 256 };

/* Where a position's first tap lies. */
struct corner {
    int64_t x, y, offset;
};

static void find_corners(const struct clipped_convolution_arguments *job, int64_t row, int64_t rows,
                         struct corner *corners) {
    const int64_t width = job->positions[0], height = job->positions[1];
    int64_t x = row % width, y = row / width % height, batch = row / width / height;
    for (int64_t r = 0; r < rows; r++) {
        const int64_t left = x * job->strides[0] - job->begins[0], top = y * job->strides[1] - job->begins[1];
        const int64_t offset = left * job->x_strides[0] + top * job->x_strides[1] + batch * job->x_strides[2];
        corners[r] = (struct corner){left, top, offset};
        if (++x == width && (x = 0, ++y == height)) y = 0, batch++;
    }
}

/* Adds a pass of the rows that begin at `starts` to the sums at their `places`. */
static void add_pass(struct pass *pass, const char *const starts[], const int64_t places[], int64_t rows, int64_t width,
                     vec totals[][TILE_VECS]) {
    const struct micro_kernel *kernel = micro_kernels[pass->job->micro_kernel];
    for (int64_t done = 0, count; done < rows; done += count) {
        tile sums = {0};
        count = next_tile_rows(rows - done);
        kernel->multiply(pass, starts + done, count, &(struct place){(float *)sums, TILE_WIDTH, 0, 0, width});
        for (int64_t r = 0; r < count; r++) UNROLLED(v, TILE_VECS) totals[places[done + r]][v] += sums[r][v];
    }
}

static bool convolve_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct clipped_convolution_arguments *job = arguments;
    const struct gemm_arguments *product = &job->product;
    const struct micro_kernel_descriptor *shape = &micro_kernels[product->micro_kernel]->descriptor;
    const int64_t channels = product->depth, taps = product->tap_counts[0] * product->tap_counts[1];
    const int64_t weight_size = shape->weight_bits / 8, pass_depth = even_part(channels, PASS_DEPTH);
    const int64_t step_bytes = parts_of(width, shape->column_step) * shape->column_step * weight_size;
    const char *panel = (const char *)product->panels + position[0] * taps * channels * weight_size;
    struct corner corners[BLOCK_ROWS];
    vec totals[BLOCK_ROWS][TILE_VECS];
    find_corners(job, position[1], rows, corners);
    memset(totals, 0, (size_t)rows * sizeof *totals);
    struct pass pass;
    pass.job = product, pass.is_first = true, pass.is_last = false, pass.tap_count = 1;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t across = tap % product->tap_counts[0] * job->dilations[0];
        const int64_t down = tap / product->tap_counts[0] * job->dilations[1];
        const int64_t offset = across * job->x_strides[0] + down * job->x_strides[1];
        const char *starts[BLOCK_ROWS];
        int64_t places[BLOCK_ROWS], count = 0;
        for (int64_t r = 0; r < rows; r++)
            if ((uint64_t)(corners[r].x + across) < (uint64_t)job->inputs[0] &&
                (uint64_t)(corners[r].y + down) < (uint64_t)job->inputs[1]) {
                starts[count] = (const char *)((const float *)product->a + corners[r].offset + offset);
                places[count++] = r;
            }
        for (int64_t first = 0; count && first < channels; first += pass_depth) {
            pass.depth = smaller(channels - first, pass_depth), pass.taps[0] = first * (int64_t)sizeof(float);
            pass.panel = panel + (tap * channels + first) * step_bytes;
            pass.ahead = pass.panel + (count > TILE_ROWS ? pass.depth * step_bytes : STREAMING_BYTES);
            pass.ahead_step = smaller(parts_of(step_bytes, parts_of(count, TILE_ROWS)), 128);
            add_pass(&pass, starts, places, count, width, totals);
        }
    }
    end_product(product, totals, place_of(product, 0, position[1], position[0], width), rows);
    return true;
}

KERNEL(clipped_convolution) {
    const struct gemm_arguments *product = &((const struct clipped_convolution_arguments *)arguments)->product;
    const int64_t sizes[MAX_AXES] = {product->columns, product->rows, 1, 1, 1, 1};
    const int64_t block_rows = even_part(product->rows, BLOCK_ROWS);
    return for_each_block(pool, sizes, TILE_WIDTH, block_rows, product->depth, convolve_block, arguments);
}
