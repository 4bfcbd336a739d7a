"""Applies an operator's rules to what is known of its inputs. Loading and planning both go through here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyort.graph.dims import Expr, Shape, Undecided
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
    elements = content.reshape(-1).tolist()
    if any(isinstance(element, Expr) for element in elements):
        return dimensions_array([e if isinstance(e, Expr) else int(e) for e in elements]).reshape(content.shape)
    wrapped = [int(element) % 2**64 for element in elements]  # integers overflow as they would in a tensor
    return np.array(wrapped, np.uint64).astype(dtype).reshape(content.shape)


def dimensions_array(dims: Sequence[Any]) -> Array:
    array = np.empty(len(dims), object)
    for index, dim in enumerate(dims):
        array[index] = dim
    return array
