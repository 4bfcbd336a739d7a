"""Matrix products in float32, and the calls of `gemm` that the convolutions share with them."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from pyort.graph.dims import Dim
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, Array
from pyort.ops.standard.products import product_shape
from pyort.plan.ir.terms import Order, Tensor, Term, is_one, merged_axes
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.lower.operators.arithmetic import add, affine
from pyort.plan.packing.bfloat16 import RoundedPanels
from pyort.plan.packing.layouts import Layout, Packed, Panels
from pyort.plan.select.products import product_layout
from pyort.plan.select.registry import Choice, lowering, require_float32
from pyort.plan.target import Target

_PAIRED_BLOCK_FLOATS, _LEAST_BLOCK_ROWS = 32 << 10, 96  # A block stays in the second-level cache.


def as_matrix(weight: Array, is_transposed: bool = False) -> Array:
    """Arranges a weight as a batch of one matrix."""
    return (weight.T if is_transposed else weight)[None]


def select_product(
    target: Target, a: Fact, b: Fact, c: Fact | None = None, *, transB: int = 0, **_: Any
) -> Choice | None:
    """Packs the second factor, if it is a float32 matrix."""
    if b.dtype != FLOAT32 or b.ndim != 2:
        return None
    return Choice({"b": product_layout(target, b.content, Layout(Panels, as_matrix, (bool(transB),)), may_round=True)})


def packed_now(plan: Builder, matrices: Tensor) -> Tensor:
    """Packs [*batch, depth, columns] in each run."""
    *batch, depth, columns = matrices.shape
    if matrices.step_along(range(len(batch))) is None:
        matrices = plan.dense(matrices)
    panels = plan.allocate(FLOAT32, (prod(batch), depth, plan.kernels.whole_vectors(columns)))
    plan.call(
        "pack",
        x=matrices,
        out=panels,
        batches=prod(batch),
        depth=depth,
        columns=columns,
        batch_stride=matrices.step_along(range(len(batch))),
        depth_stride=matrices.strides[-2],
        column_stride=matrices.strides[-1],
    )
    return panels


def as_factor(plan: Builder, x: Tensor, weight: Term, order: Order) -> Tensor:
    """Gives what `gemm` takes beside this weight: `x` itself, or `x` rounded to pairs of bfloat16.

    The depth is the last axis of `order`.
    """
    if not isinstance(weight, RoundedPanels):
        return x
    shape = tuple(dim // 2 if axis == order[-1] else dim for axis, dim in enumerate(x.shape))
    words = plan.allocate(FLOAT32, shape, order)
    plan.call("narrow", x=plan.dense(x, order), out=words, count=x.size)
    return words


def row_arguments(sizes: Sequence[Dim], strides: Sequence[Dim]) -> dict[str, Any]:
    """Gives the arguments by which a product walks its rows, from their axes, innermost first."""
    return {"row_sizes": [*sizes, *[1] * (lib.ROW_AXES - len(sizes))], "row_strides": strides}


def call_gemm(plan: Builder, nodes: Sequence[Node], weight: Term, **arguments: Any) -> None:
    """Calls the kernel that was selected with the weight's layout. Few rows can't repay preparing a paired product."""
    rows, arguments["batch_invariant"] = arguments["rows"], plan.target.batch_invariant
    is_few = isinstance(rows, int) and rows < lib.PAIRED_LEAST_ROWS
    if is_few or not isinstance(weight, Panels) or not weight.layout.is_surveyed:
        plan.call("gemm", nodes, **arguments)
        return
    row_size = weight.depth + -weight.depth % 16
    block_rows = min(max(_PAIRED_BLOCK_FLOATS // row_size, _LEAST_BLOCK_ROWS), lib.PAIRED_MOST_ROWS) // 4 * 4
    scratch_size = lib.PAIRED_HEADER + (block_rows + 4) * row_size
    plan.call(
        "paired_gemm",
        nodes,
        product=arguments,
        survey=weight.tensor().sliced(0, weight.survey_offset, 1),
        scratch=plan.allocate(FLOAT32, (plan.threads, scratch_size)),
        block_rows=block_rows,
        scratch_size=scratch_size,
        threads=plan.threads,
    )


def multiplied(plan: Builder, a: Term, b: Term) -> Producer:
    """Gives numpy's matmul of the two. A packed `b` counts as the matrix that was packed."""
    require_float32(a, b)
    shape = product_shape(a, Fact(None, (b.depth, b.columns)) if isinstance(b, Packed) else b)
    column_axes = int(b.ndim > 1)
    rows = as_factor(plan, plan.with_dense_axis(a, -1), b, tuple(range(a.ndim)))
    batches: Dim = 1
    if isinstance(b, Packed):
        panels = b.panel_arguments()
    elif all(is_one(dim) for dim in b.shape[:-2]):
        panels = {"panels": packed_now(plan, plan.reshape(b, b.shape[-2:] if column_axes else (b.shape[0], 1)))}
    else:
        batch = shape[: -2 if a.ndim > 1 else -1]
        batches = prod(batch)
        panels = {"panels": packed_now(plan, plan.tensor(b).broadcast_to((*batch, *b.shape[-2:])))}
        rows = rows.broadcast_to((*batch, *a.shape[-2:]))
    if len(merged_axes(rows.shape, range(rows.ndim - 1), rows.strides)[0]) > lib.ROW_AXES:
        rows = plan.dense(rows)
    count = prod(rows.shape[:-1]) if is_one(batches) else prod(a.shape[-2:-1])

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        call_gemm(
            plan,
            nodes,
            b,
            a=rows,
            **panels,
            rows=count,
            columns=shape[-1] if column_axes else 1,
            depth=rows.shape[-1],
            tap_counts=(1, 1),
            batches=batches,
            batch_rows=count,
            **row_arguments(*merged_axes(rows.shape, range(rows.ndim - 1), rows.strides)),
            **result,
        )

    return Producer(plan, shape, tuple(range(len(shape))), emit, column_axes=column_axes)


def transposed(plan: Builder, x: Term) -> Term:
    """Swaps the last two axes. A packed weight has had that done."""
    if isinstance(x, Packed) or x.ndim < 2:
        return x
    return plan.tensor(x).permuted([*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


@lowering("MatMul", approximate=True, select=select_product)
def matmul(plan: Builder, a: Term, b: Term) -> Term:
    return multiplied(plan, a, b)


@lowering("Gemm", approximate=True, select=select_product)
def gemm(
    plan: Builder,
    a: Term,
    b: Term,
    c: Term | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
    **_: Any,
) -> Term:
    product = multiplied(plan, transposed(plan, a) if transA else a, transposed(plan, b) if transB else b)
    return add(plan, affine(plan, product, alpha), affine(plan, c, beta) if c and beta != 0 else None)
