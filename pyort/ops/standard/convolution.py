"""Convolutions: plain, transposed and quantized."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely, unknown_dim
from pyort.graph.facts import Fact
from pyort.memory.element_types import FLOAT32, INT32, INT64
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import (
    Operand,
    common_type,
    fixed_type,
    integers_or_unknown,
    require_equal,
    require_rank,
    type_of_input,
)
from pyort.ops.standard.products import matmul
from pyort.ops.standard.quantization import saturate_to
from pyort.ops.standard.windows import (
    Window,
    add_taps,
    folding_image,
    per_axis,
    sliding_window,
    spatial_sizes,
    transposed_window,
    unfold,
)

_BLOCK_SIZE = 1 << 20  # elements unfolded at a time; all at once they would be many times the input


def _kernel_of(x: Operand, weight: Operand, group: int, kernel_shape: tuple[int, ...] | None) -> Shape:
    require_rank(weight, len(spatial_sizes(x)) + 2, "a weight")
    if group < 1 or surely(lambda: weight.shape[0] % group != 0):
        raise InvalidArgument(f"expected a group that divides axis 0 of the weight {list(weight.shape)}, got {group}")
    if not kernel_shape:
        return weight.shape[2:]
    sizes = per_axis(kernel_shape, weight.ndim - 2, "kernel_shape", least=1)
    return tuple(require_equal(a, b, "kernel_shape and the weight's sizes") for a, b in zip(sizes, weight.shape[2:]))


def _check_bias(bias: Operand | None, channels: Any) -> None:
    if bias is not None:
        require_rank(bias, 1, "a bias")
        require_equal(bias.shape[0], channels, "the bias's length and the number of output channels")


def conv_window(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    group: int = 1,
    kernel_shape: tuple[int, ...] | None = None,
    **attributes: Any,
) -> Window:
    """Checks that the operands of a convolution fit each other. Attributes that don't concern it are ignored."""
    kernel = _kernel_of(x, weight, group, kernel_shape)
    require_equal(x.shape[1], weight.shape[1] * group, "the input's channels and the weight's channels times group")
    _check_bias(bias, weight.shape[0])
    return sliding_window(x.shape[2:], kernel, **attributes)


def conv_shape(x: Operand, weight: Operand, bias: Operand | None = None, **attributes: Any) -> Shape:
    outputs = conv_window(x, weight, bias, **attributes).outputs
    return (x.shape[0], weight.shape[0], *outputs)


def per_channel(values: Array, rank: int) -> Array:
    """Shaped to broadcast along axis 1 of a tensor of the given rank."""
    return values.reshape((values.size,) + (1,) * (rank - 2))


