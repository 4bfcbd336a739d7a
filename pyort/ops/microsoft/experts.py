"""Mixtures of experts: each token passes through the few feed-forward networks that a router picks for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, NotImplementedFeature
from pyort.graph.dims import Shape, surely
from pyort.memory.element_types import UINT8
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.packed_weights import (
    INT8_ACCURACY,
    dequantize_blocks,
    divide_up,
    require_size,
    round_blocks_to_int8,
    unpack_fields,
)
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.activations import gelu, relu, swish
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.products import matmul
from pyort.ops.standard.softmax import softmax

_GATED = ("swiglu", "geglu")
_INTERLEAVED, _SIDE_BY_SIDE = 1, 2  # how one product can hold both the gate and what it gates
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": relu,
    "relu2": lambda x: np.square(relu(x)),
    "gelu": partial(gelu, approximate="tanh"),
    "geglu": partial(gelu, approximate="tanh"),
    "silu": swish,
    "swiglu": swish,
    "identity": np.asarray,
}


class _Layer:
    """One linear layer of every expert. With `scales`, the weights are packed fields of `bits` bits."""

    def __init__(
        self,
        weights: Array,
        bias: Array | None,
        scales: Array | None = None,
        zeros: Array | None = None,
        bits: int = 8,
        rounds_inputs: bool = False,
    ) -> None:
        require_rank(weights, 3, "the experts' weights")
        if not 2 <= bits <= 8:
            raise InvalidArgument(f"expected weights of 2 to 8 bits, got {bits}")
        self.weights, self.bias, self.scales, self.zeros = weights, bias, scales, zeros
        self.bits, self.rounds_inputs = bits, rounds_inputs

    def __call__(self, x: Array, expert: int) -> Array:
        # Older models give the last two dimensions in the other order, for the same elements.
        experts, depth = len(self.weights), x.shape[1]
        row_size, size = divide_up(depth * self.bits, 8), self.weights[expert].size
        if row_size == 0 or size % row_size:
            raise InvalidArgument(f"weights of the shape {list(self.weights.shape)} don't take {depth} inputs")
        columns = size // row_size
        weights = self.weights[expert].reshape(columns, row_size)
        if self.scales is not None:
            blocks = self.scales.shape[2] if self.scales.ndim == 3 else 1
            require_size(self.scales, experts * columns * blocks, "the scales")
            if blocks == 0 or depth % blocks:
                raise InvalidArgument(f"{depth} inputs don't divide into the {blocks} blocks that have scales")
            scales = self.scales.reshape(experts, columns, blocks)[expert]
            codes = unpack_fields(weights, self.bits)[:, :depth]
            weights = dequantize_blocks(codes, scales, self._zero_points(expert, columns, blocks), depth // blocks)
            x = round_blocks_to_int8(x, depth // blocks) if self.rounds_inputs else x
        require_shape(self.bias, (experts, columns), "the experts' bias")
        return matmul(x, weights.T) + (0 if self.bias is None else self.bias[expert])

    def _zero_points(self, expert: int, columns: int, blocks: int) -> Array | int:
        if self.zeros is None:
            return 2 ** (self.bits - 1)
        rows = (columns, blocks) if self.zeros.ndim == 3 else (columns * blocks,)
        require_shape(self.zeros, (len(self.weights), *rows[:-1], divide_up(rows[-1] * self.bits, 8)), "zero points")
        return unpack_fields(self.zeros[expert], self.bits)[..., : rows[-1]].reshape(columns, blocks)


class _Activation:
    def __init__(
        self, name: str, fusion: int, alpha: float, beta: float, limit: float | None, limit_after: int
    ) -> None:
        if name not in _ACTIVATIONS or fusion not in (0, _INTERLEAVED, _SIDE_BY_SIDE):
            raise InvalidArgument(
                f"expected one of {', '.join(_ACTIVATIONS)} with a swiglu_fusion from 0 to 2, got {name!r} and {fusion}"
            )
        self.name, self.fusion, self.alpha, self.beta = name, fusion, alpha, beta
        self.limit, self.limit_after = np.inf if limit is None else limit, limit_after

    def __call__(self, gate: Array, linear: Array | None) -> Array:
        if self.name in _GATED and linear is None:
            if not self.fusion or gate.shape[1] % 2:
                raise InvalidArgument(f"{self.name} needs FC3, or swiglu_fusion and an even number of FC1 outputs")
            gate, linear = (gate[:, 0::2], gate[:, 1::2]) if self.fusion == _INTERLEAVED else np.split(gate, 2, 1)
        if linear is None:
            return _ACTIVATIONS[self.name](gate)
        require_shape(linear, gate.shape, "the output of FC3")
        if self.name != "swiglu":
            return _ACTIVATIONS[self.name](gate) * linear
        if self.limit_after:
            gate = np.minimum(swish(gate, alpha=self.alpha), self.limit)
        else:
            gate = swish(np.minimum(gate, self.limit), alpha=self.alpha)
        return gate * (linear.clip(-self.limit, self.limit) + self.beta)


def _mixture_shape(x: Operand, logits: Operand, weights: Operand, *_: Operand | None, k: int, **__: Any) -> Shape:
    if x.ndim not in (2, 3):
        raise InvalidArgument(f"expected an input of rank 2 or 3, got the shape {list(x.shape)}")
    require_rank(weights, 3, "the experts' weights")
    require_shape(logits, (prod(x.shape[:-1]), weights.shape[0]), "router_probs")
    if k < 1 or surely(lambda: k > weights.shape[0]):
        raise InvalidArgument(f"expected k from 1 to the {weights.shape[0]} experts, got {k}")
    return x.shape


def _route(logits: Array, k: int, shares: Array, normalize: int) -> tuple[Array, Array]:
    """Each token's experts, and their shares of its result."""
    chosen = np.argsort(-logits, 1, kind="stable")[:, :k]
    shares = np.take_along_axis(shares, chosen, 1)
    total = shares.sum(1, keepdims=True)
    return chosen, shares / np.where(total == 0, 1, total) if normalize else shares


