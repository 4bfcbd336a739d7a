"""Operators on values that are not tensors: sequences, which are lists, and optionals, which may be None."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import Fail, InvalidArgument
from pyort.graph.dims import Dim
from pyort.graph.types import ValueType
from pyort.memory.element_types import BOOL, INT64, name_of
from pyort.ops.operands import Array, Body, Data, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, integers, resolve_axis, same_shape
from pyort.ops.standard.joining import concat
from pyort.ops.standard.patterns import only_element
from pyort.ops.standard.slicing import checked_sizes, parts_of


def _items(sequence: Data) -> list[Data]:
    if not isinstance(sequence, list):
        kind = "a tensor" if isinstance(sequence, np.ndarray) else "no value" if sequence is None else "a map"
        raise InvalidArgument(f"expected a sequence, got {kind}")
    return sequence


def _require_one_type(tensors: list[Array]) -> None:
    for tensor in tensors:
        if not isinstance(tensor, np.ndarray):
            raise InvalidArgument("expected tensors as the elements of a sequence, got a sequence, a map or no value")
        if tensor.dtype != tensors[0].dtype:
            names = f"{name_of(tensors[0].dtype)} and {name_of(tensor.dtype)}"
            raise InvalidArgument(f"the tensors of a sequence must have one type, got {names}")


def index_in_sequence(position: Operand | None, length: Dim, last: Dim) -> Any:
    """A position that defaults to `last`, the highest one allowed, counted from the front."""
    index = last if position is None else only_element(position, "'position'")
    if not -length <= index <= last:
        raise InvalidArgument(f"the position {index} is outside a sequence of length {length}")
    return index + length if index < 0 else index


@op("SequenceEmpty", since=11, dtype=None)
def sequence_empty(*, dtype: int | None = None) -> list[Array]:
    return []


@op("SequenceConstruct", since=11, dtype=None)
def sequence_construct(first: Array, *rest: Array) -> list[Array]:
    _require_one_type([first, *rest])
    return [first, *rest]


@op("SequenceLength", since=11, dtype=fixed_type(INT64), shape=lambda sequence: ())
def sequence_length(sequence: Data) -> Array:
    return np.array(len(_items(sequence)), INT64)


@op("SequenceAt", since=11, dtype=None)
def sequence_at(sequence: Data, position: Integer) -> Data:
    items = _items(sequence)
    return items[index_in_sequence(position, len(items), len(items) - 1)]


@op("SequenceInsert", since=11, dtype=None)
def sequence_insert(sequence: Data, tensor: Array, position: Integer | None = None) -> list[Array]:
    items = _items(sequence).copy()
    _require_one_type([*items[:1], tensor])
    items.insert(index_in_sequence(position, len(items), len(items)), tensor)
    return items


@op("SequenceErase", since=11, dtype=None)
def sequence_erase(sequence: Data, position: Integer | None = None) -> list[Array]:
    items = _items(sequence).copy()
    del items[index_in_sequence(position, len(items), len(items) - 1)]
    return items


def part_size(split: Operand | None) -> Any:
    """Gives the size of all parts but the last, for a split that is a scalar or is omitted."""
    size = 1 if split is None else split.item()
    if size < 1:
        raise InvalidArgument(f"expected parts of size 1 or more, got {size}")
    return size


def drops_axis(split: Operand | None, keepdims: int) -> bool:
    """ONNX ignores `keepdims` beside a split, but PyTorch exports `unbind` with both, and ONNX Runtime obeys it."""
    return not keepdims and (split is None or (not split.ndim and split.item() == 1))


@op("SplitToSequence", since=11, dtype=None)
def split_to_sequence(x: Array, split: Integer | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Array]:
    axis = resolve_axis(axis, x.ndim)
    if drops_axis(split, keepdims):
        slices = np.moveaxis(x, axis, 0) if axis else x
        return list(slices) if x.ndim > 1 else [slices[index, ...] for index in range(len(slices))]
    if split is not None and split.ndim:
        return parts_of(x, checked_sizes(integers(split), x.shape[axis]), axis)
    size = part_size(split)
    return parts_of(x, [size] * -(-x.shape[axis] // size), axis)  # the last part ends where the axis does


def require_items(count: int) -> None:
    if not count:
        raise InvalidArgument("expected a sequence of at least one tensor, got an empty one")


@op("ConcatFromSequence", since=11, dtype=None)
def concat_from_sequence(sequence: Data, *, axis: int, new_axis: int = 0) -> Array:
    parts = _items(sequence)
    require_items(len(parts))
    if new_axis:
        parts = [np.expand_dims(part, resolve_axis(axis, part.ndim + 1)) for part in parts]
    return concat(*parts, axis=axis)


@op("SequenceMap", since=17, dtype=None)
def sequence_map(sequence: Data, *others: Data, body: Body) -> tuple[list[Array], ...]:
    length = len(_items(sequence))
    columns = [other if isinstance(other, list) else [other] * length for other in (sequence, *others)]
    if any(len(column) != length for column in columns):
        raise InvalidArgument(f"expected sequences of one length, got {[len(column) for column in columns]}")
    rows = [body(*arguments) for arguments in zip(*columns, strict=True)]
    return tuple([row[index] for row in rows] for index in range(len(body.graph.outputs)))


@op("Optional", since=15, dtype=None)
def optional(element: Data = None, *, type: ValueType | None = None) -> Data:
    return element


@op("OptionalHasElement", since=15, dtype=fixed_type(BOOL), shape=lambda *_: ())
def optional_has_element(element: Data = None) -> Array:
    return np.array(element is not None)


@op("OptionalGetElement", since=15, shape=same_shape)
def optional_get_element(element: Data) -> Data:
    if element is None:
        raise Fail("expected an optional that has an element, got an empty one")
    return element
