"""A fused expression and the narrow product that reads it. Large images go a few rows at a time."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, normal
from support.models import make_model, open_session, run_all, tensor_info


def model_of(nodes, shapes, outputs, constants):
    return make_model(
        nodes, [tensor_info(name, np.float32, shape) for name, shape in shapes.items()], outputs, constants
    )


def gated(channels, filters, outputs=("y",), **window):
    nodes = [
        make_node("Transpose", ["pixels"], ["x"], perm=[0, 3, 1, 2]),
        make_node("Mul", ["x", "gate"], ["gated"]),
        make_node("Conv", ["gated", "weight", "bias"], ["sum"], **window),
        make_node("Tanh", ["sum"], ["y"]),
    ]
    constants = {"weight": normal(filters, channels, 1, 1, scale=0.1), "bias": normal(filters)}
    return model_of(nodes, {"pixels": ["n", "h", "w", channels], "gate": ["n", channels, 1, 1]}, outputs, constants)


def feeds_of(channels, batch, *sizes):
    return {"pixels": normal(batch, *sizes, channels), "gate": normal(batch, channels, 1, 1)}


def normalized(depth, columns, outputs=("y",)):
    nodes = [
        make_node("Mul", ["x", "scale"], ["scaled"]),
        make_node("Sub", ["scaled", "shift"], ["shifted"]),
        make_node("Relu", ["shifted"], ["rows"]),
        make_node("MatMul", ["rows", "weight"], ["sum"]),
        make_node("Add", ["sum", "residual"], ["y"]),
    ]
    constants = {"scale": normal(depth), "shift": normal(depth) + 2, "weight": normal(depth, columns, scale=0.1)}
    return model_of(nodes, {"x": ["n", depth], "residual": ["n", columns]}, outputs, constants)


@pytest.mark.parametrize(("channels", "filters"), [(32, 16), (500, 17), (77, 25), (700, 9)])
def test_a_gate_and_its_layer_are_one_call(channels, filters):
    runs = [feeds_of(channels, *shape) for shape in [(1, 50, 47), (0, 5, 5), (3, 29, 31), (2, 2, 3)]]
    calls = assert_native(gated(channels, filters), *runs, atol=1e-4)
    assert "Mul+Conv+Tanh" in calls


def test_rows_of_mostly_zeros_with_a_residual():
    runs = [{"x": normal(rows, 130), "residual": normal(rows, 130)} for rows in (1201, 5)]
    assert assert_native(normalized(130, 130), *runs, atol=1e-4) == ["Mul+Sub+Relu+MatMul+Add"]


@pytest.mark.parametrize("options", [{"outputs": ("y", "gated")}, {"strides": [2, 2]}], ids=str)
def test_rows_that_are_read_otherwise_are_whole(options):
    assert "Mul+Conv+Tanh" not in assert_native(gated(32, 16, **options), feeds_of(32, 2, 50, 47), atol=1e-4)


def test_steps_have_the_bits_of_whole_layers():
    feeds = feeds_of(48, 2, 70, 61)
    feeds["pixels"][0, 40, 30, 0], feeds["pixels"][1, :50], feeds["gate"][1, 3] = np.inf, 0, 1e30
    expected, _ = run_all(open_session(gated(48, 24, ("y", "gated")), threads=1), feeds)
    for threads in (1, 2, 5):
        np.testing.assert_array_equal(run_all(open_session(gated(48, 24), threads=threads), feeds)[0], expected)
