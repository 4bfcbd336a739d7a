"""Runs the rewrites for quantized models in their order, on what the providers have left to the CPU.

A model in the QDQ format is a float model with a QuantizeLinear and a DequantizeLinear around its tensors. Afterwards
its products run on integers and its activations stay 8 bits wide. Elementwise functions of one 8-bit tensor become
tables. The planner fuses any other elementwise operator with the DequantizeLinear and the QuantizeLinear around it.
"""

from __future__ import annotations

import numpy as np

from pyort.base.faults import Faults
from pyort.graph.ir import Graph
from pyort.ops.external import OpaqueOperator
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.registry import find_operator
from pyort.optimize.matcher import apply_rewrites
from pyort.optimize.quantized.doubles import merge_double_pairs
from pyort.optimize.quantized.forms import OPSET
from pyort.optimize.quantized.lookups import tabulate
from pyort.optimize.quantized.products import GIVING_REALS, REQUANTIZING
from pyort.optimize.quantized.propagation import propagate
from pyort.optimize.quantized.tables import TABLES
from pyort.optimize.quantized.unsigned import make_activations_unsigned
from pyort.optimize.quantized.weight_only import weight_only_rewrite
from pyort.optimize.quantized.weights import dequantize_inside
from pyort.optimize.simplify import remove_unused


def rewrite_quantized(
    main: Graph, faults: Faults, *, merges_pairs: bool, uses_integers: bool
) -> list[tuple[str, str, str]]:
    """Rewrites the graph and those nested in it, and reports as `apply_rewrites` does."""
    report = []
    giving_reals = (*GIVING_REALS, *TABLES, weight_only_rewrite())
    with np.errstate(all="ignore"):
        for graph in main.with_subgraphs():
            _standardize_twins(graph)
            if merges_pairs:
                merge_double_pairs(graph)
            if not uses_integers:
                continue
            propagate(graph)
            for node in graph.nodes:
                for subgraph in node.subgraphs():
                    dequantize_inside(node, subgraph)
            # A product comes before its QuantizeLinear, so the rules that take both need a pass of their own.
            for rules in (REQUANTIZING, giving_reals):
                report += apply_rewrites(graph, rules, faults)
            remove_unused(graph)
            make_activations_unsigned(graph)
            report += tabulate(graph)
    return report


def _standardize_twins(graph: Graph) -> None:
    """Replaces com.microsoft's QuantizeLinear and DequantizeLinear with the standard ones, which mean the same."""
    for node in graph.nodes:
        is_twin = node.domain == MICROSOFT and node.op_type in ("QuantizeLinear", "DequantizeLinear")
        if is_twin and not isinstance(node.operator, OpaqueOperator):
            node.domain, node.version, node.operator = "", OPSET, find_operator("", node.op_type, OPSET)
