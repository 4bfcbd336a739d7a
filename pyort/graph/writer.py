"""Writes a draft in protobuf's wire format. A message is a list of pieces, so that no weight is copied."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pyort.base.errors import Fail, InvalidGraph
from pyort.graph.drafts import DraftGraph, DraftModel, DraftNode
from pyort.graph.ir import NO_VERSION, Port
from pyort.graph.reader import ATTRIBUTE_FIELDS, EmptyList
from pyort.graph.types import MapType, OpaqueType, OptionalType, SequenceType, SparseTensorType, TensorType, ValueType
from pyort.memory.element_types import INT64, STRING, UINT8, Array, code_of, encode_text
from pyort.memory.values import Tensor

MAX_MODEL_BYTES = 2**31 - 1  # protobuf's limit, which other readers hold to
FLOAT, INT, TEXT, TENSOR, GRAPH, FLOATS, INTS, TEXTS, TENSORS, TYPE, TYPES = *range(1, 10), 13, 14
_KINDS = {float: FLOAT, int: INT, str: TEXT, np.ndarray: TENSOR, DraftGraph: GRAPH, ValueType: TYPE}
_LISTS = {FLOAT: FLOATS, INT: INTS, TEXT: TEXTS, TENSOR: TENSORS, TYPE: TYPES}

Pieces = list[Any]  # bytes and flat arrays of bytes


class ExternalPlace(NamedTuple):
    location: str
    offset: int
    size: int


# Gets an initializer's name and array. It stores the bytes and says where, or gives None to leave them in the model.
Placer = Callable[[str, Array], ExternalPlace | None]


def raw_bytes(array: Array) -> Array:
    return Tensor.from_array(array).storage.reshape(-1).view(UINT8)


def attribute_kind(value: Any) -> int:
    """AttributeProto's `type`."""
    if isinstance(value, tuple):
        return value.kind if isinstance(value, EmptyList) else _LISTS[attribute_kind(value[0])] if value else INTS
    return next((kind for cls, kind in _KINDS.items() if isinstance(value, cls)), GRAPH)


def _varint(number: int) -> bytes:
    number, encoded = number % 2**64, bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _field(number: int, value: Any) -> Pieces:
    if value is None:
        return []
    if isinstance(value, int):
        return [_varint(number << 3) + _varint(value)]
    if isinstance(value, float):
        return [_varint(number << 3 | 5) + struct.pack("<f", value)]
    content = [encode_text(value)] if isinstance(value, str) else value
    return [_varint(number << 3 | 2) + _varint(sum(map(len, content))), *content]


def _message(fields: Mapping[int, Any]) -> Pieces:
    """A tuple is a repeated field, a list is a message, and None is left out."""
    pieces: Pieces = []
    for number, values in fields.items():
        for value in values if isinstance(values, tuple) else (values,):
            pieces += _field(number, value)
    return pieces


def _pairs(entries: Iterable[tuple[str, Any]]) -> tuple[Pieces, ...]:
    return tuple(_message({1: key, 2: value}) for key, value in entries)


def _type(declared: ValueType | None) -> Pieces | None:
    if isinstance(declared, TensorType):
        names = [*declared.dimension_denotations, *[""] * len(declared.shape or ())]
        sizes = zip(declared.shape or (), names)
        dims = tuple(_message({1 if isinstance(dim, int) else 2: dim, 3: name or None}) for dim, name in sizes)
        number = 8 if isinstance(declared, SparseTensorType) else 1
        content = {1: declared.dtype is not None and code_of(declared.dtype), 2: _message({1: dims})}
        if declared.shape is None:
            del content[2]
    elif isinstance(declared, (SequenceType, OptionalType)):
        number, content = 4 if isinstance(declared, SequenceType) else 9, {1: _type(declared.element)}
    elif isinstance(declared, MapType):
        number, content = 5, {1: code_of(declared.key), 2: _type(declared.value)}
    elif isinstance(declared, OpaqueType):
        number, content = 7, {1: declared.domain, 2: declared.name}
    else:
        return None
    return _message({number: _message(content), 6: declared.denotation or None})


