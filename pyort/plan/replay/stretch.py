"""A run of nodes that one native call replays, for every set of input shapes that its guards admit."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from pyort.base.errors import Fail, as_ort_error
from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.dims import identical, source_of
from pyort.graph.ir import Value
from pyort.kernels._native import ffi, lib
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import Array, DType, name_of
from pyort.memory.values import Data
from pyort.plan.ir.terms import Fixed, Incoming, Scratch, Table, Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.entry import Entry
from pyort.plan.lower.tracing import Trace
from pyort.plan.place.assembly import Assembly
from pyort.plan.replay.run_state import RunState, Timing
from pyort.plan.target import Target

MAX_LAYOUTS = 512
MISFIT, DONE, REFUSED = range(3)  # a kernel refuses data such as an index that is out of bounds
_NULL, _REPLAY_DONE, _from_buffer, _replay = ffi.NULL, lib.REPLAY_DONE, ffi.from_buffer, lib.replay
_PAUSED = lib.REPLAY_PAUSED


class Layout(NamedTuple):
    """A stretch's numbers for one set of input shapes."""

    sizes: Any
    workspace_size: int
    written: list[tuple[int, Value | None, tuple[int, ...], DType, Allocator]]  # by slot: results that kernels write
    known: list[tuple[int, Array]]  # results that follow from the shapes
    passed: list[tuple[int, int, tuple[int, ...]]]  # results that are an input in another shape
    owners: list[Any]


