"""Restores the operators that exporters spell out. Every rewrite holds for all shapes.

A rewrite of elementwise operators keeps each of their roundings, and only saves passes over the data.

These rules take float32, for which their operators have kernels. Half precision has been widened to that by then.
Biases, scales, residuals and activations need no rule: the planner fuses any elementwise work.
"""

from __future__ import annotations

import math

import numpy as np

from pyort.graph.ir import Node, Value
from pyort.memory.element_types import FLOAT32
from pyort.ops.microsoft import MICROSOFT
from pyort.optimize.byte_blocks import product_of_four_bits
from pyort.optimize.distances import distances
from pyort.optimize.matcher import Input, Number, Op, Pattern, Unsuited, computed, rewrite
from pyort.optimize.padding import padded_convolution
from pyort.optimize.resizing import resize_by_varying_scales
from pyort.optimize.round_trips import ROUND_TRIPS

X = Input("x")


_HALF = Number(0.5)
_SCALED = Op("Div", X, Number(name="divisor")) | Op("Mul", X, Number(name="factor"))
_GATE = Op("Add", Op("Erf", _SCALED), Number(1))


@rewrite(
    Op("Mul", Op("Mul", X, _GATE), _HALF)
    | Op("Mul", Op("Mul", X, _HALF, name="half_input"), _GATE)
    | Op("Mul", X, Op("Mul", _GATE, _HALF, name="half_gate")),
    dtype=FLOAT32,
)
def gelu(
    x: Value,
    divisor: float | None = None,
    factor: float | None = None,
    half_input: Node | None = None,
    half_gate: Node | None = None,
) -> Node:
    """Restores x * (1 + erf(x / root)) / 2, and records which factor was halved, since that decides the rounding."""
    halved = "input" if half_input else "gate" if half_gate else "product"
    root = factor if divisor is None else divisor
    return Node("ErfGelu", [x], [], {"root": root, "divides": int(divisor is not None), "halved": halved})


@rewrite(Op("Mul", X, Op("Sigmoid", X | Op("Mul", X, Number(name="alpha")))), dtype=FLOAT32)
def swish(x: Value, alpha: float = 1.0) -> Node:
    """Restores x * sigmoid(alpha * x)."""
    return Node("Swish", [x], [], {"alpha": alpha}, domain="", version=24)


_RELU6 = Op("Clip", Op("Add", X, Number(3)), Number(0), Number(6))


@rewrite(Op("Div", Op("Mul", X, _RELU6), Number(6)) | Op("Mul", X, Op("HardSigmoid", X, name="gate")), dtype=FLOAT32)
def hard_swish(x: Value, gate: Node | None = None) -> Node | Unsuited:
    """Restores x * clip(x + 3, 0, 6) / 6, or x times the HardSigmoid that equals that gate."""
    if not gate:
        return Node("Relu6Swish", [x], [])
    if np.float32(gate.attributes["alpha"]) != np.float32(1 / 6) or gate.attributes["beta"] != 0.5:
        return Unsuited("its slope or offset is not HardSwish's")
    return Node("HardSwish", [x], [], domain="", version=14)


def _over_root_mean_square(value: Pattern) -> Pattern:
    """Gives the pattern of a value divided by sqrt(mean(value²) + epsilon), in each of its usual spellings."""
    square = Op("Pow", value, Number(2)) | Op("Mul", value, value)
    root = Op("Sqrt", Op("Add", Op("ReduceMean", square, name="mean_square"), Number(name="epsilon")))
    return Op("Div", value, root) | Op("Mul", value, Op("Reciprocal", root) | Op("Div", Number(1), root))


def _kept_axes(mean: Node) -> tuple[int, ...] | None:
    """Gives the axes of a ReduceMean that keeps them, if they are constant."""
    operand = mean.input("axes")
    given = operand.constant if operand else mean.attributes.get("axes")
    if (
        given is None
        or not len(axes := tuple(map(int, getattr(given, "flat", given))))
        or not mean.attributes["keepdims"]
    ):
        return None
    return axes


def _standardized(x: Value, epsilon: float, means: list[Node]) -> Node | Unsuited:
    """Gives the node for a normalization. With two means it centers its input, and with one it only scales it."""
    axes = {_kept_axes(mean) for mean in means}
    if None in axes or len(axes) > 1:
        return Unsuited("its means must keep the same constant axes")
    return Node("Standardize", [x], [], {"axes": axes.pop(), "epsilon": epsilon, "centers": len(means) - 1})


@rewrite(_over_root_mean_square(Op("Sub", X, Op("ReduceMean", X, name="mean"))), dtype=FLOAT32)
def layer_normalization(x: Value, mean: Node, mean_square: Node, epsilon: float) -> Node | Unsuited:
    """Restores a layer normalization without its scale and bias, which fuse later as elementwise work."""
    return _standardized(x, epsilon, [mean, mean_square])


