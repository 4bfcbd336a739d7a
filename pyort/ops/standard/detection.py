"""Operators of object detectors: pooling over regions, and choosing among overlapping boxes."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely, unknown_dim
from pyort.memory.element_types import INT64
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, require_rank
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.interpolation import combine_taps, filter_taps, require_one_of
from pyort.ops.standard.windows import per_axis

MAX_REGION_SAMPLES = 1 << 20  # along one side of one region


def _check_regions(x: Array, boxes: Array, images: Array) -> None:
    if not np.isfinite(boxes).all():
        raise InvalidArgument(f"expected finite coordinates in rois, got {boxes[~np.isfinite(boxes)][0]}")
    missing = images[~((images >= 0) & (images < len(x)))]
    if missing.size:
        raise InvalidArgument(f"expected batch indices from 0 to {len(x) - 1}, got {missing[0]}")


def _roi_align_shape(
    x: Operand, rois: Operand, images: Operand, *, output_height: int, output_width: int, **_: Any
) -> Shape:
    require_rank(x, 4, "an input")
    require_rank(images, 1, "batch_indices")
    require_shape(rois, (images.shape[0], 4), "rois")
    return (rois.shape[0], x.shape[1], *per_axis((output_height, output_width), 2, "the output's sizes", least=1))


def _bin_taps(start: Any, length: Any, bins: int, size: int, sampling_ratio: int) -> tuple[Array, Array]:
    """The indices and weights of all the samples in each bin, along one side of a region."""
    step = length / bins
    samples = sampling_ratio or max(np.ceil(step), 0)
    if samples * bins > MAX_REGION_SAMPLES:
        raise InvalidArgument(
            f"a region may have {MAX_REGION_SAMPLES} samples a side, and one has {samples * bins:.0f}"
        )
    within = (np.arange(samples, dtype=step.dtype) + 0.5) * step / int(samples)
    coordinates = start + np.arange(bins, dtype=step.dtype)[:, None] * step + within
    indices, weights = filter_taps(coordinates.clip(0, size - 1), "linear")
    weights *= ((coordinates >= -1) & (coordinates <= size))[..., None]
    return indices.clip(0, size - 1).reshape(bins, -1), weights.reshape(bins, -1)


@op("RoiAlign", since=16, shape=_roi_align_shape, widen=True)
def roi_align(
    x: Floating,
    rois: Floating,
    batch_indices: Integer,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    mode = mode.lower()  # as ONNX Runtime reads it
    require_one_of(mode, ("avg", "max"), "mode")
    require_one_of(coordinate_transformation_mode, ("half_pixel", "output_half_pixel"), "the coordinate transformation")
    if sampling_ratio < 0:
        raise InvalidArgument(f"expected a sampling_ratio of at least 0, got {sampling_ratio}")
    y = np.zeros(
        _roi_align_shape(x, rois, batch_indices, output_height=output_height, output_width=output_width), x.dtype
    )
    is_shifted = coordinate_transformation_mode == "half_pixel"
    boxes = rois * spatial_scale - 0.5 * is_shifted
    _check_regions(x, boxes, batch_indices)
    starts, lengths = boxes[:, 1::-1], boxes[:, :1:-1] - boxes[:, 1::-1]  # rows first
    if not is_shifted:
        lengths = np.maximum(lengths, 1)
    for region in range(len(y) if x.size else 0):
        obey_termination()
        sides: Any = zip(starts[region], lengths[region], y.shape[2:], x.shape[2:])
        taps = [_bin_taps(start, length, bins, size, sampling_ratio) for start, length, bins, size in sides]
        if all(indices.size for indices, _ in taps):
            y[region] = _pool_region(x[batch_indices[region]], taps, mode)
    return y


def _pool_region(image: Array, taps: list[tuple[Array, Array]], mode: str) -> Array:
    """As ONNX has it, the mode max takes the largest weighted corner, not the largest interpolated sample."""
    patch = image[(slice(None), *(slice(indices.min(), indices.max() + 1) for indices, _ in taps))].transpose(1, 2, 0)
    for axis, (indices, weights) in enumerate(taps):
        if mode == "avg":
            patch = combine_taps(patch, axis, indices - indices.min(), weights / (weights.shape[1] // 2))
        else:
            patch = combine_taps(patch, axis, indices - indices.min(), weights, np.maximum)
    return patch.transpose(2, 0, 1)


@op("RoiAlign", since=10, shape=_roi_align_shape, widen=True)
def roi_align_unshifted(
    x: Floating,
    rois: Floating,
    batch_indices: Integer,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    return roi_align(
        x,
        rois,
        batch_indices,
        coordinate_transformation_mode="output_half_pixel",
        mode=mode,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


def _max_roi_pool_shape(x: Operand, rois: Operand, *, pooled_shape: tuple[int, ...], **_: Any) -> Shape:
    require_rank(x, 4, "an input")
    require_rank(rois, 2, "rois")
    require_shape(rois, (rois.shape[0], 5), "rois")
    return (rois.shape[0], x.shape[1], *per_axis(pooled_shape, 2, "pooled_shape", least=1))


def _bin_slices(first: float, last: float, bins: int, size: int) -> list[slice]:
    edges = np.arange(bins + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / np.float32(bins))
    starts, stops = ((edge + first).clip(0, size).astype(int) for edge in (np.floor(edges[:-1]), np.ceil(edges[1:])))
    return list(map(slice, starts, stops))


@op("MaxRoiPool", shape=_max_roi_pool_shape, widen=True)
def max_roi_pool(x: Floating, rois: Floating, *, pooled_shape: tuple[int, ...], spatial_scale: float = 1.0) -> Array:
    y = np.zeros(_max_roi_pool_shape(x, rois, pooled_shape=pooled_shape), x.dtype)
    boxes = (rois[:, 1:] * spatial_scale).astype(np.float64)
    _check_regions(x, boxes, rois[:, 0])
    rounded = np.trunc(boxes + np.copysign(0.5, boxes))
    for pooled, image, (left, top, right, bottom) in zip(y, rois[:, 0].astype(int), rounded):
        column_bins = _bin_slices(left, right, pooled_shape[1], x.shape[3])
        for row, rows in enumerate(_bin_slices(top, bottom, pooled_shape[0], x.shape[2])):
            obey_termination()
            for column, columns in enumerate(column_bins):
                cell = x[image, :, rows, columns]
                if cell.size:
                    pooled[:, row, column] = cell.max((1, 2))
    return y


def _selection_shape(boxes: Operand, scores: Operand, *limits: Operand | None, center_point_box: int) -> Shape:
    if center_point_box not in (0, 1):
        raise InvalidArgument(f"expected 0 or 1 as center_point_box, got {center_point_box}")
    require_rank(scores, 3, "scores")
    require_shape(boxes, (scores.shape[0], scores.shape[2], 4), "boxes")
    for limit in limits:
        if limit is not None and surely(lambda: limit.size > 1):
            raise InvalidArgument(f"expected a scalar as a limit or threshold, got the shape {list(limit.shape)}")
    return unknown_dim(), 3


def _suppress(lows: Array, highs: Array, candidates: Array, most: int, iou_threshold: float) -> list[int]:
    """Takes boxes in the order given, each removing the later ones that overlap it too much."""
    corners = np.concatenate([lows[candidates].T, highs[candidates].T])
    table = np.vstack([corners, (corners[2:] - corners[:2]).prod(0)])  # low and high corners, and the area
    chosen: list[int] = []
    while candidates.size and len(chosen) < most:
        obey_termination()
        chosen.append(candidates[0])
        best, table = table[:, :1], table[:, 1:]
        sides = np.maximum(np.minimum(best[2:4], table[2:4]) - np.maximum(best[:2], table[:2]), 0)
        shared = sides[0] * sides[1]
        stays = ~(shared / (best[4] + table[4] - shared) > iou_threshold)
        candidates, table = candidates[1:][stays], table[:, stays]
    return chosen


@op("NonMaxSuppression", since=10, shape=_selection_shape, dtype=fixed_type(INT64))
def non_max_suppression(
    boxes: Floating,
    scores: Floating,
    max_output_boxes_per_class: Integer | None = None,
    iou_threshold: Floating | None = None,
    score_threshold: Floating | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    limits = (max_output_boxes_per_class, iou_threshold, score_threshold)
    _selection_shape(boxes, scores, *limits, center_point_box=center_point_box)
    most, overlap, least_score = (None if limit is None or not limit.size else limit.item() for limit in limits)
    if overlap is not None and not 0 <= overlap <= 1:
        raise InvalidArgument(f"expected an iou_threshold from 0 to 1, got {overlap}")
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        lows, highs = first - second / 2, first + second / 2
    else:
        lows, highs = np.minimum(first, second), np.maximum(first, second)
    is_candidate = np.ones(scores.shape, bool) if least_score is None else scores > least_score
    selected: list[tuple[int, int, int]] = []
    for image, label in np.argwhere(is_candidate.any(2)):
        candidates = np.flatnonzero(is_candidate[image, label])
        candidates = candidates[np.argsort(-scores[image, label, candidates], kind="stable")]
        kept = _suppress(lows[image], highs[image], candidates, most or 0, overlap or 0)
        selected += [(image, label, box) for box in kept]
    return np.array(selected, INT64).reshape(-1, 3)
