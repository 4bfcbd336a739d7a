"""Folds constant factors and shifts into the layer before them, in a model that is about to be saved.

pyort's own plans do this anyway. Quantizers rely on finding it done in a saved model, since they give every value
between two nodes a scale of its own.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from pyort.graph.drafts import DraftGraph, DraftModel, DraftNode, names_read_by
from pyort.graph.types import TensorType
from pyort.memory.element_types import Array

_FIRST_BROADCASTING_OPSET = 7
_DEFAULT_EPSILON = 1e-5


def fold_affine_steps(model: DraftModel) -> None:
    """Merges BatchNormalization, Mul and Add into a Conv, and a MatMul of matrices with its bias into a Gemm."""
    if model.graph and model.opsets.get("", 0) >= _FIRST_BROADCASTING_OPSET:
        _Folder(model.graph).fold()


class _Folder:
    def __init__(self, graph: DraftGraph) -> None:
        self._graph = graph
        self._overridable = {port.name for port in graph.inputs}
        self._taken = graph.initializers.keys() | {name for node in graph.all_nodes() for name in node.outputs}
        self._taken |= self._overridable

    def fold(self) -> None:
        graph = self._graph
        uses = Counter(name for node in graph.nodes for name in names_read_by(node))
        uses.update(port.name for port in graph.outputs)
        layers: dict[str, DraftNode] = {}
        kept = []
        for node in graph.nodes:
            source = next((name for name in node.inputs if name in layers and uses[name] == 1), "")
            if source and not node.domain and self._absorbs(layers[source], node):
                layer = layers[node.outputs[0]] = layers.pop(source)
                layer.outputs = node.outputs[:1]
                continue
            kept.append(node)
            if not node.domain and node.op_type in ("Conv", "MatMul"):
                layers[node.outputs[0]] = node
        graph.nodes = kept
        needed = graph.read_names() | self._overridable
        graph.initializers = {name: array for name, array in graph.initializers.items() if name in needed}

    def _constant(self, name: str) -> Array | None:
        array = None if name in self._overridable else self._graph.initializers.get(name)
        return array if array is not None and array.dtype in (np.float32, np.float64) else None

    def _absorbs(self, layer: DraftNode, step: DraftNode) -> bool:
        """Changes the layer to compute the step too, if it can."""
        weight = self._constant(layer.inputs[1])
        names = [name for name in step.inputs if name != layer.outputs[0]]
        operands = [array for array in map(self._constant, names) if array is not None]
        if weight is None or not operands or len(operands) != len(step.inputs) - 1:
            return False
        if layer.op_type == "Conv":
            is_data = step.inputs[0] == layer.outputs[0] or len(names) == 1  # It could be a normalization's scale.
            affine = _per_channel(step, operands, weight) if is_data else None
            return affine is not None and self._scale_and_shift(layer, weight, *affine)
        left = self._graph.types.get(layer.inputs[0])
        has_matrices = isinstance(left, TensorType) and len(left.shape or ()) == weight.ndim == 2
        if (layer.op_type, step.op_type) != ("MatMul", "Add") or not has_matrices:
            return False
        if operands[0].shape not in (weight.shape[1:], (1, weight.shape[1])):
            return False
        layer.op_type, layer.inputs = "Gemm", [*layer.inputs, *names]
        return True

    def _scale_and_shift(self, conv: DraftNode, weight: Array, factor: Array, shift: Array) -> bool:
        bias_name = conv.inputs[2] if len(conv.inputs) > 2 else ""
        bias = self._constant(bias_name) if bias_name else np.zeros(len(weight))
        if bias is None or bias.shape != weight.shape[:1]:
            return False
        with np.errstate(all="ignore"):
            scaled = (weight * factor.reshape(-1, *[1] * (weight.ndim - 1))).astype(weight.dtype)
            shifted = (bias * factor + shift).astype(weight.dtype)
        if not (np.isfinite(scaled).all() and np.isfinite(shifted).all()):
            return False
        stem = conv.name or conv.outputs[0]
        conv.inputs = [conv.inputs[0], self._stored(f"{stem}_weight", scaled), self._stored(f"{stem}_bias", shifted)]
        return True

    def _stored(self, name: str, array: Array) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self._graph.initializers[name] = array
        return name


def _per_channel(step: DraftNode, operands: list[Array], weight: Array) -> tuple[Array, Array] | None:
    """Gives the factor and the shift of each output channel, if the step comes down to those."""
    channels, rank = len(weight), weight.ndim
    if step.op_type == "BatchNormalization":
        is_training = any(step.outputs[1:]) or step.attributes.get("training_mode")
        if is_training or any(operand.shape != (channels,) for operand in operands):
            return None
        scale, shift, mean, variance = (operand.astype(np.float64) for operand in operands)
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + step.attributes.get("epsilon", _DEFAULT_EPSILON))
            return factor, shift - mean * factor
    operand = operands[0]
    shape = (1,) * (rank - operand.ndim) + operand.shape
    if step.op_type not in ("Mul", "Add") or shape not in ((1,) * rank, (1, channels, *[1] * (rank - 2))):
        return None
    values = np.broadcast_to(operand.reshape(-1).astype(np.float64), channels)
    return (values, np.zeros(channels)) if step.op_type == "Mul" else (np.ones(channels), values)
