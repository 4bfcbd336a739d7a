"""Products with a matrix that is mostly zeros, and attention to only some blocks of keys."""

from __future__ import annotations

from typing import Any

from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.sparse_attention import dense_attributes, require_layouts
from pyort.plan.ir.terms import Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.algebra import integer_matmul
from pyort.plan.lower.operators.arithmetic import affine, combine, number
from pyort.plan.lower.operators.language import group_query_attention
from pyort.plan.lower.operators.products import transposed
from pyort.plan.select.registry import lowering, require_float32, require_type


@lowering("SparseToDenseMatMul", domain=MICROSOFT, cases="float, integers", approximate=True)
def sparse_product(plan: Builder, a: Term, b: Term, *, alpha: float, transA: int, transB: int) -> Term:
    require_type((b.dtype,), a)
    a, b = transposed(plan, a) if transA else a, transposed(plan, b) if transB else b
    if b.dtype.kind != "f":
        return integer_matmul(plan, a, b)
    require_float32(a, b)
    out, sizes = plan.allocate(FLOAT32, plan.shape), {"rows": a.shape[0], "depth": a.shape[1], "columns": b.shape[1]}
    plan.call("sparse_product", a=plan.dense(a), b=plan.dense(b), out=out, **sizes)
    return affine(plan, out, alpha)


@lowering("SparseAttention", domain=MICROSOFT, approximate=True, updates={1: "past_key", 2: "past_value"})
def sparse_attention(
    plan: Builder,
    query: Term,
    key: Term | None,
    value: Term | None,
    past_key: Term,
    past_value: Term,
    row_starts: Term,
    columns: Term,
    total_length: Term,
    key_lengths: Term,
    cos: Term | None = None,
    sin: Term | None = None,
    *,
    sparse_block_size: int,
    **attributes: Any,
) -> list[Term]:
    """Spells the layouts out as a bias, for grouped attention."""
    require_type((INT32,), row_starts, columns, key_lengths)
    (batches, length, _), total, heads = plan.shape, total_length.item(), attributes["num_heads"]
    require_layouts(row_starts, columns, heads, sparse_block_size, length, total, past_key.shape[2])
    layouts, counts = row_starts.shape[0], plan.dense(key_lengths)
    bias = plan.allocate(FLOAT32, (batches, 1 if layouts == 1 else heads, length, total))
    plan.call(
        "block_mask",
        row_starts=plan.dense(row_starts),
        columns=plan.dense(columns),
        key_counts=counts,
        out=bias,
        **dict(zip(("batches", "heads", "length", "total"), bias.shape)),
        layouts=layouts,
        blocks=row_starts.shape[1] - 1,
        listed=columns.shape[1],
        block_size=sparse_block_size,
    )
    last_keys = combine(plan, lib.OP_SUB, counts, number(plan, 1, INT32))
    operands = query, key, value, past_key, past_value, last_keys, total_length, cos, sin, None, bias
    return group_query_attention(plan, *operands, keeps_rest=True, **dense_attributes(attributes))
