"""The tensors that enter a plan: which of their sizes become symbols, and what the plan requires of the rest."""

from __future__ import annotations

from collections.abc import Hashable
from math import prod

import numpy as np

from pyort.graph.dims import Dim, Expr, Guard, Symbols
from pyort.graph.facts import Fact
from pyort.graph.ir import Value
from pyort.memory.element_types import BOOL, Array
from pyort.memory.values import Data
from pyort.ops.inference import MAX_CONTENT_SIZE, dimensions_array, holds_shape_arithmetic
from pyort.plan.ir.instructions import Match, Read
from pyort.plan.ir.terms import Incoming, Tensor, is_plain
from pyort.plan.lower.schedule import fits_in_slot
from pyort.plan.select.registry import Declined

# A size of 1 allows simpler plans, such as a view in place of a transposition. So a site's first plans are for sizes
# that are 1 or for sizes that are not. Later ones serve both, since each size would otherwise double their number.
_PLANS_THAT_TELL_ONES_APART = 4


class History:
    """Which parts of a graph's values change from run to run. A part is an axis, or ("element", index).

    A size starts as a number, which gives the simplest plan, and becomes a symbol once it is known to change.
    """

    def __init__(self) -> None:
        self._first: dict[tuple[Value, Hashable], Hashable] = {}
        self._varying: dict[Value, set[Hashable]] = {}

    def varies(self, value: Value, part: Hashable, seen: Hashable) -> bool:
        """Notes what a part is in this run, and tells whether it is known to change."""
        if self._first.setdefault((value, part), seen) != seen:
            self._varying.setdefault(value, set()).add(part)
        return part in self._varying.get(value, ())

    def forget_examples(self) -> None:
        """Keeps what is known to change, and takes the next run for the first."""
        self._first.clear()

    def has_varying_parts(self, value: Value) -> bool:
        return value in self._varying

    def learn(self, value: Value, fact: Fact) -> None:
        """Notes that the sizes and the elements which are symbolic in a fact will change."""
        parts: list[Hashable] = [axis for axis, dim in enumerate(fact.known_shape or ()) if isinstance(dim, Expr)]
        if fact.known_content is not None and fact.constant is None:
            parts += [("element", index) for index, dim in enumerate(fact.content.flat) if isinstance(dim, Expr)]
        if parts:
            self._varying.setdefault(value, set()).update(parts)

    def inherit(self, value: Value, source: Value) -> None:
        """Notes that a value is given what another holds."""
        if source in self._varying:
            self._varying.setdefault(value, set()).update(self._varying[source])


class SiteHistory:
    """What the plans of one site were made for. Sizes that have been equal every time share a symbol."""

    def __init__(self) -> None:
        self.plan_count = 0
        self._digests: dict[tuple[Value, Hashable], tuple[int, int]] = {}  # each with the count when it last changed

    def digest(self, value: Value, part: Hashable, number: int) -> int:
        """Notes what a part is now, and gives a hash of all that it has been."""
        count, digest = self._digests.get((value, part), (-1, 0))
        if count != self.plan_count:
            digest = hash((digest, self.plan_count, number))
            self._digests[value, part] = self.plan_count, digest
        return digest


