import pytest

from pyort.base.logging import default_logger
from support.native import Api, affine_model


@pytest.fixture(scope="session")
def api():
    return Api()


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("a model") / "modèle.onnx"
    path.write_bytes(affine_model().SerializeToString())
    return path


@pytest.fixture
def log(monkeypatch):
    messages = []
    monkeypatch.setattr(default_logger, "sink", lambda *line: messages.append(line[-1]))
    return messages
