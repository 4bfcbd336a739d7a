"""Applies an operator's rules to what is known of its inputs. Loading and planning both go through here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Expr, Guard, Shape, Undecided, identical, is_always_below, unknown_integer
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.memory.element_types import BOOL, INT32, INT64, Array, DType
from pyort.ops.rules import Rule

MAX_CONTENT_SIZE = 64  # shape arithmetic is tracked for tensors up to this size
SHAPE_ARITHMETIC_TYPES = (INT64, INT32, BOOL)


def infer(node: Node, inputs: Sequence[Fact | None]) -> list[Fact]:
    """A fact for each output. Inputs that can't fit the operator raise an error."""
    operator = node.operator
    dtypes = _apply(operator.dtype, node, inputs)
    shapes = _apply(operator.shape, node, inputs)
    facts = [Fact(dtype, _plain(shape)) for dtype, shape in zip(dtypes, shapes, strict=True)]
    if operator.content and len(facts) == 1 and holds_shape_arithmetic(facts[0]):
        facts[0].known_content = _content(node, inputs, facts[0].dtype)
    return facts


def holds_shape_arithmetic(fact: Fact) -> bool:
    if fact.known_shape is None or fact.known_dtype is None or fact.known_dtype not in SHAPE_ARITHMETIC_TYPES:
        return False
    return fact.ndim <= 2 and all(isinstance(dim, int) for dim in fact.shape) and fact.size <= MAX_CONTENT_SIZE


def _apply(rule: Rule | None, node: Node, inputs: Sequence[Fact | None]) -> list[Any]:
    try:
        answer = None if rule is None else rule(*inputs, **node.attributes)
    except Undecided:
        answer = None
    count = len(node.outputs)
    return (answer + [None] * count)[:count] if isinstance(answer, list) else [answer] * count


def _plain(shape: Shape | None) -> Shape | None:
    return None if shape is None else tuple(dim if isinstance(dim, Expr) else int(dim) for dim in shape)


def _content(node: Node, inputs: Sequence[Fact | None], dtype: DType) -> Array | None:
    operator = node.operator
    try:
        if operator.content is not True:
            content = operator.content(*inputs, **node.attributes)
        elif any(fact and fact.constant is None for index, fact in enumerate(inputs) if index in operator.shaped_by):
            return None
        else:
            content = operator.define(*[fact and fact.content for fact in inputs], **node.attributes)
    except Undecided:
        return None
    content = content if isinstance(content, np.ndarray) else dimensions_array([content]).reshape(())
    if content.dtype != object:
        return content.astype(dtype)
    try:
        elements = [_held_in(dtype, element, inputs) for element in content.reshape(-1).tolist()]
    except Undecided:
        return None
    is_symbolic = any(isinstance(element, Expr) for element in elements)
    return (dimensions_array(elements) if is_symbolic else np.array(elements, dtype)).reshape(content.shape)


def _held_in(dtype: DType, element: Dim, inputs: Sequence[Fact | None]) -> Dim:
    """What a tensor of this type holds for an exact result. A number wraps around.

    A polynomial can't, so a plan keeps it under the guard that it fits. Where it doesn't, this raises `Undecided` and
    the node computes like any other, in one plan for all the sizes that overflow.
    """
    limit = 1 << (8 * dtype.itemsize - 1)
    if not isinstance(element, Expr):
        return (int(element) + limit) % (2 * limit) - limit
    if any(identical(element, held) for fact in inputs if fact for held in _known_to_fit(fact, dtype)):
        return element
    if element.example is None:
        return element if is_always_below(element, limit) else unknown_integer()
    if dtype == INT64 and -limit <= element.example < limit:
        # A plan's registers can't hold this type's limit, but they notice when they overflow.
        element.symbols.require(Guard(element, "fits"))
    elif dtype == INT64 or not -limit <= element < limit:
        raise Undecided
    return element


def _known_to_fit(fact: Fact, dtype: DType) -> Iterator[Dim]:
    """An input's symbolic elements and its sizes, as far as this type is sure to hold them."""
    content = fact.known_content
    if content is not None and content.dtype == object and fact.dtype.itemsize <= dtype.itemsize:
        yield from content.flat
    if dtype == INT64 and fact.known_shape is not None:
        yield from fact.shape
        yield fact.size


def dimensions_array(dims: Sequence[Any]) -> Array:
    array = np.empty(len(dims), object)
    for index, dim in enumerate(dims):
        array[index] = dim
    return array
