"""These slots read and make an `OrtOpAttr`: a node's attribute, or one that the caller makes for a node of its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.abi._declarations import ENUMS
from pyort.abi.library import ffi
from pyort.abi.signatures import MAX_ARRAY_LENGTH
from pyort.abi.slots import Address, Borrowed, OrtApi, Owned, Pointer, slot
from pyort.abi.views import Attribute
from pyort.base.addresses import buffer_at
from pyort.base.errors import InvalidArgument
from pyort.graph import writer
from pyort.graph.reader import EmptyList
from pyort.memory.allocators import default_allocator
from pyort.memory.element_types import FLOAT32, INT64, decode_text, encode_text
from pyort.memory.values import Tensor

_NAMES = {writer.INT: "INT", writer.INTS: "INTS", writer.FLOAT: "FLOAT", writer.FLOATS: "FLOATS"}
_NAMES |= {writer.TEXT: "STRING", writer.TEXTS: "STRINGS", writer.GRAPH: "GRAPH", writer.TENSOR: "TENSOR"}
_TYPES = {kind: ENUMS["OrtOpAttrType"][f"ORT_OP_ATTR_{name}"] for kind, name in _NAMES.items()}
_KINDS = {number: kind for kind, number in _TYPES.items()}
_NUMBERS: dict[int, Any] = {writer.INT: INT64, writer.INTS: INT64, writer.FLOAT: FLOAT32, writer.FLOATS: FLOAT32}


def kind_name(kind: int | None) -> str:
    return _NAMES.get(kind or 0, "UNDEFINED")


@slot(OrtApi)
def CreateOpAttr(name: str, data: Address, length: int, attribute_type: int) -> Owned[Attribute]:
    kind = _KINDS.get(attribute_type)
    if not 0 <= length < MAX_ARRAY_LENGTH or (not data and (length or kind in (writer.INT, writer.FLOAT))):
        raise InvalidArgument(f"the attribute {name!r} has the length {length}, or its data is NULL")
    if kind == writer.TEXT:
        return Attribute(name, decode_text(buffer_at(data, length)[:]) if length else "")
    if kind in (writer.INT, writer.FLOAT):
        return Attribute(name, np.frombuffer(buffer_at(data, _NUMBERS[kind].itemsize), _NUMBERS[kind]).item())
    if kind not in (writer.INTS, writer.FLOATS, writer.TEXTS):
        raise InvalidArgument(f"an attribute of the type {kind_name(kind)} can't be created")
    if not length:
        return Attribute(name, EmptyList.of(kind))
    items = ffi.unpack(ffi.cast({writer.INTS: "int64_t*", writer.FLOATS: "float*"}.get(kind, "char**"), data), length)
    if kind == writer.TEXTS and not all(items):
        raise InvalidArgument(f"a string of the attribute {name!r} is NULL")
    return Attribute(
        name, tuple(decode_text(ffi.string(item)) for item in items) if kind == writer.TEXTS else tuple(items)
    )


@slot(OrtApi)
def OpAttr_GetName(attribute: Attribute) -> Borrowed[str]:
    return attribute.name


@slot(OrtApi)
def OpAttr_GetType(attribute: Attribute) -> int:
    return _TYPES.get(writer.attribute_kind(attribute.value), 0)


@slot(OrtApi)
def ReadOpAttr(attribute: Attribute, attribute_type: int, data: Address, room: int, out: Pointer) -> None:
    """Gives the size in `out` also when there is no room. Only in a list does a string end with a NUL."""
    name, value = attribute
    kind = writer.attribute_kind(value)
    out[0] = 0
    if _TYPES.get(kind) != attribute_type or kind in (writer.GRAPH, writer.TENSOR):
        wanted = kind_name(_KINDS.get(attribute_type))
        raise InvalidArgument(f"the attribute {name!r} has the type {kind_name(kind)}, and can't be read as {wanted}")
    if kind in _NUMBERS:
        content = np.array(value, _NUMBERS[kind]).tobytes()
    else:
        content = encode_text(value if kind == writer.TEXT else "".join(f"{text}\0" for text in value))
    out[0] = len(content)
    if room < len(content):
        raise InvalidArgument(f"the attribute {name!r} needs {len(content)} bytes, and the buffer has {room}")
    if content:
        buffer_at(data, len(content))[:] = content


@slot(OrtApi)
def OpAttr_GetTensorAttributeAsOrtValue(attribute: Attribute) -> Owned[Tensor]:
    if not isinstance(attribute.value, np.ndarray):
        raise InvalidArgument(f"the attribute {attribute.name!r} is not a tensor")
    return Tensor.from_array(attribute.value).copy(default_allocator)
