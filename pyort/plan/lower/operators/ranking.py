"""Operators that find the largest or the smallest elements along an axis."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import Dim, minimum
from pyort.kernels._native import lib
from pyort.memory.element_types import INT32, INT64, DType
from pyort.ops.rules import resolve_axis
from pyort.ops.standard.slicing import with_dim
from pyort.plan.ir.terms import Tensor, Term, is_one
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import number
from pyort.plan.lower.operators.gathering import Gathered, lookup_of_elements
from pyort.plan.lower.operators.patterns import marked
from pyort.plan.lower.operators.scans import around_axis
from pyort.plan.select.registry import Declined, lowering

_CASES = "numbers of 8 to 64 bits except bfloat16"
_LONGEST_FOR_INT32 = 2**31 - 2**12  # The kernels round positions up to whole vectors.


def ranking_of(x: Term, *, descends: bool = False, nan_is_first: bool = False) -> dict[str, Any]:
    """Gives the `struct ranking` for the elements of `x`."""
    dtype = x.dtype
    infinity = np.array(np.inf, dtype).view(f"i{dtype.itemsize}").item() if dtype.kind == "f" else 0
    kind = {"item_size": dtype.itemsize, "is_unsigned": dtype.kind in "bu", "infinity": infinity}
    return kind | {"descends": descends, "nan_is_first": nan_is_first}


def key_type_for(x: Term, length: Dim) -> DType:
    """Gives the type of the keys by which the kernels rank `length` elements of `x`. It holds their positions too."""
    if x.dtype.itemsize < 8 and length > _LONGEST_FOR_INT32:
        raise Declined("its axis is too long for positions of 32 bits")
    return INT64 if x.dtype.itemsize == 8 else INT32


def _best_places(plan: Builder, x: Term, axis: int, ranking: dict[str, Any], *, takes_last: bool = False) -> Tensor:
    """Gives the position of the element that ranks first along an axis, which stays with a size of 1."""
    key_type_for(x, x.shape[axis])
    order = x.order
    out = plan.allocate(INT64, with_dim(x.shape, axis, 1), order)
    sizes = around_axis(x, axis, order)
    plan.call("find_best", x=plan.dense(x, order), out=out, takes_last=takes_last, ranking=ranking, **sizes)
    return out


@lowering("ArgMax", "ArgMin", cases=_CASES)
def position_of_extreme(plan: Builder, x: Term, *, axis: int, keepdims: int, select_last_index: int) -> Tensor:
    """A NaN wins in both directions."""
    axis, ranking = resolve_axis(axis, x.ndim), ranking_of(x, descends=plan.node.op_type == "ArgMax", nan_is_first=True)
    places = _best_places(plan, x, axis, ranking, takes_last=bool(select_last_index))
    return places if keepdims else places.permuted([other for other in range(x.ndim) if other != axis])


@lowering("Hardmax", cases="float, double")
def hardmax(plan: Builder, x: Term, *, axis: int) -> Tensor:
    """Before opset 13, all the axes from `axis` on count as one."""
    axis = resolve_axis(axis, x.ndim)
    lines = x if plan.node.version >= 13 else plan.reshape(x, (*x.shape[:axis], prod(x.shape[axis:])))
    places = _best_places(plan, lines, axis, ranking_of(x, descends=True, nan_is_first=True))
    y = marked(plan, number(plan, 0, x.dtype), places, number(plan, 1, x.dtype), axis, lines.shape)
    return plan.reshape(y, x.shape)


@lowering("TopK", cases=_CASES, takes_empty=True)
def top_k(plan: Builder, x: Term, /, *_: Term, axis: int, largest: int = 1, **__: Any) -> list[Tensor]:
    """A NaN is the largest. The results are always sorted, which `sorted=0` allows."""
    axis, ranking = resolve_axis(axis, x.ndim), ranking_of(x, descends=bool(largest), nan_is_first=bool(largest))
    return best_along(plan, x, axis, plan.shape[axis], ranking)


def best_along(plan: Builder, x: Term, axis: int, count: Dim, ranking: dict[str, Any]) -> list[Tensor]:
    """Gives the `count` elements that rank first along an axis, in order, and their positions."""
    length, shape = x.shape[axis], with_dim(x.shape, axis, count)
    if is_one(count):
        table = plan.dense(x, x.order)
        places = _best_places(plan, table, axis, ranking)
        return [plan.tensor(Gathered(plan, lookup_of_elements(plan, table, places, axis, places.order))), places]
    rows, order = plan.dense_ending_with(x, [axis])
    values, places = (plan.allocate(dtype, shape, order) for dtype in (x.dtype, INT64))
    row_count = prod(with_dim(x.shape, axis, 1))
    tasks = minimum(row_count, plan.threads)
    room = 2 * (length + lib.KEY_SLACK) + 4 * (minimum(length, 4 * count) + lib.KEY_SLACK)
    scratch = plan.allocate(key_type_for(x, length), (tasks, room))
    sizes = {"rows": row_count, "length": length, "count": count, "tasks": tasks}
    plan.call("top_k", x=rows, out=values, out_indices=places, scratch=scratch, ranking=ranking, **sizes)
    return [values, places]
