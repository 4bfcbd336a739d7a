"""Resize and Upsample."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from pyort.graph.dims import Dim, example_of
from pyort.graph.facts import Fact
from pyort.memory.element_types import FLOAT32, INT64
from pyort.ops.rules import integers
from pyort.ops.standard.resize import Resampling, Taps, early_resampling
from pyort.plan.ir.terms import Tensor, Term, is_one
from pyort.plan.lower.builder import Builder, Deferred, all_axes
from pyort.plan.lower.operators.arithmetic import add, multiply
from pyort.plan.lower.operators.copies import taken
from pyort.plan.select.registry import Declined, lowering, require_float32

_TAP_COUNTS = {"nearest": 1, "linear": 2, "cubic": 4}
# The transforms and roundings under which enlarging by a whole number just repeats each element.
_REPEATING = {("asymmetric", "floor"), ("asymmetric", "")} | {
    (transform, f"round_prefer_{side}")
    for transform in ("half_pixel", "pytorch_half_pixel")
    for side in ("floor", "ceil")
}


class Repeated(Deferred):
    def __init__(self, plan: Builder, x: Term, factors: list[int]) -> None:
        super().__init__(x.dtype, plan.shape, x.order, plan.node)
        self._x, self._factors = plan.tensor(x), factors
        self._split = [dim for pair in zip(x.shape, factors) for dim in pair]
        all_axes([dim for dim in self._split if not is_one(dim)])

    def write(self, plan: Builder, out: Tensor) -> None:
        source = self._x.view(self._split, [step for own in self._x.strides for step in (own, 0)])
        strides = [step for own, factor in zip(out.strides, self._factors) for step in (own * factor, own)]
        plan.copy(source, out.view(self._split, strides), [self.node])


def _resampled(plan: Builder, x: Term, describe: Callable[..., Resampling], sizes: list[Dim], is_exact: bool) -> Term:
    """`describe` takes the input and the requested sizes, as facts or as numbers."""
    resampling = describe(x, sizes)
    if resampling.antialias or resampling.transform == "tf_crop_and_resize":
        raise Declined("its kernel neither crops nor filters")
    factors = [example_of(new) // example_of(old) for old, new in zip(x.shape, plan.shape)]
    repeats = resampling.mode == "nearest" and (resampling.transform, resampling.nearest_mode) in _REPEATING
    if repeats and is_exact and all(old * factor == new for old, factor, new in zip(x.shape, factors, plan.shape)):
        return Repeated(plan, x, factors)
    if resampling.mode != "nearest":
        require_float32(x)
    dtype, rank, dims = x.dtype, x.ndim, (*x.shape, *sizes)

    @lru_cache(1)
    def taps(axis: int, *numbers: int) -> Taps:
        return describe(Fact(dtype, numbers[:rank]), numbers[rank:]).taps(axis)

    def column(axis: int, part: int, tap: int) -> Tensor:
        shape = (plan.shape[axis], *[1] * (rank - 1 - axis) * part)
        return plan.table((INT64, FLOAT32)[part], shape, lambda *numbers: taps(axis, *numbers)[part][:, tap], *dims)

    for axis in reversed(x.order):
        if resampling.changes(axis):
            parts: list[Term] = [
                taken(plan, x, column(axis, 0, tap), axis) for tap in range(_TAP_COUNTS[resampling.mode])
            ]
            x = parts[0] if len(parts) == 1 else multiply(plan, parts[0], column(axis, 1, 0))
            for tap in range(1, len(parts)):
                x = add(plan, x, multiply(plan, parts[tap], column(axis, 1, tap)))
    return x


@lowering("Resize", "Upsample", cases="float, or nearest; without antialias or cropping", takes_empty=True)
def resize(plan: Builder, x: Term, *operands: Term | None, **attributes: Any) -> Term:
    if not all(dim > 0 for dim in (*x.shape, *plan.shape)) or "height_scale" in attributes:
        raise Declined("a tensor is empty, or it has opset 1's form")
    if plan.node.op_type == "Upsample" or plan.node.version < 11:
        factors = attributes.get("scales") or operands[0].tolist()  # type: ignore[union-attr]
        is_exact = all(float(factor).is_integer() for factor in factors)
        return _resampled(plan, x, lambda x, _: early_resampling(x, factors, mode=attributes["mode"]), [], is_exact)
    _, scales, sizes = (*operands, None, None, None)[:3]
    factors = scales.content.reshape(-1).tolist() if scales and scales.size != 0 else None

    def describe(image: Fact, targets: Any) -> Resampling:
        requested = Fact(INT64, (len(targets),), np.fromiter(targets, object)) if targets else None
        return Resampling(image, None, factors, requested, **attributes)

    is_exact = (
        all(float(factor).is_integer() for factor in factors or ())
        and attributes["keep_aspect_ratio_policy"] == "stretch"
    )
    return _resampled(plan, x, describe, integers(sizes) if sizes and sizes.size != 0 else [], is_exact)
