"""Invents inputs that real models accept, from what a model declares."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.types import MapType, OptionalType, SequenceType, TensorType, ValueType
from pyort.memory.element_types import STRING, Array, DType, bits_of, is_floating, is_integer
from pyort.memory.values import Data, check_shape

OPEN_SIZE = 32  # Image networks halve a side up to five times.
MAX_ELEMENTS = 1 << 30
# Exporters use these words in the names of dimensions. With an empty past, all other lengths of a decoder agree.
_SIZES_BY_WORD = {"batch": 1, "past": 0, "channel": 3, "height": 224, "width": 224}


def tensor_type_in(declared: ValueType | None) -> TensorType | None:
    """Returns the type of a tensor, or of the tensors in an optional or a sequence."""
    while isinstance(declared, (OptionalType, SequenceType)):
        declared = declared.element
    return declared if isinstance(declared, TensorType) else None


class Inventor:
    """Invents inputs whose named dimensions agree.

    `sizes` are those of named dimensions, and `shapes` those of whole inputs. An open first axis has the size `batch`,
    and a string has so many `words`.
    """

    def __init__(
        self, sizes: Mapping[str, int], shapes: Mapping[str, tuple[int, ...]], seed: int, batch: int = 1, words: int = 1
    ) -> None:
        self._sizes = dict(sizes)
        self._shapes = shapes
        self._batch = batch
        self._text = " ".join(["text"] * words)
        self._seed = seed
        self._random = np.random.default_rng(seed)

    def restarted(self) -> Inventor:
        """Starts the random numbers again, so that the next input's don't depend on the sizes of earlier ones."""
        self._random = np.random.default_rng(self._seed)
        return self

    def learn(self, declared: ValueType | None, shape: tuple[int, ...]) -> None:
        """Makes invented inputs fit one that the user gave."""
        tensor = tensor_type_in(declared)
        for dim, size in zip((tensor and tensor.shape) or (), shape):
            if isinstance(dim, str):
                self._sizes.setdefault(dim, size)

    def invent(self, name: str, declared: ValueType | None) -> Data:
        if isinstance(declared, OptionalType):
            return self.invent(name, declared.element)
        if isinstance(declared, SequenceType):
            return [self.invent(name, declared.element)]
        if isinstance(declared, MapType) and (value := tensor_type_in(declared.value)) and value.dtype is not None:
            return {self._elements((), declared.key).item(): self._elements((), value.dtype).item()}
        if not isinstance(declared, TensorType) or declared.dtype is None:
            raise InvalidArgument(f"can't invent input {name!r}, whose type is {declared}; give it with --input")
        return self._elements(self.shape_of(name, declared), declared.dtype)

    def shape_of(self, name: str, declared: TensorType) -> tuple[int, ...]:
        """Returns the shape that the user gave for an input, or else chooses one that fits its declaration."""
        if name in self._shapes:
            shape = self._shapes[name]
        elif declared.shape is None:
            raise InvalidArgument(f"the model gives no shape for input {name!r}; give one, as in --shape {name}=1x8")
        else:
            shape = tuple(self._size(dim, axis) for axis, dim in enumerate(declared.shape))
        check_shape(shape)
        if prod(shape) > MAX_ELEMENTS:
            raise InvalidArgument(
                f"won't invent input {name!r} of shape {list(shape)}: the limit is {MAX_ELEMENTS} elements"
            )
        return shape

    def _size(self, dim: int | str | None, axis: int) -> int:
        """Chooses the size of a dimension. A named one gets the same size wherever it appears."""
        if isinstance(dim, int):
            return dim
        usual = self._batch if axis == 0 else OPEN_SIZE
        if dim is None:
            return usual
        if "+" not in dim:  # A sum, such as "past_length + 1", is a total length.
            usual = next((size for word, size in _SIZES_BY_WORD.items() if word in dim.lower()), usual)
        return self._sizes.setdefault(dim, usual)

    def _elements(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Makes an array of values that most models accept in an input of this type."""
        if dtype == STRING:
            return np.full(shape, self._text, STRING)
        if is_floating(dtype):
            return self._random.random(shape, np.float32).astype(dtype, copy=False)
        if is_integer(dtype) and bits_of(dtype) == 8:
            return self._random.integers(0, 256, shape, np.uint8).view(dtype)
        return np.ones(shape, dtype)  # A 1 is valid as a token, a segment, a mask, a length and a divisor.
