"""onnx's own operator tests, through `pyort.backend` and so through `InferenceSession`. Select some with -k."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from pyort import backend
from pyort.memory.values import as_tensor_data
from support.models import assert_same
from support.node_suite import failure_reason, is_random, load_cases

CASES = load_cases()
RANDOM = [name for name in sorted(CASES) if is_random(name)]


def as_data(item):
    if isinstance(item, onnx.TensorProto):
        return numpy_helper.to_array(item)
    if isinstance(item, list):
        return [as_data(element) for element in item]
    return item if item is None else as_tensor_data(np.asarray(item))


def marked(name):
    reason = failure_reason(name)
    return pytest.param(
        name, marks=[pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)] * bool(reason)
    )


@pytest.mark.parametrize("name", [marked(name) for name in sorted(CASES) if name not in RANDOM])
def test_node(name):
    case = pickle.loads(CASES[name])
    for inputs, outputs in case.data_sets:
        expected = [as_data(item) for item in outputs]
        # The tolerance of onnx's own runner, which allows two steps of bfloat16.
        coarse = any(getattr(item, "dtype", None) == "bfloat16" for item in expected)
        assert_same(backend.run_model(case.model, inputs), expected, max(case.rtol, 2**-6 * coarse), case.atol)


@pytest.mark.parametrize("name", RANDOM)
def test_random_node_has_the_right_distribution(name):
    case = pickle.loads(CASES[name])
    (probabilities,), (example,) = case.data_sets[0]
    prepared, count = backend.prepare(case.model), 600
    draws = np.stack([prepared.run([probabilities])[0] for _ in range(count)])
    assert (draws.dtype, draws.shape[1:]) == (example.dtype, example.shape)
    assert set(draws.flat) == {0, 1}
    if any(node.op_type == "Greater" for node in case.model.graph.node):
        probabilities = 1 - probabilities  # onnx's expansion tests `uniform > p`, which is the opposite event
    # Some nodes have no seed. By Hoeffding's bound, a right mean is this far off less than once in 10^12 times.
    np.testing.assert_allclose(draws.mean(0), probabilities, atol=np.sqrt(15 / count))
