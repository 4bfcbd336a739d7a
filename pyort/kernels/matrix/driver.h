/* What other kernels use of the matrix engine's driver. */
#pragma once

#include "micro_kernel.h"

#define micro_kernels IN_THIS_BUILD(micro_kernels)
#define multiply_strip IN_THIS_BUILD(multiply_strip)
#define multiply_range IN_THIS_BUILD(multiply_range)
#define multiply_beside IN_THIS_BUILD(multiply_beside)
#define goes_by_streams IN_THIS_BUILD(goes_by_streams)
#define multiply_by_streams IN_THIS_BUILD(multiply_by_streams)
#define multiply_sparse_rows IN_THIS_BUILD(multiply_sparse_rows)
#define multiply_by_passes IN_THIS_BUILD(multiply_by_passes)
#define multiply_one_pass IN_THIS_BUILD(multiply_one_pass)
#define pass_count_of IN_THIS_BUILD(pass_count_of)
#define sum_rows IN_THIS_BUILD(sum_rows)
#define end_product IN_THIS_BUILD(end_product)
#define end_whole_tile IN_THIS_BUILD(end_whole_tile)

extern const struct micro_kernel *const micro_kernels[];

KERNEL(gemm);

/* Fills the `scratch` of an 8-bit product whose weights have zero points. */
void sum_rows(const struct gemm_arguments *job, struct thread_pool *pool);

/* Computes some rows of one panel's columns, after `sum_rows`. `row` and `column` count within the batch. */
void multiply_strip(const struct gemm_arguments *job, int64_t batch, int64_t row, int64_t rows, int64_t column);

/* While a product computes, it may fetch the memory that its caller reads `next`, and that of its own result. */
struct cache_hints {
    const void *next;
    int64_t next_bytes;
    bool is_result_cached;
};

/* Computes all the columns of some rows of a product that has one batch, on this thread and by no shortcut. If
 * the product may skip zeros, its bits depend on the range. */
void multiply_range(struct gemm_arguments *job, int64_t row, int64_t rows, struct cache_hints hints);

/* `multiply_strip` for up to MOST_STREAMS products that have the same evenly spaced rows, consecutive matrices, and
 * float32 results with no expression. */
void multiply_beside(const struct gemm_arguments jobs[], int64_t count, int64_t row, int64_t rows, int64_t column);

bool goes_by_streams(const struct gemm_arguments *job, const struct micro_kernel *kernel);
bool multiply_by_streams(const struct gemm_arguments *job, struct thread_pool *pool);

/* Computes some rows of a product of floats if so many of their terms are zeros that leaving those out pays. */
bool multiply_sparse_rows(const struct gemm_arguments *job, int64_t first, int64_t rows, struct thread_pool *pool);

int64_t pass_count_of(const struct gemm_arguments *job);

/* Gives the float32 sums of one pass for all the rows of a panel, in rows of TILE_WIDTH. */
void multiply_one_pass(const struct gemm_arguments *job, int64_t batch, int64_t column, int64_t number, float *out);

/* Computes the product if it has too few tiles for the threads, and enough depth to share instead. */
bool multiply_by_passes(const struct gemm_arguments *job, struct thread_pool *pool);

/* `end_float_tile` as a call, for micro-kernels whose sums are in memory anyway. */
void end_whole_tile(int64_t rows, vec sums[][TILE_VECS], const struct pass *pass, const struct place *place);

/* Applies the whole epilogue to some rows of a panel's float32 sums, and stores them. */
void end_product(const struct gemm_arguments *job, vec sums[][TILE_VECS], struct place place, int64_t rows);

INLINE int64_t round_up(int64_t count, int64_t power_of_two) { return (count + power_of_two - 1) & -power_of_two; }

INLINE int64_t tap_count_of(const struct gemm_arguments *job) { return job->tap_counts[0] * job->tap_counts[1]; }

INLINE int64_t first_channel(const struct gemm_arguments *job, const struct micro_kernel *kernel, int64_t batch) {
    const int64_t matrix = job->matrices ? batch / job->matrix_repeats % job->matrices : job->first_matrix + batch;
    return matrix * round_up(job->columns, kernel->descriptor.column_step);
}

INLINE int64_t size_of_result(enum element element) {
    return element == ELEMENT_INT8 || element == ELEMENT_UINT8 ? 1 : element == ELEMENT_FLOAT64 ? 8 : 4;
}

INLINE struct place place_of(const struct gemm_arguments *job, int64_t batch, int64_t row, int64_t column,
                             int64_t width) {
    row += batch * job->batch_rows, column += batch * job->batch_columns;
    char *out = (char *)job->out + (row * job->result_stride + column) * size_of_result(job->epilogue.element);
    return (struct place){(float *)out, job->result_stride, row, column, width};
}

/* A shortcut's scratch starts with the first row of the block that a thread has copied, and whether that suits it. */
struct block_header {
    int64_t first;
    bool is_usable;
};

INLINE struct block_header *header_of(const struct gemm_arguments *job, int thread) {
    return (struct block_header *)(job->shortcut.scratch + thread * job->shortcut.scratch_size);
}

/* Walks the rows of `a` without dividing. */
struct cursor {
    const char *address;
    int64_t size, index[ROW_AXES];
};

INLINE struct cursor cursor_at(const struct gemm_arguments *job, const void *a, int64_t size, int64_t row) {
    struct cursor cursor = {a, size, {0}};
    UNROLLED(axis, ROW_AXES) {
        const int64_t count = job->row_sizes[axis];
        if (row < count || !row) cursor.index[axis] = row, row = 0;
        else cursor.index[axis] = row % count, row /= count;
        cursor.address += cursor.index[axis] * job->row_strides[axis] * size;
    }
    return cursor;
}

INLINE const char *take_row(const struct gemm_arguments *job, struct cursor *cursor) {
    const char *row = cursor->address;
    UNROLLED(axis, ROW_AXES) {
        cursor->address += job->row_strides[axis] * cursor->size;
        if (++cursor->index[axis] < job->row_sizes[axis]) break;
        cursor->address -= job->row_sizes[axis] * job->row_strides[axis] * cursor->size;
        cursor->index[axis] = 0;
    }
    return row;
}
