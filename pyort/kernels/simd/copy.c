/* Kernels that move elements without looking at them. */
#include "../arguments/movement.h"
#include "moves.h"

enum { TRANSPOSED_BLOCK = 64, BYTE_TILE = 16 };

/* Repeating each byte a few times counts as transposing equal rows. */
static bool is_transposition(const struct copy_arguments *job) {
    const int64_t step = job->x_strides[0];
    const bool is_suited = step ? step != 1 : job->item_size == 1 && job->sizes[0] < BYTE_TILE;
    return job->result_strides[0] == 1 && job->x_strides[1] == 1 && is_suited;
}

static bool transpose_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct copy_arguments *job = arguments;
    const float *x = (const float *)job->x + offset_of(position, job->x_strides);
    float *out = (float *)job->out + offset_of(position, job->result_strides);
    int64_t x_stride = job->x_strides[0], stride = job->result_strides[1];
    for (int64_t down = 0; down < rows; down += LANES)
        for (int64_t across = 0; across < width; across += LANES) {
            int64_t height = smaller(rows - down, LANES), count = smaller(width - across, LANES);
            vec turned[LANES];
#if defined(__aarch64__)
            if (height == LANES && count == LANES) { /* Asking for each vector would cost more than moving it. */
                load_columns(turned, x + across * x_stride + down, x_stride, LANES, LANES);
                UNROLLED(row, LANES) store(out + (down + row) * stride + across, turned[row]);
                continue;
            }
#endif
            load_columns(turned, x + across * x_stride + down, x_stride, count, height);
            UNROLLED(row, LANES) if (row < height) store_part(out + (down + row) * stride + across, turned[row], count);
        }
    return true;
}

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
    const int64_t size = job->item_size, x_stride = job->x_strides[1] * size, out_stride = job->result_strides[1] * size;
    const char *x = (const char *)job->x + offset_of(position, job->x_strides) * size;
    char *out = (char *)job->out + offset_of(position, job->result_strides) * size;
    const bool goes_down = width * size < 16 && width < SHORT_LINE && rows > width;
    if (job->x_strides[0] == 1 && job->result_strides[0] == 1)
        WITH_PIECE_FOR(width * size, copy_rows, out, out_stride, x, x_stride, width * size, rows);
    else WITH_ITEM_SIZE(size, copy_lines, job, out, x, goes_down, goes_down ? rows : width, goes_down ? width : rows);
    return true;
}

typedef uint8_t byte_row __attribute__((vector_size(BYTE_TILE)));

INLINE byte_row interleaved_bytes(byte_row a, byte_row b, int half) {
#if defined(__clang__)
    return half ? __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
                : __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
#else
    const byte_row low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return __builtin_shuffle(a, b, low + (uint8_t)(8 * half));
#endif
}

/* Reads `width` rows of `height` bytes, and writes their columns. Each size is BYTE_TILE or half of it. */
INLINE void transpose_byte_tile(int width, int height, uint8_t *out, int64_t stride, const uint8_t *x, int64_t step) {
    byte_row rows[BYTE_TILE] = {0}, mixed[BYTE_TILE];
    UNROLLED(row, width) memcpy(&rows[row], x + row * step, (size_t)height);
    UNROLLED(round, __builtin_ctz(width)) {
        UNROLLED(row, width) mixed[row] = interleaved_bytes(rows[row / 2], rows[row / 2 + width / 2], row % 2);
        UNROLLED(row, width) rows[row] = mixed[row];
    }
    UNROLLED(row, height) memcpy(out + row * stride, (const uint8_t *)rows + row * width, (size_t)width);
}

/* A last tile overlaps the one before, so that none is partial. */
INLINE void transpose_byte_tiles(int tile_width, int tile_height, uint8_t *out, int64_t stride, const uint8_t *x,
                                 int64_t step, int64_t width, int64_t rows) {
    for (int64_t down = 0; down < rows; down += tile_height)
        for (int64_t across = 0; across < width; across += tile_width) {
            const int64_t top = smaller(down, rows - tile_height), left = smaller(across, width - tile_width);
            uint8_t *corner = out + top * stride + left;
            transpose_byte_tile(tile_width, tile_height, corner, stride, x + left * step + top, step);
        }
}

/* These serve images of a few channels. With a constant count, the compiler makes vector code of them. */
INLINE void interleave(int channels, uint8_t *restrict out, const uint8_t *restrict x, int64_t step, int64_t pixels) {
    for (int64_t i = 0; i < pixels; i++)
        UNROLLED(channel, channels) out[i * channels + channel] = x[channel * step + i];
}

INLINE void separate(int channels, uint8_t *restrict out, int64_t stride, const uint8_t *restrict x, int64_t pixels) {
    _Pragma("GCC ivdep") for (int64_t i = 0; i < pixels; i++)
        UNROLLED(channel, channels) out[channel * stride + i] = x[i * channels + channel];
}

static bool transpose_bytes(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    enum { WHOLE = BYTE_TILE, HALF = BYTE_TILE / 2 };
    const struct copy_arguments *job = arguments;
    const uint8_t *x = (const uint8_t *)job->x + offset_of(position, job->x_strides);
    uint8_t *out = (uint8_t *)job->out + offset_of(position, job->result_strides);
    const int64_t step = job->x_strides[0], stride = job->result_strides[1];
    if (width >= WHOLE && rows >= WHOLE) transpose_byte_tiles(WHOLE, WHOLE, out, stride, x, step, width, rows);
    else if (width >= WHOLE && rows >= HALF) transpose_byte_tiles(WHOLE, HALF, out, stride, x, step, width, rows);
    else if (width >= HALF && rows >= WHOLE) transpose_byte_tiles(HALF, WHOLE, out, stride, x, step, width, rows);
    else if (width == stride && width == 2) interleave(2, out, x, step, rows);
    else if (width == stride && width == 3) interleave(3, out, x, step, rows);
    else if (width == stride && width == 4) interleave(4, out, x, step, rows);
    else if (rows == step && rows == 2) separate(2, out, stride, x, width);
    else if (rows == step && rows == 3) separate(3, out, stride, x, width);
    else if (rows == step && rows == 4) separate(4, out, stride, x, width);
    else return copy_block(job, position, width, rows);
    return true;
}

KERNEL(copy) {
    const struct copy_arguments *job = arguments;
    if (!job->sizes[0] || !job->sizes[1]) return true;
    /* A caller may bind a cache as both an input and an output. */
    if (job->x == job->out && !memcmp(job->x_strides, job->result_strides, sizeof job->x_strides)) return true;
    if (job->item_size == 4 && is_transposition(job))
        return for_each_block(pool, job->sizes, TRANSPOSED_BLOCK, TRANSPOSED_BLOCK, 2, transpose_block, job);
    if (job->item_size == 1 && is_transposition(job)) {
        const int64_t *sizes = job->sizes, side = 2 * TRANSPOSED_BLOCK;
        const int64_t width = even_part(sizes[0], BLOCK_BYTES / smaller(sizes[1], side));
        return for_each_block(pool, sizes, width, even_part(sizes[1], BLOCK_BYTES / width), 1, transpose_bytes, job);
    }
    int64_t items = BLOCK_BYTES / job->item_size, width = smaller(job->sizes[0], items);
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
