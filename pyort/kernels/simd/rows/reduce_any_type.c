/* Reductions of every type, as plain loops that the compiler makes vector code of. */
#include "rows.h"

enum { STRIP_BYTES = 512 };

/* Defines a block function. A `total` starts as `start`, `take` combines it with a `term` of each element x, and
 * `finish` makes the result of it. The compiler may not reorder floats, so a row of those takes several `chains`. */
#define DEFINE_REDUCTION(name, item, total, chains, start, term, take, finish)                                 \
    static bool name(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows) {   \
        typedef item unaligned __attribute__((aligned(1)));                                                    \
        const struct reduce_arguments *job = arguments;                                                        \
        const int64_t length = job->length, inner = job->inner, divisor = job->averages ? job->count : 1;      \
        (void)divisor;                                                                                         \
        for (int64_t outer = position[1]; outer < position[1] + rows; outer++) {                               \
            const unaligned *elements = (const item *)job->x + outer * length * inner + position[0];           \
            item *out = (item *)job->out + outer * inner + position[0];                                        \
            if (inner == 1) {                                                                                  \
                total a = start;                                                                               \
                int64_t k = 0;                                                                                 \
                if (chains > 1 && length >= chains) {                                                          \
                    total parts[chains];                                                                       \
                    for (int j = 0; j < chains; j++) parts[j] = start;                                         \
                    for (; k + chains <= length; k += chains)                                                  \
                        _Pragma("GCC unroll 4") for (int j = 0; j < chains; j++)                               \
                            parts[j] = take(parts[j], term((total)elements[k + j]));                           \
                    for (int j = 0; j < chains; j++) a = take(a, parts[j]);                                    \
                }                                                                                              \
                for (; k < length; k++) a = take(a, term((total)elements[k]));                                 \
                *out = (item)(finish);                                                                         \
                continue;                                                                                      \
            }                                                                                                  \
            total totals[STRIP_BYTES / sizeof(item)];                                                          \
            for (int64_t j = 0; j < width; j++) totals[j] = start;                                             \
            for (int64_t k = 0; k < length; k++, elements += inner)                                            \
                for (int64_t j = 0; j < width; j++) totals[j] = take(totals[j], term((total)elements[j]));     \
            _Pragma("GCC unroll 1") for (int64_t j = 0; j < width; j++) {                                      \
                const total a = totals[j];                                                                     \
                out[j] = (item)(finish);                                                                       \
            }                                                                                                  \
        }                                                                                                      \
        return true;                                                                                           \
    }

#define ITSELF(x) (x)
#define SQUARE(x) ((x) * (x))
#define SUM(a, b) ((a) + (b))
#define PRODUCT(a, b) ((a) * (b))
#define LESSER(a, b) ((b) < (a) ? (b) : (a))
#define GREATER(a, b) ((b) > (a) ? (b) : (a))
#define LESSER_OR_NAN(a, b) (((b) < (a)) | ((b) != (b)) ? (b) : (a))
#define GREATER_OR_NAN(a, b) (((b) > (a)) | ((b) != (b)) ? (b) : (a))

