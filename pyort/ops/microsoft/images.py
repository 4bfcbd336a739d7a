"""Operators on images that converters from TensorFlow write."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, integers, require_rank
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.convolution import conv_transpose, conv_transpose_shape
from pyort.ops.standard.lookup import require_choice


def _crops_shape(x: Operand, boxes: Operand, images: Operand, size: Operand, *, mode: str, **_: Any) -> Shape:
    require_choice("'mode'", mode.lower(), ("bilinear", "nearest"))
    require_rank(x, 4, "images")
    require_shape(boxes, (None, 4), "boxes")
    require_shape(images, boxes.shape[:1], "batch indices")
    require_shape(size, (2,), "a crop size")
    if min(integers(size)) < 1:
        raise InvalidArgument(f"expected a positive crop size, got {integers(size)}")
    return boxes.shape[0], x.shape[1], *integers(size)


def _sampled_rows(image: Array, first: Any, last: Any, count: int, nearest: bool) -> tuple[Array, Array]:
    """Evenly spaced rows of [channel, row, column], and which of them lie in the image. The ends are fractions."""
    end = image.shape[1] - 1
    places = first * end + np.arange(count, dtype=first.dtype) * ((last - first) * end / max(count - 1, 1))
    places[-1] = last * end if count > 1 else (first + last) * end / 2  # the steps' rounding doesn't move the last
    inside = (places >= 0) & (places <= end)
    places = np.where(inside, np.floor(places + 0.5) if nearest else places, 0)
    above, below = (image[:, rounded(places).astype(np.intp)] for rounded in (np.floor, np.ceil))
    shares = (places % 1).astype(np.float64)[:, None]
    return np.where(shares == 0, above, above * (1 - shares) + below * shares), inside


@op("CropAndResize", domain=MICROSOFT, shape=_crops_shape, shaped_by=("size",), widen=True)
def crop_and_resize(
    x: Floating,
    boxes: Floating,
    images: Integer,
    size: Integer,
    *,
    extrapolation_value: float = 0.0,
    mode: str = "bilinear",
) -> Array:
    shape = _crops_shape(x, boxes, images, size, mode=mode)
    if ((images < 0) | (images >= len(x))).any():
        raise InvalidArgument(f"expected batch indices from 0 to {len(x) - 1}, got {images.min()} to {images.max()}")
    y, nearest = np.full(shape, extrapolation_value, x.dtype), mode.lower() == "nearest"
    for crop, image, (top, left, bottom, right) in zip(y, images if x.size else (), boxes):
        rows, rows_inside = _sampled_rows(x[image], top, bottom, shape[2], nearest)
        columns, columns_inside = _sampled_rows(rows.swapaxes(1, 2), left, right, shape[3], nearest)
        np.copyto(crop, columns.swapaxes(1, 2), where=np.outer(rows_inside, columns_inside))
    return y


def _transposed_shape(
    x: Operand, weight: Operand, pads: Operand | None = None, bias: Operand | None = None, **attributes: Any
) -> Shape:
    return conv_transpose_shape(x, weight, bias, pads=None if pads is None else integers(pads), **attributes)


@op("ConvTransposeWithDynamicPads", domain=MICROSOFT, shape=_transposed_shape, shaped_by=("pads",), widen=True)
def conv_transpose_with_pads(
    x: Floating,
    weight: Floating,
    pads: Integer | None = None,
    bias: Floating | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: tuple[int, ...] | None = None,
    group: int = 1,
    kernel_shape: tuple[int, ...] | None = None,
    output_padding: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    geometry: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "strides": strides}
    geometry |= {"output_padding": output_padding, "pads": None if pads is None else tuple(integers(pads))}
    return conv_transpose(x, weight, bias, group=group, kernel_shape=kernel_shape, **geometry)
