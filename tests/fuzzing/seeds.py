"""What fuzzing starts from: onnx's node tests, and the models of the kernels' tests."""

import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from support import engine, node_suite

_LARGEST = 60_000  # bytes; a larger seed is slow, and reaches nothing new


def _kernel_cases():
    cases = []

    def record(model, *runs, **_):
        cases.append((model, runs[0]))
        pytest.skip("recorded")

    with mock.patch.object(engine, "assert_native", record):
        pytest.main([str(Path(__file__).parents[1] / "kernels"), "-k", "portable", "-qq", "-p", "no:cacheprovider"])
    return cases


def _node_cases():
    for case in map(pickle.loads, node_suite.load_cases().values()):
        inputs = [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in case.data_sets[0][0]]
        if "_expanded" not in case.name and all(isinstance(x, (np.ndarray, np.generic)) for x in inputs):
            yield case.model, {info.name: np.asarray(x) for info, x in zip(case.model.graph.input, inputs)}


def write_seeds(path):
    """Pickles a list of (the model's bytes, feeds), in which the kernels' cases are about half."""
    kernels, nodes = _kernel_cases(), list(_node_cases())
    cases = [(model.SerializeToString(), feeds) for model, feeds in kernels * (len(nodes) // len(kernels)) + nodes]
    path.write_bytes(pickle.dumps([case for case in cases if len(pickle.dumps(case)) < _LARGEST]))