class Entry:
    """Collects what one plan expects of the values that earlier plans, or the caller, have given.

    A lone integer that decides a shape is usually a length or a position. So an entry that `guesses` takes it to change
    before it is seen to. That is wrong for an axis, which a lowering needs as a number.
    """

    def __init__(self, history: History, site: SiteHistory, *, guesses: bool = False) -> None:
        self.has_guessed = False
        self._guesses = guesses
        self.symbols = Symbols()
        self.expectations: list[Match | Read] = []
        self._history = history
        self._site = site
        self._symbol_count = 0
        self._shared: dict[tuple[int, int], dict[Hashable, Expr]] = {}  # by number and digest, and then by part

    def new_symbol(self, example: int | None, *, never_negative: bool = True) -> Expr:
        self._symbol_count += 1
        return self.symbols.symbol(f"n{self._symbol_count - 1}", example, never_negative=never_negative)

    def admit(self, value: Value, data: Data, *, with_content: bool) -> Tensor:
        """The term for a value that holds `data` in this run. `with_content`, the plan may know its elements."""
        if not isinstance(data, np.ndarray) or not is_plain(data.dtype):
            kind = data.dtype if isinstance(data, np.ndarray) else "what is not a tensor"
            raise Declined(f"kernels don't take {kind}")
        if not fits_in_slot(data):
            raise Declined(f"kernels don't take {data.ndim} axes")
        shape: list[Dim] = []
        for axis, size in enumerate(data.shape):
            shape.append(self._size(value, axis, size, shape))
        tensor = self._matched(value, data, shape)
        if with_content and all(isinstance(dim, int) for dim in shape) and data.size <= MAX_CONTENT_SIZE:
            tensor.known_content = self._content(value, data, tensor)
        return tensor

    def admit_counter(self, value: Value, data: Array) -> Expr:
        """A symbol for the number of a loop's iteration."""
        symbol = self.new_symbol(data.item())
        self.expectations.append(Read(symbol, self._matched(value, data, [])))
        return symbol

    def _matched(self, value: Value, data: Array, shape: list[Dim]) -> Tensor:
        tensor = Tensor(Incoming(prod(shape) * data.itemsize, value), data.dtype, tuple(shape))
        self.expectations.append(Match(value, tensor))
        return tensor

    def _size(self, value: Value, axis: int, size: int, earlier: list[Dim]) -> Dim:
        """The number or the symbol for one size of a tensor, whose `earlier` sizes have theirs."""
        tells_ones_apart = self._site.plan_count < _PLANS_THAT_TELL_ONES_APART
        if not self._history.varies(value, axis, size) or (size == 1 and tells_ones_apart):
            return size
        symbol = self._symbol_for(value, axis, size, earlier)
        if tells_ones_apart:
            bool(symbol == 1)  # The comparison records the guard.
        return symbol

    def _symbol_for(self, value: Value, part: Hashable, number: int, earlier: list[Dim]) -> Expr:
        """Two parts of one value are rarely equal but by chance, so they never share a symbol."""
        shared = self._shared.setdefault((number, self._site.digest(value, part, number)), {})
        for symbol in (*([shared[part]] if part in shared else ()), *shared.values()):
            if not any(symbol is taken for taken in earlier):
                return symbol
        symbol = shared[part] = self.new_symbol(number, never_negative=number >= 0)
        return symbol

    def _content(self, value: Value, array: Array, tensor: Tensor) -> Array | None:
        """Integers that change become symbols. Floats that change are left unknown, and all else is required."""
        elements: list[Dim] = []
        if holds_shape_arithmetic(Fact.of(array)) and array.dtype != BOOL:
            for index, number in enumerate(array.reshape(-1).tolist()):
                part = "element", index
                varies = self._history.varies(value, part, number)
                if not varies and self._guesses and array.size == 1:
                    varies = self.has_guessed = True
                dim = self._symbol_for(value, part, number, elements) if varies else number
                if isinstance(dim, Expr) and number >= 0:
                    self.symbols.require(Guard(dim, ">="))
                elements.append(dim)
        elif array.dtype == BOOL:
            elements = [int(truth) for truth in array.flat]
        elif self._history.varies(value, "bytes", array.tobytes()):
            return None
        else:
            tensor = Tensor(tensor.buffer, np.dtype(f"i{array.itemsize}"), tensor.shape)
            elements = np.frombuffer(array.tobytes(), tensor.dtype).tolist()
        self.expectations += [Read(dim, tensor.element(index)) for index, dim in enumerate(elements)]
        is_symbolic = any(isinstance(dim, Expr) for dim in elements)
        return dimensions_array(elements).reshape(array.shape) if is_symbolic else array.copy()
