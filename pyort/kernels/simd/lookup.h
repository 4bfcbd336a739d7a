/* Turns indices into checked offsets, a line of the grid at a time. The gather and scatter kernels then need no checks,
 * and stay in bounds even if another thread changes the indices. */
#pragma once

#include "../arguments/indexing.h"
#include "moves.h"

enum { LONGEST_LINE = 512 };

/* Whether one tuple serves a whole row, which is contiguous on both sides. */
INLINE bool moves_rows(const struct lookup *lookup) {
    return !lookup->index_strides[0] && lookup->table_strides[0] == 1 && lookup->grid_strides[0] == 1;
}

/* Gives each offset what one index of its tuple adds. Before the first, offsets lie `across` apart. */
INLINE bool add_indices(int index_size, bool is_first, int64_t *restrict offsets, const char *restrict indices,
                        int64_t stride, int64_t length, int64_t step, int64_t across, int64_t count) {
    uint64_t signs = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t given = integer_at(indices + i * stride * index_size, index_size);
        const uint64_t index = (uint64_t)(given + (given < 0 ? length : 0));
        signs |= index | ((uint64_t)length - 1 - index);
        offsets[i] = (int64_t)((uint64_t)(is_first ? i * across : offsets[i]) + index * (uint64_t)step);
    }
    return !(signs >> 63);
}

INLINE bool resolve_as(int index_size, const struct lookup *lookup, int64_t *offsets, int64_t first, int axis,
                       int64_t count) {
    const char *indices = (const char *)lookup->indices + first * index_size;
    const int64_t stride = lookup->index_strides[axis], across = lookup->table_strides[axis];
    const int64_t *lengths = lookup->lengths, *steps = lookup->steps;
    bool is_valid;
    /* With constants, the compiler makes vector code of the usual cases. */
    if (stride != 1)
        is_valid = add_indices(index_size, true, offsets, indices, stride, *lengths, *steps, across, count);
    else if (*steps == 1 && !across)
        is_valid = add_indices(index_size, true, offsets, indices, 1, *lengths, 1, 0, count);
    else is_valid = add_indices(index_size, true, offsets, indices, 1, *lengths, *steps, across, count);
    for (int64_t place = 1; place < lookup->depth; place++) {
        indices += lookup->tuple_stride * index_size;
        is_valid &= add_indices(index_size, false, offsets, indices, stride, lengths[place], steps[place], 0, count);
    }
    return is_valid;
}

/* Gives the table's offsets for `count` positions along an axis, counted from the first position's own. `first` is the
 * offset of its indices. Fails if one is out of bounds. */
static bool resolve(const struct lookup *lookup, int64_t *offsets, int64_t first, int axis, int64_t count) {
    return lookup->index_size == 8 ? resolve_as(8, lookup, offsets, first, axis, count)
                                   : resolve_as(4, lookup, offsets, first, axis, count);
}
