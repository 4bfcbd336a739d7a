"""Splits a Resize whose scales are not constants, so that its result's sizes reach the planner as integers."""

from __future__ import annotations

from pyort.graph.ir import Node, Value
from pyort.ops.standard.resize import early_settings
from pyort.optimize.matcher import Op, computed, rewrite


class _ByVaryingScales(Op):
    """A node that is given scales, which are not known while the model loads, and no sizes."""

    def may_match(self, value: Value | None) -> bool:
        node = value and value.producer
        if not node or not super().may_match(value) or node.input("sizes"):
            return False
        # A node in a branch may not have passed its operator's rules, and then its output has no type.
        scales, is_valid = node.input("scales"), node.writes()[0].fact.known_dtype is not None
        return is_valid and scales is not None and scales.fact.known_content is None


@rewrite(_ByVaryingScales("Resize", name="node") | _ByVaryingScales("Upsample", name="node"))
def resize_by_varying_scales(node: Node) -> Node:
    is_early = node.op_type == "Upsample" or node.version < 11
    settings = early_settings(node.attributes["mode"]) if is_early else node.attributes
    x, axes = node.inputs[0], {"axes": settings["axes"]} if settings.get("axes") else {}
    shape = computed(Node("Shape", [x], [], domain="", version=21))
    scaling = computed(Node("ScaleSizes", [shape, node.input("scales")], [], axes, name=node.name))
    return Node("ResizeBy", [x, node.input("roi"), scaling], [], {"settings": settings})
