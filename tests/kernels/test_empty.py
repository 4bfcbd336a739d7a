"""Tensors without elements stay on the fast path, whether a size is always 0 or only in some runs."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal

REDUCTIONS = ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare"]
SHAPES = [(0, 3, 19), (3, 0, 19), (3, 19, 0), (0, 0, 2)]


@pytest.mark.parametrize("op_type", REDUCTIONS)
def test_reductions(op_type):
    for shape in SHAPES:
        for axes in ([0], [1], [2], [0, 2], [0, 1, 2]):
            assert_native_node(op_type, normal(*shape), int64(*axes), constant=[1], keepdims=axes[0] % 2)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool", "Softmax", "LogSoftmax"])
def test_statistics_of_one_tensor(op_type):
    for shape in SHAPES:
        assert_native_node(op_type, normal(*shape))


def test_layer_normalization():
    for shape in SHAPES:
        assert_native_node("LayerNormalization", normal(*shape), normal(shape[-1]), normal(shape[-1]))


def test_a_sum_of_no_gathered_rows():
    nodes = [make_node("Gather", ["table", "ids"], ["rows"]), make_node("ReduceSum", ["rows", "first"], ["y"])]
    runs = [{"ids": np.arange(count)} for count in (3, 5, 0, 1, 4)]
    assert_native(dynamic_model(nodes, runs[0], ["y"], {"table": normal(9, 16), "first": int64(0)}), *runs)


@pytest.mark.parametrize(
    "node",
    [
        make_node("Concat", ["x", "rest", "rest"], ["y"], axis=0),
        make_node("Pad", ["rest", "pads"], ["y"]),
        make_node("ReduceMax", ["rest", "first"], ["y"]),
        make_node("Mul", ["rest", "rest"], ["y"]),
    ],
    ids=lambda node: node.op_type,
)
def test_a_slice_that_a_later_length_leaves_empty(node):
    nodes = [make_node("Slice", ["x", "two", "end"], ["rest"]), node]
    constants = {"two": int64(2), "end": int64(2**62), "pads": int64(1, 0, 2, 1), "first": int64(0)}
    runs = [{"x": normal(length, 5)} for length in (7, 6, 2, 3)]
    assert_native(dynamic_model(nodes, runs[0], ["y"], constants), *runs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_elementwise_operators(dtype):
    for shape in SHAPES:
        for op_type in ("Add", "Div", "Less"):
            assert_native_node(op_type, np.zeros(shape, dtype), np.zeros(shape[-1], dtype))
