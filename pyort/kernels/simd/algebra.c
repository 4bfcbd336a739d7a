/* Products of wide integers, determinants and inverses. */
#include "../arguments/algebra.h"
#include "wide.h"

enum { PRODUCT_ROWS = 4, PRODUCT_VECS = 2 };

/* One tile. Rows past the last repeat it. */
#define DEFINE_PRODUCT(name, item, lanes)                                                                        \
    INLINE void name##_tile(int rows, const struct wide_product_arguments *job, const int64_t position[],        \
                            int64_t width, int64_t height) {                                                     \
        typedef item unaligned __attribute__((aligned(1)));                                                      \
        const int64_t first_row = position[2] * job->rows + position[1], words = width * sizeof(item) / 4;       \
        const unaligned *left = (const item *)job->a + first_row * job->depth;                                   \
        const item *right = (const item *)job->b + position[2] * job->b_batch_stride + position[0];              \
        const int64_t counts[PRODUCT_VECS] = {smaller(words, LANES), words - LANES};                             \
        lanes sums[PRODUCT_ROWS][PRODUCT_VECS] = {0};                                                            \
        for (int64_t k = 0; k < job->depth; k++, right += job->columns)                                          \
            UNROLLED(v, PRODUCT_VECS) if (counts[v] > 0) {                                                       \
                const lanes b = (lanes)load_part((const float *)right + v * LANES, counts[v]);                   \
                UNROLLED(r, rows) sums[r][v] += left[smaller(r, height - 1) * job->depth + k] * b;               \
            }                                                                                                    \
        UNROLLED(r, rows) if (r < height) {                                                                      \
            float *out = (float *)((item *)job->out + (first_row + r) * job->columns + position[0]);             \
            UNROLLED(v, PRODUCT_VECS) if (counts[v] > 0) store_part(out + v * LANES, (vec)sums[r][v], counts[v]); \
        }                                                                                                        \
    }                                                                                                            \
                                                                                                                 \
    static bool name(const void *job, const int64_t position[MAX_AXES], int64_t width, int64_t height) {         \
        if (height == 1) name##_tile(1, job, position, width, 1);                                                \
        else name##_tile(PRODUCT_ROWS, job, position, width, height);                                            \
        return true;                                                                                             \
    }

DEFINE_PRODUCT(multiply_32, uint32_t, uvec)
DEFINE_PRODUCT(multiply_64, uint64_t, ulvec)

KERNEL(wide_product) {
    const struct wide_product_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->columns, job->rows, job->batches, 1, 1, 1};
    const int64_t width = PRODUCT_VECS * (int64_t)sizeof(vec) / job->item_size;
    block_function *function = job->item_size == 4 ? multiply_32 : multiply_64;
    return for_each_block(pool, sizes, width, PRODUCT_ROWS, job->depth + 1, function, job);
}

/* Gauss's elimination with partial pivoting, on rows of `width` numbers. It gives the determinant, and tells whether a
 * pivot was 0. If the rows are wider than the matrix, they are also reduced upwards, which solves for the rest. */
static double eliminated(double *rows, int64_t size, int64_t width, bool *is_singular) {
    double determinant = 1;
    int exponent = 0; /* Products on the way may be beyond a double's range, even if the determinant is not. */
    for (int64_t k = 0; k < size; k++) {
        double *own = rows + k * width, *best = own;
        for (double *row = own; row < rows + size * width; row += width)
            if (fabs(row[k]) > fabs(best[k]) || row[k] != row[k]) best = row;
        for (int64_t j = k; best != own && j < width; j++) {
            const double other = best[j];
            best[j] = own[j], own[j] = other;
        }
        const double pivot = own[k];
        if ((*is_singular = pivot == 0)) return 0;
        determinant *= best == own ? pivot : -pivot;
        if (isfinite(determinant) && !(fabs(determinant) > 0x1p-200 && fabs(determinant) < 0x1p200)) {
            int more;
            determinant = frexp(determinant, &more), exponent += more;
        }
        for (int64_t j = k + 1; j < width; j++) own[j] /= pivot;
        for (int64_t i = width > size ? 0 : k + 1; i < size; i++) {
            double *row = rows + i * width;
            const double factor = row[k];
            if (i != k) _Pragma("GCC ivdep") for (int64_t j = k + 1; j < width; j++) row[j] -= factor * own[j];
        }
    }
    return exponent ? ldexp(determinant, exponent) : determinant;
}

static void put(const struct eliminate_arguments *job, int64_t index, double number) {
    if (job->element == ELEMENT_FLOAT32) ((float *)job->out)[index] = (float)number;
    else ((double *)job->out)[index] = number;
}

struct elimination {
    const struct eliminate_arguments *job;
    int64_t tasks;
};

static void eliminate_share(const void *context, int64_t task, int thread) {
    (void)thread;
    typedef double unaligned_double __attribute__((aligned(1)));
    const struct elimination *work = context;
    const struct eliminate_arguments *job = work->job;
    const int64_t size = job->size, width = job->inverts ? 2 * size : size;
    double *rows = job->scratch + task * 2 * size * size;
    for (int64_t matrix = job->count * task / work->tasks; matrix < job->count * (task + 1) / work->tasks; matrix++) {
        for (int64_t i = 0, at = matrix * size * size; i < size; i++)
            for (int64_t j = 0; j < size; j++, at++) {
                const bool is_single = job->element == ELEMENT_FLOAT32;
                rows[i * width + j] = is_single ? ((unaligned_float *)job->x)[at] : ((unaligned_double *)job->x)[at];
                if (job->inverts) rows[i * width + size + j] = i == j;
            }
        bool is_singular = false;
        const double determinant = eliminated(rows, size, width, &is_singular);
        if (!job->inverts) put(job, matrix, determinant);
        for (int64_t i = 0, at = matrix * size * size; job->inverts && i < size; i++)
            for (int64_t j = 0; j < size; j++) put(job, at++, is_singular ? NAN : rows[i * width + size + j]);
    }
}

KERNEL(eliminate) {
    const struct eliminate_arguments *job = arguments;
    const bool is_small = (double)job->count * job->size * job->size * job->size < 4096;
    const struct elimination work = {job, is_small ? 1 : job->workers};
    parallel_for(pool, work.tasks, eliminate_share, &work);
    return true;
}
