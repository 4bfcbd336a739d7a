"""The format needs no line for an operator, a lowering or a layout. This shows that it holds all that exist."""

import pickle

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from support import node_suite
from support.caches import Opened, compiled, read_everything
from support.models import run_all

pytestmark = pytest.mark.slow


def first_case_of_each_operator():
    cases = {}
    for case in map(pickle.loads, node_suite.load_cases().values()):
        inputs = [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in case.data_sets[0][0]]
        if "_expanded" not in case.name and all(isinstance(x, (np.ndarray, np.generic)) for x in inputs):
            feeds = {info.name: np.asarray(x) for info, x in zip(case.model.graph.input, inputs)}
            cases.setdefault(case.model.graph.node[0].op_type, (case.model, feeds))
    return cases


def test_each_operator_gives_the_same_bits_from_a_cache(tmp_path):
    cases = first_case_of_each_operator()
    assert len(cases) > 180
    for op_type, (model, feeds) in cases.items():
        if op_type in ("Bernoulli", "Gradient") or op_type.startswith("Random"):
            continue
        for name in list(feeds)[1:]:  # As weights, these get packed.
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
            model.graph.input.remove(next(info for info in model.graph.input if info.name == name))
        path = tmp_path / f"{op_type}.onnx"
        read_everything(compiled(model, path, [feeds]).read_bytes())
        expected = run_all(Opened(path.read_bytes()), feeds)
        for threads in (1, 2):  # The second must plan.
            session = Opened(path, intra_op_num_threads=threads)
            np.testing.assert_equal(run_all(session, feeds), expected, op_type)
            assert (session.is_cached, session.warnings) == (True, []), op_type
