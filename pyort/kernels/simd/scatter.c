/* The kernel of every operator that writes at indices. Threads never share an element of the table, and each walks the
 * grid in order, so duplicate indices give the same bits on any number of threads. */
#include <stdatomic.h>

#include "lookup.h"

/* A task of fewer elements is done sooner than another thread can be told of it. */
enum { LEAST_TASK_SIZE = 16384, LEAST_SPLIT_ROW = 1024, LEAST_SPLIT_LINE = 64, ROW_BYTES_PER_TASK = 32 };

/* Combines `count` rows of `width` elements, from the offsets `sources` of the updates into the `targets` of `out`. */
typedef void combiner(void *out, const int64_t *targets, const void *updates, const int64_t *sources, int64_t count,
                      int64_t width);

#define COMBINER(name, type, result)                                                                                \
    static void name(void *out, const int64_t *targets, const void *updates, const int64_t *sources, int64_t count, \
                     int64_t width) {                                                                               \
        typedef type unaligned __attribute__((aligned(1)));                                                         \
        if (width == 1) {                                                                                           \
            for (int64_t row = 0; row < count; row++) {                                                             \
                unaligned *target = (unaligned *)out + targets[row];                                                \
                const type a = *target, b = ((const unaligned *)updates)[sources[row]];                             \
                (void)a, *target = (type)(result);                                                                  \
            }                                                                                                       \
            return;                                                                                                 \
        }                                                                                                           \
        for (int64_t row = 0; row < count; row++) {                                                                 \
            unaligned *target = (unaligned *)out + targets[row];                                                    \
            const unaligned *source = (const unaligned *)updates + sources[row];                                    \
            _Pragma("GCC ivdep") for (int64_t i = 0; i < width; i++) {                                              \
                const type a = target[i], b = source[i];                                                            \
                (void)a, target[i] = (type)(result);                                                                \
            }                                                                                                       \
        }                                                                                                           \
    }

