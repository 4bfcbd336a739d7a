"""A graph made ready to run."""

from __future__ import annotations

from pyort.graph.ir import Graph, Value
from pyort.memory.values import Data
from pyort.plan.python_step import PythonStep
from pyort.plan.run_state import RunState


class Program:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._slots: dict[Value | None, int] = {}
        self._initial: list[Data] = []
        self._inputs = [self.slot_of(value) for value in (*graph.inputs, *graph.captures)]
        self._steps = [PythonStep(node, self.slot_of, Program) for node in graph.nodes]
        self._outputs = [self.slot_of(value) for value in graph.outputs]

    def slot_of(self, value: Value | None) -> int:
        if value not in self._slots:
            self._slots[value] = len(self._initial)
            self._initial.append(value and value.constant)
        return self._slots[value]

    def run(self, inputs: list[Data], run: RunState) -> list[Data]:
        slots = self._initial.copy()
        for slot, data in zip(self._inputs, inputs, strict=True):
            slots[slot] = data
        for step in self._steps:
            run.obey_cancellation()
            step.run(slots, run, "it has no kernel")
        return [slots[slot] for slot in self._outputs]
