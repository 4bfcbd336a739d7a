"""Mends the harmless slips of old converters, which ONNX Runtime lets pass, before a node is checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyort.graph.ir import Node
from pyort.graph.types import TensorType

Attributes = dict[str, Any]

# Unknown attributes are ignored on these: the normalizations that ONNX Runtime's optimizers write, and the operators
# that ONNX once had as experiments.
IGNORING_UNKNOWN_ATTRIBUTES = frozenset(
    ("LayerNormalization", "SimplifiedLayerNormalization", "Affine", "Crop", "DynamicSlice", "ImageScaler")
    + ("ParametricSoftplus", "Scale", "ScaledTanh")
)


def _list(attributes: Attributes, name: str) -> tuple[Any, ...]:
    """Gives an attribute that should be a list. One that is not is left for the check to report."""
    value = attributes.get(name)
    return value if isinstance(value, tuple) else ()


def _feature_count(node: Node) -> int:
    """Gives the size that the model declares for the last axis of the node's input, or 0."""
    declared = node.inputs[0].declared if node.inputs and node.inputs[0] else None
    size = declared.shape[-1] if isinstance(declared, TensorType) and declared.shape else None
    return size if isinstance(size, int) else 0


def _drop_surplus_coefficients(node: Node, attributes: Attributes, rows: object) -> None:
    needed = rows * _feature_count(node) if isinstance(rows, int) else 0
    if 0 < needed < len(_list(attributes, "coefficients")):
        attributes["coefficients"] = attributes["coefficients"][:needed]


def _linear_classifier(node: Node, attributes: Attributes) -> None:
    _drop_surplus_coefficients(node, attributes, len(_list(attributes, "intercepts")))


def _linear_regressor(node: Node, attributes: Attributes) -> None:
    _drop_surplus_coefficients(node, attributes, attributes.get("targets", 1))


def _trees(node: Node, attributes: Attributes) -> None:
    """The nodes that the list of flags leaves out don't track missing values."""
    flags, count = _list(attributes, "nodes_missing_value_tracks_true"), len(_list(attributes, "nodes_modes"))
    if 0 < len(flags) < count:
        attributes["nodes_missing_value_tracks_true"] = flags + (0,) * (count - len(flags))


def _resize(node: Node, attributes: Attributes) -> None:
    if str(attributes.get("mode")) in ("linear", "cubic"):
        attributes.pop("nearest_mode", None)


def _scatter(node: Node, attributes: Attributes) -> None:
    if isinstance(attributes.get("reduction"), str) and not attributes["reduction"]:
        del attributes["reduction"]


def _device_copy(node: Node, attributes: Attributes) -> None:
    """A model that ONNX Runtime optimized for a device has these. pyort places its own copies."""
    node.op_type = "Identity"


_MENDERS: dict[tuple[str, str], Callable[[Node, Attributes], None]] = {
    ("", "MemcpyFromHost"): _device_copy,
    ("", "MemcpyToHost"): _device_copy,
    ("", "Resize"): _resize,
    ("", "ScatterElements"): _scatter,
    ("", "ScatterND"): _scatter,
    ("ai.onnx.ml", "LinearClassifier"): _linear_classifier,
    ("ai.onnx.ml", "LinearRegressor"): _linear_regressor,
    ("ai.onnx.ml", "TreeEnsembleClassifier"): _trees,
    ("ai.onnx.ml", "TreeEnsembleRegressor"): _trees,
}


def mend(node: Node) -> None:
    if mender := _MENDERS.get((node.domain, node.op_type)):
        mender(node, node.attributes)
