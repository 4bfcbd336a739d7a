"""Matrix products of floats, and the calls of `gemm` that the convolutions share with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, cast

from pyort.graph.dims import Dim, Shape
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, FLOAT64, Array
from pyort.ops.standard.products import product_shape
from pyort.plan.ir.terms import Order, Tensor, Term, is_one, merged_axes
from pyort.plan.lower.alternatives import first_that_suits
from pyort.plan.lower.builder import Builder, Deferred
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.fused import Producer
from pyort.plan.lower.operators.algebra import integer_matmul
from pyort.plan.lower.operators.arithmetic import FLOATS, NUMBER_CASES, add, multiply, number
from pyort.plan.packing.bfloat16 import RoundedPanels
from pyort.plan.packing.layouts import Float64Panels, Layout, Packed, Panels
from pyort.plan.select.products import product_layout
from pyort.plan.select.registry import Choice, Declined, lowering, require_type
from pyort.plan.target import Target

_PAIRED_BLOCK_FLOATS, _LEAST_BLOCK_ROWS = 32 << 10, 96  # A block stays in the second-level cache.


def as_matrices(weight: Array, is_transposed: bool = False) -> Array:
    """Arranges a weight with one axis of batches."""
    matrices = weight.reshape(-1, *weight.shape[-2:])
    return matrices.swapaxes(1, 2) if is_transposed else matrices


def has_regular_batch(b: Fact) -> bool:
    """Tells whether a weight holds matrices, and has no axis that could be broadcast between two that can't."""
    moving = [axis for axis, dim in enumerate(b.shape[:-2]) if dim != 1]
    return b.ndim >= 2 and (not moving or moving[-1] - moving[0] < len(moving))


def select_product(
    target: Target, a: Fact, b: Fact, c: Fact | None = None, *, transB: int = 0, **_: Any
) -> Choice | None:
    """Packs the second factor, if it holds matrices of float32 or float64."""
    if b.dtype not in FLOATS or not has_regular_batch(b):
        return None
    plain = Layout(Float64Panels if b.dtype == FLOAT64 else Panels, as_matrices, (bool(transB),))
    return Choice({"b": plain if b.dtype == FLOAT64 else product_layout(target, b, plain, may_round=True)})


def _has_one_matrix(b: Term) -> bool:
    return all(is_one(dim) for dim in b.shape[:-2])


def matrices_of(plan: Builder, b: Term, batch: Shape) -> Tensor:
    """Gives a second factor as [batches, depth, columns]: one matrix, or else one for each index of the `batch`."""
    if _has_one_matrix(b):
        return plan.reshape(b, (1, *b.shape[-2:]) if b.ndim > 1 else (1, b.shape[0], 1))
    return plan.reshape(plan.tensor(b).broadcast_to((*batch, *b.shape[-2:])), (prod(batch), *b.shape[-2:]))


def _strides_of(matrices: Tensor) -> dict[str, Dim]:
    return dict(zip(("batch_stride", "depth_stride", "column_stride"), matrices.strides))


