"""The CPU provider."""

from __future__ import annotations

from pyort.graph.ir import Model
from pyort.kernels.threads import Team
from pyort.memory.allocators import Allocator
from pyort.optimize.half_precision import compute_in_float32
from pyort.optimize.matcher import apply_rewrites
from pyort.optimize.rewrites import REWRITES
from pyort.optimize.simplify import fold_constants
from pyort.plan.machine import Fusion, Machine
from pyort.plan.program import Program
from pyort.plan.weights import WeightStore

CPU_PROVIDER = "CPUExecutionProvider"


class CpuProvider:
    name = CPU_PROVIDER

    def __init__(self, allocator: Allocator, team: Team, *, fuse: bool, prepack: bool, native: bool) -> None:
        self.allocator = allocator
        self.machine = Machine(allocator, team, fuse=fuse, native=native)
        self.placements = self.machine.placements
        self._prepack = prepack and native

    @property
    def fusions(self) -> list[Fusion]:
        """Those of the rewrites, and those of the plans made so far."""
        return list(self.machine.fusions)

    def compile(self, model: Model, weights: WeightStore) -> Program:
        machine = self.machine
        widened = compute_in_float32(model.graph)
        if machine.fuse:
            for graph in widened:
                fold_constants(graph)
            for graph in model.graph.with_subgraphs():
                machine.fusions.update(dict.fromkeys(apply_rewrites(graph, REWRITES, machine.faults)))
        weights.place(model, machine, prepack=self._prepack)
        program = Program(model.graph, machine, is_main=True)
        model.graph.unlink()
        return program
