"""Convolutions much of whose window lies in the padding."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, assert_native_node, dynamic_model, normal, profiled
from support.models import open_session, run_all

PADDING = "Conv (copy)"


def network(weight, **window):
    """The first layer leaves the channels innermost, so only padding is copied."""
    nodes = [make_node("Conv", ["x", "first"], ["image"]), make_node("Conv", ["image", "w", "b"], ["sum"], **window)]
    nodes += [make_node("Sigmoid", ["sum"], ["gate"]), make_node("ReduceSum", ["gate", "axes"], ["y"])]
    first = normal(weight.shape[1], 8, *[1] * (weight.ndim - 2), scale=0.3)
    constants = {"first": first, "w": weight, "b": normal(len(weight)), "axes": np.int64([1])}
    return dynamic_model(nodes, {"x": normal(*[1] * weight.ndim)}, ["y"], constants)


@pytest.mark.parametrize(
    ("kernel", "window", "sizes"),
    [
        ((3, 3), {"dilations": [6, 6], "pads": [6] * 4}, [(1, 9, 11), (3, 3, 4), (2, 15, 14)]),
        ((3, 2), {"dilations": [9, 5], "strides": [2, 3], "pads": [20, 7, 1, 3]}, [(2, 6, 7)]),
        ((7, 7), {"pads": [3] * 4}, [(5, 1, 1), (1, 5, 6)]),
        ((5,), {"dilations": [16], "pads": [64, 0]}, [(2, 40), (1, 1)]),
    ],
    ids=str,
)
def test_the_image_is_not_padded(kernel, window, sizes):
    runs = [{"x": normal(batch, 8, *sides)} for batch, *sides in sizes]
    calls = assert_native(network(normal(37, 50, *kernel, scale=0.05), **window), *runs, atol=1e-4)
    assert calls.count(PADDING) <= 1  # One may move the input's channels.


def test_each_run_chooses_by_its_size():
    model = network(normal(20, 48, 3, 3, scale=0.05), dilations=[4, 4], pads=[4] * 4)
    small, wide, long = ({"x": normal(1, 8, *sides)} for sides in ((7, 7), (44, 44), (60, 60)))
    assert_native(model, small, wide, long, atol=1e-4)
    session, fresh = open_session(model), open_session(model)
    copies = [[timing.op_type for timing in profiled(session, feeds)[1]].count(PADDING) for feeds in (wide, small)]
    assert copies[0] > copies[1]
    np.testing.assert_array_equal(run_all(session, small)[0], run_all(fresh, small)[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_deep_layers_on_a_tiny_image(dtype):
    weight = normal(32, 300, 3, 3, scale=0.02).astype(dtype).astype(np.float32)
    assert_native_node("Conv", normal(7, 300, 2, 2), weight, constant=[1], pads=[1] * 4, atol=1e-4)