def _mix(
    x: Array, routes: tuple[Array, Array], activation: _Activation, up: _Layer, down: _Layer, linear: _Layer | None
) -> Array:
    if any(layer and len(layer.weights) != len(up.weights) for layer in (down, linear)):
        raise InvalidArgument(f"expected weights for {len(up.weights)} experts in every layer")
    chosen, shares = routes
    tokens = x.reshape(len(chosen), x.shape[-1])
    y = np.zeros(tokens.shape, x.dtype)
    for expert in np.unique(chosen).tolist():
        rows, ranks = np.nonzero(chosen == expert)
        inputs = tokens[rows]
        result = down(activation(up(inputs, expert), linear(inputs, expert) if linear else None), expert)
        require_shape(result, inputs.shape, "the output of FC2")
        y[rows] += result * shares[rows, ranks, None]
    return y.reshape(x.shape)


@op("MoE", domain=MICROSOFT, shape=_mixture_shape, widen=True)
def mixture_of_experts(
    x: Floating,
    logits: Floating,
    up_weights: Floating,
    up_bias: Floating | None,
    down_weights: Floating,
    down_bias: Floating | None = None,
    linear_weights: Floating | None = None,
    linear_bias: Floating | None = None,
    *,
    k: int = 1,
    normalize_routing_weights: int = 0,
    use_sparse_mixer: int = 0,  # ONNX Runtime's CPU routes alike either way
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: int = 0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: int = 0,
) -> Array:
    _mixture_shape(x, logits, up_weights, k=k)
    limits = swiglu_limit, swiglu_limit_after_activation
    return _mix(
        x,
        _route(logits, k, softmax(logits), normalize_routing_weights),
        _Activation(activation_type, swiglu_fusion, activation_alpha, activation_beta, *limits),
        _Layer(up_weights, up_bias),
        _Layer(down_weights, down_bias),
        None if linear_weights is None else _Layer(linear_weights, linear_bias),
    )


def _quantized_mixture_shape(*operands: Any, k: int, quant_type: str, weights_prepacked: int = -1, **_: Any) -> Shape:
    if quant_type != "int":
        raise NotImplementedFeature(f"only experts of the quant_type 'int' are supported, and these are {quant_type!r}")
    if weights_prepacked == 1:
        raise NotImplementedFeature("the weights are prepacked for another device: export the model for the CPU")
    return _mixture_shape(*operands, k=k)


@op("QMoE", domain=MICROSOFT, shape=_quantized_mixture_shape, widen=True)
def quantized_mixture_of_experts(
    x: Floating,
    logits: Floating,
    up_weights: Array,
    up_scales: Floating | None,
    up_bias: Floating | None,
    down_weights: Array,
    down_scales: Floating | None = None,
    down_bias: Floating | None = None,
    linear_weights: Array | None = None,
    linear_scales: Floating | None = None,
    linear_bias: Floating | None = None,
    up_zeros: Integer | None = None,
    down_zeros: Integer | None = None,
    linear_zeros: Integer | None = None,
    shares: Floating | None = None,
    *_scales_of_float_experts: Floating | None,
    k: int = 1,
    quant_type: str = "int",
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int | None = None,
    fc2_expert_weight_bits: int | None = None,
    fc3_expert_weight_bits: int | None = None,
    block_size: int = 0,
    accuracy_level: int = 0,
    weights_prepacked: int = -1,
    activation_type: str = "relu",
    swiglu_fusion: int = 0,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: int = 0,
    normalize_routing_weights: int = 0,
    use_sparse_mixer: int = 0,
) -> Array:
    _quantized_mixture_shape(x, logits, up_weights, k=k, quant_type=quant_type, weights_prepacked=weights_prepacked)
    require_shape(shares, logits.shape, "router_weights")

    def layer(
        weights: Array, bias: Array | None, scales: Array | None, zeros: Array | None, bits: int | None
    ) -> _Layer:
        if scales is None or weights.dtype != UINT8:
            raise InvalidArgument("expected uint8 weights, with scales, in every layer")
        rounds_inputs = block_size > 0 and accuracy_level == INT8_ACCURACY
        return _Layer(weights, bias, scales, zeros, bits or expert_weight_bits, rounds_inputs)

    linear = None
    if linear_weights is not None:
        linear = layer(linear_weights, linear_bias, linear_scales, linear_zeros, fc3_expert_weight_bits)
    # Unlike MoE, ONNX Runtime's QMoE always takes the softmax over just the chosen experts.
    routing = (softmax(logits), 1) if shares is None else (shares, normalize_routing_weights)
    limits = swiglu_limit, swiglu_limit_after_activation
    return _mix(
        x,
        _route(logits, k, *routing),
        _Activation(activation_type, swiglu_fusion, activation_alpha, activation_beta, *limits),
        layer(up_weights, up_bias, up_scales, up_zeros, fc1_expert_weight_bits),
        layer(down_weights, down_bias, down_scales, down_zeros, fc2_expert_weight_bits),
        linear,
    )
