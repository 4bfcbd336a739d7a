"""onnx's own operator tests, through `pyort.backend` and so through `InferenceSession`. Select some with -k."""

import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from pyort import backend
from pyort.memory.values import as_tensor_data
from support.models import assert_same

# Name -> why pyort doesn't match.
KNOWN_FAILURES = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts taps past the end padding in the divisor; ONNX Runtime, like pyort, does not"
    ),
}


def load_cases():
    """onnx computes its cases in Python, which takes seconds, so they are kept between runs."""
    cache = Path(__file__).parents[2] / "build" / f"node-cases-{onnx.__version__}.pickle"
    if not cache.exists():
        from onnx.backend.test.loader import load_model_tests

        with warnings.catch_warnings(action="ignore"):
            cases = {case.name: case for case in load_model_tests(kind="node")}
        cache.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=cache.parent, delete=False) as file:
            pickle.dump({name: pickle.dumps(case) for name, case in cases.items()}, file)
        Path(file.name).replace(cache)
    return pickle.loads(cache.read_bytes())


CASES = load_cases()


def as_data(item):
    if isinstance(item, onnx.TensorProto):
        return numpy_helper.to_array(item)
    if isinstance(item, list):
        return [as_data(element) for element in item]
    return item if item is None else as_tensor_data(np.asarray(item))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.xfail(reason=KNOWN_FAILURES[name])] if name in KNOWN_FAILURES else [])
        for name in sorted(CASES)
    ],
)
def test_node(name):
    case = pickle.loads(CASES[name])
    for inputs, outputs in case.data_sets:
        expected = [as_data(item) for item in outputs]
        # The tolerance of onnx's own runner, which allows two steps of bfloat16.
        coarse = any(getattr(item, "dtype", None) == "bfloat16" for item in expected)
        assert_same(backend.run_model(case.model, inputs), expected, max(case.rtol, 2**-6 * coarse), case.atol)
