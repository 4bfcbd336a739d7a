"""Knows the operators that only move or select elements, and so work on steps as they do on real numbers."""

from __future__ import annotations

from pyort.graph.ir import Node, Value
from pyort.optimize.quantized.forms import is_standard

RESHAPING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
# These read only a part of their input, or give it in parts.
SELECTING = ("Slice", "Gather", "Split")
_MOVERS = (
    *(*RESHAPING, *SELECTING, "Transpose", "DepthToSpace", "SpaceToDepth", "Expand", "Tile", "Concat"),
    *("Pad", "MaxPool", "Resize", "Upsample"),
)
FILL = 2  # This is the position of the constant that Pad adds.


def moved_inputs(node: Node | None) -> list[Value]:
    """Gives the leading inputs, whose elements the results are copies of, or none if the node computes anything."""
    if node is None or not is_standard(node, *_MOVERS) or not node.writes():
        return []
    attributes = node.attributes
    if node.op_type in ("Resize", "Upsample"):
        extrapolates = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        if attributes["mode"] != "nearest" or extrapolates or attributes.get("antialias"):
            return []
    if (node.op_type == "MaxPool" and any(node.outputs[1:])) or (node.op_type == "Pad" and "value" in attributes):
        return []
    return node.reads() if node.op_type == "Concat" else node.reads()[:1]


def fills(node: Node) -> bool:
    """Tells whether a mover also adds elements of a constant."""
    return node.op_type == "Pad" and node.attributes["mode"] == "constant"


def with_input(inputs: list[Value | None], position: int, value: Value) -> list[Value | None]:
    """Gives the inputs with one of them set, which may be an optional one that was left out."""
    return [*inputs[:position], *[None] * (position - len(inputs)), value, *inputs[position + 1 :]]
