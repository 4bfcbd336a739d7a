"""Range, and the positions and sizes that other lowerings compute their indices from."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Expr
from pyort.memory.allocators import MAX_ALLOCATION
from pyort.memory.element_types import FLOAT32, FLOAT64, INT32, INT64, DType
from pyort.ops.microsoft import MICROSOFT
from pyort.plan.ir.terms import Tensor, Term, has_known_sizes
from pyort.plan.lower.builder import Builder
from pyort.plan.select.registry import Declined, lowering, require_type

_CASES = "float, double, int16, int32, int64"


def scalar(plan: Builder, dim: Dim, dtype: DType = INT64) -> Tensor:
    """Gives a dimension as a scalar of int32 or int64."""
    return plan.table(dtype, (), [dim]) if isinstance(dim, Expr) else plan.constant(np.array(dim, dtype))


def _elements(start: Tensor, step: Tensor) -> dict[str, Any]:
    """Gives the arguments that both kernels take."""
    return {"start": start, "step": step, "item_size": start.dtype.itemsize, "is_float": start.dtype.kind == "f"}


def counted(plan: Builder, dtype: DType, count: Dim, start: Dim = 0, step: Dim = 1) -> Tensor:
    """Has a kernel count from `start` in each run, in int32 or int64."""
    out = plan.allocate(dtype, (count,))
    plan.call("progression", out=out, count=count, **_elements(scalar(plan, start, dtype), scalar(plan, step, dtype)))
    return out


@lowering("Range", domain=MICROSOFT, cases=_CASES, takes_empty=True, counts=True)
@lowering("Range", cases=_CASES, takes_empty=True, counts=True)
def progression(plan: Builder, start: Term, limit: Term, delta: Term | None = None, **_: Any) -> Tensor:
    """If the bounds don't follow from shapes or constants, a kernel works the length out first."""
    require_type((FLOAT32, FLOAT64, np.dtype(np.int16), INT32, INT64), start)
    dtype, delta = start.dtype, delta or plan.constant(np.ones((), start.dtype))
    if any(bound.size != 1 for bound in (start, limit, delta)):
        raise Declined("a bound is not one number")
    numbers = _elements(plan.tensor(start), plan.tensor(delta))
    if has_known_sizes(plan.results[0]):
        (count,) = plan.shape
    else:
        length = plan.allocate(INT64, ())
        most = MAX_ALLOCATION // dtype.itemsize
        plan.call("progression_length", limit=plan.tensor(limit), out=length, most=most, **numbers)
        count = plan.read(length, never_negative=True)
    out = plan.allocate(dtype, (count,))
    plan.call("progression", out=out, count=count, **numbers)
    return out
