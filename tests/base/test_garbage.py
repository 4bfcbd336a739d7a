import gc

import numpy as np

import pyort
from support.native import affine_model


def test_the_hosts_collector_is_left_alone(monkeypatch):
    calls = []
    for name in ("disable", "enable", "freeze", "unfreeze", "set_threshold", "collect"):
        monkeypatch.setattr(gc, name, lambda *_, name=name: calls.append(name))
    session = pyort.InferenceSession(affine_model().SerializeToString())
    session.run(None, {"x": np.ones((1, 4), np.float32)})
    assert calls == []
