"""Writes a draft in ONNX Runtime's `.ort` format, a FlatBuffer. Fields are numbered as in `ort_format`.

Since version 5, a file must carry a part of ONNX Runtime's schema of each operator, which pyort doesn't have. This
writes version 4, for which a full build of ONNX Runtime takes that from its own schemas, and finds the edges too.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from pyort.base.errors import Fail, NotImplementedFeature
from pyort.graph.drafts import DraftGraph, DraftModel, DraftNode
from pyort.graph.reader import ORT_IDENTIFIER
from pyort.graph.types import MapType, SequenceType, TensorType, ValueType
from pyort.graph.writer import (
    FLOAT,
    FLOATS,
    GRAPH,
    INT,
    INTS,
    MAX_MODEL_BYTES,
    TENSOR,
    TENSORS,
    TEXT,
    TEXTS,
    attribute_kind,
    raw_bytes,
)
from pyort.memory.element_types import STRING, Array, code_of, encode_text

_VERSION = "4"
_SLOT = 8  # Every field of a table gets this many bytes, so each is aligned.
_VECTOR_ALIGNMENT = 16
_NUMBER, _NAME = np.int8(1), np.int8(2)  # These are the kinds of dimension.

# A value is a numpy scalar, a string, a flat array, a table or a list of strings or of tables. None is left out.
Table = dict[int, Any]


class _Image:
    """A FlatBuffer that grows at its end. Each part comes after what refers to it, since offsets point forwards."""

    def __init__(self, root: Table) -> None:
        self.content = bytearray(bytes(4) + ORT_IDENTIFIER)
        self._refer(0, root)

    def _pad(self, alignment: int, ahead: int = 0) -> int:
        """Aligns the position that is `ahead` bytes after the end, and gives the new end."""
        self.content += bytes(-(len(self.content) + ahead) % alignment)
        return len(self.content)

    def _refer(self, position: int, value: Any) -> None:
        start = self._table(value) if isinstance(value, dict) else self._vector(value)
        if len(self.content) > MAX_MODEL_BYTES:
            raise Fail("the model would be larger than 2 GiB, which is the limit of the .ort format")
        struct.pack_into("<I", self.content, position, start - position)

    def _vector(self, items: str | Array | list[Any]) -> int:
        start = self._pad(_VECTOR_ALIGNMENT if isinstance(items, np.ndarray) else 4, ahead=4)
        if isinstance(items, list):
            self.content += struct.pack("<I", len(items)) + bytes(4 * len(items))
            for index, item in enumerate(items, 1):
                self._refer(start + 4 * index, item)
        elif isinstance(items, str):
            self.content += struct.pack("<I", len(text := encode_text(items))) + text + b"\0"
        else:
            self.content += struct.pack("<I", min(items.size, MAX_MODEL_BYTES)) + items.tobytes()
        return start

    def _table(self, table: Table) -> int:
        fields = [number for number, value in table.items() if value is not None]
        places = {number: _SLOT * index for index, number in enumerate(fields, 1)}
        offsets = [places.get(number, 0) for number in range(max(fields, default=-1) + 1)]
        vtable, size = self._pad(2), _SLOT * (len(fields) + 1)
        self.content += struct.pack(f"<{len(offsets) + 2}H", 2 * len(offsets) + 4, size, *offsets)
        start = self._pad(_SLOT)
        self.content += struct.pack("<i", start - vtable).ljust(size, b"\0")
        for number, place in places.items():
            if isinstance(value := table[number], np.number):
                self.content[start + place : start + place + value.itemsize] = value.tobytes()
            else:
                self._refer(start + place, value)
        return start


def _unwritable(what: str) -> NotImplementedFeature:
    return NotImplementedFeature(f"the .ort format can't hold {what}; save the optimized model as .onnx")


def _dimension(size: int | str | None) -> Table:
    if size is None:
        return {0: {}}
    return {0: {0: _NUMBER, 1: np.int64(size)} if isinstance(size, int) else {0: _NAME, 2: size}}


def _type(name: str, declared: ValueType | None) -> Table:
    content: Table
    if type(declared) is TensorType and declared.dtype is not None:
        shape = None if declared.shape is None else {0: [*map(_dimension, declared.shape)]}
        member, content = 1, {0: np.int32(code_of(declared.dtype)), 1: shape}
    elif isinstance(declared, SequenceType):
        member, content = 2, {0: _type(name, declared.element)}
    elif isinstance(declared, MapType):
        member, content = 3, {0: np.int32(code_of(declared.key)), 1: _type(name, declared.value)}
    else:
        raise _unwritable(f"{name!r}, whose type is {declared or 'not known'}")
    return {1: np.uint8(member), 2: content}


def _tensor(array: Array, name: str = "") -> Table:
    content = {5: list(array.flat)} if array.dtype == STRING else {4: raw_bytes(array)}
    return {0: name, 2: np.array(array.shape, np.int64), 3: np.int32(code_of(array.dtype))} | content


def _attribute(name: str, value: Any, types: Mapping[str, ValueType | None], opsets: Mapping[str, int]) -> Table:
    encodings: dict[int, tuple[int, Any]] = {
        FLOAT: (3, np.float32),
        INT: (4, np.int64),
        TEXT: (5, str),
        TENSOR: (6, _tensor),
        GRAPH: (7, lambda graph: _graph(graph, types, opsets)),
        FLOATS: (8, lambda numbers: np.array(numbers, np.float32)),
        INTS: (9, lambda numbers: np.array(numbers, np.int64)),
        TEXTS: (10, list),
        TENSORS: (11, lambda arrays: [*map(_tensor, arrays)]),
    }
    if (kind := attribute_kind(value)) not in encodings:
        raise _unwritable(f"the attribute {name!r}, which is a type")
    field, encode = encodings[kind]
    return {0: name, 2: np.int32(kind), field: encode(value)}


def _node(node: DraftNode, index: int, types: Mapping[str, ValueType | None], opsets: Mapping[str, int]) -> Table:
    return {
        0: node.name,
        2: node.domain,
        3: np.int32(opsets[node.domain]),
        4: np.uint32(index),
        5: node.op_type,
        8: node.inputs,
        9: node.outputs,
        10: [_attribute(name, value, types, opsets) for name, value in node.attributes.items()],
        11: np.ones(len(node.inputs), np.int32),
        12: [],
    }


def _graph(graph: DraftGraph, outer_types: Mapping[str, ValueType | None], opsets: Mapping[str, int]) -> Table:
    types = {**outer_types, **graph.types}
    types |= {name: TensorType(array.dtype, array.shape) for name, array in graph.initializers.items()}
    types |= {port.name: port.type for port in (*graph.inputs, *graph.outputs) if port.type}
    inputs, outputs = ([port.name for port in ports] for ports in (graph.inputs, graph.outputs))
    used = (name for node in graph.nodes for name in (*node.inputs, *node.outputs))
    names = dict.fromkeys((*inputs, *graph.initializers, *used, *outputs))
    return {
        0: [_tensor(array, name) for name, array in graph.initializers.items()],
        1: [{0: name, 2: _type(name, types.get(name)) if name else None} for name in names],
        2: [_node(node, index, types, opsets) for index, node in enumerate(graph.nodes)],
        3: np.uint32(len(graph.nodes)),
        5: inputs,
        6: outputs,
    }


def serialized_as_ort(model: DraftModel) -> bytearray:
    assert model.graph
    about = model.metadata
    content = {
        0: np.int64(model.ir_version),
        1: [{0: domain, 1: np.int64(version)} for domain, version in model.opsets.items()],
        2: about.producer_name,
        3: about.producer_version,
        4: about.domain,
        5: np.int64(about.version),
        6: about.description,
        7: _graph(model.graph, {}, model.opsets),
        8: model.graph.description,
        9: [{0: key, 1: value} for key, value in about.custom.items()],
    }
    return _Image({0: _VERSION, 1: content}).content
