"""The arrays that enter a stretch: which of their sizes become symbols, and the conditions that its plan rests on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Symbols, source_of
from pyort.graph.facts import Fact
from pyort.memory.element_types import BOOL, Array
from pyort.memory.values import Data
from pyort.ops.inference import MAX_CONTENT_SIZE, dimensions_array, holds_shape_arithmetic
from pyort.plan.ir.terms import Incoming, Tensor
from pyort.plan.select.registry import Declined


def is_plain(dtype: Any) -> bool:
    """Whether kernels can at least move elements of this type."""
    return dtype.isbuiltin != 2 and dtype.kind in "biuf" and dtype.itemsize <= 8


class History:
    """A size starts as a number, which gives the simplest plan, and becomes a symbol once it is seen to change."""

    def __init__(self) -> None:
        self._first: dict[Any, Any] = {}
        self.varying: set[Any] = set()  # (slot, axis), or (slot, "element", index)

    def varies(self, key: Any, value: Any) -> bool:
        if self._first.setdefault(key, value) != value:
            self.varying.add(key)
        return key in self.varying


class Entry:
    """In the code that it writes, the arrays are a0, a1 and so on."""

    def __init__(self, history: History) -> None:
        self.slots: list[int] = []
        self._history = history
        self._symbols = Symbols()
        self._by_example: dict[int, Dim] = {}
        self._lines: list[str] = []
        self._key: list[str] = []
        self._names: dict[str, Any] = {}

    def admit(self, slot: int, data: Data, *, with_content: bool) -> Tensor:
        if not isinstance(data, np.ndarray) or not is_plain(data.dtype):
            raise Declined(
                f"kernels don't take {data.dtype if isinstance(data, np.ndarray) else 'what is not a tensor'}"
            )
        index = len(self.slots)
        name = f"a{index}"
        self.slots.append(slot)
        self._key += [f"{name}.shape", f"{name}.dtype"]
        self._require(f"{name}.dtype == {self._named(data.dtype)} and {name}.ndim == {data.ndim}")
        # Sizes of 0 and 1 change what operators do, so they never become symbols.
        shape = tuple(
            self._dimension(f"{name}.shape[{axis}]", size, self._history.varies((slot, axis), size) and size > 1)
            for axis, size in enumerate(data.shape)
        )
        tensor = Tensor(Incoming(prod(shape) * data.itemsize, index), data.dtype, shape)
        if with_content and all(isinstance(dim, int) for dim in shape) and data.size <= MAX_CONTENT_SIZE:
            tensor.known_content = self._content(name, slot, data)
        return tensor

    def _content(self, name: str, slot: int, array: Array) -> Array | None:
        if holds_shape_arithmetic(Fact.of(array)) and array.dtype != BOOL:
            elements = [
                self._dimension(f"{name}.item({index})", item, self._history.varies((slot, "element", index), item))
                for index, item in enumerate(array.reshape(-1).tolist())
            ]
            is_symbolic = not all(isinstance(element, int) for element in elements)
            content = dimensions_array(elements).reshape(array.shape) if is_symbolic else array.copy()
        elif array.dtype == BOOL or not self._history.varies((slot, "element"), array.tobytes()):
            self._require(f"{name}.tobytes() == {self._named(array.tobytes())}")
            content = array.copy()
        else:
            return None
        self._key.append(f"{name}.tobytes()")
        return content

    def _dimension(self, source: str, example: int, is_symbol: bool) -> Dim:
        """Symbols with equal examples are taken to be one, until a run shows otherwise."""
        if is_symbol and (example not in self._by_example or example <= 1):
            name = f"s{len(self._lines)}"
            self._lines.append(f"{name} = {source}")
            self._require(f"{name} > 1" if example > 1 else f"{name} <= 1")
            self._by_example[example] = self._symbols.symbol(name, example, never_negative=example > 1)
            return self._by_example[example]
        dim = self._by_example[example] if is_symbol else example
        self._require(f"{source} == {source_of(dim)}")
        return dim

    def _require(self, condition: str) -> None:
        self._lines.append(f"if not ({condition}): return None")

    def _named(self, value: object) -> str:
        name = f"c{len(self._names)}"
        self._names[name] = value
        return name

    def _function(self, lines: list[str]) -> Callable[..., Any]:
        """Only numbers and names of our own go into the source, never text from a model."""
        scope = dict(self._names)
        body = "\n    ".join(lines)
        exec(f"def function({', '.join(f'a{index}' for index in range(len(self.slots)))}):\n    {body}", scope)
        return scope.pop("function")

    def key_function(self) -> Callable[..., Any]:
        """Gives equal keys for arrays on which the evaluator gives equal results."""
        return self._function([f"return ({''.join(f'{part}, ' for part in self._key)})"])

    def evaluator(self, sources: Sequence[str]) -> Callable[..., Any]:
        """Gives the values of these expressions, or None for arrays that the plan doesn't hold for."""
        guards = [f"if not ({guard}): return None" for guard in self._symbols.guards]
        return self._function([*self._lines, *guards, f"return [{', '.join(sources)}]"])
