import pickle

import numpy as np
import pytest

import pyort
from pyort.capi.onnxruntime_pybind11_state import InvalidArgument, RuntimeException
from pyort.ops.external import python_functions
from support.models import node_model

X = np.float32([3, 1, 2])


@pytest.fixture(autouse=True)
def forgotten_afterwards():
    before = dict(python_functions)
    yield
    python_functions.clear()
    python_functions.update(before)


def ranked(x, weights=None, *, descending=0):
    order = np.argsort(-x if descending else x)
    return x[order], order


def session_for(op_type, *inputs, **arguments):
    model, feeds = node_model(op_type, inputs, domain="tests", **arguments)
    return pyort.InferenceSession(model.SerializeToString()), feeds


def test_inputs_attributes_and_several_outputs_also_after_pickling():
    pyort.custom_op("tests", "Ranked", output_types=[np.float32, np.int64])(ranked)
    session, feeds = session_for("Ranked", X, None, outputs=2, descending=1)
    stored = pickle.dumps(session)
    python_functions.clear()
    for each in (session, pickle.loads(stored)):
        assert [output.type for output in each.get_outputs()] == ["tensor(float)", "tensor(int64)"]
        assert [y.tolist() for y in each.run(None, feeds)] == [[3, 2, 1], [0, 2, 1]]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.astype(np.float64), InvalidArgument, r"tensor\(double\) as output 0.*tensor\(float\)"),
        (lambda x: np.negative(x, out=x), InvalidArgument, "read-only"),
        (lambda x: {}["absent"], RuntimeException, "KeyError"),
        (lambda x: None, Exception, "returned None"),
    ],
)
def test_a_functions_mistake_names_the_node_and_spares_the_input(function, error, message):
    pyort.custom_op("tests", "Wrong", output_types=[np.float32])(function)
    session, feeds = session_for("Wrong", X)
    with pytest.raises(error, match=f"Wrong node 'tested'.*{message}"):
        session.run(None, feeds)
    assert X.tolist() == [3, 1, 2]