@rewrite(_over_root_mean_square(X), dtype=FLOAT32)
def root_mean_square_normalization(x: Value, mean_square: Node, epsilon: float) -> Node | Unsuited:
    """Restores x / sqrt(mean(x²) + epsilon)."""
    return _standardized(x, epsilon, [mean_square])


def _scaled(value: Pattern, name: str) -> Pattern:
    """Gives the pattern of a value that may be multiplied or divided by a number, whose name starts with `name`."""
    return Op("Mul", value, Number(name=f"{name}_factor")) | Op("Div", value, Number(name=f"{name}_divisor")) | value


def _product(a: Pattern, b: Pattern, fused_name: str) -> Pattern:
    """Gives the pattern of a MatMul, or of the FusedMatMul that ONNX Runtime's optimizer has made of one."""
    return Op("MatMul", a, b) | Op("FusedMatMul", a, b, domain=MICROSOFT, name=fused_name)


def _factor_of(fused: Node | None, side: str, factor: Value) -> Value | None:
    """Gives a factor, "A" or "B", as the product multiplies it. It is None if that takes a rank that is not known."""
    flags = (fused.attributes[f"trans{side}"], fused.attributes[f"transBatch{side}"]) if fused else (0, 0)
    if not any(flags):
        return factor
    if factor.fact.known_shape is None:
        return None
    from pyort.ops.microsoft.fused import factor_axes  # Other models load without that domain's operators.

    order = tuple(factor_axes(factor.fact.ndim, *flags))
    return computed(Node("Transpose", [factor], [], {"perm": order}, domain="", version=21))


_SCORES = _scaled(_product(_scaled(Input("queries"), "query"), _scaled(Input("keys"), "key"), "scoring"), "score")
_WEIGHTS = Op("Softmax", Op("Add", _SCORES, Input("mask")) | _SCORES, name="softmax")


@rewrite(
    _product(_WEIGHTS | Op("Where", Op("IsNaN", Input("tested")), Number(0), _WEIGHTS), Input("values"), "mixing"),
    dtype=FLOAT32,
)
def attention(
    queries: Value,
    keys: Value,
    values: Value,
    softmax: Node,
    mask: Value | None = None,
    tested: Value | None = None,
    scoring: Node | None = None,
    mixing: Node | None = None,
    **scales: float,
) -> Node | Unsuited:
    """Restores softmax(queries @ keys + mask) @ values. All of its scales become one."""
    if tested and tested.producer is not softmax:
        return Unsuited("its weights are zeroed where another value is NaN")
    rank = len(softmax.writes()[0].fact.known_shape or ())
    if softmax.attributes["axis"] not in (-1, rank - 1):
        return Unsuited("its Softmax is not known to be along the last axis")
    if mixing and (mixing.attributes["transA"] or mixing.attributes["transBatchA"] or mixing.attributes["alpha"] != 1):
        return Unsuited("its last product transposes or scales the weights")
    factors = _factor_of(scoring, "A", queries), _factor_of(scoring, "B", keys), _factor_of(mixing, "B", values)
    if None in factors:
        return Unsuited("it transposes a factor whose rank is not known")
    scales["fused_factor"] = scoring.attributes["alpha"] if scoring else 1.0
    if not all(1e-9 < abs(number) < 1e9 for number in scales.values()):
        return Unsuited("a scale is extreme")
    scale = math.prod(number if name.endswith("factor") else 1 / number for name, number in scales.items())
    return Node("ScaledAttention", [*factors, mask], [], {"scale": scale, "zeroes_nan": int(bool(tested))})


@rewrite(Op("Einsum", Input("first"), Input("second"), name="einsum"))
def einsum_with_a_weight(first: Value, second: Value, einsum: Node) -> Node | Unsuited:
    """Puts the constant operand last, where it can be packed."""
    if len(einsum.inputs) > 2 or (first.constant is None) == (second.constant is None):
        return Unsuited("it doesn't have two operands, of which one is a constant")
    left, arrow, right = einsum.attributes["equation"].partition("->")
    step = 1 if first.constant is None else -1
    equation = ",".join(left.split(",")[::step]) + arrow + right
    return Node("WeightedEinsum", [*[first, second][::step]], [], {"equation": equation})


REWRITES = (
    einsum_with_a_weight,
    distances,
    gelu,
    swish,
    hard_swish,
    layer_normalization,
    root_mean_square_normalization,
    attention,
    padded_convolution,
    product_of_four_bits,
    resize_by_varying_scales,
    *ROUND_TRIPS,
)
