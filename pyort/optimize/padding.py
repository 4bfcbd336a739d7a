"""Lets a convolution do the padding with zeros that converters of Keras and TensorFlow models put in front of it."""

from __future__ import annotations

from pyort.graph.ir import Node, Value
from pyort.memory.element_types import FLOAT32
from pyort.ops.standard.padding import pad_widths
from pyort.optimize.matcher import Input, Op, Unsuited, rewrite


@rewrite(Op("Conv", Op("Pad", Input("x"), Input("pads"), name="pad"), name="conv"), dtype=FLOAT32)
def padded_convolution(x: Value, pads: Value, pad: Node, conv: Node) -> Node | Unsuited:
    fill, axes = pad.input("constant_value"), pad.input("axes")
    if any(value and value.constant is None for value in (pads, fill, axes)) or x.fact.known_shape is None:
        return Unsuited("the padding is not known while the model loads")
    if pad.attributes["mode"] != "constant" or (fill and (fill.fact.size != 1 or fill.fact.content.any())):
        return Unsuited("the padding is not zeros")
    widths = pad_widths(x.fact, pads.fact, axes.fact if axes else None)
    added = [int(pair[side]) for side in (0, 1) for pair in widths[2:]]
    own = conv.attributes["pads"] or (0,) * len(added)
    if widths[:2] != [(0, 0)] * 2 or len(own) != len(added) or min((*added, *own), default=-1) < 0:
        return Unsuited("the padding does not just widen the image")
    if conv.attributes["auto_pad"] not in ("NOTSET", "VALID") or (conv.attributes["auto_pad"] == "VALID" and any(own)):
        return Unsuited("the convolution works out its own padding")
    attributes = conv.attributes | {"auto_pad": "NOTSET", "pads": tuple(a + b for a, b in zip(own, added))}
    given = {name: value for name, value in attributes.items() if value is not None}
    return Node("Conv", [x, *conv.inputs[1:]], [], given, domain="", version=conv.version)
