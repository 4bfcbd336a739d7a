"""Activations and other functions of one tensor, as fused expressions. The approximated ones take only float32."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT32
from pyort.plan.ir.terms import Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import (
    FLOAT_CASES,
    FLOATS,
    NUMBER_CASES,
    add,
    affine,
    clamp,
    combine,
    elementwise,
    in_own_type,
    multiply,
    number,
)
from pyort.plan.select.registry import Declined, require_float32, require_type

_EXACT = {"Ceil": lib.OP_CEIL, "Floor": lib.OP_FLOOR, "Round": lib.OP_ROUND, "Sqrt": lib.OP_SQRT}
_APPROXIMATED = {
    "Cos": lib.OP_COS,
    "Erf": lib.OP_ERF,
    "Exp": lib.OP_EXP,
    "Log": lib.OP_LOG,
    "Sigmoid": lib.OP_SIGMOID,
    "Sin": lib.OP_SIN,
    "Softplus": lib.OP_SOFTPLUS,
    "Tanh": lib.OP_TANH,
}


def activation(*op_types: str, domain: str = "") -> Callable[[Callable[..., Term]], Callable[..., Term]]:
    """Registers a lowering for float32 whose bits may differ from the definition's."""

    def register(build: Callable[..., Term]) -> Callable[..., Term]:
        @elementwise(*op_types, cases="float", domain=domain, approximate=True)
        def on_float32(plan: Builder, *operands: Term | None, **attributes: Any) -> Term:
            require_float32(*operands)
            return build(plan, *operands, **attributes)

        return build

    return register


def _if_less(plan: Builder, a: Term, b: Term, then: Term, otherwise: Term) -> Term:
    """Gives `then` where a < b, and `otherwise` elsewhere."""
    return apply(plan, lib.OP_WHERE, apply(plan, lib.OP_LESS, a, b, dtype=BOOL), then, otherwise)


@elementwise(*_EXACT, cases=FLOAT_CASES)
def exact_function(plan: Builder, x: Term) -> Term:
    require_type(FLOATS, x)
    return in_own_type(plan, _EXACT[plan.node.op_type], x)


@activation(*_APPROXIMATED)
def approximated_function(plan: Builder, x: Term) -> Term:
    return apply(plan, _APPROXIMATED[plan.node.op_type], x)


@elementwise("Reciprocal", cases=FLOAT_CASES)
def reciprocal(plan: Builder, x: Term) -> Term:
    require_type(FLOATS, x)
    return in_own_type(plan, lib.OP_DIV, number(plan, 1, x.dtype), x)


@elementwise("Relu", cases=NUMBER_CASES)
def relu(plan: Builder, x: Term) -> Term:
    return clamp(plan, x, 0) if x.dtype == FLOAT32 else combine(plan, lib.OP_MAX, x, number(plan, 0, x.dtype))


@activation("LeakyRelu")
def leaky_relu(plan: Builder, x: Term, *, alpha: float) -> Term:
    return apply(plan, lib.OP_LEAKY, x, p=alpha)


@activation("PRelu")
def parametric_relu(plan: Builder, x: Term, slope: Term) -> Term:
    if plan.node.version < 7:
        raise Declined("its kernel doesn't broadcast as opsets before 7 do")
    return _if_less(plan, x, number(plan, 0), apply(plan, lib.OP_MUL, x, slope), x)


@activation("ThresholdedRelu")
def thresholded_relu(plan: Builder, x: Term, *, alpha: float) -> Term:
    return _if_less(plan, number(plan, alpha), x, x, number(plan, 0))


@activation("Elu", "Selu")
def exponential_linear(plan: Builder, x: Term, *, alpha: float, gamma: float = 1.0) -> Term:
    """Computes e^x - 1 as 2t / (1 - t), with t = tanh(x / 2), which keeps its digits near 0."""
    t = apply(plan, lib.OP_TANH, affine(plan, x, 0.5))
    negative = apply(plan, lib.OP_DIV, affine(plan, t, 2 * alpha), affine(plan, t, -1, 1))
    return affine(plan, _if_less(plan, x, number(plan, 0), negative, x), gamma)


@activation("HardSigmoid")
def hard_sigmoid(plan: Builder, x: Term, *, alpha: float, beta: float) -> Term:
    return clamp(plan, affine(plan, x, alpha, beta), 0, 1)


@activation("HardSwish")
def hard_swish(plan: Builder, x: Term) -> Term:
    return apply(plan, lib.OP_HARD_SWISH, x, p=1 / 6, q=0.5)


@activation("Relu6Swish", domain=INTERNAL_DOMAIN)
def relu6_swish(plan: Builder, x: Term) -> Term:
    """Gives x * clip(x + 3, 0, 6) / 6, with the roundings of that spelling."""
    return apply(plan, lib.OP_RELU6_SWISH, x)


@activation("ErfGelu", domain=INTERNAL_DOMAIN)
def erf_gelu(plan: Builder, x: Term, *, root: float, divides: int, halved: str) -> Term:
    """Gives a spelled-out Gelu with its own roundings. `halved` names the factor that is multiplied by 0.5."""
    places = {"input": lib.HALVED_INPUT, "gate": lib.HALVED_GATE, "product": lib.HALVED_PRODUCT}
    operation = lib.OP_ERF_GELU_DIVIDING if divides else lib.OP_ERF_GELU_MULTIPLYING
    return apply(plan, operation, x, p=root, q=places[halved])


@activation("Swish")
def swish(plan: Builder, x: Term, *, alpha: float) -> Term:
    return apply(plan, lib.OP_SWISH, x, p=alpha)


@activation("Softsign")
def softsign(plan: Builder, x: Term) -> Term:
    return apply(plan, lib.OP_DIV, x, affine(plan, apply(plan, lib.OP_ABS, x), 1, 1))


@activation("Mish")
def mish(plan: Builder, x: Term) -> Term:
    return multiply(plan, x, apply(plan, lib.OP_TANH, apply(plan, lib.OP_SOFTPLUS, x)))


@activation("Gelu")
def gelu(plan: Builder, x: Term, *, approximate: str = "none") -> Term:
    if approximate == "none":
        return apply(plan, lib.OP_GELU, x)
    if approximate != "tanh":
        raise Declined("its approximation is unknown")
    twice = 2 * math.sqrt(2 / math.pi)  # The gate (1 + tanh(u)) / 2 is sigmoid(2u).
    exponent = multiply(plan, x, affine(plan, multiply(plan, x, x), 0.044715 * twice, twice))
    return multiply(plan, x, apply(plan, lib.OP_SIGMOID, exponent))


@activation("Gelu", "BiasGelu", "FastGelu", domain="com.microsoft")
def gelu_with_bias(plan: Builder, x: Term, bias: Term | None = None) -> Term:
    return gelu(plan, add(plan, x, bias), approximate="tanh" if plan.node.op_type == "FastGelu" else "none")


activation("QuickGelu", domain="com.microsoft")(swish)
