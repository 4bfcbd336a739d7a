"""Resize and its forerunner Upsample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, Undecided, example_of, or_unknown, surely, unknown_dim
from pyort.graph.facts import Fact
from pyort.memory.element_types import STRING
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, integers_or_unknown, require_equal, require_rank, resolve_axes
from pyort.ops.standard.interpolation import (
    CUBIC_COEFFICIENT,
    as_interpolable,
    combine_taps,
    filter_taps,
    from_interpolated,
    require_one_of,
)
from pyort.ops.standard.reshaping import requested_shape

_CROP = "tf_crop_and_resize"
_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    _CROP,
)
# Before opset 11 there was no nearest_mode: enlarging rounds down, and shrinking rounds up.
_BY_SCALE = ""
_TIE_WIDTH = 1e-6  # ONNX Runtime takes a coordinate that is this near to a half for a tie.
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda coordinates: np.ceil(coordinates - 0.5 - _TIE_WIDTH),
    "round_prefer_ceil": lambda coordinates: np.floor(coordinates + 0.5 + _TIE_WIDTH),
    "floor": np.floor,
    "ceil": np.ceil,
}
# Up to these lengths coordinates are float32, as in ONNX Runtime. Beyond the first they are too coarse to interpolate
# by, and beyond the second even to tell neighbors apart.
_SHORT_AXIS = 1 << 16
_SHORT_NEAREST_AXIS = 1 << 22


class Taps(NamedTuple):
    """How one axis is resampled: output element `i` is the sum over `t` of `weights[i, t] * x[indices[i, t]]`."""

    indices: Array  # They all lie inside the input. The mode nearest has one for each element.
    weights: Array  # They are float64.
    outside: Array  # These output elements get the extrapolation value instead.


class Scaling(NamedTuple):
    """Scales as ratios of integers, with the sizes that they give."""

    sizes: list[Dim]
    numerators: list[Dim]
    denominators: list[Dim]


def scaled_size(size: Dim, scale: float | None) -> Dim:
    """Gives an axis's new size. The kernel `scale_sizes` gives the same."""
    if scale is None:
        raise Undecided
    if not 0 < scale < 2**63:
        raise InvalidArgument(f"expected positive, finite scales, got {scale}")
    numerator, denominator = float(scale).as_integer_ratio()
    product = size * numerator
    if denominator <= 256:
        return product // denominator
    # The product is rounded to float32 so that 10 * 0.7 is 7, although the float32 next to 0.7 is a little less.
    if isinstance(size, int) or denominator > 2**36 or product >= denominator * 2**22:
        return int(np.float32(int(size) * scale))
    # Half a unit in the last place is from 2^-25 to 2^-24 of a number. Only rarely must a guard say how much exactly.
    least, most = ((product + product // 2**bits) // denominator for bits in (25, 24))
    if least == most:
        return least
    power = 1 << example_of(product // denominator).bit_length()
    if power == 1 or not power * denominator <= 2 * product < 2 * power * denominator:
        raise Undecided
    return (product + power * denominator // 2**25) // denominator


def _proportional(size: Dim, top: Dim, bottom: Dim) -> Dim:
    """`size * top / bottom`, computed in float32 and rounded to the nearest whole number."""
    doubled = 2 * size * top + bottom
    rest = doubled % (2 * bottom)
    # Far from a tie, the rounding of float32 doesn't matter.
    if rest * 2**22 > doubled and (2 * bottom - rest) * 2**22 > doubled:
        return doubled // (2 * bottom)
    return int(float(np.float32(int(top)) / np.float32(int(bottom)) * np.float32(int(size))) + 0.5)


def _without_idle_taps(indices: Array, weights: Array) -> tuple[Array, Array]:
    """Taps of no weight, and those that the border has moved onto the heaviest, read the heaviest in equal shares.

    A weight of zero would make a NaN of an infinity, and carry a NaN to outputs that it has no part in.
    """
    heaviest = np.take_along_axis(indices, weights.argmax(1)[:, None], 1)
    shares = (weights == 0) | (indices == heaviest)
    share = (weights * shares).sum(1, keepdims=True) / shares.sum(1, keepdims=True)
    return np.where(shares, heaviest, indices), np.where(shares, share, weights)


class Resampling:
    """What a Resize node does to each axis. It takes a node's inputs and attributes, as arrays or as facts.

    `outputs` may be symbolic, while `taps` needs the sizes of its axis as numbers.
    """

    def __init__(
        self,
        x: Operand,
        roi: Operand | None = None,
        scales: Operand | Sequence[float] | Scaling | None = None,
        sizes: Operand | None = None,
        *,
        antialias: int = 0,
        axes: Sequence[int] | None = None,
        coordinate_transformation_mode: str = "half_pixel",
        cubic_coeff_a: float = CUBIC_COEFFICIENT,
        exclude_outside: int = 0,
        extrapolation_value: float = 0.0,
        keep_aspect_ratio_policy: str = "stretch",
        mode: str = "nearest",
        nearest_mode: str = "round_prefer_floor",
        **_: Any,
    ) -> None:
        require_one_of(mode, ("nearest", "linear", "cubic"), "mode")
        require_one_of(coordinate_transformation_mode, _TRANSFORMS, "coordinate_transformation_mode")
        require_one_of(keep_aspect_ratio_policy, ("stretch", "not_larger", "not_smaller"), "keep_aspect_ratio_policy")
        if nearest_mode != _BY_SCALE:
            require_one_of(nearest_mode, _ROUNDINGS, "nearest_mode")
        self.mode, self.transform, self.nearest_mode = mode, coordinate_transformation_mode, nearest_mode
        self.antialias, self.coefficient, self.exclude_outside = antialias, cubic_coeff_a, exclude_outside
        self.extrapolation_value = extrapolation_value
        self.inputs: Shape = x.shape
        self._x = x
        self.axes = resolve_axes(axes, x.ndim) if axes else tuple(range(x.ndim))
        self.roi = roi if self.crops and roi is not None and roi.size != 0 else None
        if self.roi is not None:
            require_equal(self.roi.size, 2 * len(self.axes), "the length of roi and twice the number of axes")
        self._scales: dict[int, tuple[Any, Any]] = {}  # Numerators and denominators may be symbolic.
        outputs = self._resized(scales, sizes, keep_aspect_ratio_policy)
        self.outputs: Shape = tuple(outputs.get(axis, size) for axis, size in enumerate(x.shape))
        is_scaled = any(isinstance(top, float) for top, _ in self._scales.values())  # Then 0 stays 0.
        pairs = () if is_scaled else zip(self.inputs, self.outputs)
        if any(surely(lambda: size == 0 and output != 0) for size, output in pairs):
            raise InvalidArgument(f"can't resize the empty shape {list(self.inputs)} to {list(self.outputs)}")

    def _resized(self, scales: Any, sizes: Operand | None, policy: str) -> dict[int, Dim]:
        """Gives the new size of each axis that the node names, and notes its scale."""
        if isinstance(scales, Scaling):
            self._scales = dict(zip(self.axes, zip(scales.numerators, scales.denominators)))
            return dict(zip(self.axes, scales.sizes))
        factors = [] if scales is None else integers_or_unknown(scales)
        targets = () if sizes is None else requested_shape(sizes)
        if (factors and targets) or len(factors or targets) != len(self.axes):
            raise InvalidArgument(
                f"expected either scales or sizes for {len(self.axes)} axes, "
                f"got {len(factors)} scales and {len(targets)} sizes"
            )
        if factors:
            self._scales = {axis: (scale, 1) for axis, scale in zip(self.axes, factors)}
            return {a: or_unknown(lambda: scaled_size(self.inputs[a], scale)) for a, scale in zip(self.axes, factors)}
        if policy == "stretch":
            self._scales = {axis: (target, self.inputs[axis]) for axis, target in zip(self.axes, targets)}
            return dict(zip(self.axes, targets))
        try:
            top, bottom = self._common_scale(targets, largest=policy == "not_smaller")
        except Undecided:
            return {axis: unknown_dim() for axis in self.axes}
        self._scales = dict.fromkeys(self.axes, (top, bottom))
        return {axis: or_unknown(lambda: _proportional(self.inputs[axis], top, bottom)) for axis in self.axes}

    def _common_scale(self, targets: Shape, *, largest: bool) -> tuple[Dim, Dim]:
        """Gives the smallest or the largest ratio of a target to its axis's size, as numerator and denominator."""
        ratios = [(target, self.inputs[axis]) for axis, target in zip(self.axes, targets) if self.inputs[axis] != 0]
        top, bottom = ratios[0] if ratios else (1, 1)
        for target, size in ratios[1:]:
            if (target * bottom > top * size) == largest:
                top, bottom = target, size
        return top, bottom

    def changes(self, axis: int) -> bool:
        """False if the axis is simply copied.

        As in ONNX Runtime, so is one whose scale is 1, even if it has a region to crop, and so is every axis if the
        shape stays the same, whatever the scales.
        """
        if axis not in self.axes:
            return False
        top, bottom = self._scales.get(axis, (None, None))
        if top is None:
            raise Undecided
        return top != bottom and self.outputs != self.inputs

    def scale(self, axis: int) -> tuple[Any, Dim]:
        """The scale of an axis that `changes`, as a float over 1 or as the ratio of two dimensions."""
        return self._scales[axis]

    @property
    def longest_in_float32(self) -> int:
        """Coordinates are float32 along an axis whose input and output are at most this long."""
        return _SHORT_NEAREST_AXIS if self.mode == "nearest" else 0 if self._x.dtype == np.float64 else _SHORT_AXIS

    @property
    def crops(self) -> bool:
        return self.transform == _CROP

    @property
    def truncates(self) -> bool:
        """Whether results that are integers are rounded towards zero."""
        return self.mode == "linear" and not self.antialias

    def fill(self) -> Any:
        """Gives what lies outside a cropped region."""
        dtype = self._x.dtype
        return "" if dtype == STRING else from_interpolated(np.array(self.extrapolation_value), dtype, truncate=True)

    def _region(self, axis: int) -> tuple[float, float]:
        """Gives the start and the end of what is cropped from an axis, as fractions of its length."""
        if self.roi is None:
            return 0, 1
        start, end = np.ravel(self.roi.tolist()).tolist()[self.axes.index(axis) :: len(self.axes)]
        return start, end

    def _coordinates(self, axis: int) -> tuple[Array, float]:
        """Where each output element lies in the input, and the scale."""
        size, count = int(self.inputs[axis]), int(self.outputs[axis])
        real: Any = np.float32 if max(size, count) <= self.longest_in_float32 else np.float64
        top, bottom = self._scales[axis]
        scale = real(top) / real(bottom)
        places, last, last_place = np.arange(count, dtype=real), real(size - 1), real(count - 1)
        if self.transform == "asymmetric":
            coordinates = places / scale
        elif self.transform == "tf_half_pixel_for_nn":
            coordinates = (places + 0.5) / scale
        elif self.crops:
            start, end = map(real, self._region(axis))
            if count == 1:
                coordinates = places + (start + end) / real(2) * last
            else:
                coordinates = start * last + places * (end - start) * last / last_place
        elif count == 1 and self.transform in ("align_corners", "pytorch_half_pixel"):
            coordinates = places
        elif self.transform == "align_corners":
            coordinates = places * last / last_place
        elif self.transform == "half_pixel_symmetric":  # ONNX Runtime adds these terms in float64.
            offset = real(size / 2) * (real(1) - real(count) / (scale * real(size)))
            coordinates = (offset + (places.astype(np.float64) + 0.5) / scale - 0.5).astype(real)
        else:
            coordinates = (places + 0.5) / scale - 0.5
        return coordinates, float(scale)

    def taps(self, axis: int) -> Taps:
        """Gives the taps of an axis that `changes` and is not empty. The kernel `resize_taps` has the same bits."""
        coordinates, scale = self._coordinates(axis)
        last = int(self.inputs[axis]) - 1
        outside = ~((coordinates >= 0) & (coordinates <= last)) & self.crops
        coordinates = np.where(outside, 0, coordinates).astype(np.float64)
        if self.mode == "nearest":
            rounding = _ROUNDINGS[self.nearest_mode or ("ceil" if scale < 1 else "floor")]
            indices = rounding(coordinates).astype(np.intp)[:, None]
            return Taps(indices.clip(0, last), np.ones(indices.shape), outside)
        stretch = 1 / scale if self.antialias and scale < 1 else 1
        indices, weights = filter_taps(coordinates, self.mode, coefficient=self.coefficient, stretch=stretch)
        if self.exclude_outside:
            weights = weights * ((indices >= 0) & (indices <= last))
        weights /= weights.sum(1, keepdims=True)
        return Taps(*_without_idle_taps(indices.clip(0, last), weights), outside)


def resample(x: Array, resampling: Resampling) -> Array:
    """Applies the taps of each axis that changes, and fills in what lies outside a cropped region."""
    if 0 in resampling.outputs:
        return np.empty(resampling.outputs, x.dtype)
    np.empty(resampling.outputs, x.dtype)  # A size that can't be had fails here, before its taps are computed.
    is_nearest = resampling.mode == "nearest"
    # Shrinking first keeps what lies between the steps small, and enlarging an outer axis copies whole rows.
    axes = [axis for axis in reversed(range(x.ndim)) if resampling.changes(axis)]
    axes.sort(key=lambda axis: resampling.outputs[axis] > resampling.inputs[axis])
    if not axes:
        return x
    taps = {axis: resampling.taps(axis) for axis in axes}
    y = x if is_nearest else as_interpolable(x)
    for axis, (indices, weights, _) in taps.items():
        y = y.take(indices[:, 0], axis) if is_nearest else combine_taps(y, axis, indices, weights)
    if not is_nearest:
        y = from_interpolated(y, x.dtype, truncate=resampling.truncates)
    for axis, (_, _, outside) in taps.items():
        if outside.any():
            np.moveaxis(y, axis, 0)[outside] = resampling.fill()
    return y


def _resized_shape(x: Fact, *operands: Fact | None, **attributes: Any) -> Shape:
    shape = x.shape
    try:
        return Resampling(x, *operands, **attributes).outputs
    except Undecided:
        return tuple(unknown_dim() for _ in shape)


@op("Resize", since=11, shape=_resized_shape, shaped_by=("scales", "sizes"), widen=True)
def resize(
    x: Array,
    roi: Floating | None = None,
    scales: Floating | None = None,
    sizes: Integer | None = None,
    *,
    antialias: int = 0,
    axes: tuple[int, ...] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = CUBIC_COEFFICIENT,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Array:
    resampling = Resampling(
        x,
        roi,
        scales,
        sizes,
        antialias=antialias,
        axes=axes,
        coordinate_transformation_mode=coordinate_transformation_mode,
        cubic_coeff_a=cubic_coeff_a,
        exclude_outside=exclude_outside,
        extrapolation_value=extrapolation_value,
        keep_aspect_ratio_policy=keep_aspect_ratio_policy,
        mode=mode,
        nearest_mode=nearest_mode,
    )
    return resample(x, resampling)


def early_settings(mode: str) -> dict[str, Any]:
    """Gives the attributes that mean what Upsample does, and what Resize does in opset 10."""
    mode = "linear" if mode == "bilinear" else mode
    return {"mode": mode, "coordinate_transformation_mode": "asymmetric", "nearest_mode": _BY_SCALE}


def early_resampling(x: Operand, scales: Operand | Sequence[float], *, mode: str) -> Resampling:
    return Resampling(x, None, scales, **early_settings(mode))


def _upsampled_shape(x: Fact, scales: Fact | Sequence[float], *, mode: str) -> Shape:
    return early_resampling(x, scales, mode=mode).outputs


@op("Resize", since=10, shape=_upsampled_shape, shaped_by=("scales",), widen=True)
@op("Upsample", since=9, shape=_upsampled_shape, shaped_by=("scales",), widen=True)
def upsample(x: Array, scales: Floating, *, mode: str = "nearest") -> Array:
    return resample(x, early_resampling(x, scales, mode=mode))


@op("Upsample", since=7, shape=_upsampled_shape, widen=True)
def upsample_by_attribute(x: Array, *, scales: tuple[float, ...], mode: str = "nearest") -> Array:
    return resample(x, early_resampling(x, scales, mode=mode))


def image_resampling(x: Operand, *, height_scale: float, width_scale: float, mode: str) -> Resampling:
    require_rank(x, 4, "an input")
    return early_resampling(x, (1, 1, height_scale, width_scale), mode=mode)


@op("Upsample", shape=lambda x, **attributes: image_resampling(x, **attributes).outputs, widen=True)
def upsample_image(x: Array, *, height_scale: float, width_scale: float, mode: str = "nearest") -> Array:
    return resample(x, image_resampling(x, height_scale=height_scale, width_scale=width_scale, mode=mode))
