"""The layers of models whose residual stream has branches, and the router that picks experts by group."""

from __future__ import annotations

import math
from typing import Any

from pyort.graph.dims import Dim, minimum
from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.branches import (
    LEAST_PROBABILITY,
    by_branch,
    gates_shape,
    mixed_shape,
    require_groups,
    scale_shape,
)
from pyort.ops.microsoft.engrams import LEAST_AGREEMENT
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import add, affine, clamp, multiply, number, where
from pyort.plan.lower.operators.patterns import marked
from pyort.plan.lower.operators.products import multiplied, select_product, transposed
from pyort.plan.lower.operators.ranking import best_along, ranking_of
from pyort.plan.lower.operators.reductions import reduced
from pyort.plan.lower.operators.statistics import standardized
from pyort.plan.select.registry import Choice, lowering, require_float32
from pyort.plan.target import Target


def _normalized(plan: Builder, x: Term, scale: Term | None, epsilon: float) -> Term:
    """Divides each branch by its root mean square."""
    y = standardized(plan, x, [x.ndim - 1], epsilon, centers=False)
    return multiply(plan, y, scale) if scale else y


@lowering("BranchwiseRMSNorm", domain=MICROSOFT, approximate=True)
def branchwise_rms_norm(
    plan: Builder, streams: Term, scale: Term | None = None, *, num_branches: int, epsilon: float
) -> Term:
    require_float32(streams, scale)
    shape = by_branch(streams, num_branches)
    factors = scale and plan.reshape(scale, scale_shape(scale, shape))
    return plan.reshape(_normalized(plan, plan.reshape(streams, shape), factors, epsilon), plan.shape)


@lowering("HyperConnectionPreMix", domain=MICROSOFT, approximate=True)
def mix_before(plan: Builder, streams: Term, gates: Term, *, num_branches: int, reduction_scale: float) -> Term:
    require_float32(streams, gates)
    shape = by_branch(streams, num_branches)
    gated = multiply(plan, plan.reshape(streams, shape), plan.reshape(gates, gates_shape(gates, shape, "pre_mix")))
    return affine(plan, plan.reshape(reduced(plan, gated, [len(shape) - 2], lib.OP_ADD), plan.shape), reduction_scale)


@lowering("HyperConnectionPostMix", domain=MICROSOFT, approximate=True)
def mix_after(
    plan: Builder, streams: Term, block: Term, gates: Term, mixer: Term | None = None, *, num_branches: int
) -> Term:
    require_float32(streams, block, gates, mixer)
    shape = mixed_shape(streams, block, mixer, num_branches)
    branches = plan.reshape(streams, shape)
    factors = plan.reshape(gates, gates_shape(gates, shape, "post_mix"))
    spread = multiply(plan, factors, plan.reshape(block, (*shape[:-2], 1, shape[-1])))
    mixed = multiplied(plan, transposed(plan, mixer), branches) if mixer else branches
    return plan.reshape(add(plan, mixed, spread), plan.shape)


@lowering("EngramGate", domain=MICROSOFT, approximate=True)
def engram_gate(
    plan: Builder,
    key: Term,
    query: Term,
    value: Term,
    key_scale: Term,
    query_scale: Term,
    result_scale: Term | None = None,
    *,
    epsilon: float,
) -> list[Term | None]:
    require_float32(key, query, value, key_scale, query_scale, result_scale)
    key, query = plan.tensor(key), plan.tensor(query)
    terms = multiply(plan, _normalized(plan, key, key_scale, epsilon), _normalized(plan, query, query_scale, epsilon))
    agreement = affine(plan, reduced(plan, terms, [3], lib.OP_ADD), plan.pinned(key.shape[3]) ** -0.5)
    root = apply(plan, lib.OP_SQRT, clamp(plan, apply(plan, lib.OP_ABS, agreement), LEAST_AGREEMENT))
    gate = apply(plan, lib.OP_SIGMOID, multiply(plan, apply(plan, lib.OP_SIGN, agreement), root))
    y = plan.tensor(multiply(plan, gate, plan.reshape(value, (*value.shape[:2], 1, value.shape[2]))))
    return [y, result_scale and _normalized(plan, y, result_scale, epsilon)]


def _select_projection(
    target: Target, logits: Fact, bias: Fact, projection: Fact | None = None, **_: Any
) -> Choice | None:
    choice = select_product(target, logits, projection, transB=1) if projection else None
    return choice and Choice({"projection": choice.layouts["b"]})


def _is_best(plan: Builder, scores: Term, count: Dim) -> Tensor:
    """Marks the largest scores of each row. Of equal ones, the earlier wins."""
    _, places = best_along(plan, scores, 1, minimum(count, scores.shape[1]), ranking_of(scores, descends=True))
    return marked(plan, number(plan, 0, BOOL), places, number(plan, 1, BOOL), 1, scores.shape)


@lowering("MoEGroupRouter", domain=MICROSOFT, approximate=True, select=_select_projection)
def route_by_groups(
    plan: Builder,
    logits: Term,
    bias: Term,
    projection: Term | None = None,
    *,
    top_k: int,
    n_group: int,
    topk_group: int,
    group_topk: int,
    router_sentinel: float,
) -> list[Term]:
    """Gives the logarithms of the chosen experts' weights, and then every expert's score and weight."""
    require_float32(logits, bias, projection)
    tokens, experts = plan.shape
    require_groups(experts, top_k, n_group, topk_group, group_topk)
    if projection:
        logits = multiplied(plan, logits, transposed(plan, projection))
    weights = plan.tensor(apply(plan, lib.OP_SIGMOID, plan.reshape(logits, plan.shape)))
    scores = plan.tensor(add(plan, weights, bias))
    size = experts // n_group
    grouped, is_eligible = plan.reshape(scores, (tokens, n_group, size)), number(plan, 1, BOOL)
    if topk_group < n_group:
        ranking = ranking_of(scores, descends=True, nan_is_first=True)
        leaders, _ = best_along(plan, grouped, 2, minimum(group_topk, size), ranking)
        group_scores = plan.reshape(reduced(plan, leaders, [2], lib.OP_ADD), (tokens, n_group))
        is_eligible = plan.reshape(_is_best(plan, group_scores, topk_group), (tokens, n_group, 1))
    candidates = plan.reshape(where(plan, is_eligible, grouped, number(plan, -math.inf)), plan.shape)
    routed: Term = apply(plan, lib.OP_LOG, clamp(plan, plan.reshape(weights, grouped.shape), LEAST_PROBABILITY))
    for condition in (is_eligible, plan.reshape(_is_best(plan, candidates, top_k), grouped.shape)):
        routed = where(plan, condition, routed, number(plan, router_sentinel))
    return [plan.reshape(routed, plan.shape), scores, weights]
