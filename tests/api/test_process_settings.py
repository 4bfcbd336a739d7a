import numpy as np
import pytest

import pyort
from pyort.ops.standard import randomness
from pyort.runtime.environment import environment
from support.models import node_model
from support.native import affine_model

AFFINE, X = affine_model().SerializeToString(), np.float32([[1, 2, 3, 4]])


def test_a_seed_makes_random_operators_repeatable(monkeypatch):
    monkeypatch.setattr(randomness, "_default_seeds", iter(()))
    model, feeds = node_model("RandomNormalLike", [X])
    draws = []
    for seed in (1, 1, 2):
        pyort.set_seed(seed)
        draws.append(pyort.InferenceSession(model.SerializeToString()).run(None, feeds)[0].tolist())
    assert draws[0] == draws[1] != draws[2]


def test_the_log_goes_to_a_callback():
    lines, options = [], pyort.SessionOptions()
    options.logid = "mine"
    pyort.set_default_logger_callback(lambda *line: lines.append(line), 1)
    try:
        pyort.InferenceSession(AFFINE, options)
    finally:
        pyort.set_default_logger_callback(None)
    assert [(severity, log_id) for severity, _, log_id, _, _ in lines] == [(1, "mine")]


def test_sessions_share_the_global_pool(monkeypatch):
    monkeypatch.setattr(environment, "thread_pool", None)
    options = pyort.SessionOptions()
    options.use_per_session_threads = False
    with pytest.raises(Exception, match="global thread pools"):
        pyort.InferenceSession(AFFINE, options)
    pyort.set_global_thread_pool_sizes(3)
    (pool,) = {pyort.InferenceSession(AFFINE, options)._session.provider.target.pool for _ in range(2)}
    assert pool.size == 3


def test_vectors_of_values_and_the_low_level_binding():
    session, fetches = pyort.InferenceSession(AFFINE), pyort.OrtValueVector()
    feeds = pyort.OrtValueVector()
    feeds.push_back(X.__dlpack__())
    session.run_with_ortvaluevector(None, ["x"], feeds, ["y"], fetches, [pyort.OrtDevice.make("cpu", 0)])
    binding = pyort.SessionIOBinding(session)
    binding.bind_input("x", X)
    binding.bind_output("y", pyort.OrtDevice.make("cpu", 0))
    session.run_with_iobinding(binding)
    assert fetches[0].numpy().tolist() == binding.get_outputs()[0].numpy().tolist() == [[3, 5, 7, 9]]
