import pickle

import numpy as np
import pytest
from onnx.helper import make_node

import pyort
from support.engine import normal
from support.models import make_model, open_session

X, WEIGHT, OTHER = normal(3, 8), normal(8, 5), normal(8, 5)[::-1].copy()


def listing(*names):
    """A model whose initializers of these names are inputs too."""
    constants = {"weight": WEIGHT, "bias": np.ones(5, np.float32)}
    nodes = [make_node("Gemm", ["x", "weight", "bias"], ["y"])]
    return make_model(nodes, {"x": X} | {name: constants[name] for name in names}, ["y"], constants)


def assert_product(results, weight):
    np.testing.assert_allclose(results[0], X @ weight + 1, atol=1e-5)


@pytest.mark.parametrize(("names", "frozen"), [(["weight", "bias"], {"weight", "bias"}), (["bias"], set())])
def test_defaults_become_constants_if_they_are_most_of_the_weights(names, frozen):
    assert open_session(listing(*names)).feeds.frozen == frozen


def test_a_run_may_still_override_them():
    first = pyort.InferenceSession(listing("weight", "bias").SerializeToString())
    for session in (first, pickle.loads(pickle.dumps(first))):
        assert [port.name for port in session.get_overridable_initializers()] == ["weight", "bias"]
        assert_product(session.run(None, {"x": X}), WEIGHT)
        assert_product(session.run(None, {"x": X, "weight": OTHER}), OTHER)
        assert_product(session.run(None, {"x": X}), WEIGHT)


def test_a_binding_may_override_them():
    session = pyort.InferenceSession(listing("weight").SerializeToString())
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("weight", OTHER)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_product(binding.copy_outputs_to_cpu(), OTHER)


def test_a_wrong_override_is_named():
    with pytest.raises(Exception, match="weight"):
        open_session(listing("weight")).run({"x": X, "weight": np.float64(OTHER)}, ["y"])
