/* Kernels that move elements without looking at them. */
#include "../arguments/movement.h"
#include "transposition.h"

enum { SMALLEST_BLOCK = 48 };

INLINE void copy_rows(int piece, char *out, int64_t out_stride, const char *x, int64_t x_stride, int64_t size,
                      int64_t rows) {
    for (int64_t row = 0; row < rows; row++) copy_in_pieces(piece, out + row * out_stride, x + row * x_stride, size);
}

INLINE void copy_lines(int item_size, const struct copy_arguments *job, char *out, const char *x, int along,
                       int64_t count, int64_t lines) {
    const int64_t x_step = job->x_strides[along], x_stride = job->x_strides[!along] * item_size;
    const int64_t out_step = job->result_strides[along], out_stride = job->result_strides[!along] * item_size;
    for (int64_t line = 0; line < lines; line++)
        copy_items(item_size, out + line * out_stride, out_step, x + line * x_stride, x_step, count);
}

static bool copy_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct copy_arguments *job = arguments;
    const int64_t size = job->item_size;
    const int64_t x_stride = job->x_strides[1] * size, out_stride = job->result_strides[1] * size;
    const char *x = (const char *)job->x + offset_of(position, job->x_strides) * size;
    char *out = (char *)job->out + offset_of(position, job->result_strides) * size;
    const bool goes_down = width * size < 16 && width < SHORT_LINE && rows > width;
    if (job->x_strides[0] == 1 && job->result_strides[0] == 1)
        WITH_PIECE_FOR(width * size, copy_rows, out, out_stride, x, x_stride, width * size, rows);
    else WITH_ITEM_SIZE(size, copy_lines, job, out, x, goes_down, goes_down ? rows : width, goes_down ? width : rows);
    return true;
}

static bool transpose_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct copy_arguments *job = arguments;
    const char *x = (const char *)job->x + offset_of(position, job->x_strides) * job->item_size;
    char *out = (char *)job->out + offset_of(position, job->result_strides) * job->item_size;
    const int64_t step = job->x_strides[0], stride = job->result_strides[1];
    return WITH_ITEM_SIZE(job->item_size, transpose_items, out, stride, x, step, width, rows) ||
           copy_block(job, position, width, rows);
}

/* Repeating each element a few times counts as transposing equal rows. */
static bool is_transposition(const struct copy_arguments *job) {
    const int64_t step = job->x_strides[0];
    const bool is_suited = step ? step != 1 : job->sizes[0] * job->item_size < TILE_BYTES;
    return job->result_strides[0] == 1 && job->x_strides[1] == 1 && is_suited;
}

/* A walk whose two innermost axes are tiny would spend its time on starting blocks. So the second becomes the last,
 * which each block then covers by itself. */
static bool copy_layers(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct copy_arguments *job = arguments;
    int64_t layer[MAX_AXES];
    memcpy(layer, position, sizeof layer);
    for (; layer[MAX_AXES - 1] < job->sizes[MAX_AXES - 1]; layer[MAX_AXES - 1]++) copy_block(job, layer, width, rows);
    return true;
}

static bool copy_in_layers(const struct copy_arguments *job, struct thread_pool *pool) {
    struct copy_arguments turned = *job;
    int64_t sizes[MAX_AXES];
    for (int axis = 1; axis < MAX_AXES; axis++) {
        const int from = axis + 1 < MAX_AXES ? axis + 1 : 1;
        turned.sizes[axis] = job->sizes[from];
        turned.x_strides[axis] = job->x_strides[from], turned.result_strides[axis] = job->result_strides[from];
    }
    memcpy(sizes, turned.sizes, sizeof sizes);
    sizes[MAX_AXES - 1] = 1;
    const int64_t rows = BLOCK_BYTES / 2 / (sizes[0] * job->sizes[1] * job->item_size);
    return for_each_block(pool, sizes, sizes[0], rows, 2 * job->sizes[1], copy_layers, &turned);
}

/* The size of the fewest nearly equal parts of about `limit`. All but the last have whole tiles. */
static int64_t whole_tiles_of(int64_t total, int64_t limit) {
    return smaller(parts_of(even_part(total, limit), TILE_BYTES) * TILE_BYTES, total);
}

KERNEL(copy) {
    const struct copy_arguments *job = arguments;
    if (!job->sizes[0] || !job->sizes[1]) return true;
    /* A caller may bind a cache as both an input and an output. */
    if (job->x == job->out && !memcmp(job->x_strides, job->result_strides, sizeof job->x_strides)) return true;
    const int64_t *sizes = job->sizes, items = BLOCK_BYTES / job->item_size;
    if (sizes[0] * sizes[1] < SMALLEST_BLOCK && sizes[2] > sizes[1]) return copy_in_layers(job, pool);
    if (is_transposition(job)) {
        const int64_t side = job->item_size == 1 ? 2 * TRANSPOSED_SIDE : TRANSPOSED_SIDE;
        const int64_t width = whole_tiles_of(sizes[0], items / smaller(sizes[1], side));
        return for_each_block(pool, sizes, width, whole_tiles_of(sizes[1], items / width), 2, transpose_block, job);
    }
    const int64_t width = smaller(sizes[0], items);
    return for_each_block(pool, job->sizes, width, items / width, 1, copy_block, job);
}

INLINE void copy_band(int item_size, const struct band_arguments *job, const int64_t position[MAX_AXES], int64_t width,
                      int64_t rows) {
    const int64_t reach = job->sizes[0] + job->sizes[1], step = job->x_strides[0];
    const int64_t lowest = larger(smaller(job->lowest, reach), -reach);
    const int64_t highest = larger(smaller(job->highest, reach), -reach);
    const char *x = (const char *)job->x + offset_of(position, job->x_strides) * item_size;
    char *out = (char *)job->out + offset_of(position, job->result_strides) * item_size;
    memset(out, 0, (size_t)(width * rows * item_size));
    for (int64_t row = 0; row < rows; row++) {
        const int64_t diagonal = position[1] + row - position[0];
        const int64_t first = larger(diagonal + lowest, 0), count = smaller(diagonal + highest + 1, width) - first;
        if (count <= 0) continue;
        char *target = out + (row * width + first) * item_size;
        const char *source = x + (row * job->x_strides[1] + first * step) * item_size;
        if (step == 1) copy_bytes(target, source, count * item_size);
        else copy_items(item_size, target, 1, source, step, count);
    }
}

/* A block is a part of one row, or whole rows, so its result is contiguous. */
static bool band_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct band_arguments *job = arguments;
    WITH_ITEM_SIZE(job->item_size, copy_band, job, position, width, rows);
    return true;
}

KERNEL(band) {
    const struct band_arguments *job = arguments;
    const int64_t items = BLOCK_BYTES / job->item_size, width = smaller(job->sizes[0], items);
    return !width || for_each_block(pool, job->sizes, width, items / width, 1, band_block, job);
}
