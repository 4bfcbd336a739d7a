/* Resamples one axis or two by taking the nearest elements, of any size. */
#include "../arguments/resize.h"
#include "../simd/moves.h"
#include "rows.h"

INLINE void take_slices(int piece, int64_t size, const char *row, const int32_t *indices, int64_t count, char *out) {
    for (int64_t i = 0; i < count; i++) copy_in_pieces(piece, out + i * size, row + indices[i] * size, size);
}

/* Unless the row shrinks, a vector of results comes from one vector of it. */
INLINE void take_words(const float *row, int64_t length, const int32_t *indices, int64_t count, float *out) {
    if (count < LANES) return take_slices(4, 4, (const char *)row, indices, count, (char *)out);
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t i = smaller(next, count - LANES), first = smaller(indices[i], length - LANES);
        const ivec picks = (ivec)load(indices + i) - (int32_t)first;
        if (first < 0 || any_lane((picks & -LANES) != 0)) store(out + i, gathered(row, indices + i));
        else store(out + i, shuffled(load(row + first), load(row + first), picks));
    }
}

static bool take_block(const void *arguments, const int64_t position[MAX_AXES], int64_t count, int64_t rows) {
    const struct take_nearest_arguments *job = arguments;
    const struct resampled_axis down = job->down, across = job->across;
    const int64_t size = job->slice_bytes, stride = across.count * size;
    const int32_t *indices = across.indices + position[0];
    const char *previous = NULL;
    char *out = (char *)job->out + position[1] * stride + position[0] * size;
    for (int64_t outer = position[1] / down.count, y = position[1] % down.count; rows--; out += stride) {
        const int64_t source = outer * down.length + (down.indices ? down.indices[y] : 0);
        const char *row = (const char *)job->x + source * across.length * size;
        if (row == previous) copy_bytes(out, out - stride, count * size);
        else if (size == 4) take_words((const float *)row, across.length, indices, count, (float *)out);
        else WITH_PIECE_FOR(size, take_slices, size, row, indices, count, out);
        previous = row;
        if (++y == down.count) y = 0, outer++;
    }
    return true;
}

KERNEL(take_nearest) {
    const struct take_nearest_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->across.count, job->outer * job->down.count, 1, 1, 1, 1};
    const int64_t slices = parts_of(BLOCK_BYTES, job->slice_bytes), width = even_part(sizes[0], slices);
    const int64_t rows = larger(slices / width, job->down.indices ? 4 : 1);
    return for_each_block(pool, sizes, width, rows, job->slice_bytes / 4 + 1, take_block, job);
}
