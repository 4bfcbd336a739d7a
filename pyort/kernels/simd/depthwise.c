/* The usual depthwise convolutions. A tile is one vector of channels at neighbouring positions, which share loads.
 * A last tile, across positions or channels, overlaps the one before it. */
#include "window.h"

enum { PIXELS = 7, MOST_TAPS = 7, MOST_COLUMNS = 2 * (PIXELS - 1) + MOST_TAPS, BLOCK_TILES = 16 };

/* The pixels that a tile sees. One that lies beside the image is replaced by another, and masked. */
struct view {
    const float *image, *weights; /* at the first row of the kernel that lies in the image */
    const float *ring_end;        /* where the image goes on `ring_size` floats further back */
    int64_t rows, ring_size, offsets[MOST_COLUMNS];
    ivec masks[MOST_COLUMNS];
};

INLINE void slide_tiles(int taps, int stride, bool is_inside, const struct window_arguments *job,
                        const struct view *view, int64_t row) {
    const int64_t channels = job->channels, step = job->x_strides[X], y_step = job->dilations[Y] * job->x_strides[Y];
    const int64_t result_stride = job->result_stride;
    const int columns = (PIXELS - 1) * stride + taps;
    for (int64_t next = 0; next < channels; next += LANES) {
        const int64_t c = smaller(next, channels - LANES);
        const float *line = view->image + c, *weights = view->weights + c;
        vec sums[PIXELS][TILE_VECS];
        UNROLLED(r, PIXELS) sums[r][0] = splat(0);
        for (int64_t left = view->rows; left > 0; left--, line += y_step) {
            if (line >= view->ring_end) line -= view->ring_size;
            vec factors[MOST_TAPS];
            UNROLLED(tap, taps) factors[tap] = load(weights), weights += channels;
            const float *pixel = line + view->offsets[0];
            UNROLLED(x, columns) {
                const vec seen = is_inside ? load(pixel) : (vec)((ivec)load(line + view->offsets[x]) & view->masks[x]);
                UNROLLED(tap, taps)
                    if (x >= tap && (x - tap) % stride == 0 && (x - tap) / stride < PIXELS)
                        sums[(x - tap) / stride][0] = plus_product(sums[(x - tap) / stride][0], seen, factors[tap]);
                pixel += step;
                __asm__("" : "+r"(pixel)); /* or else each column's offset takes a register */
            }
        }
        finish_tile(PIXELS, 1, sums, &job->epilogue,
                    &(struct place){job->out + row * result_stride + c, result_stride, row, c, LANES});
    }
}

INLINE void slide(int taps, int stride, const struct window_arguments *job, struct view *view, int64_t x, int64_t row) {
    const int64_t left = x * stride - job->begins[X], columns = (PIXELS - 1) * stride + taps;
    view->offsets[0] = left * job->x_strides[X];
    if (left >= 0 && left + columns <= job->inputs[X]) return slide_tiles(taps, stride, true, job, view, row);
    for (int64_t column = 0; column < columns; column++) {
        const bool is_there = left + column >= 0 && left + column < job->inputs[X];
        view->offsets[column] = is_there ? (left + column) * job->x_strides[X] : 0;
        view->masks[column] = (ivec){0} - (int32_t)is_there;
    }
    slide_tiles(taps, stride, false, job, view, row);
}

static void slide_tiles_of_line(const struct window_arguments *job, int64_t ring_lines, const int64_t position[3],
                                int64_t tiles) {
    const int64_t width = job->positions[X], first = position[0] * PIXELS, taps = job->kernel[X];
    const int64_t end = position[0] + tiles == width / PIXELS ? width : first + tiles * PIXELS;
    const int64_t row = (position[2] * job->positions[Y] + position[1]) * width;
    const struct taps down = taps_within(job, Y, position[1], 0, job->inputs[Y]);
    const int64_t y = position[1] * job->strides[Y] - job->begins[Y] + down.first * job->dilations[Y];
    struct view view;
    view.image = job->x + position[2] * job->x_strides[2] + (ring_lines ? y % ring_lines : y) * job->x_strides[Y];
    view.ring_size = ring_lines * job->x_strides[Y], view.ring_end = job->x + view.ring_size;
    view.weights = job->weights + down.first * taps * job->channels;
    view.rows = down.end - down.first;
    for (int64_t next = first, finished = first; next < end; next += PIXELS) {
        const int64_t x = smaller(next, end - PIXELS);
#define SLIDE(taps) \
    (job->strides[X] == 1 ? slide(taps, 1, job, &view, x, row + x) : slide(taps, 2, job, &view, x, row + x))
        taps == 3 ? SLIDE(3) : taps == 5 ? SLIDE(5) : SLIDE(7);
        const int64_t ready = x + PIXELS == end ? end : smaller(x + PIXELS, end - PIXELS);
        if (job->epilogue.expression.instruction_count &&
            (ready == end || (ready - finished) * job->channels >= BLOCK_FLOATS)) {
            float *results = job->out + (row + finished) * job->result_stride;
            finish_by_expression(&job->epilogue.expression, row + finished, 0, results, job->result_stride,
                                 job->channels, ready - finished);
            finished = ready;
        }
    }
}

static bool slide_block(const void *arguments, const int64_t position[MAX_AXES], int64_t tiles, int64_t one) {
    (void)one;
    slide_tiles_of_line(arguments, 0, position, tiles);
    return true;
}

void slide_along_line(const struct window_arguments *job, int64_t ring_lines, int64_t batch, int64_t y) {
    slide_tiles_of_line(job, ring_lines, (const int64_t[]){0, y, batch}, job->positions[X] / PIXELS);
}

bool slides_along_rows(const struct window_arguments *job) {
    const int64_t taps = job->kernel[X];
    const bool is_flat = job->positions[Z] == 1 && job->kernel[Z] == 1 && !job->begins[Z];
    const bool is_usual = (taps == 3 || taps == 5 || taps == 7) && job->strides[X] <= 2 && job->dilations[X] == 1;
    return job->kind == WINDOW_WEIGHTED && is_flat && is_usual && job->positions[X] >= PIXELS && job->channels >= LANES;
}

bool slide_along_rows(const struct window_arguments *job, struct thread_pool *pool) {
    const int64_t taps = job->kernel[X], tiles = job->positions[X] / PIXELS;
    int64_t sizes[MAX_AXES] = {tiles, job->positions[Y], job->batches, 1, 1, 1};
    const int64_t cost = PIXELS * job->channels * (taps * job->kernel[Y] / 4 + 1);
    return for_each_block(pool, sizes, even_part(tiles, BLOCK_TILES), 1, cost, slide_block, job);
}
