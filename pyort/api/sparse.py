"""Gives Python `SparseTensor`, and read-only views of its indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.api.devices import OrtDevice, device_name
from pyort.api.enums import OrtSparseFormat
from pyort.api.errors import runtime_errors
from pyort.graph.types import SparseTensorType
from pyort.memory import sparse
from pyort.memory.devices import CPU
from pyort.memory.element_types import INT32, INT64, Array
from pyort.memory.values import Tensor, as_tensor_data
from pyort.providers.vendors import missing


def _read_only(tensor: Tensor) -> Array:
    view = tensor.data().view()
    view.flags.writeable = False
    return view


class SparseCooView:
    """The indices of a sparse tensor in COO format."""

    def __init__(self, tensor: sparse.SparseTensor) -> None:
        self._indices = tensor.indices

    def indices(self) -> Array:
        return _read_only(self._indices[0])


class SparseBlockSparseView(SparseCooView):
    """The indices of a block-sparse tensor."""


class SparseCsrView:
    """The indices of a sparse tensor in CSR format."""

    def __init__(self, tensor: sparse.SparseTensor) -> None:
        self._indices = tensor.indices

    def inner(self) -> Array:
        return _read_only(self._indices[0])

    def outer(self) -> Array:
        return _read_only(self._indices[1])


class SparseTensor:
    """A sparse tensor. It shares the memory of the arrays that it is made from, if they hold numbers."""

    def __init__(self, sparse_tensor: sparse.SparseTensor) -> None:
        sparse_tensor = getattr(sparse_tensor, "_tensor", sparse_tensor)
        if not isinstance(sparse_tensor, sparse.SparseTensor):
            raise ValueError("a SparseTensor is made by sparse_coo_from_numpy or sparse_csr_from_numpy")
        self._tensor = sparse_tensor

    @classmethod
    @runtime_errors()
    def _made(cls, format: int, shape: Any, values: Array, device: OrtDevice, *indices: Array) -> SparseTensor:
        """Makes a sparse tensor of any format from arrays on the CPU."""
        if device.device_type() != CPU:
            raise RuntimeError("a sparse tensor can be made only on the CPU")
        elements = Tensor.from_array(as_tensor_data(np.asarray(values)))
        tensor = sparse.SparseTensor(tuple(map(int, shape)), elements.dtype)
        index_type = INT32 if format == sparse.BLOCK else INT64
        tensor.set(format, elements, *(Tensor.from_array(np.asarray(part, index_type)) for part in indices))
        return cls(tensor)

    @classmethod
    def sparse_coo_from_numpy(
        cls, dense_shape: Array, values: Array, coo_indices: Array, ort_device: OrtDevice
    ) -> SparseTensor:
        return cls._made(sparse.COO, dense_shape, values, ort_device, coo_indices)

    @classmethod
    def sparse_csr_from_numpy(
        cls, dense_shape: Array, values: Array, inner_indices: Array, outer_indices: Array, ort_device: OrtDevice
    ) -> SparseTensor:
        return cls._made(sparse.CSR, dense_shape, values, ort_device, inner_indices, outer_indices)

    @classmethod
    def blocksparse_from_numpy(
        cls, dense_shape: Array, values: Array, indices: Array, ort_device: OrtDevice
    ) -> SparseTensor:
        return cls._made(sparse.BLOCK, dense_shape, values, ort_device, indices)

    def _get_c_tensor(self) -> SparseTensor:
        return self

    @property
    def _values(self) -> Tensor:
        if self._tensor.values is None:
            raise RuntimeError("the sparse tensor has not been filled")
        return self._tensor.values

    def _in_format(self, format: int) -> sparse.SparseTensor:
        """Returns the core's tensor, or raises if it has another format."""
        if self._tensor.format != format:
            raise RuntimeError(
                f"this view needs {OrtSparseFormat(format).name}, and the tensor is {self.format().name}"
            )
        return self._tensor

    def values(self) -> Array:
        return _read_only(self._values)

    def as_coo_view(self) -> SparseCooView:
        return SparseCooView(self._in_format(sparse.COO))

    def as_csrc_view(self) -> SparseCsrView:
        return SparseCsrView(self._in_format(sparse.CSR))

    def as_blocksparse_view(self) -> SparseBlockSparseView:
        return SparseBlockSparseView(self._in_format(sparse.BLOCK))

    get_coo_data, get_csrc_data, get_blocksparse_data = as_coo_view, as_csrc_view, as_blocksparse_view

    def to_cuda(self, ort_device: OrtDevice) -> SparseTensor:
        raise RuntimeError(f"Cuda is not available in this build: {missing('CUDA')}")

    def format(self) -> OrtSparseFormat:
        return OrtSparseFormat(self._tensor.format)

    def dense_shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return str(SparseTensorType(self._tensor.dtype))

    def device_name(self) -> str:
        return device_name(self._values.info.device)
