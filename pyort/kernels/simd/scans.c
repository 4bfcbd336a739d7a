/* CumSum and CumProd. Each total takes its terms in order, and the speed comes from keeping several totals at once. */
#include "../arguments/scans.h"
#include "moves.h"

/* A step of one total waits for the last, so LINES of them take turns. From that many columns on, vectors hold them. */
enum { LINES = 4, WIDEST_BLOCK = 1024, NARROWEST_SHARE = 64 };

/* Accumulates `count` lines, which start `across` elements apart. */
typedef void scanner(const void *x, void *out, int64_t length, int64_t step, int64_t count, int64_t across);

#define SCANNER(name, type, total_type, operator, neutral)                                                      \
    INLINE void name##_lines(int count, const type *x, type *out, int64_t length, int64_t step, int64_t across) { \
        total_type totals[LINES];                                                                               \
        UNROLLED(line, count) totals[line] = neutral;                                                           \
        for (int64_t i = 0; i < length; i++)                                                                    \
            UNROLLED(line, count) {                                                                             \
                const int64_t at = i * step + line * across;                                                    \
                out[at] = (type)(totals[line] operator x[at]);                                                  \
            }                                                                                                   \
    }                                                                                                           \
    static void name(const void *source, void *target, int64_t length, int64_t step, int64_t count, int64_t across) { \
        const type *x = source;                                                                                 \
        type *out = target;                                                                                     \
        if (across == 1 && count > LINES) {                                                                     \
            total_type totals[WIDEST_BLOCK];                                                                    \
            for (int64_t line = 0; line < count; line++) totals[line] = neutral;                                \
            for (int64_t i = 0; i < length; i++)                                                                \
                _Pragma("GCC ivdep") for (int64_t line = 0; line < count; line++)                               \
                    out[i * step + line] = (type)(totals[line] operator x[i * step + line]);                    \
            return;                                                                                             \
        }                                                                                                       \
        for (int64_t line = 0; line < count; line += LINES) {                                                   \
            const int64_t at = line * across;                                                                   \
            if (count - line == 1) name##_lines(1, x + at, out + at, length, step, across);                     \
            else if (count - line == 2) name##_lines(2, x + at, out + at, length, step, across);                \
            else if (count - line == 3) name##_lines(3, x + at, out + at, length, step, across);                \
            else name##_lines(LINES, x + at, out + at, length, step, across);                                   \
        }                                                                                                       \
    }

typedef uint32_t unaligned_uint32 __attribute__((aligned(1)));
typedef uint64_t unaligned_uint64 __attribute__((aligned(1)));

/* A sum starts from -0, which keeps the sign of a first term that is zero. */
SCANNER(add_floats, unaligned_float, double, +=, -0.0)
SCANNER(add_doubles, unaligned_double, double, +=, -0.0)
SCANNER(add_32, unaligned_uint32, uint32_t, +=, 0)
SCANNER(add_64, unaligned_uint64, uint64_t, +=, 0)
SCANNER(multiply_floats, unaligned_float, double, *=, 1)
SCANNER(multiply_doubles, unaligned_double, double, *=, 1)
SCANNER(multiply_32, unaligned_uint32, uint32_t, *=, 1)
SCANNER(multiply_64, unaligned_uint64, uint64_t, *=, 1)

/* These are by whether the elements are floats, whether they have 8 bytes, and whether they are multiplied. */
static const struct {
    scanner *scan;
    union { float narrow_float; double wide_float; uint32_t narrow; uint64_t wide; } identity;
} SCANS[2][2][2] = {
    {{{add_32, {.narrow = 0}}, {multiply_32, {.narrow = 1}}}, {{add_64, {.wide = 0}}, {multiply_64, {.wide = 1}}}},
    {{{add_floats, {.narrow_float = 0}}, {multiply_floats, {.narrow_float = 1}}},
     {{add_doubles, {.wide_float = 0}}, {multiply_doubles, {.wide_float = 1}}}},
};

static bool scan_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {
    const struct accumulate_arguments *job = arguments;
    const int64_t size = job->item_size, length = job->length, plane = length * job->inner;
    const int64_t step = job->is_reversed ? -job->inner : job->inner, skipped = job->is_exclusive != 0;
    const int64_t first = position[1] * plane + position[0] + (job->is_reversed ? plane - job->inner : 0);
    const __auto_type kind = &SCANS[job->is_float != 0][size == 8][job->operation == OP_MUL];
    const bool goes_down = width < LINES && rows > width;
    const int64_t count = goes_down ? rows : width, across = goes_down ? plane : 1;
    for (int64_t group = 0; group < (goes_down ? width : rows); group++) {
        const int64_t at = (first + group * (goes_down ? 1 : plane)) * size;
        char *out = (char *)job->out + at;
        for (int64_t line = 0; line < count * skipped; line++)
            copy_bytes(out + line * across * size, (const char *)&kind->identity, size == 8 ? 8 : 4);
        if (length > skipped)
            kind->scan((const char *)job->x + at, out + skipped * step * size, length - skipped, step, count, across);
    }
    return true;
}

KERNEL(accumulate) {
    const struct accumulate_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->inner, job->outer, 1, 1, 1, 1};
    if (!job->inner || !job->outer || !job->length) return true;
    const int64_t share = parts_of(job->inner, parts_of(pool_size(pool), job->outer));
    const int64_t width = even_part(job->inner, smaller(larger(share, NARROWEST_SHARE), WIDEST_BLOCK));
    const int64_t rows = WIDEST_BLOCK / (width * job->length) / LINES * LINES;
    return for_each_block(pool, sizes, width, larger(rows, width < LINES ? LINES : 1), 3 * job->length, scan_block, job);
}
