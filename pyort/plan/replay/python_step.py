"""Runs one node by its numpy definition."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from pyort.base.cancellation import current_flag
from pyort.base.errors import Fail, InvalidArgument, OrtError, as_ort_error
from pyort.base.float_errors import ignoring_float_errors
from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Node, Value
from pyort.kernels.frames import Frame
from pyort.memory.element_types import BOOL, STRING, name_of
from pyort.memory.values import Data, Tensor
from pyort.ops.external import OpaqueOperator
from pyort.plan.packing.layouts import Packed
from pyort.plan.replay.run_state import RunState, Timing

# ONNX Runtime blames the arguments in these standard operators. Its others just fail.
_BLAMING_ARGUMENTS = frozenset(
    ("Expand", "Gather", "GatherND", "Gemm", "Scatter", "ScatterElements", "ScatterND", "SequenceAt", "SequenceErase")
    + ("SequenceInsert", "Split")
)
_LEAST_THREADED_SIZE = 1024  # BLAS libraries keep smaller operands to one thread.


def _failure(node: Node, inputs: list[Data], cause: Exception) -> OrtError:
    """Makes the error of a node that has failed. Programs search its text for the first words."""
    from pyort.ops.binding import check_operand_types  # A compiled model starts without it.

    error = as_ort_error(cause)
    if isinstance(cause, TypeError):  # The load leaves the types in a branch unchecked, since it may never run.
        try:
            check_operand_types(node, [Fact.of(x) if isinstance(x, np.ndarray) else None for x in inputs])
        except OrtError as mismatch:
            error = mismatch
    if type(error) is InvalidArgument and not error.peer and not node.domain and node.op_type not in _BLAMING_ARGUMENTS:
        error.known_as(Fail)
    return error.within(f"Non-zero status code returned while running {node} on ({', '.join(map(describe, inputs))})")


class Runnable(Protocol):
    """A subgraph that has been made ready to run. It takes its inputs, and then the outer values that it reads."""

    graph: Graph
    pool: Any

    def run(self, inputs: list[Data], run: RunState) -> list[Data]: ...


def describe(data: Data) -> str:
    """The type and the shape, as errors and profiles show them."""
    if isinstance(data, (np.ndarray, Tensor)):
        return f"{name_of(data.dtype)}{list(data.shape)}"
    return "none" if data is None else "map" if isinstance(data, dict) else "sequence"


class BoundBody:
    """A subgraph, with the outer values of one run."""

    def __init__(self, program: Runnable, captured: list[Data], run: RunState) -> None:
        self._program = program
        self.captured = captured
        self._run = run

    @property
    def graph(self) -> Graph:
        return self._program.graph

    @property
    def pool(self) -> Any:
        return self._program.pool

    def __call__(self, *inputs: Data) -> list[Data]:
        if len(inputs) != len(self._program.graph.inputs):
            raise Fail(f"its subgraph must have {len(inputs)} inputs, and has {len(self._program.graph.inputs)}")
        self._run.obey_cancellation()
        return self._program.run([*inputs, *self.captured], self._run)


_Source: TypeAlias = Any  # a slot's number, a constant, a packed weight, or None for an omitted input


def _fetched(frame: Frame, sources: list[_Source]) -> list[Data]:
    return [frame.get(x) if type(x) is int else x.unpacked() if isinstance(x, Packed) else x for x in sources]


class DirectStep(NamedTuple):
    """A step that native code calls by itself. `compute` gives a tuple if there are several results."""

    compute: Callable[..., Any]
    inputs: tuple[_Source, ...]
    outputs: tuple[tuple[int, int, bool], ...]  # Each has a result's index, its slot, and whether it is fresh.


class PythonStep:
    """`resolved` gives the outer value for a body's stand-in, and `build` makes a subgraph ready to run."""

    def __init__(
        self,
        node: Node,
        resolved: Callable[[Value], Value],
        slot_of: Callable[[Value], int],
        build: Callable[[Graph], Runnable],
        threads: int,
    ) -> None:
        def source_of(value: Value | None) -> _Source:
            if value is None or isinstance(value.fact, Packed):
                return value and value.fact
            return slot_of(value) if value.constant is None else value.constant

        self.node = node
        self._inputs = [source_of(value and resolved(value)) for value in node.inputs]
        self._outputs = [(index, slot_of(value)) for index, value in enumerate(node.outputs) if value is not None]
        self._bodies = {
            name: (build(graph), [source_of(resolved(outer)) for outer in graph.captures.values()])
            for name, graph in node.attributes.items()
            if isinstance(graph, Graph)
        }
        operator = node.operator
        is_own = not (self._bodies or isinstance(operator, OpaqueOperator))
        types = [value.fact.known_dtype for value in (*node.reads()[:1], *node.writes())]
        # Moving, comparing or writing strings ends soon and rounds no floats, so it needs no context of its own.
        computes_numbers = len(types) < 2 or any(dtype is not STRING and dtype is not BOOL for dtype in types[1:])
        is_on_strings = any(dtype is STRING for dtype in types) and not computes_numbers
        self._is_quiet = operator.on_objects or (is_own and is_on_strings)
        self.is_fallback = is_own and not self._is_quiet
        self._blas_threads = threads if self.is_fallback and threads < (os.cpu_count() or 1) else 0
        # Numbers go to the caller only in the memory of the session's allocator.
        self._fresh_outputs = [
            (index, slot, operator.on_objects and (value.fact.known_dtype is None or value.fact.known_dtype is STRING))
            for (index, slot), value in zip(self._outputs, node.writes())
        ]
        self.direct = self._direct_form() if self._is_quiet else None

    def run(self, frame: Frame, run: RunState, fallback: str) -> float:
        """Computes the node from the frame's slots into them, and gives the seconds that it took.

        `fallback` is the reason that a profile shows.
        """
        node = self.node
        inputs = _fetched(frame, self._inputs)
        attributes: dict[str, Any] = node.attributes
        if self._bodies:
            attributes = attributes | {
                name: BoundBody(program, _fetched(frame, captured), run)
                for name, (program, captured) in self._bodies.items()
            }
        limit = self._limit_for(inputs) if self._blas_threads else None
        started = time.perf_counter()
        try:
            if self._is_quiet:
                results = node.operator.run(inputs, attributes)
            elif limit:
                with limit:
                    results = ignoring_float_errors(self._compute, inputs, attributes, run)
            else:
                results = ignoring_float_errors(self._compute, inputs, attributes, run)
        except Exception as error:
            pass_on_interrupt(error)
            raise _failure(node, inputs, error) from error
        if self._outputs and self._outputs[-1][0] >= len(results):
            raise Fail(f"{node} lists {len(node.outputs)} outputs, and its operator gives {len(results)}")
        for index, slot, is_fresh in self._fresh_outputs:
            frame.put(slot, results[index], is_fresh)
        seconds = time.perf_counter() - started
        if run.timings is not None and not self._bodies:
            shapes = ", ".join(map(describe, inputs))
            provider = getattr(node.operator.define, "provider_name", "")
            fallback = "" if node.operator.on_objects else fallback
            run.timings.append(Timing(node.name, node.op_type, shapes, seconds, fallback, started, provider))
        return seconds

    def _direct_form(self) -> DirectStep:
        """Gives the step for a `Runner`. It must need nothing of the run."""
        node = self.node
        operator, attributes = node.operator, node.attributes
        define = partial(operator.define, **attributes)

        def compute(*inputs: Data) -> Any:
            try:
                return define(*inputs) if operator.on_objects else tuple(operator.run(inputs, attributes))
            except Exception as error:
                pass_on_interrupt(error)
                raise _failure(node, [*inputs], error) from error

        return DirectStep(compute, tuple(self._inputs), tuple(self._fresh_outputs))

    def _compute(self, inputs: list[Data], attributes: dict[str, Any], run: RunState) -> list[Data]:
        current_flag.set(run.cancellation)
        return self.node.operator.run(inputs, attributes)

    def _limit_for(self, inputs: list[Data]) -> AbstractContextManager[None] | None:
        """Gives what holds BLAS to the session's threads, if the definition could use more."""
        if not any(
            type(x) is np.ndarray and x.size >= _LEAST_THREADED_SIZE and x.dtype.kind not in "biuO" for x in inputs
        ):
            return None
        from pyort.plan.replay.blas_threads import at_most

        return at_most(self._blas_threads)
