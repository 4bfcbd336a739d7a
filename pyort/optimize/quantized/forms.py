"""Reads how a QuantizeLinear or a DequantizeLinear relates real numbers to integers, which are called steps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pyort.graph.ir import Node, Value
from pyort.memory.element_types import FLOAT32, INT8, UINT8, Array, bits_of, code_of, is_integer, name_of
from pyort.ops.binding import bind
from pyort.ops.external import OpaqueOperator
from pyort.ops.standard.quantization import dequantize, quantize, spread
from pyort.optimize.matcher import Bindings, Pattern

BYTES = (UINT8, INT8)
OPSET = 21
STANDARD: dict[str, Any] = {"domain": "", "version": OPSET}  # These describe a new node of ONNX's domain.


class Quantized(NamedTuple):
    """The real tensor (steps - zero) * scale. A scale or zero point that serves the whole tensor has rank 0."""

    steps: Value
    scale: Array
    zero: Array
    axis: int = 0
    block_size: int = 0

    @property
    def is_plain(self) -> bool:
        """Tells whether it has 8 bits and one float32 scale, under which steps keep their order and come back exact."""
        is_one_scale = self.scale.dtype == FLOAT32 and not self.scale.ndim and 1e-30 < self.scale < 1e30
        return self.zero.dtype in BYTES and bool(is_one_scale)

    def is_weight(self, channel_axis: int) -> bool:
        """Tells whether it is a constant of at most 8 bits, with one scale or with one for each channel."""
        is_by_channel = not self.scale.ndim or (self.axis == channel_axis and not self.block_size)
        return self.steps.constant is not None and bits_of(self.zero.dtype) <= 8 and is_by_channel

    def has_grid_of(self, other: Quantized) -> bool:
        """Tells whether two plain forms give each step the same meaning."""
        return bool(self.zero.dtype == other.zero.dtype and self.scale == other.scale and self.zero == other.zero)

    def steps_for(self, real: Array | float) -> Array:
        """Quantizes numbers to a plain form."""
        return quantize(np.asarray(real), self.scale, self.zero, self.zero.dtype)

    def parameters(self) -> list[Value]:
        """Gives the scale and the zero point as inputs for a node."""
        return [Value(f"{self.steps.name}_scale", self.scale), Value(f"{self.steps.name}_zero", self.zero)]

    def operands(self) -> list[Value]:
        """Gives the three inputs by which an integer operator takes the tensor."""
        return [self.steps, *self.parameters()]

    def quantizer(self, real: Value, name: str) -> Node:
        """Makes the node that computes the steps of a plain form."""
        inputs = [real, *self.parameters()]
        return bind(Node("QuantizeLinear", inputs, [self.steps], name=name, **STANDARD))

    def dequantizer(self, real: Value, name: str) -> Node:
        """Makes the node that computes `real` from the steps."""
        attributes = {"axis": self.axis, "block_size": self.block_size}
        return bind(Node("DequantizeLinear", self.operands(), [real], attributes, name=name, **STANDARD))


def is_standard(node: Node | None, *op_types: str) -> bool:
    """Tells whether the node is one of these operators of ONNX's domain, and not a caller's under the same name."""
    if node is None or node.op_type not in op_types:
        return False
    return not node.domain and not isinstance(node.operator, OpaqueOperator)


def quantized_by(node: Node | None) -> Quantized | None:
    """Gives the form of the result of a QuantizeLinear, if the node is one and the form is plain."""
    if node is None or not is_standard(node, "QuantizeLinear") or not node.writes():
        return None
    form = _form_of(node, node.writes()[0], node.reads()[0])
    return form if form and form.is_plain and node.attributes.get("precision", 0) in (0, code_of(FLOAT32)) else None


def form_behind(real: Value | None) -> Quantized | None:
    """Gives the form that a value is dequantized from, if its parameters are constants."""
    node = real and real.producer
    return _form_of(node, node.reads()[0], real) if real and node and is_standard(node, "DequantizeLinear") else None


def _form_of(node: Node, steps: Value, real: Value) -> Quantized | None:
    dtype, given = steps.fact.known_dtype, node.input("zero_point")
    if dtype is None or not is_integer(dtype) or real.fact.known_dtype is None:
        return None
    scale, zero = node.reads()[1].constant, given.constant if given else np.zeros((), dtype)
    if scale is None or zero is None or scale.dtype != real.fact.dtype or not scale.size:
        return None
    zero = zero.reshape(()) if zero.size == 1 else zero
    if scale.size == 1:
        return None if zero.ndim else Quantized(steps, scale.reshape(()), zero)
    if not steps.fact.known_shape:
        return None
    return Quantized(steps, scale, zero, node.attributes["axis"] % steps.fact.ndim, node.attributes["block_size"])


def real_constant(value: Value) -> Array | None:
    """Gives the elements of a small constant, such as a bias, which may be quantized."""
    form = form_behind(value)
    if form is None or (steps := form.steps.constant) is None:
        return value.constant
    return dequantize(steps, *(spread(x, steps, form.axis, form.block_size) for x in (form.scale, form.zero)))


def is_signed(array: Array) -> bool:
    return not name_of(array.dtype).startswith("u")


def in_bytes(form: Quantized) -> Quantized:
    """Gives a constant of fewer than 8 bits as int8. Each of its elements takes a byte already."""
    if form.zero.dtype in BYTES:
        return form
    return form._replace(
        steps=Value(form.steps.name, form.steps.fact.content.astype(INT8)), zero=form.zero.astype(INT8)
    )


class Dequantized(Pattern):
    """The result of a DequantizeLinear, which may have other readers. Its name gives the `Quantized` form."""

    def __init__(self, name: str) -> None:
        self.name = name

    def may_match(self, value: Value | None) -> bool:
        return value is not None and is_standard(value.producer, "DequantizeLinear")

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        if form := form_behind(value):
            yield bound | {self.name: form}
