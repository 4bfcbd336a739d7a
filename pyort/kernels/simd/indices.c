/* Kernels that make indices: Range, and the two passes of NonZero. */
#include "../arguments/movement.h"
#include "../arguments/selection.h"
#include "moves.h"
#include "wide.h"

INLINE void count_up(int item_size, void *out, uint64_t next, uint64_t step, int64_t count) {
    if (item_size == 8)
        for (int64_t i = 0; i < count; i++, next += step) ((uint64_t *)out)[i] = next;
    else if (item_size == 4)
        for (uint32_t *at = out, own = (uint32_t)next; count--; own += (uint32_t)step) *at++ = own;
    else
        for (uint16_t *at = out, own = (uint16_t)next; count--; own += (uint16_t)step) *at++ = own;
}

static double float_at(const void *address, int64_t item_size) {
    return item_size == 4 ? *(const unaligned_float *)address : *(const unaligned_double *)address;
}

static bool progression_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    (void)rows;
    const struct progression_arguments *job = arguments;
    const int64_t size = job->item_size;
    char *out = (char *)job->out + position[0] * size;
    if (!job->is_float) {
        const uint64_t step = (uint64_t)integer_at(job->step, size);
        const uint64_t next = (uint64_t)integer_at(job->start, size) + (uint64_t)position[0] * step;
        count_up((int)size, out, next, step, width);
        return true;
    }
    const dvec start = splat_double(float_at(job->start, size)), step = splat_double(float_at(job->step, size));
    dvec places;
    UNROLLED(lane, WIDE_LANES) places[lane] = (double)(position[0] + lane);
    for (int64_t i = 0; i < width; i += WIDE_LANES, places += (double)WIDE_LANES) {
        const dvec numbers = rounded_product_of_doubles(places, step) + start;
        const int64_t count = smaller(width - i, WIDE_LANES);
        if (size == 8) store_part((float *)(out + i * 8), (vec)numbers, 2 * count);
        else if (count == WIDE_LANES) UNROLLED(lane, WIDE_LANES) ((float *)out)[i + lane] = (float)numbers[lane];
        else for (int lane = 0; lane < count; lane++) ((float *)out)[i + lane] = (float)numbers[lane];
    }
    return true;
}

KERNEL(progression) {
    const struct progression_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->count, 1, 1, 1, 1, 1};
    return for_each_block(pool, sizes, BLOCK_BYTES / job->item_size, 1, 2, progression_block, job);
}

KERNEL(progression_length) {
    (void)pool;
    const struct progression_length_arguments *job = arguments;
    const int64_t size = job->item_size;
    if (job->is_float) {
        const double step = float_at(job->step, size);
        const double steps = (float_at(job->limit, size) - float_at(job->start, size)) / step;
        if (step == 0 || !(steps <= (double)job->most)) return false;
        job->out[0] = steps > 0 ? (int64_t)ceil(steps) : 0;
        return true;
    }
    const int64_t start = integer_at(job->start, size), limit = integer_at(job->limit, size);
    const int64_t step = integer_at(job->step, size), low = step > 0 ? start : limit, high = step > 0 ? limit : start;
    if (!step) return false;
    const uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    const uint64_t count = low < high ? ((uint64_t)high - (uint64_t)low - 1) / stride + 1 : 0;
    job->out[0] = (int64_t)count;
    return count <= (uint64_t)job->most;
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

KERNEL(count_nonzero) {
    (void)pool;
    const struct count_nonzero_arguments *job = arguments;
    job->out[0] = WITH_ITEM_SIZE(job->item_size, count_all, job);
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
    const int64_t listed = WITH_ITEM_SIZE(job->item_size, list_flat_indices, job);
    for (int64_t axis = 0; axis < job->rank; axis++) {
        int64_t *row = job->out + (job->rank - 1 - axis) * found;
        if (axis + 1 < job->rank) split_indices(row, row - found, listed, job->sizes[axis]);
        for (int64_t i = listed; i < found; i++) row[i] = 0;
    }
    return true;
}
