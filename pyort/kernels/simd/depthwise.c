/* The usual depthwise convolutions. A tile is one vector of channels at neighbouring positions, which share loads.
 * A last tile, across positions or channels, overlaps the one before it. */
#include "window.h"

enum { PIXELS = 7, MOST_TAPS = 7, MOST_LINES = 64, MOST_COLUMNS = 2 * (PIXELS - 1) + MOST_TAPS, BLOCK_TILES = 16 };

/* The pixels that a tile sees. One that lies beside the image is replaced by another, and masked. */
struct view {
    const float *image, *weights; /* the latter at the first row of the kernel that lies in the image */
    int64_t rows, lines[MOST_LINES], offsets[MOST_COLUMNS];
    ivec masks[MOST_COLUMNS];
};

/* Loads from evenly spaced pixels. x86 scales an index as it addresses, so four registers reach nine of them. */
struct spacing {
    int64_t one, three, five, seven;
};

INLINE vec pixel_at(const char *first, int place, struct spacing bytes) {
    const int odd = place / (place & -place ?: 1);
    const int64_t unit = odd == 1 ? bytes.one : odd == 3 ? bytes.three : odd == 5 ? bytes.five : bytes.seven;
#if defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__)
    vec x;
    if (!place) return load(first);
    __asm__ volatile("vmovups (%1,%2,%c3), %0" : "=v"(x) : "r"(first), "r"(unit), "i"(place & -place));
    return x;
#else
    return load(first + unit * (place & -place));
#endif
}

/* Only the first and the last `margin` columns may lie beside the image. */
INLINE void add_line(int taps, int stride, int margin, vec sums[][TILE_VECS], const char *line, const vec factors[],
                     const struct view *view, struct spacing bytes) {
    const int columns = (PIXELS - 1) * stride + taps;
    const char *first = line + (margin < columns ? view->offsets[margin] : 0);
    UNROLLED(x, columns) {
        vec seen;
        if (x < margin || x >= columns - margin) {
            seen = (vec)((ivec)load(line + view->offsets[x]) & view->masks[x]);
        } else {
            if (x > margin && (x - margin) % 9 == 0) first += 9 * bytes.one;
            seen = pixel_at(first, (x - margin) % 9, bytes);
        }
        UNROLLED(tap, taps)
            if (x >= tap && (x - tap) % stride == 0 && (x - tap) / stride < PIXELS)
                sums[(x - tap) / stride][0] = plus_product(sums[(x - tap) / stride][0], seen, factors[tap]);
    }
}

__attribute__((noinline)) static void finish_any_tile(vec sums[][TILE_VECS], const struct epilogue *epilogue,
                                                      const struct place *place) {
    finish_tile(PIXELS, 1, sums, epilogue, place);
}

INLINE void slide_tiles(int taps, int stride, int margin, const struct window_arguments *job, struct view *view,
                        int64_t left, int64_t row) {
    const int columns = (PIXELS - 1) * stride + taps;
    UNROLLED(column, columns) {
        if (column > margin && column < columns - margin) continue;
        const bool is_there = left + column >= 0 && left + column < job->inputs[X];
        view->offsets[column] = is_there ? (left + column) * job->x_strides[X] * (int64_t)sizeof(float) : 0;
        view->masks[column] = (ivec){0} - (int32_t)is_there;
    }
    const struct epilogue *epilogue = &job->epilogue;
    const int64_t channels = job->channels, result_stride = job->result_stride, step = job->x_strides[X] * 4;
    const struct spacing bytes = {step, 3 * step, 5 * step, 7 * step};
    const struct plain_epilogue plain = plain_epilogue_of(epilogue);
    float *const out = job->out + row * result_stride;
    for (int64_t next = 0; next < channels; next += LANES) {
        const int64_t c = smaller(next, channels - LANES);
        const float *weights = view->weights + c;
        vec sums[PIXELS][TILE_VECS];
        UNROLLED(r, PIXELS) sums[r][0] = splat(0);
        for (int64_t y = 0; y < view->rows; y++) {
            vec factors[MOST_TAPS];
            UNROLLED(tap, taps) factors[tap] = load(weights + tap * channels);
            weights += taps * channels;
            const char *line = (const char *)(view->image + c + view->lines[y]);
            add_line(taps, stride, margin, sums, line, factors, view, bytes);
        }
        const struct place place = {out + c, result_stride, row, c, LANES};
        if (__builtin_expect(is_plain(epilogue), 1)) {
            finish_plainly(PIXELS, 1, sums, &plain, &place);
        } else {
            vec stored[PIXELS][TILE_VECS];
            UNROLLED(r, PIXELS) stored[r][0] = sums[r][0];
            finish_any_tile(stored, epilogue, &(struct place){out + c, result_stride, row, c, LANES});
        }
    }
}

INLINE void slide(int taps, int stride, const struct window_arguments *job, struct view *view, int64_t x, int64_t row) {
    const int columns = (PIXELS - 1) * stride + taps, margin = taps / 2;
    const int64_t left = x * stride - job->begins[X];
    if (left + margin >= 0 && left + columns - margin <= job->inputs[X])
        slide_tiles(taps, stride, margin, job, view, left, row);
    else slide_tiles(taps, stride, columns, job, view, left, row);
}

static void slide_tiles_of_line(const struct window_arguments *job, int64_t ring_lines, const int64_t position[3],
                                int64_t tiles) {
    const int64_t width = job->positions[X], first = position[0] * PIXELS, taps = job->kernel[X];
    const int64_t end = position[0] + tiles == width / PIXELS ? width : first + tiles * PIXELS;
    const int64_t row = (position[2] * job->positions[Y] + position[1]) * width;
    const struct taps down = taps_within(job, Y, position[1], 0, job->inputs[Y]);
    const int64_t y = position[1] * job->strides[Y] - job->begins[Y] + down.first * job->dilations[Y];
    struct view view;
    view.image = job->x + position[2] * job->x_strides[2];
    view.weights = job->weights + down.first * taps * job->channels;
    view.rows = down.end - down.first;
    for (int64_t r = 0, line = ring_lines ? y % ring_lines : y; r < view.rows; r++, line += job->dilations[Y]) {
        if (ring_lines && line >= ring_lines) line -= ring_lines;
        view.lines[r] = line * job->x_strides[Y];
    }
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
    if (job->kernel[Y] > MOST_LINES) return false;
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
