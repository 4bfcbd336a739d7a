"""Looks up rows of a table of ggml's blocks, and decodes only those."""

from __future__ import annotations

from typing import Any

from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32, INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.byte_blocks import packing_name
from pyort.ops.standard.gguf_blocks import levels_of
from pyort.plan.ir.terms import Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import cast_to
from pyort.plan.select.registry import Declined, lowering, require_type


@lowering("GatherPacked", domain=MICROSOFT, cases="to float or float16")
def gather_packed(plan: Builder, table: Term, indices: Term, *, K: int, packed_type: int, **_: Any) -> Term:
    require_type((INT32, INT64), indices)
    dtype, name = plan.results[0].dtype, packing_name(packed_type)
    if dtype.kind != "f" or not table.shape[0] > 0:
        raise Declined("its results are not floats, or its table is empty")
    levels, out = levels_of(name), plan.allocate(FLOAT32, plan.shape)
    plan.call(
        "gather_packed",
        table=plan.dense(table),
        levels=None if levels is None else plan.constant(levels),
        indices=plan.dense(indices),
        out=out,
        packing=getattr(lib, f"PACKED_{name.upper()}"),
        length=table.shape[0],
        row_bytes=table.shape[1],
        width=K,
        count=indices.size,
        index_size=indices.dtype.itemsize,
    )
    return cast_to(plan, out, dtype)
