/* Kernels that move elements without looking at them. */
#include "vector.h"

enum { BLOCK_BYTES = 16384, TRANSPOSED_BLOCK = 64, LONGEST_INLINE_COPY = 1024 };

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

static bool is_transposition(const struct copy_arguments *job) {
    return job->item_size == 4 && job->result_strides[0] == 1 && job->x_strides[1] == 1 && job->x_strides[0] != 1 &&
           job->x_strides[0] != 0;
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

KERNEL(copy) {
    const struct copy_arguments *job = arguments;
    if (!job->sizes[0]) return true;
    if (is_transposition(job))
        return for_each_block(pool, job->sizes, TRANSPOSED_BLOCK, TRANSPOSED_BLOCK, 2, transpose_block, job);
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
