"""`Builder`: what a lowering uses to allocate tensors and to emit kernel calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Expr, Shape, example_of, identical
from pyort.graph.facts import Fact
from pyort.graph.ir import Node, Value
from pyort.kernels._native import lib
from pyort.kernels.binding import by_words
from pyort.memory.element_types import Array, DType
from pyort.ops.inference import dimensions_array
from pyort.plan.ir.instructions import Call, Condition, Instruction, Read, Store
from pyort.plan.ir.terms import Fixed, Order, Scratch, Table, Tensor, Term, dense_strides, is_one, merged_axes
from pyort.plan.select.registry import Declined
from pyort.plan.target import Target


class Deferred(Term):
    """Computed only when it is needed, so that it can join what follows it, or be written where that wants it."""

    is_sparse = False  # Most of its elements are zeros, which `scaled` and `times` skip.

    def __init__(self, dtype: DType, shape: Shape, order: Order, node: Node) -> None:
        super().__init__(dtype, shape)
        self.order = order
        self.node = node
        self.result: Tensor | None = None

    def accepts(self, out: Tensor) -> bool:
        """True at least for a dense tensor in the term's own order."""
        return True

    def write(self, plan: Builder, out: Tensor) -> None:
        """Emits the work, with a result that `accepts` has allowed."""
        raise NotImplementedError

    def as_float32(self, plan: Builder) -> Term | None:
        """The term converted, if its own kernel can do that."""
        return None

    def scaled(self, plan: Builder, factor: Term) -> Term | None:
        """The term multiplied element by element, if its own kernel can do that."""
        return None

    def times(self, plan: Builder, matrix: Term) -> Term | None:
        """The matrix product, if the term's own kernel can do that."""
        return None

    def take_over(self, plan: Builder, inputs: Sequence[Term | None]) -> Term | None:
        """The result of the node being lowered, which has this term among its inputs, if its own kernel can give it."""
        return None


def all_axes(sizes: Sequence[Dim]) -> list[Dim]:
    """The sizes, filled up with ones to as many axes as a kernel walks."""
    if len(sizes) > lib.MAX_AXES:
        raise Declined(f"it walks more than {lib.MAX_AXES} axes")
    return [*sizes, *[1] * (lib.MAX_AXES - len(sizes))]


