"""Depthwise convolutions with the products around them. Large images go line by line, and small ones layer by layer."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, dynamic_model, normal
from support.models import open_session, run_all

CHANNELS, WIDE = 8, 72


def block(*, first=1, last=True, activation="Relu", kernel=(3, 3), outputs=("y",), residual=False, **window):
    """`first` is the size of the expanding layer's kernel, or 0 if there is none."""
    nodes = [make_node("Relu", ["x"], ["wide"])]
    if first:
        nodes = [make_node("Conv", ["x", "w1", "b"], ["sum1"], pads=[first // 2] * 4)]
        nodes.append(make_node(activation, ["sum1"], ["wide"]))
    window.setdefault("pads", [size // 2 for size in kernel] * 2)
    nodes.append(make_node("Conv", ["wide", "w2", "b"], ["sum2"], group=WIDE, **window))
    nodes.append(make_node(activation, ["sum2"], ["filtered" if last else "y"]))
    nodes += [make_node("Conv", ["filtered", "w3"], ["sum3" if residual else "y"])] * last
    nodes += [make_node("Add", ["sum3", "x"], ["y"])] * residual
    constants = {"w2": normal(WIDE, 1, *kernel, scale=0.3), "b": normal(WIDE)}
    constants |= {"w1": normal(WIDE, CHANNELS, first, first, scale=0.2)} if first else {}
    constants |= {"w3": normal(CHANNELS, WIDE, 1, 1, scale=0.1)} if last else {}
    return dynamic_model(nodes, {"x": normal(1, 1, 1, 1)}, outputs, constants)


def images(*shapes, channels=CHANNELS):
    return [{"x": normal(batch, channels, *sizes)} for batch, *sizes in shapes]


@pytest.mark.parametrize(
    "options",
    [
        {"residual": True},
        {"strides": [2, 2], "pads": [0, 0, 1, 1]},
        {"first": 3, "activation": "Sigmoid", "kernel": (5, 5)},
        {"last": False, "activation": "HardSwish", "strides": [2, 2]},
        {"kernel": (1, 3), "strides": [3, 1]},
        {"dilations": [2, 1], "pads": [6, 1, 7, 1]},
        {"kernel": (3, 4)},
        {"kernel": (2, 7), "pads": [0, 6, 1, 0]},
        {"kernel": (5, 5), "strides": [1, 2], "pads": [2, 1, 2, 4]},
    ],
    ids=str,
)
def test_the_layers_are_one_call(options):
    calls = assert_native(block(**options), *images((1, 80, 71), (7, 45, 18), (1, 9, 9)), atol=1e-4)
    assert [call.count("Conv") for call in calls if "(" not in call] == [2 + options.get("last", True)]


def test_a_large_image_that_is_in_memory_already():
    (feeds,) = images((1, 70, 73), channels=WIDE)
    joined = run_all(open_session(block(first=0), threads=1), feeds)
    apart = run_all(open_session(block(first=0, outputs=("y", "filtered")), threads=1), feeds)
    np.testing.assert_array_equal(joined[0], apart[0])


def test_lines_of_mostly_zeros():
    nodes = [
        make_node("Conv", ["x", "w1", "b"], ["sum"], group=128, pads=[1] * 4),
        make_node("Relu", ["sum"], ["filtered"]),
        make_node("Conv", ["filtered", "w2"], ["y"]),
    ]
    constants = {"w1": normal(128, 1, 3, 3, scale=0.3), "b": normal(128) - 2, "w2": normal(130, 128, 1, 1)}
    (feeds,) = images((2, 45, 50), channels=128)
    assert_native(dynamic_model(nodes, feeds, ["y"], constants), feeds, atol=1e-4)


def test_bits_of_sparse_lines_do_not_depend_on_where_bands_begin():
    nodes = [
        make_node("Conv", ["x", "w1"], ["wide"]),
        make_node("Conv", ["wide", "w2"], ["y"], group=64, pads=[1] * 4),
    ]
    (feeds,) = images((1, 180, 48), channels=96)
    feeds["x"][feeds["x"] < 1.5] = 0
    model = dynamic_model(nodes, feeds, ["y"], {"w1": normal(64, 96, 1, 1), "w2": normal(64, 1, 3, 3)})
    np.testing.assert_array_equal(*(run_all(open_session(model, threads=threads), feeds)[0] for threads in (1, 4)))


@pytest.mark.parametrize("inner", ["wide", "filtered"])
def test_an_image_that_something_else_reads_is_whole(inner):
    calls = assert_native(block(outputs=("y", inner)), *images((1, 80, 71)), atol=1e-4)
    assert sorted(call.count("Conv") for call in calls if "(" not in call) == [1, 2]


def test_lines_have_the_bits_of_whole_layers():
    (feeds,) = images((2, 80, 71))
    feeds["x"][0, 0, 40, 30], feeds["x"][1, :, :50] = np.inf, 0
    expected, *_ = run_all(open_session(block(outputs=("y", "wide", "filtered")), threads=1), feeds)
    for threads in (1, 2, 5):
        np.testing.assert_array_equal(run_all(open_session(block(), threads=threads), feeds)[0], expected)
