"""Matrix products in float32."""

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
from pyort.plan.packing.bfloat16 import RoundablePanels
from pyort.plan.packing.layouts import Layout, Packed, WholePanels
from pyort.plan.select.registry import lowering, require_float32

_PAIRED_BLOCK_FLOATS, _LEAST_BLOCK_ROWS = 32 << 10, 96  # a block stays in the second-level cache


def as_matrix(weight: Array, is_transposed: bool = False) -> Array:
    return (weight.T if is_transposed else weight)[None]


def matrix_layout(b: Fact, is_transposed: bool = False) -> dict[int, Layout]:
    return {1: Layout(RoundablePanels, as_matrix, (is_transposed,))} if b.dtype == FLOAT32 and b.ndim == 2 else {}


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
    """What `gemm` takes beside this weight: `x` itself, or its words. The depth is the last axis of `order`."""
    if not isinstance(weight, RoundablePanels):
        return x
    shape = tuple(dim // 2 if axis == order[-1] else dim for axis, dim in enumerate(x.shape))
    words = plan.allocate(FLOAT32, shape, order)
    plan.call("narrow", x=plan.dense(x, order), out=words, count=x.size)
    return words


def row_arguments(sizes: Sequence[Dim], strides: Sequence[Dim]) -> dict[str, Any]:
    return {"row_sizes": [*sizes, *[1] * (lib.ROW_AXES - len(sizes))], "row_strides": strides}


def call_gemm(plan: Builder, nodes: Sequence[Node], weight: Term, **arguments: Any) -> None:
    """By the kernel that the weight was packed for. Few rows can't repay the preparation of paired products."""
    rows, arguments["batch_invariant"] = arguments["rows"], plan.target.batch_invariant
    is_few = isinstance(rows, int) and rows < lib.PAIRED_LEAST_ROWS
    if is_few or not isinstance(weight, WholePanels) or not weight.layout.is_surveyed:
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
    """numpy's matmul. A packed `b` counts as the matrix that was packed."""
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


@lowering("MatMul", approximate=True, packs=lambda a, b: matrix_layout(b))
def matmul(plan: Builder, a: Term, b: Term) -> Term:
    return multiplied(plan, a, b)


@lowering("Gemm", approximate=True, packs=lambda a, b, c=None, *, transB, **_: matrix_layout(b, bool(transB)))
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
