/* Kernels that make indices: Range, and the two passes of NonZero. */
#include "../arguments/movement.h"
#include "../arguments/selection.h"
#include "vector.h"

KERNEL(range) {
    (void)pool;
    const struct range_arguments *job = arguments;
    const int64_t count = job->count;
    const uint64_t step = (uint64_t)job->step;
    uint64_t next = (uint64_t)job->start, *wide = job->out;
    uint32_t *narrow = job->out;
    if (job->item_size == 8)
        for (int64_t i = 0; i < count; i++, next += step) wide[i] = next;
    else
        for (int64_t i = 0; i < count; i++, next += step) narrow[i] = (uint32_t)next;
    return true;
}

/* A run is short enough that its count fits a byte, and that a sparse input has many runs of only zeros. */
enum { RUN = 64 };

/* The bits of which one is set in an element that is not zero. A float's sign is not among them. */
INLINE uint64_t significant_bits(int64_t item_size, bool is_float) {
    return UINT64_MAX >> (64 - 8 * item_size + is_float);
}

#define COUNT_AS(type)                                                                          \
    {                                                                                           \
        typedef type unaligned __attribute__((aligned(1)));                                     \
        type found = 0;                                                                         \
        for (int i = 0; i < count; i++) found += (((const unaligned *)x)[i] & (type)bits) != 0; \
        return (int64_t)found;                                                                  \
    }

/* The number of elements that are not zero, among at most RUN. */
INLINE int64_t count_run(int item_size, const char *x, int count, uint64_t bits) {
    if (item_size == 1) COUNT_AS(uint8_t)
    if (item_size == 2) COUNT_AS(uint16_t)
    if (item_size == 4) COUNT_AS(uint32_t)
    COUNT_AS(uint64_t)
}

INLINE int64_t count_all(int item_size, const struct count_nonzero_arguments *job) {
    const uint64_t bits = significant_bits(item_size, job->is_float);
    const char *x = job->x;
    int64_t found = 0, rest = job->count;
    for (; rest >= RUN; rest -= RUN, x += RUN * item_size) found += count_run(item_size, x, RUN, bits);
    return found + count_run(item_size, x, (int)rest, bits);
}

#define WITH_CONSTANT_SIZE(function, job)      \
    (job->item_size == 1   ? function(1, job)  \
     : job->item_size == 2 ? function(2, job)  \
     : job->item_size == 4 ? function(4, job)  \
                           : function(8, job))

KERNEL(count_nonzero) {
    (void)pool;
    const struct count_nonzero_arguments *job = arguments;
    job->out[0] = WITH_CONSTANT_SIZE(count_all, job);
    return true;
}

/* Lists the flat indices of up to `found` elements that are not zero, in the last row. Returns their number. */
INLINE int64_t list_flat_indices(int item_size, const struct nonzero_arguments *job) {
    const uint64_t bits = significant_bits(item_size, job->is_float);
    const int64_t count = job->count, found = job->found;
    const char *x = job->x;
    int64_t *out = job->out + (job->rank - 1) * found, listed = 0;
    for (int64_t start = 0; start < count && listed < found; start += RUN) {
        const int64_t end = smaller(start + RUN, count);
        if (end - start == RUN && !count_run(item_size, x + start * item_size, RUN, bits)) continue;
        for (int64_t i = start; i < end && listed < found; i++) {
            out[listed] = i; /* Writing before the test saves a branch that can't be predicted. */
            listed += count_run(item_size, x + i * item_size, 1, bits);
        }
    }
    return listed;
}

/* Splits the ascending indices in `inner` into their remainders by `size`, and their quotients, which go to `outer`. */
static void split_indices(int64_t *restrict inner, int64_t *restrict outer, int64_t count, int64_t size) {
    for (int64_t i = 0, quotient = 0, start = 0; i < count; i++) {
        if (inner[i] - start >= size) quotient = inner[i] / size, start = quotient * size;
        outer[i] = quotient;
        inner[i] -= start;
    }
}

KERNEL(nonzero) {
    (void)pool;
    const struct nonzero_arguments *job = arguments;
    const int64_t found = job->found;
    if (!found || !job->rank) return true;
    const int64_t listed = WITH_CONSTANT_SIZE(list_flat_indices, job);
    for (int64_t axis = 0; axis < job->rank; axis++) {
        int64_t *row = job->out + (job->rank - 1 - axis) * found;
        if (axis + 1 < job->rank) split_indices(row, row - found, listed, job->sizes[axis]);
        for (int64_t i = listed; i < found; i++) row[i] = 0;
    }
    return true;
}
