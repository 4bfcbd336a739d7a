/* Looks up rows of a table that is quantized in blocks, and dequantizes only those. */
#include "../arguments/quantized.h"
#include "vector.h"

enum { BLOCK_FLOATS = 8192 };

INLINE int32_t field_of(int bits, uint8_t byte, int index) { return byte >> index * bits & ((1 << bits) - 1); }

/* With `bits` known, the compiler makes vector code of the inner loop. */
INLINE void dequantize_row(int bits, const struct gather_blocks_arguments *job, int64_t row, float *restrict out) {
    const int each = 8 / bits;
    const int64_t bytes = job->width / each, block_bytes = job->block_size / each;
    const int64_t blocks = parts_of(bytes, block_bytes);
    const uint8_t *restrict codes = job->table + row * bytes;
    const uint8_t *zeros = job->zeros ? job->zeros + row * parts_of(blocks, each) : NULL;
    const unaligned_float *scales = job->scales + row * blocks;
    for (int64_t block = 0; block < blocks; block++) {
        const int32_t zero = zeros ? field_of(bits, zeros[block / each], (int)(block % each)) : 1 << (bits - 1);
        const float scale = scales[block];
        const int64_t end = smaller((block + 1) * block_bytes, bytes);
        for (int64_t i = block * block_bytes; i < end; i++)
            UNROLLED(field, each) out[i * each + field] = (float)(field_of(bits, codes[i], field) - zero) * scale;
    }
}

static bool gather_slices(const void *arguments, const int64_t position[MAX_AXES], int64_t count, int64_t ones) {
    (void)ones;
    const struct gather_blocks_arguments *job = arguments;
    for (int64_t i = position[0]; i < position[0] + count; i++) {
        const int64_t index = job->index_element == ELEMENT_INT64 ? ((const int64_t *)job->indices)[i]
                                                                  : ((const int32_t *)job->indices)[i];
        float *out = job->out + i * job->rows * job->width;
        if (index < -job->length || index >= job->length) {
            memset(out, 0, (size_t)(job->rows * job->width) * sizeof *out);
            continue;
        }
        const int64_t first = (index + (index < 0) * job->length) * job->rows;
        for (int64_t row = first; row < first + job->rows; row++, out += job->width) {
            if (job->bits == 8) dequantize_row(8, job, row, out);
            else if (job->bits == 4) dequantize_row(4, job, row, out);
            else dequantize_row(2, job, row, out);
        }
    }
    return true;
}

KERNEL(gather_blocks) {
    const struct gather_blocks_arguments *job = arguments;
    const int64_t size = job->rows * job->width, sizes[MAX_AXES] = {job->count, 1, 1, 1, 1, 1};
    return for_each_block(pool, sizes, smaller(job->count, parts_of(BLOCK_FLOATS, size)), 1, size, gather_slices, job);
}
