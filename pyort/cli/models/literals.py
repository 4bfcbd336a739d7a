"""Reads an input that was typed on the command line. What the text means depends on the input's type."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.types import MapType, OptionalType, SequenceType, ValueType
from pyort.memory.element_types import INT64, STRING, Array
from pyort.memory.values import MAX_RANK, Data
from pyort.runtime.invention import tensor_type_in


def read_literal(text: str, declared: ValueType | None) -> Data:
    """Parses the text as data for an input.

    A tensor's element type is not yet the model's, and one element alone has the shape [].
    """
    text = text.removeprefix("\N{BYTE ORDER MARK}")  # "$(cat request.json)" keeps one.
    tensor = tensor_type_in(declared)
    is_text = tensor is not None and tensor.dtype == STRING
    if is_text and not text.startswith(("[", '"')):
        return _as_data(text, declared)  # The text is taken as typed, since 1.50 and true are words here.
    try:
        literal = json.loads(text, parse_float=_float)
    except (ValueError, RecursionError):
        try:
            # JSON refuses numbers such as 007, .5 and inf.
            literal = int(text) if text.strip().lstrip("+-").isdecimal() else _float(text)
        except ValueError:
            example = '["a", "b"]' if is_text else "0.5 or [[1, 2, 3]]"
            raise InvalidArgument(f"expected JSON such as {example}, and got {text[:60]!r}") from None
    return _as_data(literal, declared)


def _float(text: str) -> float:
    """Parses a float. It is infinite only if it is spelled so, and not because its digits overflow."""
    if math.isinf(number := float(text)) and "inf" not in text.lower():
        raise InvalidArgument(f"the number {text.strip()[:60]} is too large for any element type")
    return number


def _as_data(literal: Any, declared: ValueType | None) -> Data:
    """Converts parsed JSON to plain data of the declared kind."""
    if isinstance(declared, OptionalType):
        return None if literal is None else _as_data(literal, declared.element)
    if isinstance(declared, SequenceType):
        if not isinstance(literal, list):
            raise InvalidArgument(f"expected a JSON array for a {declared}")
        return [_as_data(item, declared.element) for item in literal]
    if isinstance(declared, MapType):
        if not isinstance(literal, dict):
            raise InvalidArgument(f"expected a JSON object for a {declared}")
        values = _as_tensor(list(literal.values()), declared.value).tolist()
        return dict(zip(literal if declared.key == STRING else map(_integer_key, literal), values))
    return _as_tensor(literal, declared)


def _as_tensor(literal: Any, declared: ValueType | None) -> Array:
    """Converts nested lists to an array of strings, of 64-bit integers or of float64."""
    tensor = tensor_type_in(declared)
    is_text = tensor is not None and tensor.dtype == STRING
    shape: list[int] = []
    level = [literal]
    while level and all(isinstance(item, list) for item in level) and len(shape) < MAX_RANK:
        if len(set(map(len, level))) > 1:
            raise InvalidArgument("the rows have different lengths")
        shape.append(len(level[0]))
        level = [item for row in level for item in row]
    for item in level:
        if not isinstance(item, str if is_text else (int, float)):
            found = (
                "an array" if isinstance(item, list) else "an object" if isinstance(item, dict) else json.dumps(item)
            )
            raise InvalidArgument(f"expected {'strings' if is_text else 'numbers'}, and found {found}")
    if is_text:
        return np.array(level, STRING).reshape(shape)
    if all(isinstance(item, int) for item in level):  # By way of a float, large ones would be rounded.
        for dtype in (INT64, np.uint64):
            try:
                return np.array(level, dtype).reshape(shape)
            except OverflowError:
                pass
    try:
        return np.array(level, np.float64).reshape(shape)
    except OverflowError:
        raise InvalidArgument("a number is too large for any element type") from None


def _integer_key(key: str) -> int:
    try:
        return int(key)
    except ValueError:
        raise InvalidArgument(f"the keys are integers, and one is {key!r}") from None
