/* CumSum and CumProd. Each total takes its terms in order, and the speed comes from keeping several totals at once. */
#include "../arguments/scans.h"
#include "moves.h"

/* A step of one total waits for the last, so up to TURNS of them take turns. A PACK of adjacent ones is one vector. */
enum { TURNS = 4, PACK = 4, WIDEST_BLOCK = 1024 };

/* Accumulates `count` lines, which start `across` elements apart. */
typedef void scanner(const void *x, void *out, int64_t length, int64_t step, int64_t count, int64_t across);

#define WITH_TURNS(count, function, ...)       \
    ((count) == 1   ? function(1, __VA_ARGS__) \
     : (count) == 2 ? function(2, __VA_ARGS__) \
     : (count) == 3 ? function(3, __VA_ARGS__) \
                    : function(TURNS, __VA_ARGS__))

/* The last pack overlaps the one before, so that none is partial. With few packs, their totals stay in registers. */
#define SCANNER(name, type, total_type, operator, neutral)                                                             \
    typedef type name##_item __attribute__((aligned(1)));                                                              \
    typedef type name##_pack __attribute__((vector_size(PACK * sizeof(type)), aligned(1)));                            \
    typedef total_type name##_totals __attribute__((vector_size(PACK * sizeof(total_type))));                          \
    INLINE void name##_lines(int count, const name##_item *x, name##_item *out, int64_t length, int64_t step,          \
                             int64_t across) {                                                                         \
        total_type totals[TURNS] = {neutral, neutral, neutral, neutral};                                               \
        for (int64_t i = 0, at = 0; i < length; i++, at += step)                                                       \
            UNROLLED(line, count) out[at + line * across] = (type)(totals[line] operator x[at + line * across]);       \
    }                                                                                                                  \
    INLINE void name##_step(name##_totals *totals, const name##_item *x, name##_item *out) {                           \
        const name##_pack terms = *(const name##_pack *)x;                                                             \
        *totals operator (name##_totals){terms[0], terms[1], terms[2], terms[3]};                                      \
        *(name##_pack *)out = __builtin_convertvector(*totals, name##_pack);                                           \
    }                                                                                                                  \
    INLINE void name##_few_packs(int packs, const name##_item *x, name##_item *out, int64_t length, int64_t step,      \
                                 int64_t last) {                                                                       \
        name##_totals totals[TURNS];                                                                                   \
        UNROLLED(pack, packs) totals[pack] = (name##_totals){neutral, neutral, neutral, neutral};                      \
        for (int64_t i = 0; i < length; i++)                                                                           \
            UNROLLED(pack, packs) {                                                                                    \
                const int64_t at = i * step + (pack + 1 < packs ? pack * PACK : last);                                 \
                name##_step(&totals[pack], x + at, out + at);                                                          \
            }                                                                                                          \
    }                                                                                                                  \
    /* The totals of many packs lie in memory, so each takes several steps at a time. */                               \
    INLINE void name##_steps(int steps, name##_totals *totals, int64_t packs, const name##_item *x, name##_item *out,  \
                             int64_t step, int64_t last) {                                                             \
        for (int64_t pack = 0; pack < packs; pack++) {                                                                 \
            const int64_t at = smaller(pack * PACK, last);                                                             \
            name##_totals own = totals[pack];                                                                          \
            UNROLLED(i, steps) name##_step(&own, x + at + i * step, out + at + i * step);                              \
            totals[pack] = own;                                                                                        \
        }                                                                                                              \
    }                                                                                                                  \
    INLINE void name##_many_packs(int64_t packs, const name##_item *x, name##_item *out, int64_t length, int64_t step, \
                                  int64_t last) {                                                                      \
        name##_totals totals[WIDEST_BLOCK / PACK];                                                                     \
        int64_t i = 0;                                                                                                 \
        for (int64_t pack = 0; pack < packs; pack++)                                                                   \
            totals[pack] = (name##_totals){neutral, neutral, neutral, neutral};                                        \
        for (; i + TURNS <= length; i += TURNS)                                                                        \
            name##_steps(TURNS, totals, packs, x + i * step, out + i * step, step, last);                              \
        for (; i < length; i++) name##_steps(1, totals, packs, x + i * step, out + i * step, step, last);              \
    }                                                                                                                  \
    static void name(const void *source, void *target, int64_t length, int64_t step, int64_t count, int64_t across) {  \
        const name##_item *x = source;                                                                                 \
        name##_item *out = target;                                                                                     \
        const int64_t packs = parts_of(count, PACK);                                                                   \
        if (across != 1 || count < PACK)                                                                               \
            for (int64_t line = 0; line < count; line += TURNS)                                                        \
                WITH_TURNS(count - line, name##_lines, x + line * across, out + line * across, length, step, across);  \
        else if (packs <= TURNS) WITH_TURNS(packs, name##_few_packs, x, out, length, step, count - PACK);              \
        else name##_many_packs(packs, x, out, length, step, count - PACK);                                             \
    }

/* A sum starts from -0, which keeps the sign of a first term that is zero. */
SCANNER(add_floats, float, double, +=, -0.0)
SCANNER(add_doubles, double, double, +=, -0.0)
SCANNER(add_32, uint32_t, uint32_t, +=, 0)
SCANNER(add_64, uint64_t, uint64_t, +=, 0)
SCANNER(multiply_floats, float, double, *=, 1)
SCANNER(multiply_doubles, double, double, *=, 1)
SCANNER(multiply_32, uint32_t, uint32_t, *=, 1)
SCANNER(multiply_64, uint64_t, uint64_t, *=, 1)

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
    const bool goes_down = width < PACK && rows > width;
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
    /* Threads that shared narrower rows would fetch each other's cache lines, and be slower than one alone. */
    const int64_t width = even_part(job->inner, WIDEST_BLOCK);
    const int64_t rows = WIDEST_BLOCK / (width * job->length) / TURNS * TURNS;
    return for_each_block(pool, sizes, width, larger(rows, width < PACK ? TURNS : 1), 3 * job->length, scan_block, job);
}