/* Signed integers wrap around as unsigned ones do. The factor 1u keeps short ones from being promoted to int. */
#define INTEGER_COMBINERS(bits)                             \
    COMBINER(copy_##bits, uint##bits##_t, b)                \
    COMBINER(add_##bits, uint##bits##_t, a + b)             \
    COMBINER(multiply_##bits, uint##bits##_t, 1u * a * b)   \
    COMBINER(min_int##bits, int##bits##_t, b < a ? b : a)   \
    COMBINER(max_int##bits, int##bits##_t, b > a ? b : a)   \
    COMBINER(min_uint##bits, uint##bits##_t, b < a ? b : a) \
    COMBINER(max_uint##bits, uint##bits##_t, b > a ? b : a)

/* A NaN on either side wins. */
#define FLOAT_COMBINERS(type)                              \
    COMBINER(add_##type, type, a + b)                      \
    COMBINER(multiply_##type, type, a * b)                 \
    COMBINER(min_##type, type, b != b ? b : b < a ? b : a) \
    COMBINER(max_##type, type, b != b ? b : b > a ? b : a)

INTEGER_COMBINERS(8)
INTEGER_COMBINERS(16)
INTEGER_COMBINERS(32)
INTEGER_COMBINERS(64)
FLOAT_COMBINERS(float)
FLOAT_COMBINERS(double)

#define OPERATIONS(bits, kind, type)                                             \
    {[OP_COPY] = copy_##bits, [OP_ADD] = add_##kind, [OP_MUL] = multiply_##kind, \
     [OP_MIN] = min_##type, [OP_MAX] = max_##type}

static combiner *const COMBINERS[][OP_MAX + 1] = {
    [ELEMENT_FLOAT32] = OPERATIONS(32, float, float), [ELEMENT_FLOAT64] = OPERATIONS(64, double, double),
    [ELEMENT_FLOAT16] = {[OP_COPY] = copy_16},        [ELEMENT_BOOL] = {[OP_COPY] = copy_8},
    [ELEMENT_INT8] = OPERATIONS(8, 8, int8),          [ELEMENT_UINT8] = OPERATIONS(8, 8, uint8),
    [ELEMENT_INT16] = OPERATIONS(16, 16, int16),      [ELEMENT_UINT16] = OPERATIONS(16, 16, uint16),
    [ELEMENT_INT32] = OPERATIONS(32, 32, int32),      [ELEMENT_UINT32] = OPERATIONS(32, 32, uint32),
    [ELEMENT_INT64] = OPERATIONS(64, 64, int64),      [ELEMENT_UINT64] = OPERATIONS(64, 64, uint64),
};

/* One task's part of the work. If it `filters`, it takes only the rows whose indices add an offset in its range. */
struct share {
    struct scatter_arguments job;
    bool filters;
    int64_t lowest, extent;
};

static bool scatter_block_of_rows(const void *context, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct share *share = context;
    const struct scatter_arguments *job = &share->job;
    const struct lookup *lookup = &job->lookup;
    const int64_t stride = lookup->grid_strides[1], across = lookup->table_strides[1];
    int64_t targets[LONGEST_LINE], sources[LONGEST_LINE], count = 0;
    if (!resolve(lookup, targets, offset_of(position, lookup->index_strides), 1, rows)) return false;
    for (int64_t row = 0; row < rows; row++) { /* Writing before the test saves a branch that can't be predicted. */
        const int64_t target = targets[row];
        targets[count] = target, sources[count] = row * stride;
        count += !share->filters | ((uint64_t)(target - row * across - share->lowest) < (uint64_t)share->extent);
    }
    char *out = (char *)job->out + offset_of(position, lookup->table_strides) * job->item_size;
    const char *updates = (const char *)job->updates + offset_of(position, lookup->grid_strides) * job->item_size;
    COMBINERS[job->element][job->operation](out, targets, updates, sources, count, width);
    return true;
}

static bool scatter_block(const void *context, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct scatter_arguments *job = &((const struct share *)context)->job;
    const struct lookup *lookup = &job->lookup;
    /* Positions that differ along an axis of the table never meet, so their order is free. */
    const int along = width < SHORT_LINE && rows > width && (lookup->table_strides[0] || lookup->table_strides[1]);
    const int64_t count = along ? rows : width, lines = along ? width : rows, size = job->item_size;
    const int64_t first = offset_of(position, lookup->index_strides), index_stride = lookup->index_strides[!along];
    const int64_t in_table = offset_of(position, lookup->table_strides);
    const int64_t in_grid = offset_of(position, lookup->grid_strides), step = lookup->grid_strides[along];
    int64_t targets[LONGEST_LINE], sources[LONGEST_LINE];
    for (int64_t i = 0; i < count; i++) sources[i] = i * step;
    for (int64_t line = 0; line < lines; line++) {
        if ((!line || index_stride) && !resolve(lookup, targets, first + line * index_stride, along, count))
            return false;
        char *out = (char *)job->out + (in_table + line * lookup->table_strides[!along]) * size;
        const char *updates = (const char *)job->updates + (in_grid + line * lookup->grid_strides[!along]) * size;
        COMBINERS[job->element][job->operation](out, targets, updates, sources, count, 1);
    }
    return true;
}

/* Tasks divide an `axis` of the grid that is also the table's. If it is -1, they divide the table's rows. */
struct division {
    const struct scatter_arguments *job;
    int64_t tasks, axis;
    atomic_bool *failed;
};

static void scatter_share(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct division *division = context;
    struct share share = {*division->job, false, 0, 0};
    struct lookup *lookup = &share.job.lookup;
    const int64_t tasks = division->tasks, axis = division->axis, item_size = share.job.item_size;
    if (tasks > 1 && axis >= 0) {
        const int64_t first = lookup->sizes[axis] * task / tasks;
        lookup->sizes[axis] = lookup->sizes[axis] * (task + 1) / tasks - first;
        lookup->indices = (const char *)lookup->indices + first * lookup->index_strides[axis] * lookup->index_size;
        share.job.updates = (const char *)share.job.updates + first * lookup->grid_strides[axis] * item_size;
        share.job.out = (char *)share.job.out + first * lookup->table_strides[axis] * item_size;
    } else if (tasks > 1) {
        int64_t extent = 1;
        for (int64_t place = 0; place < lookup->depth; place++)
            extent += (lookup->lengths[place] - 1) * lookup->steps[place];
        share.filters = true, share.extent = parts_of(extent, tasks), share.lowest = task * share.extent;
    }
    const bool by_rows = moves_rows(lookup);
    const int64_t width = by_rows ? lookup->sizes[0] : smaller(lookup->sizes[0], LONGEST_LINE);
    /* A block of several partial lines would change the order of the updates. */
    const int64_t rows = width < lookup->sizes[0] ? 1 : LONGEST_LINE;
    if (!for_each_block(NULL, lookup->sizes, width, rows, 1, by_rows ? scatter_block_of_rows : scatter_block, &share))
        *division->failed = true;
}

KERNEL(scatter) {
    const struct scatter_arguments *job = arguments;
    const struct lookup *lookup = &job->lookup;
    const bool by_rows = moves_rows(lookup);
    double size = by_rows ? 1 : 4;
    for (int axis = 0; axis < MAX_AXES; axis++) size *= (double)lookup->sizes[axis];
    if (size == 0) return true;
    const int64_t threads = pool_size(pool);
    int64_t tasks = size >= (double)threads * LEAST_TASK_SIZE ? threads : larger((int64_t)(size / LEAST_TASK_SIZE), 1);
    int64_t axis = MAX_AXES - 1;
    for (; axis >= 0; axis--) {
        const int64_t least = axis ? 1 : by_rows ? LEAST_SPLIT_ROW : LEAST_SPLIT_LINE;
        if (lookup->table_strides[axis] && lookup->sizes[axis] >= tasks * least) break;
    }
    /* Each task then reads all the indices, which only long rows pay for. */
    const int64_t row_bytes = by_rows ? lookup->sizes[0] * job->item_size : 0;
    if (axis < 0) tasks = smaller(tasks, larger(row_bytes / ROW_BYTES_PER_TASK, 1));
    atomic_bool failed = false;
    parallel_for(pool, tasks, scatter_share, &(struct division){job, tasks, axis, &failed});
    return !failed;
}
