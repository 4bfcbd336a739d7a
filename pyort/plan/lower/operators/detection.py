"""Operators of object detectors: pooling over regions, and choosing among overlapping boxes."""

from __future__ import annotations

from typing import Any

from pyort.graph.dims import Dim, identical
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32, INT64
from pyort.plan.ir.terms import Tensor, Term, channels_last
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.operators.sampling import is_read_by_planes
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

_ALIGNED_KINDS = {"avg": lib.REGION_AVERAGE, "max": lib.REGION_LARGEST_CORNER}
_SHIFTS = {"half_pixel": True, "output_half_pixel": False}


def _pooled_regions(plan: Builder, x: Term, boxes: Tensor, images: Tensor, **arguments: Any) -> Tensor:
    """Pools boxes [regions, 4], whose corners are (x, y), or in a crop (y, x)."""
    require_float32(x, boxes)
    require_type((FLOAT32, INT32, INT64), images)
    ratio, is_crop = arguments.get("sampling_ratio", 0), arguments["kind"] >= lib.REGION_LINEAR_CROP
    is_planar = is_read_by_planes(x, boxes.shape[0] * plan.shape[2] * plan.shape[3] * (4 if is_crop else 16))
    image = plan.tensor(x) if is_planar else plan.with_dense_axis(x, 1)
    axes, words = [], 0
    for axis in (3, 2):
        size, bins = x.shape[axis], plan.shape[axis]
        # A sample has two taps. Without a ratio, samples are at least half a pixel apart, or are their bin's only one.
        most_taps = 4 * (size + 2) + bins * (2 * ratio + 8)
        coordinate = axis - 2 if is_crop else 3 - axis
        sizes = {"size": size, "bins": bins, "most_taps": most_taps}
        axes.append(sizes | {"x_stride": image.strides[axis], "coordinate": coordinate})
        words += bins + 1 + 2 * most_taps
    out = plan.allocate(FLOAT32, plan.shape, None if is_planar else channels_last(4))
    plan.call(
        "pool_regions",
        x=image,
        boxes=boxes,
        images=images,
        out=out,
        scratch=plan.allocate(INT64, (plan.threads, words)),
        regions=boxes.shape[0],
        box_stride=boxes.strides[0],
        image_element=ELEMENTS[images.dtype],
        image_stride=images.strides[0],
        batches=x.shape[0],
        batch_stride=image.strides[0],
        channels=x.shape[1],
        is_planar=is_planar,
        channel_stride=image.strides[1],
        axes=axes,
        **arguments,
    )
    return out


@lowering("RoiAlign", approximate=True)
def roi_align(
    plan: Builder,
    x: Term,
    rois: Term,
    images: Term,
    *,
    mode: str,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
    **_: Any,
) -> Tensor:
    kind, is_shifted = _ALIGNED_KINDS.get(mode.lower()), _SHIFTS.get(coordinate_transformation_mode)
    if kind is None or is_shifted is None or not 0 <= sampling_ratio * max(plan.shape[2:]) <= lib.MAX_REGION_SAMPLES:
        raise Declined("its mode or its sampling ratio is not valid")
    settings = {"kind": kind, "is_shifted": is_shifted, "sampling_ratio": sampling_ratio, "scale": spatial_scale}
    return _pooled_regions(plan, x, plan.with_dense_axis(rois, 1), plan.tensor(images), **settings)


@lowering("MaxRoiPool")
def max_roi_pool(plan: Builder, x: Term, rois: Term, *, spatial_scale: float, **_: Any) -> Tensor:
    rows = plan.with_dense_axis(rois, 1)
    boxes, images = rows.sliced(1, 1, 4), rows.permuted([0])
    return _pooled_regions(plan, x, boxes, images, kind=lib.REGION_MAXIMUM, scale=spatial_scale)


@lowering("CropAndResize", domain="com.microsoft", approximate=True)
def crop_and_resize(
    plan: Builder, x: Term, boxes: Term, images: Term, size: Term, *, extrapolation_value: float, mode: str
) -> Tensor:
    kind = lib.REGION_NEAREST_CROP if mode.lower() == "nearest" else lib.REGION_LINEAR_CROP
    corners, indices = plan.with_dense_axis(boxes, 1), plan.tensor(images)
    return _pooled_regions(plan, x, corners, indices, kind=kind, fill=extrapolation_value)


def _limit(plan: Builder, limit: Term | None) -> Tensor | None:
    """An empty limit counts as none."""
    return None if limit is None or limit.size == 0 else plan.tensor(limit)


@lowering("NonMaxSuppression", counts=True)
def non_max_suppression(
    plan: Builder,
    boxes: Term,
    scores: Term,
    most: Term | None = None,
    overlap: Term | None = None,
    least_score: Term | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    """One kernel selects, the plan reads the count and makes room, and a second kernel lists the boxes."""
    require_float32(boxes, scores, overlap, least_score)
    require_type((INT64,), most)
    batches, classes, count = scores.shape
    if count >= 2**31:
        raise Declined("it has too many boxes")
    sizes: dict[str, Dim] = {"batches": batches, "classes": classes, "count": count}
    # Neither is ever empty, since that would skip the call.
    kept, counts = plan.allocate(INT32, (scores.size + 1,)), plan.allocate(INT64, (batches * classes + 1,))
    threads = 1 if identical(batches * classes, 1) else plan.threads
    plan.call(
        "suppress",
        boxes=plan.dense(boxes),
        scores=plan.dense(scores),
        most=_limit(plan, most),
        overlap=_limit(plan, overlap),
        least_score=_limit(plan, least_score),
        out_kept=kept,
        out_counts=counts,
        scratch=plan.allocate(INT64, (threads, lib.SUPPRESSION_WORDS_A_BOX, count + lib.SUPPRESSION_SPARE_BOXES)),
        is_centered=center_point_box,
        **sizes,
    )
    selected = plan.allocate(INT64, (plan.read(counts.view((), (), batches * classes), never_negative=True), 3))
    plan.call("list_boxes", kept=kept, counts=counts, out=selected, **sizes)
    return selected
