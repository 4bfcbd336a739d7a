/* Rows of bytes, prepared so that their products can be added in 16 bits for several steps at a time.
 *
 * A real network's activations lie close to their zero point, apart from a few outliers. A span is 1, 2, 4 or 8 steps
 * in which a tile's bytes are small enough that no weights can make those sums overflow. A step that is too large by
 * itself is split into the sum of smaller ones. */
#pragma once

#include "driver.h"

#define prepare_spans IN_THIS_BUILD(prepare_spans)

/* Spans have 8 >> kind steps, and lie within a chunk, which holds 8 steps of each of a tile's rows in turn. */
enum { SPAN_KINDS = 4, CHUNK_BYTES = 32 };

/* Where a span's bytes start among its tile's words, and its first step in a panel. */
struct span {
    uint16_t word, step;
};

/* The lists of the kinds follow each other, at `list_offset` bytes from the chunks. `sums` are those of the rows. */
struct spanned_tile {
    int32_t ends[SPAN_KINDS], list_offset, sums[TILE_ROWS];
    _Alignas(64) char chunks[];
};

/* One factor is unsigned, and the other signed. Rows are signed if `center` is taken off them. The weights then become
 * unsigned by adding `lift`. */
struct spanned_block {
    struct block_header header;
    int32_t center, lift;
    bool is_signed;
    struct gemm_arguments job; /* whose rows lead to the tiles */
};

/* Copies a block's rows into a thread's scratch. Fails as soon as the plain product looks faster. */
bool prepare_spans(struct spanned_block *block, const struct gemm_arguments *job, int64_t first, int64_t rows);
