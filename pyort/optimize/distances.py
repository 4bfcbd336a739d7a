"""Restores CDist from the Scan that skl2onnx writes for nearest neighbours and Gaussian processes."""

from __future__ import annotations

from pyort.graph.dims import identical
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.element_types import FLOAT32, FLOAT64
from pyort.ops.external import OpaqueOperator
from pyort.ops.microsoft import MICROSOFT
from pyort.optimize.matcher import Input, Op, Unsuited, computed, rewrite

_DIRECTIONS = ("scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions")


def _made_by(value: Value | None, op_type: str) -> Node | None:
    node = value.producer if value else None
    is_standard = node and not node.domain and not isinstance(node.operator, OpaqueOperator)
    return node if node and is_standard and node.op_type == op_type else None


def _gives_squared_distances(body: Graph) -> bool:
    """Tells whether it hands its state on, and sums the squares of each row's differences from the scanned point."""
    if len(body.inputs) != 2 or len(body.outputs) != 2 or body.outputs[0] is not body.inputs[0]:
        return False
    total = _made_by(body.outputs[1], "ReduceSumSquare")
    difference = total and _made_by(total.inputs[0], "Sub")
    if not total or not difference or total.attributes["keepdims"] or difference.attributes.get("axis") is not None:
        return False
    operand = total.input("axes")
    axes = operand.constant if operand else total.attributes.get("axes")
    return axes is not None and [*getattr(axes, "flat", axes)] in ([1], [-1]) and {*difference.inputs} == {*body.inputs}


@rewrite(Op("Scan", Input("rows"), Input("points"), output=1, name="scan"))
def distances(rows: Value, points: Value, scan: Node) -> Node | Unsuited:
    """The Scan gives a row for each point, which is the transpose of CDist's result."""
    settings = scan.attributes
    is_plain = scan.version >= 9 and len(scan.inputs) == 2 and not any(any(settings[x] or ()) for x in _DIRECTIONS)
    if not is_plain or settings["num_scan_inputs"] != 1 or not _gives_squared_distances(settings["body"]):
        return Unsuited("its body computes something else")
    a, b = rows.fact.known_shape or (), points.fact.known_shape or ()
    are_floats = {rows.fact.known_dtype, points.fact.known_dtype} in ({FLOAT32}, {FLOAT64})
    if not are_floats or len(a) != 2 or len(b) != 2 or not identical(a[1], b[1]):
        return Unsuited("its inputs are not known to be matrices of floats with as many columns")
    squares = computed(Node("CDist", [rows, points], [], {"metric": "sqeuclidean"}, domain=MICROSOFT))
    return Node("Transpose", [squares], [], {"perm": (1, 0)}, domain="", version=21)