class LayoutFailed(Exception):
    """A plan's guards admit some shapes, and working out its numbers for them raised `error`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Guarded:
    """Remembers what the guards said of each set of input shapes. On its own, it stands for a node that numpy runs."""

    def __init__(self, entry: Entry, sources: Sequence[str] = (), reason: str = "") -> None:
        self.reason = reason
        self._slots = entry.slots
        self._key_of = entry.key_function()
        self._evaluate = entry.evaluator(sources)
        self._layouts: dict[Any, Any] = {}

    def run(self, slots: list[Data], run: RunState) -> int:
        return REFUSED if self.fits(slots) else MISFIT

    def fits(self, slots: list[Data]) -> bool:
        return bool(self._layout_for([slots[slot] for slot in self._slots]))

    def _layout_for(self, arrays: list[Data]) -> Any:
        try:
            key = self._key_of(*arrays)
        except AttributeError:  # not a tensor this time
            return None
        layout = self._layouts.get(key)
        if layout is None:
            try:
                values = self._evaluate(*arrays)
                layout = values is not None and self._lay_out(values)
            except ZeroDivisionError:
                layout = False
            except OverflowError:
                raise Fail("out of memory: a tensor's size doesn't fit in 64 bits") from None
            except MemoryError as error:
                raise as_ort_error(error) from None
            except Exception as error:
                pass_on_interrupt(error)
                self._layouts[key] = False
                raise LayoutFailed(error) from None
            if len(self._layouts) >= MAX_LAYOUTS:
                self._layouts = {}
            self._layouts[key] = layout
        return layout

    def _lay_out(self, values: list[int]) -> Any:
        return True


class Stretch(Guarded):
    """`exports` are the values that are needed later, with their slots. The `final` ones go to the caller."""

    def __init__(
        self, target: Target, entry: Entry, trace: Trace, exports: list[tuple[int, Value]], final: Sequence[Value]
    ) -> None:
        self._target = target
        self._final = final
        plan = trace.plan
        tensors: list[Tensor] = []
        for _, value in exports:
            plan.node = trace.makers[value]
            tensors.append(_exportable(plan, trace.terms[value], tensors, must_move=value in target.placements))
        self._assembly = assembly = Assembly(plan, [x.buffer for x in tensors if isinstance(x.buffer, Scratch)])
        self._exports = [
            (slot, value, x.buffer, x.dtype, [assembly.index_of(dim) for dim in x.shape], _table_dims(assembly, x))
            for (slot, value), x in zip(exports, tensors)
        ]
        self._calls = assembly.calls if plan.calls else None
        self._read_inputs = assembly.read_inputs
        self._pool = target.pool.pointer
        self._entry = entry
        self._labels = [_Label.of(call.nodes, call.kernel, trace) for call in plan.calls]
        for label, call in zip(self._labels, plan.calls):
            if len(call.nodes) > 1:
                target.fusions[f"one kernel: {label.op_type}", str(call.nodes[0]), ""] = None
        super().__init__(entry, list(assembly.sources), "a kernel refused the data")

    def _lay_out(self, values: list[int]) -> Layout:
        sizes, workspace_size, owners = self._assembly.lay_out(values)
        layout = Layout(sizes, workspace_size, [], [], [], owners)
        for slot, value, buffer, dtype, dims, table_dims in self._exports:
            shape = tuple([values[index] for index in dims])
            if isinstance(buffer, Scratch):
                allocator = self._target.placements.get(value, self._target.allocator)
                layout.written.append((slot, value if value in self._final else None, shape, dtype, allocator))
            elif isinstance(buffer, Incoming):
                layout.passed.append((slot, buffer.index, shape))
            elif isinstance(buffer, Table):
                layout.known.append((slot, buffer.make(*[values[index] for index in table_dims]).reshape(shape)))
            elif isinstance(buffer, Fixed):
                layout.known.append((slot, buffer.array.reshape(shape)))
        return layout

    def run(self, slots: list[Data], run: RunState) -> int:
        arrays = [slots[slot] for slot in self._slots]
        layout = self._layout_for(arrays)
        if not layout:
            return MISFIT
        sizes, workspace_size, written, known, passed, _ = layout
        if self._calls is not None:
            bases = [_NULL, _NULL]
            for slot, value, shape, dtype, allocator in written:
                array = run.destinations.get(value)
                if array is None or array.shape != shape or array.dtype != dtype:
                    array = allocator.result(shape, dtype)
                    if value:
                        run.fresh[id(array)] = array
                slots[slot] = array
                bases.append(_from_buffer(array))
            for index in self._read_inputs:
                array = arrays[index]
                flags = array.flags
                bases.append(_from_buffer(array if flags.c_contiguous and flags.aligned else array.copy()))
            workspaces = run.workspaces or self._target.workspaces
            workspace = workspaces.take(workspace_size)
            bases[1] = workspace.pointer
            seconds = _NULL if run.timings is None else ffi.new("double[]", len(self._labels))
            outcome = _PAUSED
            while outcome <= _PAUSED:
                first = _PAUSED - outcome
                outcome = _replay(self._calls, first, bases, sizes, self._pool, run.cancellation.address, seconds)
            workspaces.give_back(workspace)
            if outcome != _REPLAY_DONE:
                run.obey_cancellation()
                return REFUSED
            if run.timings is not None:
                run.timings += self._timings(arrays, seconds)
        for slot, array in known:
            slots[slot] = array
        for slot, index, shape in passed:
            slots[slot] = arrays[index].reshape(shape)
        return DONE

    def _timings(self, arrays: list[Array], seconds: Any) -> list[Timing]:
        start = perf_counter() - sum(seconds)
        sources = [source for label in self._labels for _, shape in label.operands for source in shape]
        sizes = iter(self._entry.evaluator(sources)(*arrays))
        timings = []
        for (name, op_type, operands), time in zip(self._labels, seconds):
            shapes = ", ".join(f"{kind}{[next(sizes) for _ in shape]}" for kind, shape in operands)
            timings.append(Timing(name, op_type, shapes, time, "", start))
            start += time
        return timings


class _Label(NamedTuple):
    """How a call appears in a profile."""

    name: str
    op_type: str
    operands: list[tuple[str, list[str]]]

    @classmethod
    def of(cls, nodes: Any, kernel: str, trace: Trace) -> _Label:
        op_type = "+".join(node.op_type for node in nodes) + (f" ({kernel})" if kernel in ("copy", "pack") else "")
        terms = [term for term in trace.operands[nodes[0]] if term is not None]
        return cls(nodes[0].name, op_type, [(name_of(x.dtype), list(map(source_of, x.shape))) for x in terms])


def _table_dims(assembly: Assembly, tensor: Tensor) -> list[int]:
    return [assembly.index_of(dim) for dim in tensor.buffer.dims] if isinstance(tensor.buffer, Table) else []


def _exportable(plan: Builder, term: Term, others: list[Tensor], *, must_move: bool) -> Tensor:
    """The term as the whole of a buffer, in row-major order. Each result that kernels write has memory of its own."""
    if not all(dim > 0 for dim in term.shape):
        return plan.table(term.dtype, term.shape, lambda *shape: np.empty(shape), *term.shape)
    tensor = plan.dense(term)
    buffer = tensor.buffer
    is_whole = identical(tensor.offset, 0) and buffer.size == tensor.size * tensor.dtype.itemsize
    if is_whole and (all(buffer is not x.buffer for x in others) if isinstance(buffer, Scratch) else not must_move):
        return tensor
    return plan.write(tensor, plan.allocate(tensor.dtype, tensor.shape))
