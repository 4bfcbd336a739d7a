"""Products and convolutions into which ONNX Runtime's optimizer has merged a transposition, a sum or an activation.

Each is lowered as the nodes that it was made from, so it gets the same kernel, packed weight and epilogue.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.fused import ACTIVATIONS, factor_axes
from pyort.plan.ir.terms import Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators import activations
from pyort.plan.lower.operators.arithmetic import add, clip
from pyort.plan.lower.operators.convolution import conv, select_algorithm
from pyort.plan.lower.operators.products import gemm, multiplied, scaled_by, select_product
from pyort.plan.packing.layouts import Packed
from pyort.plan.select.registry import Choice, Declined, lowering
from pyort.plan.target import Target

# Each takes the plan, a term and the parameters that the definition in `ACTIVATIONS` names.
_LOWERED_ACTIVATIONS: dict[str, Callable[..., Term]] = {
    "": lambda plan, x: x,
    "Clip": clip,
    "Elu": activations.exponential_linear,
    "HardSigmoid": activations.hard_sigmoid,
    "HardSwish": activations.hard_swish,
    "LeakyRelu": activations.leaky_relu,
    "ParametricSoftplus": partial(activations.scaled_function, lib.OP_SOFTPLUS),
    "Relu": activations.relu,
    "ScaledTanh": partial(activations.scaled_function, lib.OP_TANH),
    "Selu": activations.exponential_linear,
    "Sigmoid": partial(activations.scaled_function, lib.OP_SIGMOID),
    "Softplus": partial(activations.scaled_function, lib.OP_SOFTPLUS),
    "Softsign": activations.softsign,
    "Tanh": partial(activations.scaled_function, lib.OP_TANH),
    "ThresholdedRelu": activations.thresholded_relu,
}


def _parameter_names(activation: str) -> tuple[str, ...]:
    """Gives the names of an activation's parameters, and declines an activation that is unknown."""
    if activation not in _LOWERED_ACTIVATIONS:
        raise Declined("its activation is unknown")
    return ACTIVATIONS[activation][1]


def _activated(plan: Builder, x: Term, activation: str, given: Mapping[str, float | None]) -> Term:
    """Applies an activation. A parameter that is not given has the default of the definition."""
    parameters = {
        name: ACTIVATIONS[activation][0].__kwdefaults__[name] if given.get(name) is None else given[name]  # type: ignore[index]
        for name in _parameter_names(activation)
    }
    return _LOWERED_ACTIVATIONS[activation](plan, x, **parameters)


def _permuted_factor(plan: Builder, x: Term, is_transposed: int, has_rows_first: int) -> Term:
    """Gives a factor of FusedMatMul as a stack of matrices. A packed weight has had that done."""
    if isinstance(x, Packed) or not (is_transposed or has_rows_first):
        return x
    return plan.tensor(x).permuted(factor_axes(x.ndim, is_transposed, has_rows_first))


def _select_unless_turned(target: Target, a: Fact, b: Fact, *, transBatchB: int, **attributes: Any) -> Choice | None:
    """Packs the second factor, unless its batch and its rows trade places."""
    return None if transBatchB else select_product(target, a, b, **attributes)


@lowering("FusedMatMul", "TransposeMatMul", domain=MICROSOFT, approximate=True, select=_select_unless_turned)
def fused_matmul(
    plan: Builder, a: Term, b: Term, *, alpha: float, transA: int, transB: int, transBatchA: int, transBatchB: int
) -> Term:
    """Multiplies views of the factors, and scales by `alpha` in the epilogue."""
    left, right = _permuted_factor(plan, a, transA, transBatchA), _permuted_factor(plan, b, transB, transBatchB)
    return scaled_by(plan, multiplied(plan, left, right), alpha)


@lowering("FusedGemm", domain=MICROSOFT, approximate=True, select=select_product)
def fused_gemm(plan: Builder, a: Term, b: Term, c: Term | None = None, *, activation: str, **attributes: Any) -> Term:
    """Gives the activation of a Gemm."""
    given = {name: attributes[f"activation_{name}"] for name in ("alpha", "beta", "gamma")}
    return _activated(plan, gemm(plan, a, b, c, **attributes), activation, given)


def _select_convolution(
    target: Target, x: Fact, weight: Fact, bias: Fact | None = None, addend: Fact | None = None, **attributes: Any
) -> Choice | None:
    """Makes the choice that a Conv would get, and has the rest of the node follow its lowering."""
    choice = select_algorithm(target, x, weight, bias, **attributes)
    return choice and choice._replace(lower=partial(fused_conv, convolve=choice.lower or conv))


@lowering(
    "FusedConv",
    domain=MICROSOFT,
    cases="float; with three spatial axes, one group and no dilation",
    approximate=True,
    select=_select_convolution,
)
def fused_conv(
    plan: Builder,
    x: Term,
    weight: Term,
    bias: Term | None = None,
    addend: Term | None = None,
    *,
    activation: str,
    activation_params: tuple[float, ...],
    convolve: Callable[..., Term] = conv,
    **geometry: Any,
) -> Term:
    """Gives the activation of a convolution plus `addend`. `convolve` is the lowering that suits the weight."""
    names = _parameter_names(activation)
    if len(activation_params) < len(names):
        raise Declined("its activation lacks a parameter")
    y = add(plan, convolve(plan, x, weight, bias, **geometry), addend)
    return _activated(plan, y, activation, dict(zip(names, activation_params)))
