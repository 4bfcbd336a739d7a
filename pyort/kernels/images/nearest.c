/* Resamples one axis or two by taking the nearest elements, of any size. */
#include "../arguments/resize.h"
#include "../simd/moves.h"
#include "rows.h"

enum { LEAST_ROWS = 4 }; /* Equal rows should meet in one block. */

INLINE void take_slices(int piece, int64_t size, const char *row, const int32_t *indices, int64_t count, char *out) {
    for (int64_t i = 0; i < count; i++) copy_in_pieces(piece, out + i * size, row + indices[i] * size, size);
}

/* The input of the vector of results from `at` on, if one vector holds it. */
INLINE int64_t first_input(const int32_t *indices, int64_t at, int64_t length) {
    return smaller(indices[at], length - LANES);
}

/* Tells whether each vector of results comes from one vector of the row, as it does unless that shrinks. */
static bool is_local(int64_t length, const int32_t *indices, int64_t count) {
    ivec picks = {0};
    if (length < LANES || count < LANES) return false;
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t at = smaller(next, count - LANES);
        picks |= (ivec)load(indices + at) - (int32_t)first_input(indices, at, length);
    }
    return !any_lane((picks & -LANES) != 0);
}

/* If it `shuffles`, the results also go to `twin`. The last vector overlaps the one before. */
INLINE void take_words(bool shuffles, const float *row, int64_t length, const int32_t *indices, int64_t count,
                       float *out, float *twin) {
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t at = smaller(next, count - LANES), first = first_input(indices, at, length);
        const vec near = shuffles ? load(row + first) : splat(0);
        const ivec picks = (ivec)load(indices + at) - (int32_t)first;
        const vec taken = shuffles ? shuffled(near, near, picks) : gathered(row, indices + at);
        store(out + at, taken);
        if (shuffles) store(twin + at, taken);
    }
}

static bool take_block(const void *arguments, const int64_t position[MAX_AXES], int64_t count, int64_t rows) {
    const struct take_nearest_arguments *job = arguments;
    const struct resampled_axis down = job->down, across = job->across;
    const int64_t size = job->slice_bytes, stride = across.count * size;
    const int32_t *indices = across.indices + position[0];
    const bool shuffles = size == 4 && is_local(across.length, indices, count);
    const char *previous = NULL;
    char *out = (char *)job->out + position[1] * stride + position[0] * size;
    for (int64_t outer = position[1] / down.count, y = position[1] % down.count; rows > 0;) {
        const int64_t source = outer * down.length + (down.indices ? down.indices[y] : 0);
        const char *row = (const char *)job->x + source * across.length * size;
        const bool has_twin = shuffles && rows > 1 && y + 1 < down.count && down.indices[y + 1] == down.indices[y];
        const float *words = (const float *)row;
        float *results = (float *)out, *twin = results + has_twin * across.count;
        if (shuffles) take_words(true, words, across.length, indices, count, results, twin);
        else if (row == previous) copy_bytes(out, out - stride, count * size);
        else if (size == 4 && count >= LANES) take_words(false, words, across.length, indices, count, results, NULL);
        else WITH_PIECE_FOR(size, take_slices, size, row, indices, count, out);
        previous = row, rows -= 1 + has_twin, out += (1 + has_twin) * stride, y += 1 + has_twin;
        if (y == down.count) y = 0, outer++;
    }
    return true;
}

KERNEL(take_nearest) {
    const struct take_nearest_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->across.count, job->outer * job->down.count, 1, 1, 1, 1};
    const int64_t slices = parts_of(BLOCK_BYTES, job->slice_bytes), width = even_part(sizes[0], slices);
    const int64_t rows = parts_of(slices / width, LEAST_ROWS) * LEAST_ROWS;
    return for_each_block(pool, sizes, width, rows, job->slice_bytes / 4 + 1, take_block, job);
}
