"""Treats as constants the weights that an exporter has also listed as inputs, which a caller may then override.

Such models are common, and their callers seldom do it. As constants, the weights are folded, fused and packed.
"""

from __future__ import annotations

from collections.abc import Container

from pyort.graph.facts import Fact
from pyort.graph.ir import Model, Value
from pyort.memory.element_types import BOOL, INT64


def freeze_defaults(model: Model, lent: Container[int]) -> frozenset[str]:
    """Gives the inputs their defaults for good, if those are most of the model's weights, and returns their names.

    Where they are the lesser part, as an adapter's parameters are, they are meant to be overridden. A caller's own
    array, whose id is in `lent`, may change at any time.
    """
    graph = model.graph
    weights = [x for x in graph.inputs if x.name in model.defaults and _is_weight(x, model.defaults[x.name], lent)]
    if not weights:
        return frozenset()
    read = {value for each in graph.with_subgraphs() for node in each.nodes for value in node.reads()}
    other_bytes = sum(value.constant.nbytes for value in read if value.constant is not None)
    if sum(model.defaults[value.name].fact.content.nbytes for value in weights) <= other_bytes:
        return frozenset()
    for value in weights:
        value.fact = Fact.of(model.defaults.pop(value.name).fact.content)
    frozen = frozenset(value.name for value in weights)
    graph.inputs = [value for value in graph.inputs if value.name not in frozen]
    return frozen


def _is_weight(value: Value, default: Value, lent: Container[int]) -> bool:
    """Sizes, switches and defaults of another shape than the declared one may only stand in for a feed."""
    array = default.fact.content
    is_plain = array.dtype not in (INT64, BOOL) and not array.dtype.hasobject and id(array) not in lent
    return is_plain and array.size > 0 and getattr(value.declared, "shape", None) == array.shape
