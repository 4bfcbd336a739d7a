/* A product that skips zeros, and the mask of attention by blocks. */
#include "../arguments/sparse.h"
#include "vector.h"

enum { BLOCK_FLOATS = 4096, RUN = 256, STRIP_VECS = 4 };

/* Adds the rows of `b` at some `places`, times the elements of `a` there, to up to STRIP_VECS vectors. */
INLINE void add_rows(const float *a, const float *b, int64_t stride, const int64_t *places, int64_t found, float *out,
                     int64_t width) {
    vec sums[STRIP_VECS] = {0};
    for (int64_t i = 0; i < found; i++)
        UNROLLED(v, STRIP_VECS) if (v * LANES < width)
            sums[v] += a[places[i]] * load_part(b + places[i] * stride + v * LANES, smaller(width - v * LANES, LANES));
    UNROLLED(v, STRIP_VECS) if (v * LANES < width) {
        const int64_t count = smaller(width - v * LANES, LANES);
        store_part(out + v * LANES, load_part(out + v * LANES, count) + sums[v], count);
    }
}

static bool multiply_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct sparse_product_arguments *job = arguments;
    const int64_t depth = job->depth, columns = job->columns;
    for (int64_t row = position[0]; row < position[0] + rows; row++) {
        const float *a = job->a + row * depth;
        float *out = job->out + row * columns;
        memset(out, 0, (size_t)columns * sizeof *out);
        for (int64_t k = 0; k < depth;) {
            int64_t places[RUN + LANES], found = 0, i = 0;
            for (; k < depth && found < RUN; k += LANES) {
                const int64_t count = smaller(depth - k, LANES);
                if (!any_lane(load_part(a + k, count) != 0)) continue;
                for (int64_t own = k; own < k + count; own++) places[found] = own, found += a[own] != 0;
            }
            for (; i + STRIP_VECS * LANES <= columns; i += STRIP_VECS * LANES)
                add_rows(a, job->b + i, columns, places, found, out + i, STRIP_VECS * LANES);
            if (i < columns) add_rows(a, job->b + i, columns, places, found, out + i, columns - i);
        }
    }
    return true;
}

KERNEL(sparse_product) {
    const struct sparse_product_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->rows, 1, 1, 1, 1, 1}, cost = job->depth + 4 * job->columns;
    return for_each_block(pool, sizes, parts_of(BLOCK_FLOATS, cost), 1, cost, multiply_rows, job);
}

static bool mask_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t queries, int64_t one) {
    (void)one;
    const struct block_mask_arguments *job = arguments;
    const int64_t head = position[1], batch = position[2], layout = head % job->layouts, total = job->total;
    const int64_t size = job->block_size, past = job->length == total ? 0 : job->key_counts[batch] - job->length;
    for (int64_t query = position[0]; query < position[0] + queries; query++) {
        float *out = job->out + ((batch * job->heads + head) * job->length + query) * total;
        const int32_t *starts = job->row_starts + layout * (job->blocks + 1) + (past + query) / size;
        for (int64_t key = 0; key < total; key += LANES)
            store_part(out + key, splat(-INFINITY), smaller(total - key, LANES));
        for (int64_t entry = starts[0]; entry < starts[1]; entry++) {
            const int64_t first = job->columns[layout * job->listed + entry] * size;
            if (first < total) memset(out + first, 0, (size_t)smaller(size, total - first) * sizeof *out);
        }
    }
    return true;
}

static bool is_valid_layout(const struct block_mask_arguments *job, int64_t layout) {
    const int32_t *starts = job->row_starts + layout * (job->blocks + 1);
    const int32_t *columns = job->columns + layout * job->listed;
    for (int64_t block = 0; block < job->blocks; block++)
        if (starts[block] < 0 || starts[block] > starts[block + 1] || starts[block + 1] > job->listed) return false;
    for (int64_t entry = starts[0]; entry < starts[job->blocks]; entry++)
        if (columns[entry] < 0 || columns[entry] >= job->blocks) return false;
    return true;
}

KERNEL(block_mask) {
    const struct block_mask_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->length, job->heads, job->batches, 1, 1, 1};
    for (int64_t layout = 0; layout < job->layouts; layout++)
        if (!is_valid_layout(job, layout)) return false;
    for (int64_t batch = 0; job->length != job->total && batch < job->batches; batch++)
        if (job->key_counts[batch] < job->length || job->key_counts[batch] > job->total) return false;
    return for_each_block(pool, sizes, parts_of(BLOCK_FLOATS, job->total), 1, job->total, mask_rows, job);
}