def packed_now(plan: Builder, matrices: Tensor) -> dict[str, Any]:
    """Packs [batches, depth, columns] in each run, and gives the arguments by which `gemm` finds the panels."""
    batches, depth, columns = matrices.shape
    micro_kernel, element = plan.kernels.micro_kernels[matrices.dtype.name], ELEMENTS[matrices.dtype]
    panels = plan.allocate(matrices.dtype, (batches, depth, micro_kernel.padded(columns)))
    sizes = {"batches": batches, "depth": depth, "columns": columns}
    plan.call("pack", x=matrices, out=panels, x_element=element, element=element, **sizes, **_strides_of(matrices))
    return {"panels": panels, "micro_kernel": micro_kernel.number}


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
    if isinstance(weight, Panels) and weight.is_known_finite and not plan.target.batch_invariant:
        arguments["may_skip_zeros"] = True
    is_few = isinstance(rows, int) and rows < lib.PAIRED_LEAST_ROWS
    if is_few or not isinstance(weight, Panels) or not weight.layout.is_surveyed:
        plan.call("gemm", nodes, **arguments)
        return
    row_size = weight.depth + -weight.depth % 16
    block_rows = min(max(_PAIRED_BLOCK_FLOATS // row_size, _LEAST_BLOCK_ROWS), lib.PAIRED_MOST_ROWS) // 4 * 4
    survey = weight.tensor().sliced(0, weight.survey_offset, 1)
    plan.call(
        "gemm", nodes, **with_shortcut(plan, arguments, "paired", survey, block_rows, (block_rows + 4) * row_size)
    )


def with_shortcut(
    plan: Builder,
    arguments: dict[str, Any],
    name: str,
    survey: Tensor,
    block_rows: int,
    copied_floats: int,
    least_scratches: int = 1,
) -> dict[str, Any]:
    """Gives a product's arguments with the micro-kernel of this format in front of their own."""
    scratch_size = lib.SHORTCUT_HEADER + copied_floats
    shortcut = {
        "survey": survey,
        "scratch": plan.allocate(FLOAT32, (max(plan.threads, least_scratches), scratch_size)),
        "direct": arguments["micro_kernel"],
        "block_rows": block_rows,
        "scratch_size": scratch_size,
        "threads": plan.threads,
    }
    return arguments | {"micro_kernel": plan.kernels.micro_kernels[name].number, "shortcut": shortcut}


def matrix_arguments(plan: Builder, rows: Tensor, b: Term, shape: Shape, slack: int = 0) -> dict[str, Any]:
    """Gives the sizes and strides of a product with this result. A copy of `rows` would get `slack` bytes after it."""
    count, arguments = prod(rows.shape[:-1]), {"batches": 1}
    if not _has_one_matrix(b):
        batch, count = shape[: -2 if rows.ndim > 1 else -1], prod(rows.shape[-2:-1])
        rows, arguments = rows.broadcast_to((*batch, *rows.shape[-2:])), {"batches": prod(batch)}
        if isinstance(b, Packed):
            # Only leading and trailing axes of its batch can be broadcast.
            trailing = next(place for place, dim in enumerate(reversed(b.shape[:-2])) if dim != 1)
            arguments |= {"matrices": b.batches, "matrix_repeats": prod(batch[len(batch) - trailing :])}
    if len(merged_axes(rows.shape, range(rows.ndim - 1), rows.strides)[0]) > lib.ROW_AXES:
        rows = plan.write(rows, plan.allocate(rows.dtype, rows.shape, slack=slack))
    return arguments | {
        "a": rows,
        "rows": count,
        "batch_rows": count,
        "columns": shape[-1] if b.ndim > 1 else 1,
        "depth": rows.shape[-1],
        "tap_counts": (1, 1),
        **row_arguments(*merged_axes(rows.shape, range(rows.ndim - 1), rows.strides)),
    }


def multiplied(plan: Builder, a: Term, b: Term) -> Term:
    """Gives numpy's matmul of the two. A packed `b` counts as the matrices that were packed."""
    if a.dtype.kind in "iu":
        return integer_matmul(plan, a, b)
    require_type(FLOATS, a, b)
    if isinstance(a, Deferred) and (product := a.times(plan, b)):
        return product
    shape, column_axes = product_shape(a, b.as_factor() if isinstance(b, Packed) else b), int(b.ndim > 1)
    rows = as_factor(plan, plan.with_dense_axis(a, -1), b, tuple(range(a.ndim)))
    batch = shape[: -2 if a.ndim > 1 else -1]
    matrices = None if isinstance(b, Packed) else matrices_of(plan, b, batch)
    arguments = matrix_arguments(plan, rows, b, shape)

    def producer(emit: Callable[..., None]) -> Producer:
        return Producer(plan, shape, tuple(range(len(shape))), emit, column_axes=column_axes)

    def by_panels() -> Producer:
        panels = packed_now(plan, matrices) if matrices else cast(Packed, b).panel_arguments()
        return producer(lambda nodes, **result: call_gemm(plan, nodes, b, **arguments, **panels, **result))

    if a.dtype == FLOAT64:
        out, epilogue = plan.allocate(FLOAT64, shape), {"element": lib.ELEMENT_FLOAT64}
        by_panels().emit([plan.node], out=out, result_stride=arguments["columns"], epilogue=epilogue)
        return out
    if not matrices or plan.target.batch_invariant or not any(map(is_one, matrices.strides[1:])):
        return by_panels()
    arguments_as_given, strides = arguments | {"panels": matrices}, _strides_of(matrices)
    unpacked = producer(
        lambda nodes, **result: plan.call("unpacked_gemm", nodes, product=arguments_as_given | result, **strides)
    )
    return first_that_suits(plan, [(lib.MOST_UNPACKED_ROWS - arguments["rows"], unpacked)], by_panels)


def transposed(plan: Builder, x: Term) -> Term:
    """Swaps the last two axes. A packed weight has had that done."""
    if isinstance(x, Packed) or x.ndim < 2:
        return x
    return plan.tensor(x).permuted([*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


@lowering("MatMul", cases=NUMBER_CASES, approximate=True, select=select_product)
def matmul(plan: Builder, a: Term, b: Term) -> Term:
    return multiplied(plan, a, b)


@lowering("Gemm", cases=NUMBER_CASES, approximate=True, select=select_product)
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
    return add(plan, scaled_by(plan, product, alpha), scaled_by(plan, c, beta) if c and beta != 0 else None)


def scaled_by(plan: Builder, x: Term, factor: float) -> Term:
    """Multiplies by a number, which for integers must be one of them."""
    if x.dtype.kind != "f" and not (float(factor).is_integer() and -(2**31) * (x.dtype.kind == "i") <= factor < 2**31):
        raise Declined("it scales integers by a number of another type")
    return x if factor == 1 else multiply(plan, x, number(plan, factor, x.dtype))
