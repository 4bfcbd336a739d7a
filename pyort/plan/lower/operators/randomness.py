"""Operators that draw random numbers. A node with a seed is left to numpy, whose series for that seed never changes."""

from __future__ import annotations

import numpy as np

from pyort.graph.dims import Shape
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT32, FLOAT64, INT64
from pyort.ops.standard.randomness import Normal, Source, Uniform
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply, number_in
from pyort.plan.lower.operators.arithmetic import affine, cast_to, clamp, converted, multiply, number, truth
from pyort.plan.lower.operators.statistics import softmax_along
from pyort.plan.select.registry import Declined, lowering, require_float32

_CASES = "float, without a seed"


def _drawn(plan: Builder, source: Source, shape: Shape, *, is_normal: bool = False) -> Tensor:
    if source.is_seeded:
        raise Declined("it has a seed")
    out = plan.allocate(FLOAT32, shape)
    plan.call("random", out=out, count=out.size, is_normal=is_normal)
    return out


@lowering("RandomNormal", "RandomNormalLike", cases=_CASES)
def normal(plan: Builder, *_: Term, source: Normal) -> Term:
    require_float32(plan.results[0])
    return affine(plan, _drawn(plan, source, plan.shape, is_normal=True), source.scale, source.mean or -0.0)


@lowering("RandomUniform", "RandomUniformLike", cases=_CASES)
def uniform(plan: Builder, *_: Term, source: Uniform) -> Term:
    """As in the definition, rounding never reaches the upper end."""
    require_float32(plan.results[0])
    low, high = source.low, source.high
    if not 0 < high - low < float(np.finfo(FLOAT32).max):
        raise Declined("its range is empty, reversed or too wide for float32")
    y = _drawn(plan, source, plan.shape)
    highest = float(np.nextafter(np.float32(high), np.float32(low)))
    return y if (low, high) == (0, 1) else clamp(plan, affine(plan, y, high - low, low), highest=highest)


@lowering("Bernoulli", cases=_CASES)
def bernoulli(plan: Builder, probabilities: Term, *, source: Source) -> Term:
    require_float32(probabilities)
    hits = truth(plan, lib.OP_LESS, _drawn(plan, source, plan.shape), probabilities)
    return cast_to(plan, hits, plan.results[0].dtype)


@lowering("Multinomial", cases=_CASES)
def multinomial(plan: Builder, logits: Term, *, source: Source) -> Term:
    draws, (rows, classes) = _drawn(plan, source, plan.shape), logits.shape
    require_float32(logits)
    out, scratch = plan.allocate(INT64, plan.shape), plan.allocate(FLOAT64, (plan.threads, classes))
    sizes = {"rows": rows, "classes": classes, "count": plan.shape[1]}
    shares = plan.dense(softmax_along(plan, logits, [1]))
    plan.call("choose_classes", shares=shares, draws=draws, out=out, scratch=scratch, **sizes)
    return converted(plan, out, plan.results[0].dtype)


@lowering("Dropout", cases="inference; training of float with a constant ratio and no seed")
def dropout(
    plan: Builder,
    x: Term,
    ratio: Term | None = None,
    training: Term | None = None,
    /,
    *,
    source: Source | None = None,
    is_test: int = 1,
    **_: float,
) -> list[Term]:
    """In inference it passes the input through, with a mask of ones if the node asks for one."""
    trains, share = number_in(training) if training else not is_test, number_in(ratio) if ratio else 0.5
    if trains == 0:
        masks = (mask for mask in plan.results[1:2] if mask.known_dtype)
        return [x, *(plan.constant(np.ones((), mask.dtype)).broadcast_to(x.shape) for mask in masks)]
    if trains is None or not source or share is None or not 0 <= share < 1:
        raise Declined("it may be training, with a ratio that is not a valid constant")
    require_float32(x)
    draws = _drawn(plan, source, x.shape)
    kept = apply(plan, lib.OP_LESS_OR_EQUAL, number(plan, share), draws, dtype=BOOL)
    return [affine(plan, multiply(plan, x, converted(plan, kept, FLOAT32)), 1 / (1 - share)), kept]
