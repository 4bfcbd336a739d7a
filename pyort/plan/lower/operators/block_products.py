"""Products with weights that are quantized in blocks."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod
from typing import Any

import numpy as np

from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import ffi, lib
from pyort.memory.element_types import FLOAT32, INT8, UINT8, Array
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.packed_weights import CODE_BOOKS, INT8_ACCURACY, unpack_fields
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.lower.operators.arithmetic import add
from pyort.plan.lower.operators.copies import padded
from pyort.plan.lower.operators.products import row_arguments
from pyort.plan.packing.blocks import CodePanels, ScalePanels, by_columns
from pyort.plan.packing.layouts import Layout
from pyort.plan.select.registry import Choice, lowering, require_float32
from pyort.plan.target import Target

BITS = (2, 4, 8)


def _zero_points(plan: Builder, scales: ScalePanels, zeros: Array, bits: int) -> Tensor:
    """Gives the zero points as floats, laid out like the scales. They are made once for all the plans of a session."""
    made = scales.derived
    if id(zeros) not in made:
        points = zeros.reshape(scales.batches * scales.columns, -1)
        points = unpack_fields(points, bits)[:, : scales.depth] if zeros.dtype == UINT8 else points
        packed = ScalePanels(scales, scales.layout, plan.kernels)
        packed.storage = plan.target.allocator.empty((packed.size_in_bytes,), UINT8)
        packed.fill(np.ascontiguousarray(points, FLOAT32), ffi.NULL)
        made[id(zeros)] = packed
    return made[id(zeros)].tensor()


def _rounded_rows(plan: Builder, a: Tensor, block_depth: int, bits: int) -> Tensor:
    """Rounds dense rows to 8 bits, once for all the products that read them."""
    key = a, block_depth, bits
    if key not in plan.shared:
        rows, depth = prod(a.shape[:-1]), a.shape[-1]
        out = plan.allocate(INT8, (rows, depth + depth // block_depth * ffi.sizeof("struct rounded_block")))
        plan.call("round_blocks", x=a, out=out, rows=rows, depth=depth, block_depth=block_depth, bits=bits)
        plan.shared[key] = out
    return plan.shared[key]


def block_arguments(
    plan: Builder, a: Term, codes: CodePanels, scales: ScalePanels, zeros: Term | None, bits: int, *, rounds: bool
) -> dict[str, Any]:
    """Gives the arguments of `gemm` other than those of its result. If it `rounds`, `a` is first rounded to 8 bits."""
    depth = codes.depth * 8 // bits
    if a.shape[-1] == depth:
        rows = plan.dense(a)
    else:  # The last block is not whole.
        rows = padded(plan, a, [(0, 0)] * (a.ndim - 1) + [(0, depth - a.shape[-1])], tuple(range(a.ndim)))
    rows = _rounded_rows(plan, rows, depth // scales.depth, bits) if rounds else rows
    return {
        "a": rows,
        "panels": codes.tensor(),
        "micro_kernel": plan.kernels.micro_kernels["rounded blocks" if rounds else "blocks"].number,
        "rows": prod(a.shape[:-1]),
        "columns": codes.columns,
        "depth": depth,
        "tap_counts": (1, 1),
        "batches": 1,
        "batch_invariant": plan.target.batch_invariant,
        "blocks": {
            "scales": scales.tensor(),
            "zeros": zeros and _zero_points(plan, scales, zeros.content, bits),
            "depth": depth // scales.depth,
            "bits": bits,
        },
        **row_arguments([prod(a.shape[:-1])], [rows.shape[-1]]),
    }


def _product(plan: Builder, arguments: dict[str, Any]) -> Producer:
    def emit(nodes: Sequence[Node], **result: Any) -> None:
        plan.call("gemm", nodes, **arguments, **result)

    return Producer(plan, plan.shape, tuple(range(len(plan.shape))), emit)


def _select_nbits(
    target: Target,
    a: Fact,
    b: Fact,
    scales: Fact,
    zeros: Fact | None = None,
    groups: Fact | None = None,
    bias: Fact | None = None,
    *,
    K: int,
    N: int,
    bits: int,
    block_size: int,
    **_: Any,
) -> Choice | None:
    """Packs the codes and their scales."""
    if bits not in BITS or block_size < lib.LEAST_BLOCK_DEPTH or b.dtype != UINT8 or scales.dtype != FLOAT32:
        return None
    if zeros and (zeros.stored is None or zeros.dtype not in (UINT8, FLOAT32)):
        return None
    # Exporters of GPTQ models may list each row's block even where that follows from its position.
    if groups and (groups.content.reshape(-1)[:K] != np.arange(K) // block_size).any():
        return None
    blocks = N * -(-K // block_size)
    if b.size * 8 != blocks * block_size * bits or scales.size != blocks:  # The operator's rule will say so.
        return None
    return Choice({"b": Layout(CodePanels, by_columns, (1, N)), "scales": Layout(ScalePanels, by_columns, (1, N))})


@lowering(
    "MatMulNBits",
    domain=MICROSOFT,
    cases="float; 2, 4 or 8 bits, in blocks of 16 or more that are not reordered",
    select=_select_nbits,
    requires="prepacked weights of 2, 4 or 8 bits, in blocks of 16 or more that are not reordered",
)
def matmul_nbits(
    plan: Builder,
    a: Term,
    b: CodePanels,
    scales: ScalePanels,
    zeros: Term | None = None,
    groups: Term | None = None,
    bias: Term | None = None,
    *,
    bits: int,
    accuracy_level: int,
    **_: Any,
) -> Term:
    """With `accuracy_level` 4, the input is first rounded to 8 bits."""
    require_float32(a, bias)
    rounds = accuracy_level == INT8_ACCURACY and not groups and (zeros is None or zeros.dtype == UINT8)
    product = _product(plan, block_arguments(plan, a, b, scales, zeros, bits, rounds=rounds))
    return add(plan, product, bias and plan.reshape(bias, (b.columns,)))


def _select_code_book(
    target: Target, a: Fact, b: Fact, absmax: Fact, *, K: int, N: int, block_size: int, **attributes: Any
) -> Choice | None:
    """Blocks run on from one column into the next, so they are cut into the largest parts that don't."""
    part = gcd(K, block_size)
    if not attributes["transB"] or attributes["quant_type"] not in (0, 1) or part % lib.LEAST_BLOCK_DEPTH:
        return None
    if b.dtype != UINT8 or absmax.dtype != FLOAT32 or absmax.size * block_size != N * K:
        return None
    scales = Layout(ScalePanels, by_columns, (1, N, block_size // part))
    return Choice({"b": Layout(CodePanels, by_columns, (1, N)), "absmax": scales})


@lowering(
    "MatMulBnb4",
    domain=MICROSOFT,
    cases="float; transposed weights in whole blocks, whose depth 16 divides",
    select=_select_code_book,
    requires="prepacked, transposed weights in whole blocks, whose depth 16 divides",
)
def matmul_bnb4(plan: Builder, a: Term, b: CodePanels, absmax: ScalePanels, *, quant_type: int, **_: Any) -> Term:
    require_float32(a)
    arguments = block_arguments(plan, a, b, absmax, None, 4, rounds=False)
    arguments["blocks"]["code_book"] = plan.constant(np.array(CODE_BOOKS[quant_type], FLOAT32))
    return _product(plan, arguments)
