"""Experimental operators that ONNX has since dropped. Old models still use them, and ONNX Runtime still runs them."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely
from pyort.ops.operands import Array, Floating
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_equal, require_rank, same_shape
from pyort.ops.standard.activations import softplus


@op("Affine", shape=same_shape, widen=True)
def affine(x: Floating, *, alpha: float = 1.0, beta: float = 0.0) -> Array:
    return x * alpha + beta


@op("Scale", shape=same_shape, widen=True)
def scaled(x: Floating, *, scale: float = 1.0) -> Array:
    return x * scale


@op("ScaledTanh", shape=same_shape, widen=True)
def scaled_tanh(x: Floating, *, alpha: float = 1.0, beta: float = 1.0) -> Array:
    return alpha * np.tanh(beta * x)


@op("ParametricSoftplus", shape=same_shape, widen=True)
def parametric_softplus(x: Floating, *, alpha: float = 1.0, beta: float = 1.0) -> Array:
    return alpha * softplus(beta * x)


def _scaled_image_shape(x: Operand, *, bias: tuple[float, ...], **_: Any) -> Shape:
    require_rank(x, 4, "an image")
    if bias:
        require_equal(x.shape[1], len(bias), "the numbers of channels and of biases")
    return x.shape


@op("ImageScaler", shape=_scaled_image_shape, widen=True)
def image_scaler(x: Floating, *, bias: tuple[float, ...] = (), scale: float = 1.0) -> Array:
    _scaled_image_shape(x, bias=bias)
    return x * scale + np.array(bias or 0, x.dtype).reshape(-1, 1, 1)


def _cropped_shape(x: Operand, *, border: tuple[int, ...], scale: tuple[int, ...]) -> Shape:
    require_rank(x, 4, "an image")
    if len(border) != 4 or len(scale) not in (0, 2) or min(border + scale) < 0:
        raise InvalidArgument(f"expected 4 borders and 0 or 2 sizes, none negative, got {list(border)}, {list(scale)}")
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    if surely(lambda: not (0 <= height <= x.shape[2] - top and 0 <= width <= x.shape[3] - left)):
        raise InvalidArgument(f"can't crop {height} by {width} at ({top}, {left}) from the shape {list(x.shape)}")
    return *x.shape[:2], height, width


@op("Crop", shape=_cropped_shape)
def crop(x: Floating, *, border: tuple[int, ...], scale: tuple[int, ...] = ()) -> Array:
    height, width = _cropped_shape(x, border=border, scale=scale)[2:]
    left, top = border[:2]
    return x[:, :, top : top + height, left : left + width]
