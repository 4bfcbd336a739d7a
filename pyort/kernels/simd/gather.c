/* The kernel of every operator that reads at indices. It moves whole rows where one index serves a row. */
#include "lookup.h"

/* The rows of a large table miss the caches, so each is asked for some rows before its turn. */
enum { ROWS_AHEAD = 8 };

INLINE void gather_rows(int piece, char *out, int64_t out_stride, const char *table, const int64_t *offsets,
                        int64_t item_size, int64_t size, int64_t rows) {
    for (int64_t row = 0; row < rows; row++) {
        if (piece >= VECTOR_BYTES && row + ROWS_AHEAD < rows) {
            const char *later = table + offsets[row + ROWS_AHEAD] * item_size;
            __builtin_prefetch(later);
            __builtin_prefetch(later + smaller(size - 1, 64));
        }
        copy_in_pieces(piece, out + row * out_stride, table + offsets[row] * item_size, size);
    }
}

static bool gather_block_of_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct gather_arguments *job = arguments;
    const struct lookup *lookup = &job->lookup;
    const int64_t item_size = job->item_size, size = width * item_size;
    const char *table = (const char *)job->table + offset_of(position, lookup->table_strides) * item_size;
    char *out = (char *)job->out + offset_of(position, lookup->grid_strides) * item_size;
    int64_t offsets[LONGEST_LINE];
    if (!resolve(lookup, offsets, offset_of(position, lookup->index_strides), 1, rows)) return false;
    WITH_PIECE_FOR(size, gather_rows, out, lookup->grid_strides[1] * item_size, table, offsets, item_size, size, rows);
    return true;
}

/* Most indices are plain: contiguous and not negative. Checking each as it is used saves a pass over them.
 * Gives up at the first that is not plain. */
INLINE bool gather_plainly(int item_size, int index_size, char *out, const char *table, const char *indices,
                           int64_t length, int64_t step, int64_t across, int64_t count) {
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) {
        const int64_t index = integer_at(indices + index_size * i, index_size);
        if ((uint64_t)index >= (uint64_t)length) return false;
        memcpy(out + i * item_size, table + (index * step + i * across) * item_size, (size_t)item_size);
    }
    return true;
}

INLINE bool gather_lines(int item_size, const struct gather_arguments *job, const int64_t position[MAX_AXES], int along,
                         int64_t count, int64_t lines) {
    const struct lookup *lookup = &job->lookup;
    const int64_t first = offset_of(position, lookup->index_strides), index_stride = lookup->index_strides[!along];
    const int64_t step = lookup->grid_strides[along] * item_size;
    const int64_t in_table = offset_of(position, lookup->table_strides), table_stride = lookup->table_strides[!along];
    const int64_t in_grid = offset_of(position, lookup->grid_strides), grid_stride = lookup->grid_strides[!along];
    const int64_t length = lookup->lengths[0], pitch = lookup->steps[0], across = lookup->table_strides[along];
    bool is_plain = lookup->depth == 1 && lookup->index_strides[along] == 1;
    is_plain &= step == item_size && (index_stride || lines == 1);
    int64_t offsets[LONGEST_LINE];
    for (int64_t line = 0; line < lines; line++) {
        const int64_t at = first + line * index_stride;
        const char *table = (const char *)job->table + (in_table + line * table_stride) * item_size;
        char *out = (char *)job->out + (in_grid + line * grid_stride) * item_size;
        if (is_plain) {
            const char *from = (const char *)lookup->indices + at * lookup->index_size;
            const bool is_flat = pitch == 1 && !across;
            if (lookup->index_size == 8)
                is_plain = is_flat ? gather_plainly(item_size, 8, out, table, from, length, 1, 0, count)
                                   : gather_plainly(item_size, 8, out, table, from, length, pitch, across, count);
            else
                is_plain = is_flat ? gather_plainly(item_size, 4, out, table, from, length, 1, 0, count)
                                   : gather_plainly(item_size, 4, out, table, from, length, pitch, across, count);
            if (is_plain) continue;
        }
        if ((!line || index_stride) && !resolve(lookup, offsets, at, along, count)) return false;
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)
            memcpy(out + i * step, table + offsets[i] * item_size, (size_t)item_size);
    }
    return true;
}

static bool gather_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct gather_arguments *job = arguments;
    const bool goes_down = width < SHORT_LINE && rows > width;
    const int64_t count = goes_down ? rows : width, lines = goes_down ? width : rows;
    return WITH_ITEM_SIZE(job->item_size, gather_lines, job, position, goes_down, count, lines);
}

KERNEL(gather) {
    const struct gather_arguments *job = arguments;
    const int64_t *sizes = job->lookup.sizes, items = BLOCK_BYTES / job->item_size;
    if (!sizes[0]) return true;
    const bool by_rows = moves_rows(&job->lookup);
    const int64_t width = smaller(sizes[0], by_rows ? items : LONGEST_LINE);
    const int64_t rows = smaller(items / width, LONGEST_LINE), cost = by_rows ? 2 + 8 / width : 6;
    return for_each_block(pool, sizes, width, rows, cost, by_rows ? gather_block_of_rows : gather_block, job);
}