def apply_filters(weight: Array, columns: Array, group: int) -> Array:
    """Multiplies the weight with [batch, channels, *kernel, *positions], giving [batch, filters, *positions]."""
    batch, positions, depth = len(columns), columns.shape[weight.ndim :], prod(weight.shape[1:])
    filters = weight.reshape(group, len(weight) // group, depth)
    products = matmul(filters, columns.reshape(batch, group, depth, prod(positions)))
    return products.reshape(batch, len(weight), *positions)


def convolve(x: Array, weight: Array, bias: Array | None = None, *, group: int = 1, **attributes: Any) -> Array:
    """The convolution in the operands' own type, which should be float32 or float64."""
    window = conv_window(x, weight, bias, group=group, **attributes)
    y = np.zeros((len(x), len(weight), *window.outputs), x.dtype)
    if y.size and weight.size:
        columns, weight = unfold(x, window), np.ascontiguousarray(weight)
        row_count = window.outputs[0]
        rows_at_once = max(_BLOCK_SIZE * row_count // columns[0].size, -(-256 // prod(window.outputs[1:])))
        images_at_once = max(rows_at_once // row_count, 1)
        for image in range(0, len(x), images_at_once):
            for row in range(0, row_count, rows_at_once):
                obey_termination()
                images, rows = slice(image, image + images_at_once), slice(row, row + rows_at_once)
                block = columns[(images, *[slice(None)] * (x.ndim - 1), rows)]
                y[images, :, rows] = apply_filters(weight, block, group)
    if bias is not None:
        y += per_channel(bias, y.ndim)
    return y


@op("Conv", shape=conv_shape, dtype=common_type, widen=True)
def conv(
    x: Floating,
    weight: Floating,
    bias: Floating | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: tuple[int, ...] | None = None,
    group: int = 1,
    kernel_shape: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    geometry = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    return convolve(x, weight, bias, group=group, kernel_shape=kernel_shape, **geometry)


def _check_one_or_each(values: Operand | None, count: Any, what: str) -> None:
    if values is not None and surely(lambda: values.size != 1 and values.size != count):
        expected = "one value" if surely(lambda: count == 1) else f"one value or {count}"
        raise InvalidArgument(f"expected {expected} as {what}, got the shape {list(values.shape)}")


def _integer_conv_shape(
    x: Operand, weight: Operand, x_zero: Operand | None = None, weight_zero: Operand | None = None, **attributes: Any
) -> Shape:
    shape = conv_shape(x, weight, **attributes)
    _check_one_or_each(x_zero, 1, "the input's zero point")
    _check_one_or_each(weight_zero, shape[1], "the weight's zero point")
    return shape


def convolve_integers(
    x: Array, weight: Array, x_zero: Array | None, weight_zero: Array | None, **attributes: Any
) -> Array:
    """The int32 sums of a convolution of 8-bit operands. They are exact in float64, which BLAS can multiply."""
    _integer_conv_shape(x, weight, x_zero, weight_zero, **attributes)
    x, weight = x.astype(np.float64), weight.astype(np.float64)
    if x_zero is not None:
        x -= x_zero.reshape(())
    if weight_zero is not None:
        weight -= per_channel(weight_zero, weight.ndim + 1)
    return convolve(x, weight, **attributes).astype(INT64).astype(INT32)


@op("ConvInteger", since=10, shape=_integer_conv_shape, dtype=fixed_type(INT32))
def conv_integer(
    x: Integer,
    weight: Integer,
    x_zero: Integer | None = None,
    weight_zero: Integer | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: tuple[int, ...] | None = None,
    group: int = 1,
    kernel_shape: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    geometry = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    return convolve_integers(x, weight, x_zero, weight_zero, group=group, kernel_shape=kernel_shape, **geometry)


def quantized_conv_shape(*operands: Any, **attributes: Any) -> Shape:
    x, x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, y_zero, *bias = operands
    shape = _integer_conv_shape(x, weight, x_zero, weight_zero, **attributes)
    _check_one_or_each(x_scale, 1, "the input's scale")
    _check_one_or_each(weight_scale, shape[1], "the weight's scale")
    _check_one_or_each(y_scale, 1, "the output's scale")
    _check_one_or_each(y_zero, 1, "the output's zero point")
    _check_bias(bias[0] if bias else None, shape[1])
    return shape


@op("QLinearConv", since=10, shape=quantized_conv_shape, dtype=type_of_input("y_zero"))
def quantized_conv(
    x: Integer,
    x_scale: Floating,
    x_zero: Integer,
    weight: Integer,
    weight_scale: Floating,
    weight_zero: Integer,
    y_scale: Floating,
    y_zero: Integer,
    bias: Integer | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: tuple[int, ...] | None = None,
    group: int = 1,
    kernel_shape: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    geometry = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    attributes = {"group": group, "kernel_shape": kernel_shape, **geometry}
    quantized_conv_shape(x, x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, y_zero, bias, **attributes)
    sums = convolve_integers(x, weight, x_zero, weight_zero, **attributes)
    if bias is not None:
        sums += per_channel(bias, sums.ndim)
    scale = x_scale.reshape(()) * per_channel(weight_scale, sums.ndim) / y_scale.reshape(())
    return saturate_to(sums.astype(FLOAT32) * scale, y_zero.reshape(()), y_zero.dtype)


def conv_transpose_window(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    group: int = 1,
    kernel_shape: tuple[int, ...] | None = None,
    **attributes: Any,
) -> Window:
    """Like `conv_window`, for a weight of the shape [input channels, output channels / group, *kernel]."""
    kernel = _kernel_of(x, weight, group, kernel_shape)
    require_equal(x.shape[1], weight.shape[0], "the input's channels and axis 0 of the weight")
    _check_bias(bias, weight.shape[1] * group)
    return transposed_window(x.shape[2:], kernel, **attributes)


def conv_transpose_shape(x: Operand, weight: Operand, bias: Operand | None = None, **attributes: Any) -> Shape:
    outputs = conv_transpose_window(x, weight, bias, **attributes).outputs
    return (x.shape[0], weight.shape[1] * attributes["group"], *outputs)


@op("ConvTranspose", shape=conv_transpose_shape, dtype=common_type, widen=True)
def conv_transpose(
    x: Floating,
    weight: Floating,
    bias: Floating | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: tuple[int, ...] | None = None,
    group: int = 1,
    kernel_shape: tuple[int, ...] | None = None,
    output_padding: tuple[int, ...] | None = None,
    output_shape: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    geometry: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    geometry |= {"output_padding": output_padding, "output_shape": output_shape}
    window = conv_transpose_window(x, weight, bias, group=group, kernel_shape=kernel_shape, **geometry)
    batch, depth, channels = len(x), len(weight) // group, weight.shape[1] * group
    filters = weight.reshape(group, depth, prod(weight.shape[1:])).swapaxes(1, 2)
    y, taps = folding_image((batch, channels), window, window.inputs, window.outputs, np.float64)
    rows_at_once = max(max(_BLOCK_SIZE, y.size) * window.inputs[0] // max(taps.size, 1), 1)
    for row in range(0, window.inputs[0], rows_at_once):
        rows = x[:, :, row : row + rows_at_once]
        columns = matmul(filters, rows.reshape(batch, group, depth, prod(rows.shape[2:])))
        part = taps[(*[slice(None)] * x.ndim, slice(row, row + rows_at_once))]
        add_taps(part, columns.reshape(part.shape))
    if bias is not None:
        y += per_channel(bias, y.ndim)
    return y.astype(x.dtype)


def col2im_geometry(
    columns: Operand, image_shape: Operand, block_shape: Operand, **geometry: Any
) -> tuple[Window, Shape]:
    require_rank(columns, 3, "an input")
    sizes, block = (
        tuple(unknown_dim() if dim is None else dim for dim in integers_or_unknown(dims))
        for dims in (image_shape, block_shape)
    )
    window = sliding_window(per_axis(sizes, max(len(block), 1), "image_shape", least=0), block, **geometry)
    require_equal(columns.shape[2], prod(window.outputs), "the number of columns and that of the image's blocks")
    if surely(lambda: columns.shape[1] % prod(block) != 0):
        raise InvalidArgument(f"expected whole blocks of {list(block)} on axis 1 of the input {list(columns.shape)}")
    return window, (columns.shape[0], columns.shape[1] // prod(block), *sizes)


def _col2im_shape(*operands: Fact, **geometry: Any) -> Shape:
    return col2im_geometry(*operands, **geometry)[1]


@op("Col2Im", since=18, shape=_col2im_shape, shaped_by=("image_shape", "block_shape"), widen=True)
def col2im(
    columns: Array,
    image_shape: Integer,
    block_shape: Integer,
    *,
    dilations: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    window, shape = col2im_geometry(columns, image_shape, block_shape, dilations=dilations, pads=pads, strides=strides)
    blocks = columns.reshape(shape[:2] + window.kernel + window.outputs)
    accumulator = np.float64 if columns.dtype == FLOAT32 else columns.dtype
    image, taps = folding_image(shape[:2], window, window.outputs, window.inputs, accumulator)
    add_taps(taps, blocks)
    return image.astype(columns.dtype)
