"""Selects each node's kernel, once, while the model loads.

The choice is kept as the node's `Lowering`. The weight store packs the inputs that its `layouts` name, and the planner
calls its `lower`, so the two can't disagree.
"""

from __future__ import annotations

from pyort.base.errors import OrtError
from pyort.graph.dims import Undecided, identical
from pyort.graph.ir import Graph, Node, Value
from pyort.plan.select.registry import Choice, Lowering, registered_lowering
from pyort.plan.target import Target


def select_kernels(graph: Graph, target: Target) -> None:
    """Makes the choice for every node that has one, in the graph and in those nested in it."""
    for each in graph.with_subgraphs():
        for node in each.nodes:
            found = registered_lowering(node)
            if found and (choice := _choose(node, found, target)):
                node.lowering = found._replace(lower=choice.lower or found.lower, layouts=choice.layouts)


def _choose(node: Node, found: Lowering, target: Target) -> Choice | None:
    """Gives None if no kernel with packed weights suits the node, or if too little is known of it to tell."""
    # A node in a branch may not have passed its operator's rules, and then its outputs have no type.
    if not found.select or any(value.fact.known_dtype is None for value in node.writes()):
        return None
    if any(identical(dim, 0) for value in node.reads() for dim in value.fact.known_shape or ()):
        return None
    try:
        choice = found.select(target, *(value and value.fact for value in node.inputs), **node.attributes)
        return choice if choice and all(_is_weight(node.input(name)) for name in choice.layouts) else None
    except Undecided:
        return None
    except (OrtError, MemoryError):
        raise
    except Exception as error:
        target.faults.report(f"selecting a kernel for {node}", error)
        return None


def _is_weight(value: Value | None) -> bool:
    """Tells whether the value is a constant that no node computes, so that the weight store will hold it."""
    return value is not None and value.fact.stored is not None and value.producer is None
