"""Reads and writes the `.onnx_adapter` format, a FlatBuffer that docs/adapters.md describes.

Files of version 1 must always load.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import flatbuffers

from pyort.base.errors import Fail, InvalidArgument, OrtError
from pyort.graph.flat_tables import FlatTable
from pyort.memory.element_types import STRING, UINT8, DType, code_of, decode_text, dtype_of, encode_text, name_of
from pyort.memory.values import MAX_RANK, Tensor, check_shape

FORMAT_VERSION = 1
IDENTIFIER = b"TORT"
MAX_PARAMETERS = 999_999
MAX_FILE_SIZE = (1 << 31) - 1  # A FlatBuffer's offsets have 32 bits, and a sign.
_LAST_ELEMENT_TYPE = 20
_DATA_ALIGNMENT = 8

# The field numbers of the two tables.
_FIELD_COUNT = 4
_FORMAT_VERSION, _ADAPTER_VERSION, _MODEL_VERSION, _PARAMETERS = range(_FIELD_COUNT)
_NAME, _DIMS, _DATA_TYPE, _RAW_DATA = range(_FIELD_COUNT)


class Parameter(NamedTuple):
    """One tensor of an adapter file. `start` and `size` locate its bytes in the file."""

    shape: tuple[int, ...]
    dtype: DType
    start: int
    size: int


class Contents(NamedTuple):
    """What an adapter file holds, apart from the parameters' bytes."""

    adapter_version: int
    model_version: int
    parameters: dict[str, Parameter]


def read_contents(image: Any) -> Contents:
    """Checks a whole file, and says where its parameters are. The result does not refer to `image`."""
    if image[4:8] != IDENTIFIER:
        raise Fail(f"it is not an adapter file: bytes 4 to 7 must be {IDENTIFIER.decode()}")
    root = FlatTable(image, 0, _FIELD_COUNT)
    version = root.number(_FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise Fail(f"its format version is {version}, and the only one known is {FORMAT_VERSION}")
    return Contents(root.number(_ADAPTER_VERSION), root.number(_MODEL_VERSION), _read_parameters(image, root))


def _read_parameters(image: Any, root: FlatTable) -> dict[str, Parameter]:
    """Checks and locates every parameter. Of two with the same name, the first counts."""
    references = root.vector(_PARAMETERS, 4)
    if references is None:
        raise Fail("it has no list of parameters")
    if len(references) > MAX_PARAMETERS:
        raise Fail(f"it has {len(references)} parameters, and the limit is {MAX_PARAMETERS}")
    parameters: dict[str, Parameter] = {}
    # Without this count, a small file could name the same bytes again and again, and fill the memory.
    unclaimed = len(image)
    for index, reference in enumerate(references):
        fields = FlatTable(image, reference, _FIELD_COUNT)
        text = fields.vector(_NAME, 1)
        if text is None:
            raise Fail(f"parameter {index} has no name")
        name = decode_text(image[text.start : text.stop])
        try:
            parameter = _read_parameter(image, fields)
        except OrtError as error:
            raise Fail(f"the parameter {name[:200]!r}: {error}") from None
        unclaimed -= len(text) + parameter.size
        if unclaimed < 0:
            raise Fail("it is damaged: its parameters overlap")
        parameters.setdefault(name, parameter)
    return parameters


def _read_parameter(image: Any, fields: FlatTable) -> Parameter:
    dims = fields.vector(_DIMS, 8) or range(0)
    if len(dims) > MAX_RANK:
        raise Fail(f"it has {len(dims)} dimensions, and the limit is {MAX_RANK}")
    shape = struct.unpack_from(f"<{len(dims)}q", image, dims.start)
    check_shape(shape)
    dtype = _storable(dtype_of(fields.number(_DATA_TYPE)))
    data, size = fields.vector(_RAW_DATA, 1) or range(0), prod(shape) * dtype.itemsize
    if len(data) != size:
        raise Fail(f"a tensor({name_of(dtype)}) of shape {list(shape)} takes {size} bytes, and it has {len(data)}")
    return Parameter(shape, dtype, data.start, size)


def _storable(dtype: DType) -> DType:
    """Returns the type if an adapter file can hold it, and raises otherwise."""
    if dtype == STRING or code_of(dtype) > _LAST_ELEMENT_TYPE:
        raise InvalidArgument(f"an adapter can't hold a tensor({name_of(dtype)})")
    return dtype


def build_image(adapter_version: int, model_version: int, parameters: Mapping[str, Tensor]) -> memoryview:
    """Returns the bytes of a whole file. The tensors must be in host memory."""
    if len(parameters) > MAX_PARAMETERS:
        raise InvalidArgument(f"an adapter has at most {MAX_PARAMETERS} parameters, not {len(parameters)}")
    room = 128
    for name, tensor in parameters.items():
        try:
            _storable(tensor.dtype)
        except OrtError as error:
            raise error.within(f"the parameter {name!r}") from None
        room += 96 + len(encode_text(name)) + 8 * len(tensor.shape) + tensor.size_in_bytes
    if room > MAX_FILE_SIZE:
        raise InvalidArgument(f"an adapter file must be under 2 GiB, and these parameters take {room} bytes")
    builder = flatbuffers.Builder(room)
    tables = [_add_parameter(builder, name, tensor) for name, tensor in parameters.items()]
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    listed = builder.EndVector()
    builder.StartObject(4)
    builder.PrependInt32Slot(_FORMAT_VERSION, FORMAT_VERSION, 0)
    builder.PrependInt32Slot(_ADAPTER_VERSION, adapter_version, 0)
    builder.PrependInt32Slot(_MODEL_VERSION, model_version, 0)
    builder.PrependUOffsetTRelativeSlot(_PARAMETERS, listed, 0)
    builder.Finish(builder.EndObject(), IDENTIFIER)
    return memoryview(builder.Bytes)[builder.Head() :]


def _add_parameter(builder: Any, name: str, tensor: Tensor) -> int:
    """Writes one parameter's table, and returns its offset in the builder."""
    builder.Prep(_DATA_ALIGNMENT, tensor.size_in_bytes)
    data = builder.CreateNumpyVector(tensor.storage.reshape(-1).view(UINT8))
    builder.StartVector(8, len(tensor.shape), 8)
    for size in reversed(tensor.shape):
        builder.PrependInt64(size)
    dims = builder.EndVector()
    text = builder.CreateString(encode_text(name))
    builder.StartObject(4)
    builder.PrependUOffsetTRelativeSlot(_NAME, text, 0)
    builder.PrependUOffsetTRelativeSlot(_DIMS, dims, 0)
    builder.PrependInt32Slot(_DATA_TYPE, code_of(tensor.dtype), 0)
    builder.PrependUOffsetTRelativeSlot(_RAW_DATA, data, 0)
    return builder.EndObject()
