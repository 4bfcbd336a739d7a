"""Looks up embeddings in a table that is quantized in blocks, and stays packed."""

from __future__ import annotations

from math import prod

from pyort.memory.element_types import FLOAT32, INT32, INT64, UINT8
from pyort.ops.microsoft import MICROSOFT
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type


@lowering("GatherBlockQuantized", domain=MICROSOFT, cases="2, 4 or 8 bits, along the first axis, blocks along the last")
def gather_block_quantized(
    plan: Builder,
    table: Term,
    indices: Term,
    scales: Term,
    zeros: Term | None = None,
    *,
    bits: int,
    block_size: int,
    gather_axis: int,
    quantize_axis: int,
) -> Tensor:
    """A rewrite has packed a table of int4 or uint4 into uint8."""
    require_type((UINT8,), table, zeros)
    require_type((INT32, INT64), indices)
    require_float32(scales)
    rank = table.ndim
    if rank < 2 or gather_axis % rank or quantize_axis % rank != rank - 1 or block_size * bits % 8:
        raise Declined("its kernel gathers along the first axis, and takes blocks of whole bytes along the last")
    out = plan.allocate(FLOAT32, plan.shape)
    plan.call(
        "gather_blocks",
        table=plan.dense(table),
        zeros=zeros and plan.dense(zeros),
        scales=plan.dense(scales),
        indices=plan.dense(indices),
        out=out,
        index_element=ELEMENTS[indices.dtype],
        count=indices.size,
        length=table.shape[0],
        rows=prod(table.shape[1:-1]),
        width=plan.shape[-1],
        block_size=block_size or plan.shape[-1],
        bits=bits,
    )
    return out
