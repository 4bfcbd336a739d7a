"""The CPU provider."""

from __future__ import annotations

from pyort.graph.files import ModelFiles
from pyort.graph.ir import Model
from pyort.memory.allocators import Allocator
from pyort.plan.program import Program

CPU_PROVIDER = "CPUExecutionProvider"


class CpuProvider:
    name = CPU_PROVIDER

    def __init__(
        self, allocator: Allocator, *, threads: int, spin: bool, fuse: bool, prepack: bool, native: bool
    ) -> None:
        self.allocator = allocator
        self.fusions: list[tuple[str, str, str]] = []

    def compile(self, model: Model, files: ModelFiles) -> Program:
        return Program(model.graph)
