"""These slots make, fill and read sparse tensors."""

from __future__ import annotations

from math import prod

import numpy as np

from pyort.abi.library import ffi
from pyort.abi.slots import Address, OrtApi, Owned, Pointer, slot
from pyort.abi.types import ShapeInfo, element_dtype, element_number
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import InvalidArgument
from pyort.memory.allocators import MAX_ALLOCATION, Allocator
from pyort.memory.devices import MemoryInfo
from pyort.memory.element_types import INT32, INT64, STRING, DType, decode_text
from pyort.memory.sparse import BLOCK, COO, CSR, SparseTensor
from pyort.memory.values import Tensor, Value, check_shape
from pyort.runtime.copies import copy_into
from pyort.runtime.environment import environment

# By `OrtSparseIndicesFormat`: the format, and which of its indices.
_INDICES = ((COO, 0), (CSR, 0), (CSR, 1), (BLOCK, 0))


def _wrapped(data: Pointer, shape: tuple[int, ...], dtype: DType, info: MemoryInfo) -> Tensor:
    """Wraps a caller's memory, whose size is not known, as a tensor."""
    address = data if isinstance(data, int) else address_of_pointer(data)
    return Tensor.from_address(address, MAX_ALLOCATION, shape, dtype, info)


@slot(OrtApi)
def IsSparseTensor(value: Value) -> bool:
    return isinstance(value, SparseTensor)


@slot(OrtApi)
def CreateSparseTensorAsOrtValue(
    allocator: Allocator, shape: tuple[int, ...], element_type: int
) -> Owned[SparseTensor]:
    return SparseTensor(shape, element_dtype(element_type), allocator)


@slot(OrtApi)
def CreateSparseTensorWithValuesAsOrtValue(
    info: MemoryInfo, data: Address, shape: tuple[int, ...], values_shape: tuple[int, ...], element_type: int
) -> Owned[SparseTensor]:
    dtype = element_dtype(element_type)
    return SparseTensor(shape, dtype, values=_wrapped(data, values_shape, dtype, info))


def _fill(
    sparse: SparseTensor, format: int, info: MemoryInfo, shape: tuple[int, ...], data: Address, *indices: Tensor
) -> None:
    """Gives a sparse tensor that has an allocator copies of the caller's values and indices."""
    if sparse.allocator is None:
        raise InvalidArgument("the sparse tensor wraps the caller's values; give it indices with Use...Indices")
    if sparse.dtype == STRING:
        check_shape(shape)
        texts = ffi.unpack(ffi.cast("char**", data), prod(shape)) if data else []
        if len(texts) != prod(shape) or not all(texts):
            raise InvalidArgument("the values, or a string among them, are NULL")
        values = Tensor.from_array(np.array([decode_text(ffi.string(text)) for text in texts], STRING).reshape(shape))
    else:
        values = _wrapped(data, shape, sparse.dtype, info)
    sparse.set(format, *(copy_into(sparse.allocator, tensor, environment.transfers) for tensor in (values, *indices)))


def _indices(numbers: tuple[int, ...]) -> Tensor:
    return Tensor.from_array(np.array(numbers, INT64))


@slot(OrtApi)
def FillSparseTensorCoo(
    sparse: SparseTensor, info: MemoryInfo, shape: tuple[int, ...], values: Address, indices: tuple[int, ...]
) -> None:
    _fill(sparse, COO, info, shape, values, _indices(indices))


@slot(OrtApi)
def FillSparseTensorCsr(
    sparse: SparseTensor,
    info: MemoryInfo,
    shape: tuple[int, ...],
    values: Address,
    inner: tuple[int, ...],
    outer: tuple[int, ...],
) -> None:
    _fill(sparse, CSR, info, shape, values, _indices(inner), _indices(outer))


@slot(OrtApi)
def FillSparseTensorBlockSparse(
    sparse: SparseTensor,
    info: MemoryInfo,
    shape: tuple[int, ...],
    values: Address,
    indices_shape: tuple[int, ...],
    indices: Pointer,
) -> None:
    _fill(sparse, BLOCK, info, shape, values, _wrapped(indices, indices_shape, INT32, info))


def _use(sparse: SparseTensor, format: int, dtype: DType, *indices: tuple[Pointer, tuple[int, ...]]) -> None:
    """Gives a sparse tensor that wraps the caller's values the caller's indices, without copying."""
    values = sparse.values
    if sparse.allocator is not None or values is None:
        raise InvalidArgument("the sparse tensor has an allocator; give it values and indices with FillSparseTensor...")
    sparse.set(format, values, *(_wrapped(data, shape, dtype, values.info) for data, shape in indices))


@slot(OrtApi)
def UseCooIndices(sparse: SparseTensor, indices: Pointer, count: int) -> None:
    _use(sparse, COO, INT64, (indices, (count,)))


@slot(OrtApi)
def UseCsrIndices(sparse: SparseTensor, inner: Pointer, inner_count: int, outer: Pointer, outer_count: int) -> None:
    _use(sparse, CSR, INT64, (inner, (inner_count,)), (outer, (outer_count,)))


@slot(OrtApi)
def UseBlockSparseIndices(sparse: SparseTensor, shape: tuple[int, ...], indices: Pointer) -> None:
    _use(sparse, BLOCK, INT32, (indices, shape))


@slot(OrtApi)
def GetSparseTensorFormat(sparse: SparseTensor) -> int:
    return sparse.format


def _values_of(sparse: SparseTensor) -> Tensor:
    if sparse.values is None:
        raise InvalidArgument("the sparse tensor has not been filled")
    return sparse.values


@slot(OrtApi)
def GetSparseTensorValuesTypeAndShape(sparse: SparseTensor) -> Owned[ShapeInfo]:
    return ShapeInfo(element_number(sparse.dtype), _values_of(sparse).shape)


@slot(OrtApi)
def GetSparseTensorValues(sparse: SparseTensor) -> Address:
    if sparse.dtype == STRING:
        raise InvalidArgument("strings have no plain data: use GetStringTensorContent")
    return _values_of(sparse).address


def _indices_of(sparse: SparseTensor, which: int) -> Tensor:
    """Returns the indices that an `OrtSparseIndicesFormat` names, or raises if the tensor has another format."""
    format, place = _INDICES[which]
    if sparse.format != format:
        raise InvalidArgument(f"the sparse tensor's format is {sparse.format}, and these indices belong to {format}")
    return sparse.indices[place]


@slot(OrtApi)
def GetSparseTensorIndicesTypeShape(sparse: SparseTensor, which: int) -> Owned[ShapeInfo]:
    indices = _indices_of(sparse, which)
    return ShapeInfo(element_number(indices.dtype), indices.shape)


@slot(OrtApi)
def GetSparseTensorIndices(sparse: SparseTensor, which: int) -> tuple[int, Address]:
    indices = _indices_of(sparse, which)
    return prod(indices.shape), indices.address
