"""Type and shape rules that many operators share, and checks that work on arrays and on facts alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyort.base.errors import Fail, InvalidArgument, InvalidGraph
from pyort.graph.dims import Dim, Shape, Undecided, identical, surely, unknown_dim
from pyort.graph.facts import Fact
from pyort.memory.element_types import Array, DType, name_of

Rule: TypeAlias = Callable[..., Any]
Operand: TypeAlias = Array | Fact


class OnInputs(NamedTuple):
    """A rule that is given only the named inputs, with None for an omitted one, and then the attributes."""

    names: tuple[str, ...]
    rule: Rule


def first_type(x: Fact, *_: Fact | None, **__: Any) -> DType:
    return x.dtype


def common_type(*operands: Fact | None, **_: Any) -> DType:
    """The type that all the inputs must share."""
    dtypes = {operand.known_dtype: None for operand in operands if operand and operand.known_dtype is not None}
    if len(dtypes) > 1:
        listed = " and ".join(f"tensor({name_of(dtype)})" for dtype in dtypes)
        raise InvalidGraph(f"Type Error: bound to different types: expected inputs of one type, got {listed}").known_as(
            Fail
        )
    if not dtypes:
        raise Undecided
    return next(iter(dtypes))


def type_of_input(name: str) -> OnInputs:
    return OnInputs((name,), first_type)


def fixed_type(dtype: Any) -> Rule:
    fixed = np.dtype(dtype)
    return lambda *_, **__: fixed


def same_shape(x: Fact, *_: Fact | None, **__: Any) -> Shape:
    return x.shape


def broadcast_inputs(*operands: Fact | None, **_: Any) -> Shape:
    return broadcast_shapes(*(operand.shape for operand in operands if operand is not None))


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result: list[Dim] = [1] * (rank - len(shapes[0])) + [*shapes[0]]
    for shape in shapes[1:]:
        for axis, dim in enumerate(shape, rank - len(shape)):
            if dim is result[axis]:
                continue
            merged = _broadcast_dim(result[axis], dim)
            if merged is None:
                raise InvalidArgument(f"can't broadcast the shapes {' and '.join(str(list(s)) for s in shapes)}")
            result[axis] = merged
    return tuple(result)


def _broadcast_dim(a: Dim, b: Dim) -> Dim | None:
    if identical(b, 1) or identical(a, b):
        return a
    if identical(a, 1):
        return b
    try:
        if a == b:
            return b if isinstance(b, int) else a
        return b if a == 1 else a if b == 1 else None
    except Undecided:
        return a if isinstance(a, int) else b if isinstance(b, int) else unknown_dim()


def require_equal(a: Dim, b: Dim, what: str) -> Dim:
    """The dimension that two operands must agree on."""
    if surely(lambda: a != b):
        raise InvalidArgument(f"{what} must be equal, and are {a} and {b}")
    return b if isinstance(b, int) else a


def require_rank(x: Operand, rank: int, what: str) -> None:
    if x.ndim != rank:
        raise InvalidArgument(f"expected {what} of rank {rank}, got the shape {list(x.shape)}")


def resolve_axis(axis: int, rank: int) -> int:
    """A possibly negative axis, counted from the front."""
    if not -rank <= axis < rank:
        raise InvalidArgument(f"expected an axis from {-rank} to {rank - 1}, got {axis}")
    return int(axis) % rank


def resolve_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    resolved = tuple(resolve_axis(axis, rank) for axis in axes)
    if len(set(resolved)) != len(resolved):
        raise InvalidArgument(f"an axis is named twice in {list(resolved)}")
    return resolved


def integers(x: Operand | Sequence[Any]) -> list[Any]:
    """The elements of an input such as `shape` or `axes`, or of the attribute that older opsets have in its place."""
    if isinstance(x, Fact):
        x = x.content
    return x.reshape(-1).tolist() if isinstance(x, np.ndarray) else list(x)


def integers_or_unknown(x: Operand | Sequence[Any]) -> list[Any]:
    """Like `integers`, with None for each element if only their number is known."""
    if isinstance(x, Fact) and x.known_content is None:
        return [None] * min(int(x.size), 1024)
    return integers(x)
