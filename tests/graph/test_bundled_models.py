"""The whole models that come with the onnx package."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import pyort
from benchmarks.models import _with_random_weights
from support.models import assert_same, run_on_onnxruntime

DATA = Path(onnx.__file__).parent / "backend/test/data"
LIGHT = sorted(path.stem.removeprefix("light_") for path in DATA.glob("light/*.onnx"))
WITH_DATA = sorted(path.parent for path in DATA.glob("*/*/model.onnx") if path.parents[1].name != "node")
QUICK = ("squeezenet", "shufflenet")


def read(path):
    return numpy_helper.to_array(onnx.load_tensor(path))


def image_for(session):
    (image,) = session.get_inputs()
    return {image.name: np.random.default_rng(0).random(image.shape, np.float32)}


@pytest.mark.parametrize("folder", WITH_DATA, ids=lambda folder: folder.name)
def test_model_with_data(folder):
    if "gradient" in folder.name:
        with pytest.raises(Exception, match="pyort doesn't differentiate graphs"):
            pyort.InferenceSession(folder / "model.onnx")
        return
    session = pyort.InferenceSession(folder / "model.onnx")
    (data,) = folder.glob("test_data_set_*")
    feeds = {port.name: read(data / f"input_{index}.pb") for index, port in enumerate(session.get_inputs())}
    expected = [read(data / f"output_{index}.pb") for index in range(len(session.get_outputs()))]
    assert_same(session.run(None, feeds), expected, rtol=1e-3)


@pytest.mark.parametrize("name", [pytest.param(n, marks=[] if n in QUICK else [pytest.mark.real]) for n in LIGHT])
def test_light_model(name):
    """As they come, all of a layer's weights are equal, and so are the scores: random weights tell more."""
    session = pyort.InferenceSession(DATA / f"light/light_{name}.onnx")
    assert_same(session.run(None, image_for(session)), [read(DATA / f"light/light_{name}_output_0.pb")], rtol=2e-3)
    data = _with_random_weights(name)
    session = pyort.InferenceSession(data)
    feeds = image_for(session)
    (expected,) = run_on_onnxruntime(onnx.load_from_string(data), feeds)
    assert_same(session.run(None, feeds), [expected], rtol=1e-3, atol=1e-4 * np.abs(expected).max())
