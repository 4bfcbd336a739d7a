"""Rewrites trips through the types that kernels don't hold: bfloat16, floats of 8 bits and integers of 2 or 4.

A model converts to those and straight back in order to round, and the same rounding can be done in wider types.
"""

from __future__ import annotations

import numpy as np

from pyort.graph.ir import Node, Value
from pyort.memory.element_types import FLOAT32, INT8, UINT8, DType, bits_of, code_of, name_of
from pyort.optimize.matcher import Input, Op, Pattern, Unsuited, computed, rewrite

_FLOAT8 = ("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz")
_SHORT_INTEGERS = ("int4", "uint4", "int2", "uint2")
_X = Input("x", FLOAT32)


class _Narrow(Op):
    """The result of a conversion to one of the named types."""

    def __init__(self, op_type: str, type_names: tuple[str, ...]) -> None:
        super().__init__(op_type, _X, name="there")
        self._type_names = type_names

    def may_match(self, value: Value | None) -> bool:
        dtype = value.fact.known_dtype if value else None
        return dtype is not None and name_of(dtype) in self._type_names and super().may_match(value)


def _quantized_and_back(type_names: tuple[str, ...]) -> Pattern:
    return Op("DequantizeLinear", _Narrow("QuantizeLinear", type_names), name="back")


def _standard(op_type: str, *inputs: Value) -> Node:
    return Node(op_type, [*inputs], [], domain="", version=21)


def _narrow_type(there: Node) -> DType:
    return there.writes()[0].fact.dtype


def _rounded(x: Value, there: Node) -> Node:
    return Node("RoundTo", [x], [], {"to": code_of(_narrow_type(there))})


@rewrite(Op("Cast", _Narrow("Cast", ("bfloat16", *_FLOAT8))), dtype=FLOAT32)
def rounding_cast(x: Value, there: Node) -> Node | Unsuited:
    return _rounded(x, there) if there.attributes.get("saturate", 1) else Unsuited("it doesn't saturate")


@rewrite(_quantized_and_back(_FLOAT8), dtype=FLOAT32)
def quantizing_to_float8(x: Value, there: Node, back: Node) -> Node | Unsuited:
    scales = [node.reads()[1] for node in (there, back)]
    zeros = [zero.constant for node in (there, back) for zero in node.reads()[2:]]
    if not there.attributes["saturate"] or there.attributes.get("precision", 0) > 1:
        return Unsuited("it doesn't saturate, or doesn't divide in float32")
    if any(scale.fact.known_dtype != FLOAT32 or scale.fact.known_shape != () for scale in scales):
        return Unsuited("a scale is not a scalar of float32")
    if any(zero is None or zero.view(UINT8).any() for zero in zeros):
        return Unsuited("a zero point is not the constant 0")
    return _standard("Mul", computed(_rounded(computed(_standard("Div", x, scales[0])), there)), scales[1])


@rewrite(_quantized_and_back(_SHORT_INTEGERS))
def quantizing_to_short_integers(x: Value, there: Node, back: Node) -> Node | Unsuited:
    """Quantizes to bytes, and clips those to the narrow type's range."""
    if any(zero.constant is None for node in (there, back) for zero in node.reads()[2:]):
        return Unsuited("a zero point is not a constant")
    narrow = _narrow_type(there)
    count = 2 ** bits_of(narrow)
    lowest = 0 if name_of(narrow).startswith("u") else -count // 2

    def on_bytes(node: Node, operand: Value, **attributes: int) -> Node:
        zeros = [Value(zero.name, zero.fact.content.astype(INT8)) for zero in node.reads()[2:]]
        inputs = [operand, node.inputs[1], *zeros]
        return Node(node.op_type, inputs, [], node.attributes | attributes, domain="", version=node.version)

    steps = computed(on_bytes(there, x, output_dtype=code_of(INT8)))
    bounds = (Value("bound", np.array(bound, INT8)) for bound in (lowest, lowest + count - 1))
    return on_bytes(back, computed(_standard("Clip", steps, *bounds)))


ROUND_TRIPS = (rounding_cast, quantizing_to_float8, quantizing_to_short_integers)
