"""Hyper-connections, which carry branches of the residual stream, and the router that picks experts by group."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, surely
from pyort.graph.facts import Fact
from pyort.memory.element_types import FLOAT32
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating
from pyort.ops.registry import op
from pyort.ops.rules import Operand
from pyort.ops.standard.activations import sigmoid
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.normalization import EPSILON, rms_normalization

LEAST_PROBABILITY = 1e-20


def by_branch(streams: Operand, num_branches: int) -> Shape:
    """Gives the shape [..., branches, width]. With `num_branches`, the streams have those two axes as one."""
    if num_branches < 0 or streams.ndim < (1 if num_branches else 2):
        raise InvalidArgument(f"expected streams with branches and a width, got the shape {list(streams.shape)}")
    if not num_branches:
        return streams.shape
    if surely(lambda: streams.shape[-1] % num_branches != 0):
        raise InvalidArgument(f"the streams' width, {streams.shape[-1]}, doesn't divide into {num_branches} branches")
    return *streams.shape[:-1], num_branches, streams.shape[-1] // num_branches


def gates_shape(gates: Operand, shape: Shape, what: str) -> Shape:
    """Gives the shape in which gates, which are given for each branch or each element, broadcast over the streams."""
    *leading, branches, width = shape
    if gates.shape in ((*leading, branches), (*leading, branches, 1)):
        return *leading, branches, 1
    if gates.shape not in (shape, (*leading, branches * width)):
        raise InvalidArgument(f"expected {what} for each branch or element of {list(shape)}, got {list(gates.shape)}")
    return shape


def scale_shape(scale: Operand, shape: Shape) -> Shape:
    """Gives the shape in which a norm's scale, which the branches may share, broadcasts over the streams."""
    branches, width = shape[-2:]
    if scale.shape not in ((width,), (branches * width,), (branches, width)):
        raise InvalidArgument(f"expected a scale for {branches} branches of {width}, got {list(scale.shape)}")
    return (width,) if scale.shape == (width,) else (branches, width)


def mixed_shape(streams: Operand, block: Operand, mixer: Operand | None, num_branches: int) -> Shape:
    """Checks what is mixed into the streams, and gives their shape by branch."""
    *leading, branches, width = shape = by_branch(streams, num_branches)
    require_shape(block, (*leading, width), "block_output")
    require_shape(mixer, (*leading, branches, branches), "stream_mix")
    return shape


def _same_streams(streams: Operand, *_: Operand | None, num_branches: int, **__: Any) -> Shape:
    by_branch(streams, num_branches)
    return streams.shape


@op("BranchwiseRMSNorm", domain=MICROSOFT, shape=_same_streams, widen=True)
def branchwise_rms_norm(
    streams: Floating, scale: Floating | None = None, *, num_branches: int = 0, epsilon: float = EPSILON
) -> Array:
    shape = by_branch(streams, num_branches)
    y = rms_normalization(streams.reshape(shape), np.ones(shape[-1], streams.dtype), epsilon=epsilon)
    if scale is not None:
        y *= scale.reshape(scale_shape(scale, shape))
    return y.reshape(streams.shape)


def _reduced_shape(streams: Operand, gates: Operand, *, num_branches: int, **_: Any) -> Shape:
    *leading, _branches, width = by_branch(streams, num_branches)
    return *leading, width


@op("HyperConnectionPreMix", domain=MICROSOFT, shape=_reduced_shape, widen=True)
def mix_before(streams: Floating, gates: Floating, *, num_branches: int = 0, reduction_scale: float = 1.0) -> Array:
    shape = by_branch(streams, num_branches)
    gated = streams.reshape(shape) * gates.reshape(gates_shape(gates, shape, "pre_mix"))
    return gated.sum(-2, streams.dtype) * reduction_scale


@op("HyperConnectionPostMix", domain=MICROSOFT, shape=_same_streams, widen=True)
def mix_after(
    streams: Floating, block: Floating, gates: Floating, mixer: Floating | None = None, *, num_branches: int = 0
) -> Array:
    shape = mixed_shape(streams, block, mixer, num_branches)
    mixed = streams.reshape(shape) if mixer is None else mixer.swapaxes(-1, -2) @ streams.reshape(shape)
    y = mixed + gates.reshape(gates_shape(gates, shape, "post_mix")) * block[..., None, :]
    return y.reshape(streams.shape).astype(streams.dtype, copy=False)


def _routed_shape(logits: Operand, bias: Operand, projection: Operand | None = None, **_: Any) -> Shape:
    if logits.ndim == 0:
        raise InvalidArgument("expected logits with an axis of experts, got a scalar")
    require_shape(projection, (None, logits.shape[-1]), "projection_weight")
    require_shape(bias, (logits.shape[-1] if projection is None else projection.shape[0],), "expert_bias")
    return prod(logits.shape[:-1]), bias.shape[0]


def _routed_types(logits: Fact, *_: Fact | None, **__: Any) -> Any:
    return [logits.dtype, FLOAT32, FLOAT32]


def require_groups(experts: Dim, top_k: int, n_group: int, topk_group: int, group_topk: int) -> None:
    if min(top_k, group_topk, topk_group) < 1 or topk_group > n_group or experts % n_group != 0 or experts == 0:
        raise InvalidArgument(f"can't choose {top_k} of {experts} experts from {topk_group} of {n_group} groups")


def _best(scores: Array, count: int) -> Array:
    """Marks the largest scores of each row. Of equal ones, the earlier wins."""
    is_best = np.zeros(scores.shape, bool)
    np.put_along_axis(is_best, np.argsort(-scores, 1, kind="stable")[:, :count], True, 1)
    return is_best


@op("MoEGroupRouter", domain=MICROSOFT, shape=_routed_shape, dtype=_routed_types, widen=True)
def route_by_groups(
    logits: Floating,
    bias: Floating,
    projection: Floating | None = None,
    *,
    top_k: int,
    n_group: int = 1,
    topk_group: int = 1,
    group_topk: int = 2,
    router_sentinel: float = -10000.0,
) -> tuple[Array, Array, Array]:
    """Gives the logarithms of the chosen experts' weights, and then every expert's score and weight."""
    tokens, experts = shape = _routed_shape(logits, bias, projection)
    require_groups(experts, top_k, n_group, topk_group, group_topk)
    weights = sigmoid((logits if projection is None else logits @ projection.T).reshape(shape).astype(FLOAT32))
    scores = weights + bias.astype(FLOAT32)
    group_scores = np.sort(scores.reshape(tokens, n_group, experts // n_group))[:, :, -group_topk:].sum(2)
    is_eligible = _best(group_scores, topk_group).repeat(experts // n_group, 1)
    is_chosen = _best(np.where(is_eligible, scores, -np.inf), top_k) & is_eligible
    routed = np.where(is_chosen, np.log(np.maximum(weights, LEAST_PROBABILITY)), router_sentinel)
    return routed.astype(logits.dtype), scores, weights