def _ports(ports: list[Port]) -> tuple[Pieces, ...]:
    return _pairs((port.name, _type(port.type)) for port in ports)


def _tensor(array: Array, name: str | None = None, place: ExternalPlace | None = None) -> Pieces:
    fields: dict[int, Any] = {1: array.shape, 2: code_of(array.dtype), 8: name}
    if array.dtype == STRING:
        fields[6] = tuple(array.flat)
    elif place:
        fields |= {13: _pairs(zip(("location", "offset", "length"), map(str, place))), 14: 1}
    else:
        fields[9] = [raw_bytes(array)]
    return _message(fields)


def _attribute(name: str, value: Any, place: Placer) -> Pieces:
    def encoded(item: Any) -> Any:
        if isinstance(item, DraftGraph):
            return _graph(item, place)
        return _tensor(item) if isinstance(item, np.ndarray) else _type(item) if isinstance(item, ValueType) else item

    kind = attribute_kind(value)
    content = tuple(map(encoded, value)) if isinstance(value, tuple) else encoded(value)
    return _message({1: name, ATTRIBUTE_FIELDS[kind]: content, 20: kind})


def _node(node: DraftNode, place: Placer) -> Pieces:
    attributes = tuple(_attribute(name, value, place) for name, value in node.attributes.items())
    ends = {1: tuple(node.inputs), 2: tuple(node.outputs)}
    return _message(ends | {3: node.name or None, 4: node.op_type, 5: attributes, 7: node.domain or None})


def _sparse_tensor(array: Array, name: str) -> Pieces:
    """It keeps every element that has a bit set, so also a negative zero."""
    flat = np.ascontiguousarray(array).reshape(-1)
    positions = np.flatnonzero(flat.view(UINT8).reshape(-1, flat.itemsize).any(1))
    return _message({1: _tensor(flat[positions], name), 2: _tensor(positions.astype(INT64)), 3: array.shape})


def _graph(graph: DraftGraph, place: Placer) -> Pieces:
    dense, sparse = [], []
    for name, array in graph.initializers.items():
        has_bytes = array.dtype != STRING and array.size
        if has_bytes and array.ndim and name in graph.sparse:
            sparse.append(_sparse_tensor(array, name))
        else:
            dense.append(_tensor(array, name, place(name, array) if has_bytes else None))
    nodes = tuple(_node(node, place) for node in graph.nodes)
    ports = {11: _ports(graph.inputs), 12: _ports(graph.outputs), 13: _ports(graph.annotations)}
    weights = {5: tuple(dense), 15: tuple(sparse)}
    return _message({1: nodes, 2: graph.name, 10: graph.description or None} | weights | ports)


def serialized(model: DraftModel, place: Placer = lambda *_: None) -> Pieces:
    if model.graph is None:
        raise InvalidGraph("the model has no graph; add one with AddGraphToModel")
    about = model.metadata
    pieces = _message(
        {
            1: model.ir_version,
            2: about.producer_name or None,
            3: about.producer_version or None,
            4: about.domain or None,
            5: None if about.version == NO_VERSION else about.version,
            6: about.description or None,
            7: _graph(model.graph, place),
            8: _pairs(model.opsets.items()),
            14: _pairs(about.custom.items()),
        }
    )
    if sum(map(len, pieces)) > MAX_MODEL_BYTES:
        raise Fail("the model would be larger than 2 GiB, which is protobuf's limit; name a file for its initializers")
    return pieces


def in_memory(model: DraftModel) -> tuple[bytes, dict[str, Array]]:
    """The model, and buffers that stand for its external data files."""
    files: dict[str, Array] = {}

    def place(name: str, array: Array) -> ExternalPlace:
        content = files[location := f"initializer {len(files)}"] = raw_bytes(array)
        return ExternalPlace(location, 0, content.size)

    return b"".join(serialized(model, place)), files
