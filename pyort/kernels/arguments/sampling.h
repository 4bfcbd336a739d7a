/* The kernels that read an image at coordinates that come as data, and those of object detectors. */
#pragma once

#include "common.h"

enum { SPATIAL_AXES = 3 };

enum padding { PADDING_ZEROS, PADDING_BORDER, PADDING_REFLECTION };

/* From -1 to 1, coordinates span the image's outer edges, or the centers of its corners. Offsets count pixels from the
 * taps of a convolution. */
enum coordinates { COORDINATES_EDGES, COORDINATES_CORNERS, COORDINATES_OFFSETS };

/* The fields from `outputs` on describe the convolution of COORDINATES_OFFSETS. */
struct sampled_axis {
    int64_t size, x_stride, grid_offset, outputs, kernel, stride, dilation, begin;
};

/* Reads every channel at each point of a grid, by 1, 2 or 4 `taps` along each axis, and multiplies by the point's
 * factor if there are `factors`. The `sizes` count the points, their repeats, groups of channels, and images. In a
 * convolution, the points are the positions and the repeats are the taps.
 * If it `sums`, all the repeats have one result, and if it `accumulates`, that is added to what `out` holds.
 * Channels are contiguous in `x` and `out`, unless it `is_planar`. Then the points are contiguous in `out`. */
struct sample_arguments {
    const float *x, *grid, *factors;
    float *out;
    int64_t rank, taps, padding, coordinates, sums, accumulates;
    int64_t channels, is_planar, channel_stride, result_channel_stride;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], grid_strides[MAX_AXES], factor_strides[MAX_AXES];
    int64_t result_strides[MAX_AXES];
    struct sampled_axis axes[SPATIAL_AXES];
};

/* Transforms a regular grid of `rank` 2 or 3 by matrices [batches, rank, rank + 1]. */
struct affine_grid_arguments {
    const float *theta;
    float *out;
    int64_t rank, aligns_corners, batches, sizes[SPATIAL_AXES];
};

/* These are the meanings of RoiAlign, of MaxRoiPool and of CropAndResize. */
enum region_kind { REGION_AVERAGE, REGION_LARGEST_CORNER, REGION_MAXIMUM, REGION_LINEAR_CROP, REGION_NEAREST_CROP };

enum { MAX_REGION_SAMPLES = 1048576 };

/* A box has this axis's start at `coordinate`, and its end two numbers later. */
struct region_axis {
    int64_t size, bins, x_stride, coordinate, most_taps;
};

/* Divides each box into bins, and pools the pixels of each bin. A bin without pixels gets `fill`. `images` has the
 * index of each box's image. Channels are contiguous in `x` and `out`, unless it `is_planar`. Then the bins are
 * contiguous in `out`. For each thread and axis, `scratch` has bins + 1 + 2 * most_taps words.
 * Fails on an index that is out of bounds, and unless it crops, on a box that is not finite or has too many samples. */
struct pool_regions_arguments {
    const float *x, *boxes;
    const void *images;
    float *out;
    int64_t *scratch;
    int64_t kind, regions, box_stride, image_element, image_stride, batches, batch_stride;
    int64_t channels, is_planar, channel_stride, sampling_ratio, is_shifted;
    double scale, fill;
    struct region_axis axes[2];
};

enum { SUPPRESSION_WORDS_A_BOX = 5, SUPPRESSION_SPARE_BOXES = 16 };

/* Takes the boxes [batches, count, 4] of each class by their scores [batches, classes, count], except those that
 * overlap one already taken. `most`, `overlap` and `least_score` point to one number each, or are NULL.
 * `out_kept` is like the scores, and lists the boxes that are taken. `out_counts` has their number for each class of
 * each batch, and then the total. Each thread has SUPPRESSION_WORDS_A_BOX * (count + SUPPRESSION_SPARE_BOXES) words of
 * `scratch`. Fails unless `overlap` is from 0 to 1. */
struct suppress_arguments {
    const float *boxes, *scores, *overlap, *least_score;
    const int64_t *most;
    int32_t *out_kept;
    int64_t *out_counts, *scratch;
    int64_t batches, classes, count, is_centered;
};

/* Writes the batch, the class and the index of each box that `suppress` has taken. */
struct list_boxes_arguments {
    const int32_t *kept;
    const int64_t *counts;
    int64_t *out;
    int64_t batches, classes, count;
};
