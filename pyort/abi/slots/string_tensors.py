"""These slots serve tensors of strings."""

from __future__ import annotations

from itertools import accumulate
from math import prod

from pyort.abi.slots import Address, OrtApi, Pointer, slot
from pyort.abi.string_arrays import MirroredStrings
from pyort.base.addresses import buffer_at
from pyort.base.errors import Fail, InvalidArgument
from pyort.memory.allocators import MAX_ALLOCATION
from pyort.memory.element_types import STRING, Array, decode_text, encode_text, name_of
from pyort.memory.sparse import SparseTensor
from pyort.memory.values import Tensor, Value


def _elements(value: Value, index: int | None = None) -> Array:
    """Returns the strings as a flat array. With an index, only that element is sure to be up to date."""
    tensor = value.values if isinstance(value, SparseTensor) else value
    if not isinstance(tensor, Tensor):
        raise InvalidArgument(f"the value must hold a Tensor, but it holds a {type(value).__name__}")
    _require_strings(tensor, index)
    if isinstance(tensor, MirroredStrings):
        return tensor.synchronized(None if index is None else [index]).reshape(-1)
    return tensor.storage.reshape(-1)


def _require_strings(tensor: Tensor, index: int | None = None) -> None:
    if tensor.dtype != STRING:
        raise Fail(f"expected a tensor(string), and this is a tensor({name_of(tensor.dtype)})")
    if index is not None and index >= prod(tensor.shape):
        raise InvalidArgument(f"index {index} is out of bounds for a tensor of shape {list(tensor.shape)}")


def _element(tensor: Value, index: int) -> bytes:
    return encode_text(_elements(tensor, index)[index])


def _write(content: bytes, buffer: Address, size: int) -> None:
    """Copies the bytes to a caller's buffer, or raises if that is too small."""
    if size < len(content):
        raise Fail(f"the buffer is too small: it has {size} bytes, and {len(content)} are needed")
    if content:
        buffer_at(buffer, len(content))[:] = content


@slot(OrtApi)
def FillStringTensor(tensor: Tensor, texts: tuple[str, ...]) -> None:
    elements = _elements(tensor)
    if len(texts) != len(elements):
        raise InvalidArgument(f"the tensor has {len(elements)} elements, and {len(texts)} strings were given")
    elements[:] = texts
    _elements(tensor)  # The caller's C++ strings, if it has any, get them too.


@slot(OrtApi)
def FillStringTensorElement(tensor: Tensor, text: str, index: int) -> None:
    _elements(tensor, index)[index] = text
    _elements(tensor, index)  # The caller's C++ string, if it has one, gets it too.


@slot(OrtApi)
def GetResizedStringTensorElementBuffer(tensor: Tensor, index: int, size: int) -> Address:
    if size > MAX_ALLOCATION:
        raise InvalidArgument(f"a string can't have {size} bytes")
    content = _element(tensor, index)[:size].ljust(size, b"\0")
    _elements(tensor, index)[index] = decode_text(content)
    return MirroredStrings.of(tensor).element_address(index)


@slot(OrtApi)
def GetStringTensorDataLength(tensor: Value) -> int:
    return sum(len(encode_text(text)) for text in _elements(tensor))


@slot(OrtApi)
def GetStringTensorContent(tensor: Value, buffer: Address, size: int, offsets: Pointer, count: int) -> None:
    pieces = [encode_text(text) for text in _elements(tensor)]
    if count != len(pieces):
        raise Fail(f"the tensor has {len(pieces)} elements, and there is room for {count} offsets")
    _write(b"".join(pieces), buffer, size)
    if pieces:
        offsets[0:count] = list(accumulate(map(len, pieces[:-1]), initial=0))


@slot(OrtApi)
def GetStringTensorElementLength(tensor: Value, index: int) -> int:
    return len(_element(tensor, index))


@slot(OrtApi)
def GetStringTensorElement(tensor: Value, size: int, index: int, buffer: Address) -> None:
    _write(_element(tensor, index), buffer, size)
