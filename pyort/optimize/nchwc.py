"""Turns `com.microsoft.nchwc` nodes back into ordinary operators, before the graph is bound.

ONNX Runtime writes them when it saves a model at its highest level of optimization. Their tensors have the shape
[N, C, H, W], with C padded to whole blocks, but lie in memory as [N, C / block, H, W, block]. Each such value gets an
ordinary twin, with the same padded channels, and the nodes compute the twins. The blocked value is made from its twin
only if something else reads it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyort.base.errors import InvalidGraph, naming
from pyort.base.logging import Logger
from pyort.graph.ir import Graph, Node, Value
from pyort.optimize.nchwc_blocks import BLOCK_SIZE_KEY, DOMAIN, BlockedConv, block_size_of, channel_reshape

POOLS = ("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")
OPERATORS = (*POOLS, "Conv", "ReorderInput", "ReorderOutput", "Upsample")
# These don't mind the layout, so ONNX Runtime leaves them between its own nodes.
_ELEMENTWISE = frozenset(
    ("Add", "Clip", "Div", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mul", "QuickGelu", "Relu")
    + ("Sigmoid", "Sub", "Sum", "Tanh")
)
_OPSET = 19


def unblock(graph: Graph, config: Mapping[str, str], logger: Logger) -> None:
    """Replaces the nodes of the graph and of its subgraphs. `config` may give the block size."""
    block = block_size_of(graph, config.get(BLOCK_SIZE_KEY), logger)
    for each in list(graph.with_subgraphs()):
        _Unblocker(each, block).run()


class _Unblocker:
    def __init__(self, graph: Graph, block: int) -> None:
        self._graph, self._block = graph, block
        self._twins: dict[Value, Value] = {}
        self._split_twins: dict[Value, Value] = {}  # These values have their blocks as a fifth axis.
        self._channels: dict[Value, int] = {}  # A twin's padded channels are here if the weights show them.
        self._expendable: set[Node] = set()
        self._name = ""

    def run(self) -> None:
        for node in list(self._graph.nodes):
            self._name = node.name
            if node.domain == DOMAIN:
                with naming(node):
                    self._replace(node)
            elif len(node.outputs) == 1 and node.outputs[0] and node.inputs and all(node.inputs):
                self._follow(node, node.outputs[0])
        self._graph.sort()
        for node in reversed(list(self._graph.nodes)):
            if node in self._expendable and not any(map(self._graph.is_needed, node.writes())):
                self._graph.remove(node)

    def _add(
        self, op_type: str, *inputs: Any, like: Node | None = None, into: Value | None = None, **more: Any
    ) -> Value:
        """Adds a node, of the same domain and opset as `like`. An input may be a list of numbers."""
        name = f"unblocked_{len(self._graph.nodes)}_{len(self._expendable)}"
        values = [x if x is None or isinstance(x, Value) else Value(f"{name}_in", np.asarray(x)) for x in inputs]
        node = Node(op_type, values, [into or Value(name)], more.pop("attributes", more), name=self._name)
        is_fused = op_type == "FusedConv"
        node.domain, node.version = (
            (like.domain, like.version) if like else ("com.microsoft", 1) if is_fused else ("", _OPSET)
        )
        self._expendable.add(self._graph.add(node))
        return node.writes()[0]

    def _twin(self, value: Value) -> Value:
        """Gives the ordinary form of a blocked value."""
        if value not in self._twins:
            split = self._add("Reshape", value, [0, -1, 0, 0, self._block])
            self._twins[value] = self._shaped_like(value, self._add("Transpose", split, perm=(0, 1, 4, 2, 3)))
        return self._twins[value]

    def _shaped_like(self, model: Value, value: Value, into: Value | None = None) -> Value:
        return self._add("Reshape", value, self._add("Shape", model), into=into, allowzero=1)

    def _define(self, value: Value, twin: Value, channels: int | None) -> None:
        """Makes a blocked value from its twin."""
        self._twins[value] = twin
        if channels:
            self._channels[twin] = channels
        head = self._add("Concat", [0, -1, self._block], self._add("Shape", twin, start=2), axis=0)
        self._shaped_like(twin, self._add("Transpose", self._add("Reshape", twin, head), perm=(0, 1, 3, 4, 2)), value)

    def _replace(self, node: Node) -> None:
        if node.op_type not in OPERATORS or len(node.writes()) != 1 or not node.inputs or node.inputs[0] is None:
            raise InvalidGraph(f"expected one of {', '.join(OPERATORS)} in {DOMAIN}, with an input and one output")
        source, (result,), attributes = node.inputs[0], node.writes(), dict(node.attributes)
        self._graph.remove(node)
        if node.op_type == "ReorderOutput":
            self._reorder_output(self._twin(source), result, attributes)
        elif node.op_type == "ReorderInput":
            self._define(result, self._padded(source, attributes), None)
        elif node.op_type == "Conv":
            self._convolve(node, source, result, attributes)
        else:
            twin = self._twin(source)
            made = (
                self._add(node.op_type, twin, attributes=attributes)
                if node.op_type in POOLS
                else self._upsample(twin, attributes)
            )
            self._define(result, made, self._channels.get(twin))

    def _padded(self, image: Value, attributes: dict[str, Any]) -> Value:
        """Adds channels of zeros up to a whole block. Folding removes all this if there are none to add."""
        if attributes.get("channels_last"):
            image = self._add("Transpose", image, perm=(0, 3, 1, 2))
        channels = self._add("Shape", image, start=1, end=2)
        blocks = self._add("Div", self._add("Add", channels, [self._block - 1]), [self._block])
        missing = self._add("Sub", self._add("Mul", blocks, [self._block]), channels)
        return self._add("Pad", image, self._add("Concat", [0] * 5, missing, [0] * 2, axis=0))

    def _reorder_output(self, twin: Value, result: Value, attributes: dict[str, Any]) -> None:
        channels = attributes.get("channels")
        if not isinstance(channels, int) or channels <= 0:
            raise InvalidGraph(f"expected a positive number as `channels`, got {channels}")
        if self._channels.get(twin) != channels:
            twin = self._add("Slice", twin, [0], [channels], [1])
        if attributes.get("channels_last"):
            twin = self._add("Transpose", twin, perm=(0, 2, 3, 1))
        self._add("Identity", twin, into=result)

    def _convolve(self, node: Node, source: Value, result: Value, attributes: dict[str, Any]) -> None:
        conv = BlockedConv.of(node)
        image = self._twin(source) if conv.reads_blocks(self._block) else source
        bias, addend = [*node.inputs[2:], None, None][:2]
        weights = conv.unpacked(self._block)
        weights.flags.writeable = False
        if addend or "activation" in attributes:
            twin = self._add("FusedConv", image, weights, bias, addend and self._twin(addend), attributes=attributes)
        else:
            twin = self._add("Conv", image, weights, bias, attributes=attributes)
        self._define(result, twin, len(weights))

    def _upsample(self, twin: Value, attributes: dict[str, Any]) -> Value:
        scales = attributes.pop("scales", None)
        if not isinstance(scales, tuple) or len(scales) != 4 or not isinstance(scales[0], int):
            raise InvalidGraph(f"expected four integers as `scales`, got {scales}")
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"} | attributes
        return self._add("Resize", twin, None, np.array(scales, np.float32), attributes=settings)

    def _follow(self, node: Node, result: Value) -> None:
        """Computes a twin for the result of an ordinary node that ONNX Runtime has left among the blocked ones."""
        inputs: list[Any] = node.inputs
        first, is_standard = inputs[0], not node.domain
        if first in self._twins and channel_reshape(node)[4:] == [self._block]:
            self._split_twins[result] = self._twins[first]
        elif first in self._split_twins and len(channel_reshape(node)) == 4:
            self._twins[result] = self._split_twins[first]
        elif is_standard and node.op_type == "Concat" and str(node.attributes.get("axis")) == "1":
            if not all(value in self._twins for value in inputs):
                return
            parts = [self._twins[value] for value in inputs]
            twin = self._twins[result] = self._add("Concat", *parts, axis=1)
            if all(part in self._channels for part in parts):
                self._channels[twin] = sum(self._channels[part] for part in parts)
        elif node.op_type in _ELEMENTWISE and node.domain in ("", "com.microsoft"):
            tensors = [value for value in inputs if value.constant is None or value.constant.size != 1]
            twins = self._split_twins if tensors and tensors[0] in self._split_twins else self._twins
            if not tensors or not all(value in twins for value in tensors):
                return
            operands = [twins.get(value, value) for value in inputs]
            twin = twins[result] = self._add(node.op_type, *operands, like=node, attributes=dict(node.attributes))
            if twins[tensors[0]] in self._channels:
                self._channels[twin] = self._channels[twins[tensors[0]]]
        else:
            return
        self._expendable.add(node)
