"""Operators whose results are views of their inputs. They change strides, and copy only where no strides will do."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np

from pyort.memory.element_types import FLOAT32, Array
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.rules import resolve_axis
from pyort.ops.standard.reshaping import permutation
from pyort.ops.standard.slicing import slice_ranges, split_sizes
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.select.registry import ANY_NUMBER, lowering


@lowering("SampleOp", domain=MICROSOFT, cases=ANY_NUMBER, takes_empty=True)
@lowering("Identity", cases=ANY_NUMBER, takes_empty=True)
def identity(plan: Builder, x: Term) -> Term:
    return x


@lowering("ExpandDims", domain=MICROSOFT, cases=ANY_NUMBER)
@lowering("Reshape", "Flatten", "Squeeze", "Unsqueeze", cases=ANY_NUMBER)
def reshape(plan: Builder, x: Term, *_: Term | None, **__: Any) -> Tensor:
    return plan.reshape(x, plan.shape)


@lowering("BitCast", cases=ANY_NUMBER)
def bit_cast(plan: Builder, x: Term, *, to: int) -> Tensor:
    """It copies, since a value keeps the type of the memory that it shares."""
    source = plan.tensor(x)
    out = plan.allocate(plan.results[0].dtype, x.shape, source.order)
    plan.copy(source, out)
    return out


@lowering("Transpose", cases=ANY_NUMBER)
def transpose(plan: Builder, x: Term, *, perm: tuple[int, ...] | None) -> Tensor:
    return plan.tensor(x).permuted(permutation(x.ndim, perm))


@lowering("Expand", cases=ANY_NUMBER)
def expand(plan: Builder, x: Term, shape: Term) -> Tensor:
    return plan.tensor(x).broadcast_to(plan.shape)


@lowering("ConstantOfShape", cases=ANY_NUMBER, takes_empty=True)
def constant_of_shape(plan: Builder, shape: Term, *, value: Array | None) -> Tensor:
    return plan.constant(np.zeros((), FLOAT32) if value is None else value.reshape(())).broadcast_to(plan.shape)


@lowering("Slice", "DynamicSlice", cases=ANY_NUMBER, takes_empty=True)
def slice_of(plan: Builder, x: Term, *bounds: Any, **attributes: Any) -> Tensor:
    view = plan.tensor(x)
    for axis, (first, step, count) in enumerate(slice_ranges(x, *bounds, **attributes)):
        view = view.sliced(axis, first, count, step)
    return view


@lowering("Crop", cases="float, double")
def crop(plan: Builder, x: Term, *, border: tuple[int, ...], **_: Any) -> Tensor:
    left, top = border[:2]
    return plan.tensor(x).sliced(2, top, plan.shape[2]).sliced(3, left, plan.shape[3])


@lowering("UnfoldTensor", domain=MICROSOFT, cases=ANY_NUMBER)
def unfold(plan: Builder, x: Term, *, dim: int, step: int, **_: Any) -> Tensor:
    """The slices overlap in memory."""
    whole, axis = plan.tensor(x), resolve_axis(dim, x.ndim)
    starts = whole.sliced(axis, 0, plan.shape[axis], step if step < x.shape[axis] else 1)
    return starts.view(plan.shape, (*starts.strides, whole.strides[axis]))


@lowering("Split", cases=ANY_NUMBER)
def split(plan: Builder, x: Term, sizes: Term | None = None, *, split: Any = None, **attributes: Any) -> list[Tensor]:
    whole, axis = plan.tensor(x), resolve_axis(attributes["axis"], x.ndim)
    counts = split_sizes(x, sizes or split, **attributes)
    return [whole.sliced(axis, first, count) for first, count in zip(accumulate(counts, initial=0), counts)]


@lowering("DepthToSpace", cases=ANY_NUMBER)
def depth_to_space(plan: Builder, x: Term, *, blocksize: int, mode: str) -> Tensor:
    batch, depth = plan.shape[:2]
    split, axes = (blocksize, blocksize, depth), (0, 3, 4, 1, 5, 2)
    if mode != "DCR":
        split, axes = (depth, blocksize, blocksize), (0, 1, 4, 2, 5, 3)
    return plan.reshape(plan.reshape(x, (batch, *split, *x.shape[2:])).permuted(axes), plan.shape)


@lowering("SpaceToDepth", cases=ANY_NUMBER)
def space_to_depth(plan: Builder, x: Term, *, blocksize: int, mode: str) -> Tensor:
    blocks = plan.reshape(x, (*x.shape[:2], plan.shape[2], blocksize, plan.shape[3], blocksize))
    return plan.reshape(blocks.permuted((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)), plan.shape)
