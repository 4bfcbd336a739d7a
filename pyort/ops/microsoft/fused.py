"""What ONNX Runtime's graph optimizer makes of activations, and of the products that come before them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, common_type, same_shape
from pyort.ops.standard import activations
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.convolution import conv_shape, convolve
from pyort.ops.standard.products import gemm, gemm_shape, matmul, product_shape
from pyort.ops.standard.retired import parametric_softplus, scaled_tanh


def _biased_shape(x: Operand, bias: Operand | None = None) -> Shape:
    require_shape(bias, x.shape[-1:], "a bias")
    return x.shape


@op("Gelu", domain=MICROSOFT, shape=same_shape, widen=True)
def gelu(x: Floating) -> Array:
    return activations.gelu(x)


@op("BiasGelu", domain=MICROSOFT, shape=_biased_shape, dtype=common_type, widen=True)
def bias_gelu(x: Floating, bias: Floating) -> Array:
    _biased_shape(x, bias)
    return activations.gelu(x + bias)


@op("FastGelu", domain=MICROSOFT, shape=_biased_shape, dtype=common_type, widen=True)
def fast_gelu(x: Floating, bias: Floating | None = None) -> Array:
    _biased_shape(x, bias)
    return activations.gelu(x if bias is None else x + bias, approximate="tanh")


@op("QuickGelu", domain=MICROSOFT, shape=same_shape, widen=True)
def quick_gelu(x: Floating, *, alpha: float = 1.7020000219345093) -> Array:
    return activations.swish(x, alpha=alpha)


# The function, and the names of its parameters in the order in which FusedConv lists them.
ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[str, ...]]] = {
    "": (np.asarray, ()),
    "Clip": (activations.clip_by_optional_attributes, ("min", "max")),
    "Elu": (activations.elu, ("alpha",)),
    "HardSigmoid": (activations.hard_sigmoid, ("alpha", "beta")),
    "HardSwish": (activations.hard_swish, ()),
    "LeakyRelu": (activations.leaky_relu, ("alpha",)),
    "ParametricSoftplus": (parametric_softplus, ("alpha", "beta")),
    "Relu": (activations.relu, ()),
    "ScaledTanh": (scaled_tanh, ("alpha", "beta")),
    "Selu": (activations.selu, ("alpha", "gamma")),
    "Sigmoid": (activations.sigmoid, ()),
    "Softplus": (activations.softplus, ()),
    "Softsign": (activations.softsign, ()),
    "Tanh": (np.tanh, ()),
    "ThresholdedRelu": (activations.thresholded_relu, ("alpha",)),
}


def _activation(name: str) -> tuple[Callable[..., Array], tuple[str, ...]]:
    if name not in ACTIVATIONS:
        raise InvalidArgument(f"expected one of {', '.join(filter(None, ACTIVATIONS))} as activation, got {name!r}")
    return ACTIVATIONS[name]


def fused_conv_shape(
    x: Operand, weight: Operand, bias: Operand | None = None, addend: Operand | None = None, **attributes: Any
) -> Shape:
    shape = conv_shape(x, weight, bias, **attributes)
    require_shape(addend, shape, "Z")
    return shape


@op("FusedConv", domain=MICROSOFT, shape=fused_conv_shape, dtype=common_type, widen=True)
def fused_conv(
    x: Floating,
    weight: Floating,
    bias: Floating | None = None,
    addend: Floating | None = None,
    *,
    activation: str = "",
    activation_params: tuple[float, ...] = (),
    kernel_shape: tuple[int, ...] | None = None,
    group: int = 1,
    strides: tuple[int, ...] | None = None,
    dilations: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    auto_pad: str = "NOTSET",
) -> Array:
    function, names = _activation(activation)
    if len(activation_params) < len(names):
        raise InvalidArgument(f"expected {len(names)} activation_params for {activation}, got {len(activation_params)}")
    geometry = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    y = convolve(x, weight, bias, group=group, kernel_shape=kernel_shape, **geometry)
    require_shape(addend, y.shape, "Z")
    return function(y if addend is None else y + addend, **dict(zip(names, activation_params)))


@op("FusedGemm", domain=MICROSOFT, shape=gemm_shape, dtype=common_type, widen=True)
def fused_gemm(
    a: Numeric,
    b: Numeric,
    c: Numeric | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    transA: int = 0,
    transB: int = 0,
    alpha: float = 1.0,
    beta: float = 1.0,
) -> Array:
    function, names = _activation(activation)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    y = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return function(y, **{name: given[name] for name in names if given.get(name) is not None}).astype(a.dtype)


def factor_axes(rank: int, transposed: int, rows_first: int) -> list[int]:
    """The permutation that FusedMatMul applies to a factor. With `rows_first`, its rows lie before its batch axes."""
    axes = list(range(rank))
    if rows_first and rank > 2:
        axes.insert(rank - 2, axes.pop(0))
    return axes[:-2] + axes[:-3:-1] if transposed else axes


def _fused_product_shape(
    a: Fact, b: Fact, *, transA: int, transB: int, transBatchA: int, transBatchB: int, **_: Any
) -> Shape:
    left = Fact(shape=tuple(a.shape[axis] for axis in factor_axes(a.ndim, transA, transBatchA)))
    right = Fact(shape=tuple(b.shape[axis] for axis in factor_axes(b.ndim, transB, transBatchB)))
    return product_shape(left, right)


@op("TransposeMatMul", domain=MICROSOFT, shape=_fused_product_shape, dtype=common_type, widen=True)  # its first name
@op("FusedMatMul", domain=MICROSOFT, shape=_fused_product_shape, dtype=common_type, widen=True)
def fused_matmul(
    a: Floating,
    b: Floating,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    a, b = a.transpose(factor_axes(a.ndim, transA, transBatchA)), b.transpose(factor_axes(b.ndim, transB, transBatchB))
    return matmul(a, b) * alpha
