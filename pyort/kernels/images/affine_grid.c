/* The grid of a spatial transformer. It is computed in float64, and so is rounded once. */
#include "../arguments/sampling.h"
#include "../simd/vector.h"

enum { BLOCK_POINTS = 1024 };

/* Point i of an axis lies at (2 * i + shift) * unit, from -1 to 1. */
struct spacing {
    int32_t shift;
    double unit;
};

INLINE struct spacing spacing_of(const struct affine_grid_arguments *job, int axis) {
    const int64_t size = job->sizes[axis];
    if (job->aligns_corners && size == 1) return (struct spacing){-1, 1};
    return (struct spacing){(int32_t)(1 - size), 1.0 / (double)(size - job->aligns_corners)};
}

INLINE void transform_rows(int rank, const struct affine_grid_arguments *job, const int64_t position[MAX_AXES],
                           int32_t width, int64_t rows) {
    const float *theta = job->theta + position[3] * rank * (rank + 1);
    const struct spacing x = spacing_of(job, 0), y = spacing_of(job, 1), z = spacing_of(job, 2);
    const int32_t first = 2 * (int32_t)position[0] + x.shift;
    for (int64_t row = position[1]; row < position[1] + rows; row++) {
        const int64_t line = (position[3] * job->sizes[2] + position[2]) * job->sizes[1] + row;
        float *out = job->out + (line * job->sizes[0] + position[0]) * rank;
        double start[SPATIAL_AXES], slope[SPATIAL_AXES];
        UNROLLED(axis, rank) {
            const float *factors = theta + axis * (rank + 1);
            start[axis] = factors[rank] + (double)(2 * row + y.shift) * y.unit * factors[1];
            if (rank == 3) start[axis] += (double)(2 * position[2] + z.shift) * z.unit * factors[2];
            slope[axis] = x.unit * factors[0];
        }
        for (int32_t i = 0; i < width; i++)
            UNROLLED(axis, rank) out[i * rank + axis] = (float)(start[axis] + (2 * i + first) * slope[axis]);
    }
}

static bool transform_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct affine_grid_arguments *job = arguments;
    if (job->rank == 2) transform_rows(2, job, position, (int32_t)width, rows);
    else transform_rows(3, job, position, (int32_t)width, rows);
    return true;
}

KERNEL(affine_grid) {
    const struct affine_grid_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->sizes[0], job->sizes[1], job->sizes[2], job->batches, 1, 1};
    const int64_t width = smaller(sizes[0], BLOCK_POINTS);
    return for_each_block(pool, sizes, width, BLOCK_POINTS / width, 3 * job->rank, transform_block, job);
}
