/* The convolutions by Winograd's method. */
#pragma once

#include "common.h"

enum { WINOGRAD_SHARED_TILES = 96, WINOGRAD_SHARED_BLOCKS = 8, WINOGRAD_GAP = 16, WINOGRAD_PASS = 64 };

/* Lays out weights [columns, channels, 3, 3] as the panels of the direct product. */
struct winograd_pack_arguments {
    const float *x;
    float *out;
    int64_t channels, columns;
};

/* Judges the direct product's panels, whose depth goes by tap and by channel. `out` gets three rows of whole vectors:
 * how much each channel surely adds to a result's terms, the square of how much it may add to the error, and a first
 * number that is 1 if the weights suit Winograd's method at all. */
struct winograd_survey_arguments {
    const float *panels;
    float *out;
    int64_t taps, channels, columns, element;
};

/* What both kernels of Winograd's method take. Pairs are (x, y). A tile whose pixels don't suit the method, as judged
 * with the `gains` from `winograd_survey`, is computed with the `direct` panels and their `micro_kernel`. */
struct tiled_convolution {
    const float *x, *weights, *direct, *gains;
    float *out;
    int64_t batches, channels, columns, result_stride, x_strides[3], inputs[2], positions[2], begins[2];
    int64_t taps[2], dilations[2], micro_kernel;
    struct epilogue epilogue;
};

/* A 3x3 convolution of stride 1 by Winograd's method, in tiles of `size` x `size` results, where `size` is 2 or 4.
 * It has no `weights`, and transforms the direct ones by `evaluation` [size + 2, 3]. If it `keeps_weights`, they all
 * fit from `weights_start` on, and otherwise each thread has room there for WINOGRAD_PASS channels of a panel. In
 * `scratch`, each thread has `points` floats for up to `block_tiles` tiles, as many from `patches_start` on, and
 * `products` floats from `products_start` on. A few tiles, up to WINOGRAD_SHARED_TILES in WINOGRAD_SHARED_BLOCKS,
 * take the room of all threads' points and patches together. */
struct winograd_arguments {
    struct tiled_convolution convolution;
    const float *evaluation;
    float *scratch;
    int64_t size, block_tiles, points, patches_start, products_start, products, weights_start, keeps_weights;
};

/* Makes the weights of `line_winograd` from the direct product's panels, by `evaluation` [6, 3]. */
struct line_weights_arguments {
    const float *panels, *evaluation;
    float *out;
    int64_t element, channels, columns, taps[2], threes, last_start, depths[6];
};

/* A convolution of any kernel by Winograd's method along x, at a stride of 1. A tile is 4 results, a dilation apart.
 * The taps along x are cut into threes, of which the last starts at tap `last_start`. Each of the 6 points has a matrix
 * in each panel, whose depth goes by three, by y and by channel and ends after `depths`. Channels fill whole vectors.
 * Each thread has `scratch_size` floats, for the points and products of `block_tiles` tiles. */
struct line_winograd_arguments {
    struct tiled_convolution convolution;
    float *scratch;
    int64_t y_stride, threes, last_start, depths[6], block_tiles, scratch_size;
};
