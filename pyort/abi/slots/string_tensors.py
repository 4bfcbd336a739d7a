"""Tensors of strings, which C reads and writes only by copying."""

from __future__ import annotations

from itertools import accumulate
from math import prod
from typing import Any

from pyort.abi.library import ffi
from pyort.abi.slots import Address, OrtApi, Pointer, slot
from pyort.base.addresses import address_of_pointer, buffer_at
from pyort.base.errors import Fail, InvalidArgument
from pyort.memory.allocators import MAX_ALLOCATION
from pyort.memory.element_types import STRING, Array, decode_text, encode_text, name_of
from pyort.memory.values import Tensor


class _BeingWritten(Tensor):
    """What a tensor is between `GetResizedStringTensorElementBuffer` and the next use of its elements.

    The caller fills the buffers without telling us, so they are read as late as possible. Other tensors pay nothing.
    """

    buffers: dict[int, Any]  # kept with the tensor, for a caller that still reads them
    unread: set[int]

    @property
    def storage(self) -> Array:  # type: ignore[override]
        storage = vars(self)["storage"]
        for index in list(self.unread):
            storage.reshape(-1)[index] = decode_text(ffi.buffer(self.buffers[index])[:-1])
        self.unread = set()
        self.__class__ = Tensor  # type: ignore[assignment]
        return storage


def _elements(tensor: Tensor) -> Array:
    _require_strings(tensor)
    return tensor.storage.reshape(-1)


def _require_strings(tensor: Tensor, index: int | None = None) -> None:
    if tensor.dtype != STRING:
        raise Fail(f"expected a tensor(string), and this is a tensor({name_of(tensor.dtype)})")
    if index is not None and index >= prod(tensor.shape):
        raise InvalidArgument(f"index {index} is out of bounds for a tensor of shape {list(tensor.shape)}")


def _element(tensor: Tensor, index: int) -> bytes:
    _require_strings(tensor, index)
    return encode_text(_elements(tensor)[index])


def _write(content: bytes, buffer: Address, size: int) -> None:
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


@slot(OrtApi)
def FillStringTensorElement(tensor: Tensor, text: str, index: int) -> None:
    _require_strings(tensor, index)
    _elements(tensor)[index] = text


@slot(OrtApi)
def GetResizedStringTensorElementBuffer(tensor: Tensor, index: int, size: int) -> Address:
    _require_strings(tensor, index)
    if size > MAX_ALLOCATION:
        raise InvalidArgument(f"a string can't have {size} bytes")
    state = vars(tensor)  # not `tensor.storage`, which would read buffers that are still being filled
    buffers, unread = state.setdefault("buffers", {}), state.setdefault("unread", set())
    old = ffi.buffer(buffers[index])[:-1] if index in unread else encode_text(state["storage"].reshape(-1)[index])
    buffers[index] = ffi.new("char[]", size + 1)
    ffi.memmove(buffers[index], old, min(size, len(old)))
    unread.add(index)
    tensor.__class__ = _BeingWritten
    return address_of_pointer(buffers[index])


@slot(OrtApi)
def GetStringTensorDataLength(tensor: Tensor) -> int:
    return sum(len(encode_text(text)) for text in _elements(tensor))


@slot(OrtApi)
def GetStringTensorContent(tensor: Tensor, buffer: Address, size: int, offsets: Pointer, count: int) -> None:
    pieces = [encode_text(text) for text in _elements(tensor)]
    if count != len(pieces):
        raise Fail(f"the tensor has {len(pieces)} elements, and there is room for {count} offsets")
    _write(b"".join(pieces), buffer, size)
    if pieces:
        offsets[0:count] = list(accumulate(map(len, pieces[:-1]), initial=0))


@slot(OrtApi)
def GetStringTensorElementLength(tensor: Tensor, index: int) -> int:
    return len(_element(tensor, index))


@slot(OrtApi)
def GetStringTensorElement(tensor: Tensor, size: int, index: int, buffer: Address) -> None:
    _write(_element(tensor, index), buffer, size)