#define DEFINE_EXTREMES(name, item, lowest, highest, finish)                     \
    DEFINE_REDUCTION(min_##name, item, item, 1, highest, ITSELF, LESSER, finish) \
    DEFINE_REDUCTION(max_##name, item, item, 1, lowest, ITSELF, GREATER, finish)

DEFINE_REDUCTION(sum_float64, double, double, 16, 0, ITSELF, SUM, a / (double)divisor)
DEFINE_REDUCTION(norm_float64, double, double, 16, 0, SQUARE, SUM, sqrt(a / (double)divisor))
DEFINE_REDUCTION(min_float64, double, double, 16, INFINITY, ITSELF, LESSER_OR_NAN, a)
DEFINE_REDUCTION(max_float64, double, double, 16, -INFINITY, ITSELF, GREATER_OR_NAN, a)
DEFINE_REDUCTION(product_float64, double, double, 16, 1, ITSELF, PRODUCT, a)
DEFINE_REDUCTION(product_float32, float, double, 16, 1, ITSELF, PRODUCT, a)
DEFINE_EXTREMES(bool, uint8_t, 0, 1, a != 0)
DEFINE_EXTREMES(int8, int8_t, INT8_MIN, INT8_MAX, a)
DEFINE_EXTREMES(uint8, uint8_t, 0, UINT8_MAX, a)
DEFINE_EXTREMES(int32, int32_t, INT32_MIN, INT32_MAX, a)
DEFINE_EXTREMES(uint32, uint32_t, 0, UINT32_MAX, a)
DEFINE_EXTREMES(int64, int64_t, INT64_MIN, INT64_MAX, a)
DEFINE_EXTREMES(uint64, uint64_t, 0, UINT64_MAX, a)
DEFINE_REDUCTION(sum_32, uint32_t, uint32_t, 1, 0, ITSELF, SUM, a)
DEFINE_REDUCTION(sum_64, uint64_t, uint64_t, 1, 0, ITSELF, SUM, a)
DEFINE_REDUCTION(product_32, uint32_t, uint32_t, 1, 1, ITSELF, PRODUCT, a)
DEFINE_REDUCTION(product_64, uint64_t, uint64_t, 1, 1, ITSELF, PRODUCT, a)
DEFINE_REDUCTION(mean_int32, int32_t, int64_t, 1, 0, ITSELF, SUM, a / larger(divisor, 1))
DEFINE_REDUCTION(mean_uint32, uint32_t, int64_t, 1, 0, ITSELF, SUM, a / larger(divisor, 1))
DEFINE_REDUCTION(mean_int64, int64_t, __int128, 1, 0, ITSELF, SUM, a / larger(divisor, 1))
DEFINE_REDUCTION(mean_uint64, uint64_t, __int128, 1, 0, ITSELF, SUM, a / larger(divisor, 1))

static const struct reductions {
    int64_t item_size;
    block_function *min, *max, *product, *sum, *mean, *norm;
} REDUCTIONS[] = {
    [ELEMENT_FLOAT32] = {4, .product = product_float32},
    [ELEMENT_FLOAT64] = {8, min_float64, max_float64, product_float64, sum_float64, sum_float64, norm_float64},
    [ELEMENT_BOOL] = {1, .min = min_bool, .max = max_bool},
    [ELEMENT_INT8] = {1, .min = min_int8, .max = max_int8},
    [ELEMENT_UINT8] = {1, .min = min_uint8, .max = max_uint8},
    [ELEMENT_INT32] = {4, min_int32, max_int32, product_32, sum_32, mean_int32, NULL},
    [ELEMENT_UINT32] = {4, min_uint32, max_uint32, product_32, sum_32, mean_uint32, NULL},
    [ELEMENT_INT64] = {8, min_int64, max_int64, product_64, sum_64, mean_int64, NULL},
    [ELEMENT_UINT64] = {8, min_uint64, max_uint64, product_64, sum_64, mean_uint64, NULL},
};

bool IN_THIS_BUILD(reduce_any_type)(const struct reduce_arguments *job, struct thread_pool *pool) {
    const struct reductions *own = &REDUCTIONS[job->element];
    block_function *function = job->operation == OP_MIN    ? own->min
                               : job->operation == OP_MAX  ? own->max
                               : job->operation == OP_MUL  ? own->product
                               : job->operation == OP_SQRT ? own->norm
                               : job->averages             ? own->mean
                                                           : own->sum;
    const int64_t sizes[MAX_AXES] = {job->inner, job->outer, 1, 1, 1, 1};
    const int64_t width = smaller(job->inner, STRIP_BYTES / own->item_size);
    const int64_t cost = job->length * own->item_size / 4 + 8;
    return for_each_block(pool, sizes, width, parts_of(ROW_BLOCK_FLOATS, width * cost), cost, function, job);
}
