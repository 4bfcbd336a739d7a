/* Kernels that move elements without looking at them. */
#include "../arguments/movement.h"
#include "vector.h"

enum { BLOCK_BYTES = 16384, TRANSPOSED_BLOCK = 64, LONGEST_INLINE_COPY = 1024, BYTE_TILE = 16 };

INLINE void copy_bytes(char *target, const char *source, int64_t size) {
    if (size % 4 || size > LONGEST_INLINE_COPY) {
        memcpy(target, source, (size_t)size);
        return;
    }
    for (int64_t done = 0; done < size; done += sizeof(vec)) {
        int64_t count = smaller((size - done) / 4, LANES);
        store_part((float *)(target + done), load_part(source + done, count), count);
    }
}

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

INLINE void copy_items(char *out, int64_t out_step, const char *x, int64_t x_step, int64_t width, int64_t size) {
    if (x_step == 0 && out_step == 1) {
        char item[8];
        memcpy(item, x, (size_t)size);
        for (int64_t i = 0; i < width; i++) memcpy(out + i * size, item, (size_t)size);
    } else {
        for (int64_t i = 0; i < width; i++) memcpy(out + i * out_step * size, x + i * x_step * size, (size_t)size);
    }
}

static bool copy_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct copy_arguments *job = arguments;
    const int64_t size = job->item_size, x_step = job->x_strides[0], out_step = job->result_strides[0];
    const int64_t x_stride = job->x_strides[1] * size, out_stride = job->result_strides[1] * size;
    const char *x = (const char *)job->x + offset_of(position, job->x_strides) * size;
    char *out = (char *)job->out + offset_of(position, job->result_strides) * size;
    for (int64_t row = 0; row < rows; row++, x += x_stride, out += out_stride) {
        if (x_step == 1 && out_step == 1) copy_bytes(out, x, width * size);
        else if (size == 4) copy_items(out, out_step, x, x_step, width, 4);
        else if (size == 8) copy_items(out, out_step, x, x_step, width, 8);
        else if (size == 2) copy_items(out, out_step, x, x_step, width, 2);
        else copy_items(out, out_step, x, x_step, width, 1);
    }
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
    else if (width >= rows) return copy_block(job, position, width, rows);
    else
        for (int64_t i = 0; i < width; i++) copy_items((char *)out + i, stride, (const char *)x + i * step, 1, rows, 1);
    return true;
}

KERNEL(copy) {
    const struct copy_arguments *job = arguments;
    if (!job->sizes[0] || !job->sizes[1]) return true;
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

static bool gather_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct gather_arguments *job = arguments;
    const int64_t size = job->slice_bytes, length = job->length;
    for (int64_t outer = position[1]; outer < position[1] + rows; outer++)
        for (int64_t i = position[0]; i < position[0] + width; i++) {
            int64_t index = job->index_element == ELEMENT_INT64 ? ((const int64_t *)job->indices)[i]
                                                                : ((const int32_t *)job->indices)[i];
            if (index < -length || index >= length) return false;
            const char *slice = (const char *)job->table + (outer * length + index + (index < 0) * length) * size;
            char *target = (char *)job->out + (outer * job->count + i) * size;
            size == 4 ? (void)memcpy(target, slice, 4) : copy_bytes(target, slice, size);
        }
    return true;
}

KERNEL(gather) {
    const struct gather_arguments *job = arguments;
    if (!job->count || !job->slice_bytes) return true;
    int64_t slices = parts_of(BLOCK_BYTES, job->slice_bytes), width = smaller(job->count, slices);
    int64_t sizes[MAX_AXES] = {job->count, job->outer, 1, 1, 1, 1};
    return for_each_block(pool, sizes, width, slices / width, job->slice_bytes / 2 + 8, gather_block, job);
}
