"""Replaces each elementwise function from one 8-bit tensor to another by a table of its 256 results.

That covers any activation in any spelling, however often it is quantized on the way. The operators' own definitions
fill the table.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.ir import INTERNAL_DOMAIN, Graph, Node, Value
from pyort.memory.element_types import FLOAT32, UINT8, Array
from pyort.ops.binding import bind
from pyort.ops.external import OpaqueOperator
from pyort.optimize.quantized.forms import BYTES, real_constant
from pyort.optimize.simplify import remove_unused

_ELEMENTWISE = frozenset(
    """
    QuantizeLinear DequantizeLinear QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu
    Add Sub Mul Div Pow Min Max Neg Abs Reciprocal Sqrt Exp Log Erf Sin Cos Floor Ceil Round Sign
    Relu LeakyRelu PRelu ThresholdedRelu Clip Elu Selu Celu Sigmoid HardSigmoid HardSwish Swish Mish Tanh Softplus
    Softsign Shrink Gelu FastGelu QuickGelu
    """.split()  # noqa: SIM905
)
_EVERY_BYTE = np.arange(256, dtype=UINT8)


class _Function(NamedTuple):
    """A value as a function of `source`: the table has its element for each byte."""

    source: Value
    table: Array


def tabulate(graph: Graph) -> list[tuple[str, str, str]]:
    """Rewrites one graph, without those nested in it, and reports as `apply_rewrites` does."""
    functions: dict[Value, _Function] = {}
    lookups: dict[Node, str] = {}
    for node in list(graph.nodes):
        function = _function_of(node, functions)
        if function is None:
            continue
        (result,) = node.writes()
        functions[result] = function
        if function.table.dtype in BYTES:
            inputs = [function.source, Value(f"{result.name}_table", function.table)]
            graph.remove(node)
            lookup = Node("LookUp", inputs, [result], domain=INTERNAL_DOMAIN, name=node.name)
            lookups[graph.add(bind(lookup))] = str(node)
    if not lookups:
        return []
    graph.sort()
    remove_unused(graph)
    return [("table of results", label, "") for lookup, label in lookups.items() if lookup in graph.nodes]


def _function_of(node: Node, functions: dict[Value, _Function]) -> _Function | None:
    """Applies the node to tables, if it reads nothing but numbers and functions of one source."""
    if node.op_type not in _ELEMENTWISE or isinstance(node.operator, OpaqueOperator) or len(node.writes()) != 1:
        return None
    known = {value: found for value in node.reads() if (found := functions.get(value) or _identity_of(value))}
    sources = {function.source for function in known.values()}
    if len(sources) != 1 or node.attributes.get("block_size") or node.attributes.get("broadcast"):
        return None
    (source,) = sources
    operands: list[Array | None] = []
    for position, value in enumerate(node.inputs):
        operand = known[value].table if value in known else _number_in(value, source) if value else None
        if value and (operand is None or (value in known and not _takes_tensor(node, position))):
            return None
        operands.append(operand)
    try:
        table = node.operator.run(operands, node.attributes)[0]
    except Exception as error:
        pass_on_interrupt(error)
        return None  # The run that reaches the node reports the error.
    # Other floats round between nodes in their own way.
    return _Function(source, table) if table.shape == _EVERY_BYTE.shape and table.dtype in (*BYTES, FLOAT32) else None


def _takes_tensor(node: Node, position: int) -> bool:
    """Tells whether an input is read element by element, which a scale or a bound is not."""
    if node.op_type in ("QLinearAdd", "QLinearMul"):
        return position in (0, 3)
    return position == 0 or node.op_type in ("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max")


def _identity_of(value: Value) -> _Function | None:
    dtype = value.fact.known_dtype
    if dtype is None or dtype not in BYTES or value.constant is not None:
        return None
    return _Function(value, _EVERY_BYTE.view(dtype))


def _number_in(value: Value, source: Value) -> Array | None:
    """Gives a constant of one element as a scalar, unless it might add an axis to the source's shape."""
    shape = value.fact.known_shape
    if shape is None or len(shape) > len(source.fact.known_shape or ()):
        return None
    constant = real_constant(value) if all(type(dim) is int and dim == 1 for dim in shape) else None
    return None if constant is None else constant.reshape(())
