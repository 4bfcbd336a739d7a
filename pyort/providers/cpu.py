"""The CPU provider takes every node that no other provider claims, and hands the graph to the planner.

It imports the optimizer only when it compiles, since a session that starts from a cache needs none.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyort.graph.ir import Graph, Model
from pyort.kernels.threads import ThreadPool
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import STRING
from pyort.plan.program import Program
from pyort.plan.target import Fusion, Target

if TYPE_CHECKING:
    from pyort.plan.select.weights import WeightStore

CPU_PROVIDER = "CPUExecutionProvider"
_CONTAINERS = frozenset(("SequenceEmpty", "SequenceConstruct", "SplitToSequence", "Optional"))
_QUANTIZED = ("QuantizeLinear", "DequantizeLinear", "QLinear", "QGemm", "GatherBlockQuantized")  # Names start so.


class CpuProvider:
    """Optimizes a graph for the CPU and makes its program. `target` holds what all its plans have in common."""

    name = CPU_PROVIDER

    def __init__(self, allocator: Allocator, pool: ThreadPool, *, fuse: bool, prepack: bool, native: bool) -> None:
        self.allocator = allocator
        self.target = Target(allocator, pool, fuse=fuse, native=native)
        self.placements = self.target.placements
        self._prepack = prepack and native

    @property
    def fusions(self) -> list[Fusion]:
        """This lists the fusions of the rewrites, and those of the plans made so far."""
        return list(self.target.fusions)

    def rewrite_sequences(self, graph: Graph) -> None:
        """Replaces operators on sequences where it can, and works out the types and shapes that then follow."""
        if any(node.op_type in _CONTAINERS for each in graph.with_subgraphs() for node in each.nodes):
            from pyort.optimize.sequences import replace_sequences  # Other models load without it.
            from pyort.optimize.simplify import simplify

            if replace_sequences(graph):
                simplify(graph, self.target.faults, fold=True)

    def rewrite_quantized(self, graph: Graph, *, merges_pairs: bool) -> None:
        """Makes integer operators of a quantized graph, whose weights must not have been dequantized yet.

        Their kernels need packed weights, so without those the graph keeps its float operators.
        """
        if _is_quantized(graph):
            from pyort.optimize.quantized.passes import rewrite_quantized  # Other models load without it.

            settings = {"merges_pairs": merges_pairs, "uses_integers": self.target.fuse and self._prepack}
            self.target.fusions.update(dict.fromkeys(rewrite_quantized(graph, self.target.faults, **settings)))

    def compile(self, model: Model, weights: WeightStore) -> Program:
        """Rewrites the graph, moves its weights into `weights`, and returns the program that runs it."""
        from pyort.optimize.half_precision import compute_in_float32
        from pyort.optimize.matcher import apply_rewrites
        from pyort.optimize.rewrites import REWRITES
        from pyort.optimize.simplify import fold_constants, separate_dequantizers
        from pyort.plan.select.selection import select_kernels

        target = self.target
        widened = compute_in_float32(model.graph)
        if target.fuse:
            for graph in widened:
                fold_constants(graph)
            for graph in model.graph.with_subgraphs():
                target.fusions.update(dict.fromkeys(apply_rewrites(graph, REWRITES, target.faults)))
            if _is_quantized(model.graph):
                separate_dequantizers(model.graph)  # Each then fuses into its reader, and no float tensor is stored.
        for graph in list(model.graph.with_subgraphs()) if target.native else ():
            if _has_strings(graph):
                from pyort.optimize.coded_strings import code_strings  # Other models load without it.

                code_strings(graph)
        if self._prepack:
            select_kernels(model.graph, target)
        weights.place(model, target)
        program = Program(model.graph, target)
        model.graph.unlink()
        return program


def _is_quantized(graph: Graph) -> bool:
    return any(node.op_type.startswith(_QUANTIZED) for each in graph.with_subgraphs() for node in each.nodes)


def _has_strings(graph: Graph) -> bool:
    return any(x and x.fact.known_dtype is STRING for node in graph.nodes for x in node.inputs + node.outputs)
