"""The fused gates of hybrid language models."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, dynamic_model, normal


def assert_native_gate(op_type, widths, weights=None, names=None, outputs=("y",), **arguments):
    """Feeds an input of each of the widths, with zeros and one huge value in the first, at several sizes."""
    runs = []
    for rows in ((2, 5), (3, 20), (1, 1), (2, 0)):
        runs.append({name: normal(*rows, width) + index for index, (name, width) in enumerate(widths.items())})
        runs[-1]["x"][:1, :1], runs[-1]["x"][1:, 1:2, 3] = 0, 1e15
    tolerances = {name: arguments.pop(name) for name in ("rtol", "atol") if name in arguments}
    node = make_node(op_type, names or [*widths, *(weights or ())], outputs, domain="com.microsoft", **arguments)
    return assert_native(dynamic_model([node], runs[0], outputs, weights), *runs, **tolerances)


def test_a_gated_sum_gives_the_bits_of_the_definition():
    assert_native_gate("GatedAdd", {"x": 21, "other": 21, "gate": 1}, rtol=0, atol=0)


@pytest.mark.parametrize("weights", [None, {"scale": np.float32([-0.7])}])
def test_scaled_silu(weights):
    assert_native_gate("ScaledSiLU", {"x": 21}, weights, alpha=0.25)


def test_the_gates_of_linear_attention():
    weights = {"bias": normal(21), "scale": -np.abs(normal(21))}
    assert_native_gate("LinearAttentionGate", {"x": 21}, weights)
    assert_native_gate("LinearAttentionGate", {"x": 21, "b": 21}, weights, ["x", *weights, "b"], ["decay", "rate"])


@pytest.mark.parametrize("activation", ["silu", "sigmoid"])
@pytest.mark.parametrize("width", [7, 21])
def test_gated_normalization(activation, width):
    names = ["x", "scale", "gate"]
    assert_native_gate("GatedRMSNorm", {"x": 21, "gate": 21}, {"scale": normal(width)}, names, activation=activation)
