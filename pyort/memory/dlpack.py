"""Converts tensors to and from DLPack capsules, without copying.

numpy makes the capsules that go out, and their type and device are then corrected. So their deleter is C code, which
a consumer may call from any thread, or after Python has ended.
"""

from __future__ import annotations

import ctypes
import sys
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.base.finalizers import exactly_once, finalizer
from pyort.base.numpy_versions import NUMPY_VERSION
from pyort.memory.devices import DEVICE_ALLOCATOR, MEM_TYPE_CPU_OUTPUT, MEM_TYPE_DEFAULT, MemoryInfo, named_memory_info
from pyort.memory.element_types import STRING, DType, bits_of, code_of, dtype_of, name_of, packed_size
from pyort.memory.values import MAX_RANK, Tensor, check_shape, is_packed

VERSION = (1, 1)
HOST = (1, 0)
_READ_ONLY, _PADDED = 1, 4  # These are flags. The second gives each element of a narrow type a whole byte.
# The keys are values of DLDeviceType.
_MEMORY_NAMES = {1: "Cpu", 2: "Cuda", 3: "CudaPinned", 10: "Hip", 11: "HipPinned"}

# This maps a DLDataTypeCode and then a number of bits to the element type's number in ONNX.
_TYPES = {
    0: {2: 26, 4: 22, 8: 3, 16: 5, 32: 6, 64: 7},  # signed
    1: {2: 25, 4: 21, 8: 2, 16: 4, 32: 12, 64: 13},  # unsigned
    2: {16: 10, 32: 1, 64: 11},  # IEEE floats
    4: {16: 16},  # bfloat
    5: {64: 14, 128: 15},  # complex
    6: {8: 9},  # bool
    10: {8: 17},  # e4m3fn
    11: {8: 18},  # e4m3fnuz
    12: {8: 19},  # e5m2
    13: {8: 20},  # e5m2fnuz
    14: {8: 24},  # e8m0
    15: {6: 27},  # e2m3
    16: {6: 28},  # e3m2
    17: {4: 23},  # e2m1
}
_TYPE_CODES = {number: (code, bits) for code, numbers in _TYPES.items() for bits, number in numbers.items()}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_Deleter = ctypes.PYFUNCTYPE(None, c_void_p)


class _Managed(ctypes.Structure):
    _fields_ = (("tensor", _DLTensor), ("context", c_void_p), ("deleter", _Deleter))
    flags = 0


class _ManagedVersioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", _Deleter),
        ("flags", c_uint64),
        ("tensor", _DLTensor),
    )


