/* Rows of bytes, prepared so that their products can be added in 16 bits for several steps at a time.
 *
 * A real network's activations lie close to their zero point, apart from a few outliers. A row is cut into spans of 1,
 * 2, 4 or 8 steps. Its outliers are taken out until no weights can make a span's sums overflow, and are multiplied
 * apart. */
#pragma once

#include "driver.h"

/* `selector` is 1 in the outlier's byte of a word, and `values` has it twice. `place` is its step times a vector's
 * size. */
struct outlier {
    uint32_t selector, values, place;
};

/* A row also suits every shorter span than its own. `excess` is what lifting the weights adds to its sums. The
 * outliers follow the bytes. */
struct spanned_row {
    int32_t span_steps, outlier_count, excess;
    _Alignas(32) char bytes[];
};

enum { SPANNED_ROWS = 4 };

/* One factor is unsigned, and the other signed. Rows are signed if `center` is taken off them. The weights then become
 * unsigned by adding `lift`. */
struct spanned_block {
    struct block_header header;
    int32_t center, lift;
    bool is_signed;
    int64_t outliers_offset;
    struct gemm_arguments job;
};

#if defined(__AVX2__)
#define prepare_spans IN_THIS_BUILD(prepare_spans)
#define by_spans IN_THIS_BUILD(by_spans)

/* Copies some rows of a batch into the scratch that starts with `block`. Fails as soon as the plain product looks
 * faster for so many `panels`. */
bool prepare_spans(struct spanned_block *block, const struct gemm_arguments *job, int64_t batch, int64_t first,
                   int64_t rows, int64_t panels);

/* Gives the product that reads those copies instead. */
struct gemm_arguments by_spans(struct spanned_block *block, const struct gemm_arguments *job, int64_t batch,
                               int64_t first);
#else
/* Other builds have no micro-kernel for spans, so no product of theirs asks for any. */
#define prepare_spans(...) false
#define by_spans(block, job, ...) (*(job))
#endif