class Builder:
    """Collects the instructions of one plan. `new_symbol` makes a symbol whose value no example tells."""

    node: Node  # the one being lowered
    results: list[Fact]  # what the operator's rules say of its outputs

    def __init__(self, target: Target, new_symbol: Callable[..., Expr], deferrable: Set[Value]) -> None:
        self.deferrable = deferrable  # the values that only one kernel reads
        self.target = target
        self.kernels = target.kernels
        self.threads = target.pool.size
        self.instructions: list[Instruction] = []
        self.shared: dict[Any, Any] = {}  # Lowerings keep here the work that several nodes of this plan may need.
        self._new_symbol = new_symbol
        self._condition: Condition | None = None
        self._stored: set[Table] = set()

    @property
    def shape(self) -> Shape:
        """The shape of the node's first output."""
        return self.results[0].shape

    def call(self, kernel: str, nodes: Sequence[Node] = (), /, **arguments: Any) -> None:
        """Emits a call for `nodes`, by default the current one. Runs in which a result is empty skip it."""
        call = Call(kernel, by_words(kernel, arguments), nodes or [self.node], self._condition)
        if any(type(dim) is int and not dim for result in call.results() for dim in result.shape):
            return
        for word in call.words.values():
            if type(word) is Tensor and type(word.buffer) is Table:
                self.store(word.buffer)
        self.instructions.append(call)

    @contextmanager
    def only_if(self, condition: Condition | None) -> Iterator[None]:
        """Lets each run decide on the calls that are emitted meanwhile, which spares a guard and a second plan.

        Their operands must be in memory already, since other readers would miss work that was skipped.
        """
        self._condition = condition
        yield
        self._condition = None

    def read(self, element: Tensor, *, never_negative: bool) -> Dim:
        """The only element of a tensor, as a dimension. Unless it is known now, nothing can be compared with it."""
        if element.known_content is not None:
            return element.item() + 0  # The addition makes a number of a truth value.
        symbol = self._new_symbol(None, never_negative=never_negative)
        if type(element.buffer) is Table:
            self.store(element.buffer)
        self.instructions.append(Read(symbol, element.element(0)))
        return symbol

    def pinned(self, dim: Dim) -> int:
        """The dimension as a number. A run with another value gets another plan."""
        value = example_of(dim)
        if dim != value:  # The comparison records the guard.
            raise AssertionError("a dimension differs from its own example")
        return value

    def allocate(self, dtype: DType, shape: Shape, order: Order | None = None, slack: int = 0) -> Tensor:
        """A contiguous tensor for kernels to write, by default in row-major order. `slack` more bytes may be read."""
        return Tensor(Scratch(prod(shape) * dtype.itemsize + slack), dtype, shape, dense_strides(shape, order))

    def constant(self, array: Array) -> Tensor:
        tensor = Tensor(Fixed(np.asarray(array, order="C")), array.dtype, array.shape)
        tensor.known_content = array
        return tensor

    def table(self, dtype: DType, shape: tuple[int, ...], elements: Sequence[Dim]) -> Tensor:
        """A tensor of int32 or int64 whose elements are dimensions, of which at least one is symbolic."""
        tensor = Tensor(Table(dtype, elements), dtype, shape)
        tensor.known_content = dimensions_array(elements).reshape(shape)
        return tensor

    def store(self, table: Table) -> None:
        """Writes a table's elements to memory, unless that has been done."""
        if table not in self._stored:
            self._stored.add(table)
            whole = Tensor(table, table.dtype, (len(table.elements),))
            self.instructions += [Store(whole.element(index), dim) for index, dim in enumerate(table.elements)]

    def tensor(self, term: Term) -> Tensor:
        """The term in memory, in any layout."""
        if isinstance(term, Tensor):
            return term
        assert isinstance(term, Deferred)
        if not term.result:
            out = self.allocate(term.dtype, term.shape, term.order)
            term.write(self, out)
            term.result = out
        return term.result

    def dense(self, term: Term, order: Order | None = None) -> Tensor:
        """The term in contiguous memory, by default in row-major order."""
        if isinstance(term, Tensor) or (isinstance(term, Deferred) and term.result):
            term = self.tensor(term)
            if term.is_dense(order):
                return term
        return self.write(term, self.allocate(term.dtype, term.shape, order))

    def dense_ending_with(self, term: Term, axes: Sequence[int]) -> tuple[Tensor, Order]:
        """The term in contiguous memory with these axes innermost, and that order."""
        # The layout may follow from sizes, and a sum over several axes goes through them in its order.
        inner = sorted(axes) if self.target.batch_invariant else [axis for axis in term.order if axis in axes]
        order = (*(axis for axis in term.order if axis not in axes), *inner)
        return self.dense(term, order), order

    def with_dense_axis(self, term: Term, axis: int) -> Tensor:
        """The term in memory where this axis is contiguous."""
        axis %= term.ndim
        if isinstance(term, Tensor) or (isinstance(term, Deferred) and (term.result or term.order[-1] == axis)):
            term = self.tensor(term)
            if term.is_dense([axis]):
                return term
        return self.dense_ending_with(term, [axis])[0]

    def reshape(self, term: Term, shape: Shape) -> Tensor:
        """The term in another shape: a view if its layout allows that, and otherwise a copy."""
        view = self.tensor(term).reshaped(shape) or self.dense(term).reshaped(shape)
        if view is None:
            raise AssertionError(f"{list(term.shape)} can't be viewed as {list(shape)}")
        return view

    def write(self, term: Term, out: Tensor) -> Tensor:
        """Puts the term, broadcast if need be, into `out`."""
        if isinstance(term, Deferred) and not term.result and same_shape(term, out) and term.accepts(out):
            term.write(self, out)
            term.result = out
        else:
            self.copy(self.tensor(term).broadcast_to(out.shape), out)
        return out

    def copy(self, x: Tensor, out: Tensor, nodes: Sequence[Node] = ()) -> None:
        """Emits a copy between two views of one shape."""
        sizes, x_strides, strides = merged_axes(out.shape, out.order, x.strides, out.strides)
        # The kernel transposes the two innermost axes, so the source's contiguous one goes second.
        for axis in range(2, len(sizes)):
            if is_one(x_strides[axis]) and not any(identical(x_strides[0], step) for step in (0, 1)):
                for values in (sizes, x_strides, strides):
                    values.insert(1, values.pop(axis))
        self.call(
            "copy",
            nodes,
            x=x,
            out=out,
            item_size=x.dtype.itemsize,
            sizes=all_axes(sizes),
            x_strides=x_strides,
            result_strides=strides,
        )


def same_shape(a: Fact, b: Fact) -> bool:
    return a.shape == b.shape