def _python_function(name: str, *types: Any) -> Any:
    """Makes our own prototype of a CPython function, since every library shares those of `ctypes.pythonapi`."""
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_is_capsule = _python_function("PyCapsule_IsValid", ctypes.c_int, py_object, c_char_p)
_pointer_of = _python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_rename = _python_function("PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)
_KINDS: tuple[tuple[Any, bytes, bytes], ...] = (
    (_ManagedVersioned, b"dltensor_versioned", b"used_dltensor_versioned"),
    (_Managed, b"dltensor", b"used_dltensor"),
)
_python_function("Py_IncRef", None, py_object)(_KINDS)  # A capsule doesn't copy its name, and may outlive this module.


def _opened(capsule: object) -> tuple[Any, bytes]:
    """Returns the struct, and the name that marks the capsule as consumed."""
    for struct, name, used_name in _KINDS:
        if _is_capsule(capsule, name):
            return struct.from_address(_pointer_of(capsule, name)), used_name
    raise TypeError(f"expected an object with __dlpack__ or an unused DLPack capsule, and got {type(capsule).__name__}")


def _memory_info(device_type: int, device_id: int) -> MemoryInfo:
    name = _MEMORY_NAMES.get(device_type)
    if name is None:
        raise InvalidArgument(f"the DLPack device type {device_type} is unknown; the known ones are {_MEMORY_NAMES}")
    mem_type = MEM_TYPE_CPU_OUTPUT if name.endswith("Pinned") else MEM_TYPE_DEFAULT
    return named_memory_info(name, DEVICE_ALLOCATOR, device_id, mem_type)


def device_of(tensor: Tensor) -> tuple[int, int]:
    """Returns the `DLDeviceType` and the device's number."""
    device = tensor.info.device
    for device_type in _MEMORY_NAMES:
        known = _memory_info(device_type, device.id).device
        if known == device._replace(alignment=0):
            return device_type, device.id
    if device.is_cpu_accessible:
        return HOST
    raise InvalidArgument(f"DLPack has no device type for {tensor.info.name} memory")


def to_capsule(tensor: Tensor, max_version: tuple[int, int] | None = None) -> Any:
    """Exports a tensor as a capsule, which keeps the tensor's memory alive."""
    if tensor.dtype == STRING:
        raise InvalidArgument("DLPack has no type for strings")
    device = device_of(tensor)
    size = tensor.storage.itemsize
    carrier = tensor.storage.view(f"u{size}" if size <= 8 else f"c{size}")
    if is_packed(tensor.dtype):  # Only its address and shape are used, so it may reach past the packed bytes.
        carrier = np.lib.stride_tricks.as_strided(carrier, tensor.shape, _dense_strides(tensor.shape))
    is_versioned = max_version and NUMPY_VERSION >= (2, 1)  # A consumer must also take the older kind of capsule.
    capsule = carrier.__dlpack__(max_version=max_version) if is_versioned else carrier.__dlpack__()
    described = _opened(capsule)[0].tensor
    described.code, described.bits = _TYPE_CODES[code_of(tensor.dtype)]
    described.device_type, described.device_id = device
    return capsule


def _dense_strides(shape: tuple[int, ...]) -> list[int]:
    """Returns the strides of a contiguous tensor, in elements."""
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


class _Loan:
    """The base of every array over a producer's memory. It calls the deleter when the last of them is gone."""

    def __init__(self, managed: Any, interface: dict[str, Any]) -> None:
        self.__array_interface__ = interface
        if managed.deleter:
            delete = exactly_once(managed.deleter, ctypes.addressof(managed))
            self._ending = finalizer(_end_loan, delete, is_repeatable=True)


def _end_loan(delete: Any) -> None:
    if not sys.is_finalizing():  # By then the producer may be gone.
        delete()


def from_capsule(capsule: object) -> Tensor:
    """Consumes the capsule, unless it is refused. Host memory that is not contiguous is copied."""
    managed, used_name = _opened(capsule)
    if isinstance(managed, _ManagedVersioned) and managed.major != VERSION[0]:
        raise InvalidArgument(
            f"the tensor is of DLPack {managed.major}.{managed.minor}, and pyort reads {VERSION[0]}.x"
        )
    described = managed.tensor
    info, dtype = _memory_info(described.device_type, described.device_id), _element_type(described)
    if not 0 <= described.ndim <= MAX_RANK or (described.ndim and not described.shape):
        raise InvalidArgument(f"the DLPack tensor has no shape, or not 0 to {MAX_RANK} dimensions ({described.ndim})")
    shape = tuple(described.shape[: described.ndim])
    check_shape(shape)
    if prod(shape) and not described.data:
        raise InvalidArgument(f"the DLPack tensor has the shape {list(shape)}, and its data pointer is NULL")
    strides = described.strides[: described.ndim] if described.strides else _dense_strides(shape)
    is_padded = bool(managed.flags & _PADDED) and bits_of(dtype) < 8
    is_dense = 0 in shape or all(n == 1 or got == due for n, got, due in zip(shape, strides, _dense_strides(shape)))
    can_be_shared = is_dense and not is_padded
    if not can_be_shared and (not info.device.is_cpu_accessible or (is_packed(dtype) and not is_padded)):
        raise InvalidArgument(f"this tensor({name_of(dtype)}) in {info.name} memory must be contiguous and packed")

    _rename(capsule, used_name)
    start = ((described.data or 0) + described.byte_offset, bool(managed.flags & _READ_ONLY))
    if can_be_shared:
        size = packed_size(prod(shape), dtype)
        loan = _Loan(managed, {"version": 3, "data": start, "typestr": "|u1", "shape": (size,)})
        return Tensor.from_buffer(np.asarray(loan) if size else None, shape, dtype, info)
    layout = {"shape": shape, "strides": tuple(stride * dtype.itemsize for stride in strides)}
    loan = _Loan(managed, {"version": 3, "data": start, "typestr": f"|V{dtype.itemsize}", **layout})
    return Tensor.from_array(np.asarray(loan).copy().view(dtype))


def _element_type(described: _DLTensor) -> DType:
    code = _TYPES.get(described.code, {}).get(described.bits)
    if code is None or described.lanes != 1:
        raise InvalidArgument(
            f"ONNX has no element type for DLPack's code {described.code} "
            f"with {described.bits} bits and {described.lanes} lanes"
        )
    return dtype_of(code)
