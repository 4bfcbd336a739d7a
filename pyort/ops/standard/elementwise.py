"""What operators that work element by element share: broadcasting, old and new, and shape arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, Undecided, identical, surely
from pyort.graph.facts import Fact
from pyort.ops.inference import holds_shape_arithmetic
from pyort.ops.operands import Array
from pyort.ops.registry import op
from pyort.ops.rules import Operand, Rule, broadcast_inputs, common_type, resolve_axis

_Definition = TypeVar("_Definition", bound=Callable[..., Any])
FIRST_OPSET_WITH_NUMPY_BROADCASTING = 7


def dimensions_in(x: Fact) -> Array:
    """The result of shape arithmetic, as an object array."""
    if not holds_shape_arithmetic(x):
        raise Undecided
    return x.content.astype(object)


def on_dimensions(compute: Callable[..., Any]) -> Rule:
    """The content rule that gives `compute` one dimension from each input at a time, and the attributes."""

    def rule(*operands: Fact, **attributes: Any) -> Array:
        elements = np.broadcast(*map(dimensions_in, operands))
        results = (compute(*dims, **attributes) for dims in elements)
        return np.fromiter(results, object, elements.size).reshape(elements.shape)

    return rule


def require_broadcasts_to(shape: Shape, target: Shape, what: str) -> None:
    """Broadcasting in one direction, in which the target keeps its shape."""
    if len(shape) > len(target) or any(
        not identical(dim, 1) and surely(lambda: dim != wanted and dim != 1)
        for dim, wanted in zip(reversed(shape), reversed(target), strict=False)
    ):
        raise InvalidArgument(f"expected {what} to broadcast to {list(target)}, got the shape {list(shape)}")


def require_one_element(x: Operand | None, what: str) -> None:
    if x is not None and surely(lambda: x.size != 1):
        raise InvalidArgument(f"expected one element in {what}, got the shape {list(x.shape)}")


def _aligned_by_axis(a: Operand, b: Operand, axis: int | None) -> Shape:
    """Before opset 7, the second operand's axes line up with the first's from `axis` on, or else with its last."""
    trailing = 0 if axis is None or b.ndim == 0 else a.ndim - resolve_axis(axis, a.ndim) - b.ndim
    shape = (*b.shape, *[1] * trailing)
    require_broadcasts_to(shape, a.shape, "the second input")
    return shape


def _shape_by_axis(a: Fact, b: Fact, *, axis: int | None, broadcast: int) -> Shape:
    _aligned_by_axis(a, b, axis if broadcast else None)
    return a.shape


def binary_op(
    name: str, *, dtype: Rule = common_type, content: Rule | bool = False, widen: bool = False
) -> Callable[[_Definition], _Definition]:
    """Registers an operator of two inputs that has existed since opset 1, with both kinds of broadcasting."""

    def register(define: _Definition) -> _Definition:
        def by_axis(a: Array, b: Array, *, axis: int | None = None, broadcast: int = 0) -> Any:
            return define(a, b.reshape(_aligned_by_axis(a, b, axis if broadcast else None)))

        by_axis.__annotations__.update(define.__annotations__)
        op(name, dtype=dtype, shape=_shape_by_axis, widen=widen)(by_axis)
        since = FIRST_OPSET_WITH_NUMPY_BROADCASTING
        return op(name, since=since, dtype=dtype, shape=broadcast_inputs, content=content, widen=widen)(define)

    return register
