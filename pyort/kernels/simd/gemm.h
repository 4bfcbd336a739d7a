/* What the ways of computing a `gemm` share. */
#pragma once

#include "tile.h"

#define multiply_strip IN_THIS_BUILD(multiply_strip)
#define multiply_by_rows IN_THIS_BUILD(multiply_by_rows)

KERNEL(gemm);

/* Computes the product if its weights are few and its rows many. */
bool multiply_by_rows(const struct gemm_arguments *job, struct thread_pool *pool);

/* Computes some rows of one panel's columns, directly. `row` and `column` count within the batch. */
void multiply_strip(const struct gemm_arguments *job, int64_t batch, int64_t row, int64_t rows, int64_t column);

/* Walks the rows of `a` without dividing. */
struct cursor {
    const float *address;
    int64_t index[ROW_AXES];
};

INLINE struct cursor cursor_at(const struct gemm_arguments *job, const float *a, int64_t row) {
    struct cursor cursor = {a, {0}};
    for (int axis = 0; row; row /= job->row_sizes[axis++]) {
        cursor.index[axis] = row % job->row_sizes[axis];
        cursor.address += cursor.index[axis] * job->row_strides[axis];
    }
    return cursor;
}

INLINE const float *take_row(const struct gemm_arguments *job, struct cursor *cursor) {
    const float *row = cursor->address;
    UNROLLED(axis, ROW_AXES) {
        cursor->address += job->row_strides[axis];
        if (++cursor->index[axis] < job->row_sizes[axis]) break;
        cursor->address -= job->row_sizes[axis] * job->row_strides[axis];
        cursor->index[axis] = 0;
    }
    return row;
}

INLINE void take_rows(const struct gemm_arguments *job, struct cursor *cursor, int64_t count, const float *rows[]) {
    if (cursor->index[0] + count < job->row_sizes[0]) {
        UNROLLED(r, TILE_ROWS) if (r < count) rows[r] = cursor->address + r * job->row_strides[0];
        cursor->address += count * job->row_strides[0], cursor->index[0] += count;
    } else {
        for (int64_t r = 0; r < count; r++) rows[r] = take_row(job, cursor);
    }
}
