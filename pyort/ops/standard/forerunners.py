"""The experimental forms that some operators had before they became standard, in opsets 9 and 10."""

from __future__ import annotations

from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import require_rank, same_shape
from pyort.ops.standard.activations import thresholded_relu
from pyort.ops.standard.normalization import mean_variance_normalization
from pyort.ops.standard.slicing import slice_by_inputs, sliced

op("ThresholdedRelu", shape=same_shape, widen=True)(thresholded_relu)


@op("DynamicSlice", shape=sliced, content=True, shaped_by=("starts", "ends", "axes"))
def dynamic_slice(x: Array, starts: Integer, ends: Integer, axes: Integer | None = None) -> Array:
    return slice_by_inputs(x, starts, ends, axes)


@op("MeanVarianceNormalization", shape=same_shape, widen=True)
def normalize_images(x: Floating, *, across_channels: int = 0, normalize_variance: int = 1) -> Array:
    require_rank(x, 4, "images")
    axes = (0, 1, 2, 3) if across_channels else (0, 2, 3)
    if normalize_variance:
        return mean_variance_normalization(x, axes=axes)
    return (x - x.mean(axes, float, keepdims=True)).astype(x.dtype)
