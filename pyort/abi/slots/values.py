"""These slots serve values in general, and tensors of numbers."""

from __future__ import annotations

from pyort.abi.slots import Address, Borrowed, OrtApi, Owned, slot
from pyort.abi.string_arrays import MirroredStrings
from pyort.abi.types import ONNX_TYPES, element_dtype
from pyort.base.errors import Fail, InvalidArgument
from pyort.base.finalizers import when_gone
from pyort.memory._arrays import data_address
from pyort.memory.allocators import Allocator
from pyort.memory.devices import MemoryInfo
from pyort.memory.element_types import STRING, bits_of
from pyort.memory.values import NoValue, Tensor, Value
from pyort.runtime.results import type_of


@slot(OrtApi)
def CreateTensorAsOrtValue(allocator: Allocator, shape: tuple[int, ...], element_type: int) -> Owned[Tensor]:
    return Tensor.allocate(allocator, shape, element_dtype(element_type))


@slot(OrtApi)
def CreateTensorWithDataAsOrtValue(
    info: MemoryInfo, data: Address, size: int, shape: tuple[int, ...], element_type: int
) -> Owned[Tensor]:
    return Tensor.from_address(data, size, shape, element_dtype(element_type), info)


@slot(OrtApi)
def CreateTensorWithDataAndDeleterAsOrtValue(
    deleter: Allocator, data: Address, size: int, shape: tuple[int, ...], element_type: int
) -> Owned[Tensor]:
    tensor = Tensor.from_address(data, size, shape, element_dtype(element_type), deleter.info)
    if data:
        when_gone(tensor.storage, deleter.free, data)  # The storage outlives its views.
    return tensor


@slot(OrtApi)
def IsTensor(value: Value) -> bool:
    return isinstance(value, Tensor)


@slot(OrtApi)
def HasValue(value: Value) -> bool:
    return not isinstance(value, NoValue)


@slot(OrtApi)
def GetValueType(value: Value) -> int:
    return ONNX_TYPES[type(type_of(value))]


def _unknown_opaque_type(domain: str, name: str) -> Fail:
    """Opaque types are compiled into a runtime: the ABI has no way to register one, and no operator needs one."""
    return Fail(f"the opaque type {name!r} of the domain {domain!r} is not known: pyort has no opaque types")


@slot(OrtApi)
def CreateOpaqueValue(domain: str, name: str, container: Address, size: int) -> Owned[Value]:
    raise _unknown_opaque_type(domain, name)


@slot(OrtApi)
def GetOpaqueValue(domain: str, name: str, value: Value, container: Address, size: int) -> None:
    raise _unknown_opaque_type(domain, name)


def _numbers(tensor: Tensor) -> Tensor:
    """Returns the tensor, or raises if it holds strings."""
    if tensor.dtype == STRING:
        raise InvalidArgument("a string tensor has no plain data: use GetStringTensorContent and FillStringTensor")
    return tensor


@slot(OrtApi)
def GetTensorData(tensor: Tensor) -> Address:
    return GetTensorMutableData(tensor)


@slot(OrtApi)
def GetTensorMutableData(tensor: Tensor) -> Address:
    return MirroredStrings.of(tensor).array_address() if tensor.dtype.hasobject else data_address(tensor.storage)


@slot(OrtApi)
def GetTensorSizeInBytes(tensor: Tensor) -> int:
    return _numbers(tensor).size_in_bytes


@slot(OrtApi)
def GetTensorMemoryInfo(tensor: Tensor) -> Borrowed[MemoryInfo]:
    return tensor.info


@slot(OrtApi)
def TensorAt(tensor: Tensor, location: tuple[int, ...]) -> Address:
    if bits_of(_numbers(tensor).dtype) < 8:
        raise InvalidArgument("an element narrower than a byte has no address")
    if len(location) != len(tensor.shape) or not all(0 <= at < size for at, size in zip(location, tensor.shape)):
        raise InvalidArgument(f"the location {list(location)} is not in the shape {list(tensor.shape)}")
    offset = 0
    for at, size in zip(location, tensor.shape):
        offset = offset * size + at
    return tensor.address + offset * tensor.dtype.itemsize
