"""Holds sparse tensors in the forms in which callers build and read them."""

from __future__ import annotations

from math import prod

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import STRING, Array, DType
from pyort.memory.values import Tensor, Value, check_shape

UNDEFINED, COO, CSR, BLOCK = 0, 1, 2, 4  # These are the values of `OrtSparseFormat`.


class SparseTensor(Value):
    """A sparse tensor either has an `allocator` and gets copies, or has the caller's `values` and gets indices.

    `indices` is one tensor, or for CSR the inner and the outer ones.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: DType, allocator: Allocator | None = None, values: Tensor | None = None
    ) -> None:
        check_shape(shape)
        self.shape = shape
        self.dtype = dtype
        self.allocator = allocator
        self.values = values
        self.format = UNDEFINED
        self.indices: tuple[Tensor, ...] = ()

    def data(self) -> SparseTensor:
        return self

    def set(self, format: int, values: Tensor, *indices: Tensor) -> None:
        """Gives the tensor its format, values and indices, after checking their sizes. This can be done only once."""
        if self.format != UNDEFINED:
            raise InvalidArgument("the sparse tensor has its format and indices already")
        count, sizes = prod(values.shape), [prod(tensor.shape) for tensor in indices]
        if format == COO:
            fits, wanted = sizes[0] in (count, count * len(self.shape)), "one index, or one for each axis, a value"
            if fits and (sizes[0] != count or (not count and len(self.shape) == 2)):  # ONNX Runtime says [0, 2].
                shape = (count, len(self.shape))
                indices = (Tensor(indices[0].storage.reshape(shape), shape, indices[0].dtype, indices[0].info),)
        elif format == CSR:
            fits = len(self.shape) == 2 and sizes[0] == count and sizes[1] in (self.shape[0] + 1, count and -1)
            wanted = "two axes, an inner index for each value, and an outer one for each row and for the end"
        else:
            blocks = prod(values.shape[2:])
            fits = len(values.shape) >= 3 and indices[0].shape == (2, blocks) if count else not sizes[0]
            wanted = "values of at least three axes, and indices of the shape [2, blocks]"
        if not fits:
            raise InvalidArgument(f"{count} values and {sizes} indices don't fit this format, which takes {wanted}")
        self.values, self.indices, self.format = values, indices, format

    def dense(self) -> Array:
        """Returns the tensor as a dense array, after checking its indices."""
        if self.values is None or self.format not in (COO, CSR):
            raise InvalidArgument("a model takes a sparse tensor that is filled, in COO or CSR format")
        values, (indices, *rest) = self.values.data().reshape(-1), [tensor.data() for tensor in self.indices]
        dense = np.full(self.shape, "" if self.dtype == STRING else 0, self.dtype)
        if not values.size:
            return dense
        if self.format == CSR:
            lengths = np.diff(rest[0].reshape(-1))
            if rest[0].flat[0] or (lengths < 0).any() or rest[0].flat[-1] != values.size:
                raise InvalidArgument("a sparse tensor's outer indices must rise from 0 to the number of values")
            indices = np.stack([np.repeat(np.arange(self.shape[0]), lengths), indices.reshape(-1)], 1)
        is_flat = indices.size == values.size
        if ((indices < 0) | (indices >= np.array(dense.size if is_flat else self.shape))).any():
            raise InvalidArgument(f"a sparse tensor has an index outside its shape {list(self.shape)}")
        (dense.reshape(-1) if is_flat else dense)[indices.reshape(-1) if is_flat else tuple(indices.T)] = values
        return dense


def sparse_of(dense: Array) -> SparseTensor:
    """Converts a dense array to COO format, with one index for each value."""
    places = np.flatnonzero(dense != ("" if dense.dtype == STRING else 0))
    sparse = SparseTensor(dense.shape, dense.dtype)
    sparse.set(COO, Tensor.from_array(dense.reshape(-1)[places]), Tensor.from_array(places))
    return sparse
