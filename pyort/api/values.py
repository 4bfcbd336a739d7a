"""`OrtValue` shows a value of the core to Python, and converts it to and from numpy and DLPack."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyort.api.devices import DeviceName, OrtMemoryInfo, allocator_for, allocator_named, core_info, device_name
from pyort.api.errors import runtime_errors
from pyort.api.sparse import SparseTensor
from pyort.base.errors import OrtError
from pyort.memory import sparse, values
from pyort.memory.allocators import MAX_ALLOCATION, Allocator, default_allocator
from pyort.memory.devices import MemoryInfo
from pyort.memory.element_types import STRING, UINT8, Array, DType, bits_of, code_of, dtype_of, name_of, packed_size
from pyort.memory.values import NoValue, Tensor, Value, as_tensor_data
from pyort.runtime.copies import copy_into, on_host
from pyort.runtime.environment import environment
from pyort.runtime.results import type_of


class OrtValue:
    """A tensor, a sequence, a map or an empty optional. Get one from a class method or from a run."""

    def __init__(self, ortvalue: Value | OrtValue, numpy_obj: object = None, session: object = None) -> None:
        """A value keeps its own memory alive, so it needs neither the array nor the session that it came from."""
        if not isinstance(ortvalue, Value):
            if not isinstance(ortvalue, OrtValue):
                raise ValueError("an OrtValue is made by OrtValue.ortvalue_from_numpy or another of its class methods")
            ortvalue = ortvalue._value
        self._value: Value = ortvalue

    def _get_c_value(self) -> OrtValue:
        return self

    _ortvalue = property(_get_c_value)

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: DeviceName = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """On the CPU, shares the array's memory if it holds numbers of whole bytes, contiguous and in native order."""
        allocator = allocator_named(environment.allocators.writable(), device_type, device_id, vendor_id)
        tensor = Tensor.from_array(_own_view(numpy_obj))
        with runtime_errors():
            return cls(
                tensor if allocator is default_allocator else copy_into(allocator, tensor, environment.transfers)
            )

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        """Reads the array's bits as another type of the same size. Types narrower than a byte are read packed."""
        array = np.asarray(_own_view(data), order="C")
        with runtime_errors():
            dtype = dtype_of(onnx_element_type)
        if STRING in (dtype, array.dtype) or dtype.itemsize != array.itemsize:
            raise RuntimeError(f"an array of {array.dtype} can't be read as a tensor({name_of(dtype)})")
        if dtype == array.dtype or bits_of(dtype) >= 8:
            return cls(Tensor.from_array(array.view(dtype)))
        packed = array.reshape(-1).view(UINT8)[: packed_size(array.size, dtype)]
        return cls(Tensor(packed, array.shape, dtype, default_allocator.info))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: DeviceName = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        """Makes a new tensor of zero bits. `element_type` is a numpy type or a number of `onnx.TensorProto`."""
        if memory_info is None:
            allocator = allocator_named(environment.allocators.writable(), device_type, device_id, vendor_id)
        else:
            if (device_type, device_id, vendor_id) != ("cpu", 0, -1):
                warnings.warn("the device's type, id and vendor are ignored when memory_info is provided", stacklevel=2)
            allocator = allocator_for(environment.allocators.writable(), core_info(memory_info))
        return cls(zeroed_tensor(allocator, shape, element_type))

    @classmethod
    def ortvalue_from_shape_and_type_for_memory_info(
        cls, shape: Sequence[int], element_type: Any, memory_info: OrtMemoryInfo
    ) -> OrtValue:
        return cls.ortvalue_from_shape_and_type(shape, element_type, memory_info=memory_info)

    ortvalue_from_shape_and_onnx_type = ortvalue_from_shape_and_type
    ortvalue_from_shape_and_onnx_type_for_memory_info = ortvalue_from_shape_and_type_for_memory_info

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """Takes an object that has `__dlpack__`, or a capsule, and shares its memory if that is contiguous."""
        from pyort.memory import dlpack  # ctypes is slow to import.

        if isinstance(data, np.ndarray):  # numpy can't export the types of ml_dtypes.
            return cls.ortvalue_from_numpy(data)
        if hasattr(data, "__dlpack__"):
            try:
                data = data.__dlpack__(max_version=dlpack.VERSION)
            except TypeError:  # The producer is older than DLPack 1.0.
                data = data.__dlpack__()
        with runtime_errors():
            return cls(dlpack.from_capsule(data))

    @property
    def _tensor(self) -> Tensor:
        if not isinstance(self._value, Tensor):
            raise RuntimeError(f"this needs a tensor, and the OrtValue holds {self.data_type()}")
        return self._value

    def has_value(self) -> bool:
        return not isinstance(self._value, NoValue)

    def is_tensor(self) -> bool:
        return isinstance(self._value, Tensor)

    def is_sparse_tensor(self) -> bool:
        return isinstance(self._value, sparse.SparseTensor)

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: SparseTensor) -> OrtValue:
        return cls(sparse_tensor._tensor)

    def as_sparse_tensor(self) -> SparseTensor:
        if not isinstance(self._value, sparse.SparseTensor):
            raise RuntimeError(f"this needs a sparse tensor, and the OrtValue holds {self.data_type()}")
        return SparseTensor(self._value)

    def is_tensor_sequence(self) -> bool:
        value = self._value
        return isinstance(value, values.Sequence) and all(isinstance(item, Tensor) for item in value.items)

    def data_type(self) -> str:
        """Returns the type as ONNX spells it, such as `tensor(float)`."""
        return str(type_of(self._value) or "no value")

    def element_type(self) -> int:
        """Returns the element type's number in `onnx.TensorProto`."""
        if isinstance(self._value, values.Sequence) and self._value.dtype is not None:
            return code_of(self._value.dtype)
        return code_of(self._tensor.dtype)

    def shape(self) -> list[int]:
        return list(self._value.shape if isinstance(self._value, sparse.SparseTensor) else self._tensor.shape)

    def device_name(self) -> str:
        return (
            self.as_sparse_tensor().device_name() if self.is_sparse_tensor() else device_name(self._tensor.info.device)
        )

    def data_ptr(self) -> int:
        return self._tensor.address

    def tensor_size_in_bytes(self) -> int:
        return self._tensor.size_in_bytes

    @runtime_errors()
    def numpy(self) -> Array:
        """Returns a view that keeps the memory alive.

        Strings, types narrower than a byte and device memory are copied.
        """
        array = on_host(self._tensor).data()
        return array.copy() if array.dtype == STRING else array.view()

    @runtime_errors()
    def update_inplace(self, data: Array | OrtValue) -> None:
        """Overwrites the tensor with as many elements of the same type."""
        tensor = self._tensor
        if not isinstance(data, (OrtValue, np.ndarray, np.generic)):
            raise TypeError(f"data must be a numpy.ndarray or an OrtValue, not {type(data).__name__}")
        source = data._tensor if isinstance(data, OrtValue) else Tensor.from_array(_own_view(data))
        environment.transfers.copy(source, tensor)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype) if copy is None else np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports a DLPack capsule. `stream` plays no part, since a run has finished its results when it returns."""
        from pyort.memory import dlpack

        tensor = self._tensor
        try:
            device = dlpack.device_of(tensor)
            wanted = device if dl_device is None else tuple(dl_device)
            if copy or wanted != device:
                if wanted != dlpack.HOST or copy is False:
                    raise BufferError(f"the tensor is on the DLPack device {device}; a copy can go only to the CPU")
                tensor = copy_into(default_allocator, tensor, environment.transfers)
            return dlpack.to_capsule(tensor, max_version)
        except OrtError as error:
            raise BufferError(str(error)) from None

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    @runtime_errors()
    def __dlpack_device__(self) -> tuple[int, int]:
        from pyort.memory import dlpack

        return dlpack.device_of(self._tensor)


def core_value(value: object, role: str) -> Value:
    """Unwraps an `OrtValue`. `role` names the argument in the TypeError for anything else."""
    if not isinstance(value, OrtValue):
        raise TypeError(f"{role} must be an OrtValue, not {type(value).__name__}")
    return value._value


def element_dtype(element_type: Any) -> DType:
    """Returns the dtype for a numpy type or for a number of `onnx.TensorProto`."""
    if isinstance(element_type, (int, np.integer)):
        return dtype_of(int(element_type))
    dtype = np.dtype(element_type)
    if not dtype.isnative:
        raise RuntimeError(f"a tensor's memory is in the machine's byte order, and {dtype} is in the other")
    return as_tensor_data(np.empty(0, dtype)).dtype


def tensor_at(address: int, info: MemoryInfo, element_type: Any, shape: Sequence[int]) -> Tensor:
    """Wraps a caller's memory, whose size is not known, as a tensor."""
    if not 0 <= operator.index(address) < 1 << 64:
        raise ValueError(f"buffer_ptr must be an unsigned address, not {address}")
    if (dtype := element_dtype(element_type)) == STRING:
        raise RuntimeError("Only binding non-string Tensors is currently supported by address; use bind_cpu_input")
    return Tensor.from_address(operator.index(address), MAX_ALLOCATION, tuple(map(operator.index, shape)), dtype, info)


@runtime_errors()
def zeroed_tensor(allocator: Allocator, shape: Sequence[int], element_type: Any) -> Tensor:
    dtype = element_dtype(element_type)
    tensor = Tensor.allocate(allocator, tuple(map(operator.index, shape)), dtype)
    if dtype == STRING:
        return Tensor.from_array(tensor.storage)
    if tensor.info.device.is_cpu_accessible:
        tensor.storage.reshape(-1).view(UINT8).fill(0)
    else:
        environment.transfers.copy(zeroed_tensor(default_allocator, shape, element_type), tensor)
    return tensor


@runtime_errors()
def _own_view(array: object) -> Array:
    """Returns a view, so that the caller can't change the tensor's shape by setting that of the array."""
    if not isinstance(array, (np.ndarray, np.generic)):
        raise RuntimeError(f"expected a numpy array, and got {type(array).__name__}")
    return as_tensor_data(np.asarray(array)).view()
