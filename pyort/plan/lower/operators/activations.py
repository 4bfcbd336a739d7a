"""Activations and other functions of one tensor, as fused expressions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.kernels._native import lib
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
    truth,
)
from pyort.plan.select.registry import Declined, require_type

_EXACT = {"Ceil": lib.OP_CEIL, "Floor": lib.OP_FLOOR, "Round": lib.OP_ROUND, "Sqrt": lib.OP_SQRT}
_APPROXIMATED = (
    *("Exp", "Expm1", "Log", "Log1p", "Erf", "Sigmoid", "Softplus"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"),
)


def activation(*op_types: str, domain: str = "") -> Callable[[Callable[..., Term]], Callable[..., Term]]:
    """Registers a lowering for floats whose bits may differ from the definition's."""

    def register(build: Callable[..., Term]) -> Callable[..., Term]:
        @elementwise(*op_types, cases=FLOAT_CASES, domain=domain, approximate=True)
        def on_floats(plan: Builder, x: Term, *others: Term | None, **attributes: Any) -> Term:
            require_type(FLOATS, x)
            require_type((x.dtype,), *others)
            return build(plan, x, *others, **attributes)

        return build

    return register


@elementwise(*_EXACT, cases=FLOAT_CASES)
def exact_function(plan: Builder, x: Term) -> Term:
    require_type(FLOATS, x)
    return in_own_type(plan, _EXACT[plan.node.op_type], x)


@activation(*_APPROXIMATED)
def approximated_function(plan: Builder, x: Term) -> Term:
    return in_own_type(plan, getattr(lib, f"OP_{plan.node.op_type.upper()}"), x)


@elementwise("Reciprocal", cases=FLOAT_CASES)
def reciprocal(plan: Builder, x: Term) -> Term:
    require_type(FLOATS, x)
    return in_own_type(plan, lib.OP_DIV, number(plan, 1, x.dtype), x)


@elementwise("Relu", cases=NUMBER_CASES)
def relu(plan: Builder, x: Term) -> Term:
    return clamp(plan, x, 0) if x.dtype in FLOATS else combine(plan, lib.OP_MAX, x, number(plan, 0, x.dtype))


@activation("LeakyRelu")
def leaky_relu(plan: Builder, x: Term, *, alpha: float) -> Term:
    return in_own_type(plan, lib.OP_LEAKY, x, p=alpha)


@activation("PRelu")
def parametric_relu(plan: Builder, x: Term, slope: Term) -> Term:
    if plan.node.version < 7:
        raise Declined("its kernel doesn't broadcast as opsets before 7 do")
    return in_own_type(plan, lib.OP_PRELU, x, slope)


@activation("ThresholdedRelu")
def thresholded_relu(plan: Builder, x: Term, *, alpha: float) -> Term:
    return in_own_type(plan, lib.OP_THRESHOLD, x, p=alpha)


@activation("Elu", "Selu")
def exponential_linear(plan: Builder, x: Term, *, alpha: float, gamma: float = 1.0) -> Term:
    return affine(plan, in_own_type(plan, lib.OP_ELU, x, p=alpha, q=1), gamma)


@activation("Celu")
def continuous_exponential_linear(plan: Builder, x: Term, *, alpha: float) -> Term:
    if not 2**-100 < abs(alpha) < 2**100:
        raise Declined("its attribute 'alpha' has no ordinary inverse")
    return in_own_type(plan, lib.OP_ELU, x, p=alpha, q=1 / alpha)


@activation("Shrink")
def shrink(plan: Builder, x: Term, *, bias: float, lambd: float) -> Term:
    is_low = truth(plan, lib.OP_LESS, x, number(plan, -lambd, x.dtype))
    is_high = truth(plan, lib.OP_LESS, number(plan, lambd, x.dtype), x)
    upper = in_own_type(plan, lib.OP_WHERE, is_high, affine(plan, x, 1, -bias), number(plan, 0, x.dtype))
    return in_own_type(plan, lib.OP_WHERE, is_low, affine(plan, x, 1, bias), upper)


@activation("HardSigmoid")
def hard_sigmoid(plan: Builder, x: Term, *, alpha: float, beta: float) -> Term:
    return clamp(plan, affine(plan, x, alpha, beta), 0, 1)


@activation("HardSwish")
def hard_swish(plan: Builder, x: Term) -> Term:
    return in_own_type(plan, lib.OP_HARD_SWISH, x, p=1 / 6, q=0.5)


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
    return in_own_type(plan, lib.OP_SWISH, x, p=alpha)


@activation("Softsign")
def softsign(plan: Builder, x: Term) -> Term:
    return in_own_type(plan, lib.OP_SOFTSIGN, x)


@activation("Mish")
def mish(plan: Builder, x: Term) -> Term:
    return multiply(plan, x, in_own_type(plan, lib.OP_TANH, in_own_type(plan, lib.OP_SOFTPLUS, x)))


@activation("Gelu")
def gelu(plan: Builder, x: Term, *, approximate: str = "none") -> Term:
    if approximate not in ("none", "tanh"):
        raise Declined("its approximation is unknown")
    return in_own_type(plan, lib.OP_GELU if approximate == "none" else lib.OP_TANH_GELU, x)


@activation("GeGLU", "SwiGLU")
def gated_linear(plan: Builder, gate: Term, value: Term, **attributes: Any) -> Term:
    return multiply(plan, (gelu if plan.node.op_type == "GeGLU" else swish)(plan, gate, **attributes), value)


@activation("Affine", "Scale")
def affine_map(plan: Builder, x: Term, *, scale: float = 1.0, alpha: float = 1.0, beta: float = -0.0) -> Term:
    return affine(plan, x, alpha * scale, beta)


@activation("ImageScaler")
def image_scaler(plan: Builder, x: Term, *, bias: tuple[float, ...], scale: float) -> Term:
    return add(plan, affine(plan, x, scale), plan.constant(np.array(bias or 0, x.dtype).reshape(-1, 1, 1)))


def scaled_function(operation: int, plan: Builder, x: Term, *, alpha: float = 1.0, beta: float = 1.0) -> Term:
    """Gives alpha * operation(beta * x)."""
    return affine(plan, in_own_type(plan, operation, affine(plan, x, beta)), alpha)


activation("ScaledTanh")(partial(scaled_function, lib.OP_TANH))
activation("ParametricSoftplus")(partial(scaled_function, lib.OP_SOFTPLUS))


@activation("Gelu", "BiasGelu", "FastGelu", domain="com.microsoft")
def gelu_with_bias(plan: Builder, x: Term, bias: Term | None = None) -> Term:
    return gelu(plan, add(plan, x, bias), approximate="tanh" if plan.node.op_type == "FastGelu" else "none")


activation("QuickGelu", domain="com.microsoft")(swish)
