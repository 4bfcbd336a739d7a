"""Runs one node by its numpy definition."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pyort.base.cancellation import current_flag
from pyort.base.errors import Fail, as_ort_error
from pyort.base.float_errors import ignoring_float_errors
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.element_types import name_of
from pyort.memory.values import Data, Tensor
from pyort.plan.packing.layouts import Packed
from pyort.plan.replay.run_state import RunState, Timing

if TYPE_CHECKING:
    from pyort.plan.replay.program import Program


def describe(data: Data) -> str:
    if isinstance(data, (np.ndarray, Tensor)):
        return f"{name_of(data.dtype)}{list(data.shape)}"
    return "none" if data is None else "map" if isinstance(data, dict) else "sequence"


class BoundBody:
    """A subgraph, with the outer values of one run."""

    def __init__(self, program: Program, captured: list[Data], run: RunState) -> None:
        self._program = program
        self.captured = captured
        self._run = run

    @property
    def graph(self) -> Graph:
        return self._program.graph

    def __call__(self, *inputs: Data) -> list[Data]:
        if len(inputs) != len(self._program.graph.inputs):
            raise Fail(f"its subgraph must have {len(inputs)} inputs, and has {len(self._program.graph.inputs)}")
        self._run.obey_cancellation()
        return self._program.run([*inputs, *self.captured], self._run)


class PythonStep:
    def __init__(self, node: Node, slot_of: Callable[[Value | None], int], build: Callable[[Graph], Program]) -> None:
        self.node = node
        self.inputs = [slot_of(value) for value in node.inputs]
        self.outputs = [(index, slot_of(value)) for index, value in enumerate(node.outputs) if value is not None]
        self._has_packed_weights = any(value and isinstance(value.fact, Packed) for value in node.inputs)
        self.bodies = {
            name: (build(graph), [slot_of(outer) for outer in graph.captures.values()])
            for name, graph in node.attributes.items()
            if isinstance(graph, Graph)
        }

    def run(self, slots: list[Data], run: RunState, fallback: str) -> None:
        node = self.node
        inputs = [slots[slot] for slot in self.inputs]
        if self._has_packed_weights:
            inputs = [data.unpacked() if isinstance(data, Packed) else data for data in inputs]
        attributes: dict[str, Any] = node.attributes
        if self.bodies:
            attributes = attributes | {
                name: BoundBody(program, [slots[slot] for slot in captured], run)
                for name, (program, captured) in self.bodies.items()
            }
        started = time.perf_counter()
        try:
            results = ignoring_float_errors(self._compute, inputs, attributes, run)
        except Exception as error:
            raise as_ort_error(error).within(f"{node} on ({', '.join(map(describe, inputs))})") from error
        if self.outputs and self.outputs[-1][0] >= len(results):
            raise Fail(f"{node} lists {len(node.outputs)} outputs, and its operator gives {len(results)}")
        for index, slot in self.outputs:
            slots[slot] = results[index]
        if run.timings is not None and not self.bodies:
            shapes = ", ".join(map(describe, inputs))
            seconds, provider = time.perf_counter() - started, getattr(node.operator.define, "provider_name", "")
            run.timings.append(Timing(node.name, node.op_type, shapes, seconds, fallback, started, provider))

    def _compute(self, inputs: list[Data], attributes: dict[str, Any], run: RunState) -> list[Data]:
        current_flag.set(run.cancellation)
        return self.node.operator.run(inputs, attributes)
