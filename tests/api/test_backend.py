import numpy as np
import pytest
from onnx import helper, numpy_helper

from pyort import backend
from support.models import assert_same
from support.native import affine_model

X = np.ones((1, 4), np.float32)


@pytest.mark.parametrize("inputs", [X, [X], {"x": X}, [numpy_helper.from_array(X)]], ids=lambda x: type(x).__name__)
def test_a_model(inputs):
    outputs = backend.prepare(affine_model(), intra_op_num_threads=1, not_a_setting=1).run(inputs)
    assert_same([outputs[0], outputs["y"]], [3 * X, 3 * X])


def test_a_node_with_an_omitted_input():
    node = helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert_same(backend.run_node(node, [X, np.array(0.5, np.float32)]), [X / 2])


def test_refusals():
    assert (backend.supports_device("CPU"), backend.supports_device("CUDA:0")) == (True, False)
    with pytest.raises(RuntimeError, match="'CUDA' is not supported"):
        backend.prepare(affine_model(), "CUDA")
    with pytest.raises(ValueError, match="2 inputs were given"):
        backend.run(affine_model(), [X, X])
