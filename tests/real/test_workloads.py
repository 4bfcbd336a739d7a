"""The benchmark's models against ONNX Runtime, each session on several shapes in turn."""

import numpy as np
import onnxruntime
import pytest

import pyort
from benchmarks import models
from support.models import assert_same

pytestmark = pytest.mark.real

TEXT_SHAPES = [{"tokens": 16}, {"tokens": 128}, {"batch": 3, "tokens": 37}, {"tokens": 1}, {"tokens": 16}]
# The model, its feeds, their arguments, and the error allowed as a share of the largest value of an output.
WORKLOADS = [
    (models.minilm, models.minilm_feeds, TEXT_SHAPES, 1e-5),
    (models.resnet50, models.resnet50_feeds, [{}, {}], 1e-4),  # these two declare a fixed shape
    (models.squeezenet, models.squeezenet_feeds, [{}, {}], 1e-4),
    (models.ocr_detection, models.ocr_detection_feeds, [{}, {"height": 96, "width": 352}], 1e-3),
    (models.silero_vad, models.silero_vad_feeds, [{}, {"batch": 3}, {"rate": 8000}, {}], 1e-4),
    (models.piper, models.piper_feeds, [{}, {"phonemes": 7}, {"phonemes": 1}], 1e-3),
    (models.forest, models.forest_feeds, [{}, {"rows": 10_000}, {"rows": 7}], 1e-5),
    (models.tiny, models.tiny_feeds, [{}, {"batch": 33}, {"batch": 0}], 1e-5),
]


def sessions(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")  # without VNNI, its default kernels saturate
    return pyort.InferenceSession(model()), onnxruntime.InferenceSession(model(), options)


def assert_close(actual, expected, share):
    for mine, theirs in zip(actual, expected, strict=True):
        assert_same(mine, theirs, rtol=0, atol=share * np.abs(theirs).max(initial=0))


@pytest.mark.parametrize(("model", "make_feeds", "cases", "share"), WORKLOADS, ids=[w[0].__name__ for w in WORKLOADS])
def test_workload(model, make_feeds, cases, share):
    mine, theirs = sessions(model)
    random = np.random.default_rng(0)
    for arguments in cases:
        feeds = make_feeds(random, **arguments)
        assert_close(mine.run(None, feeds), theirs.run(None, feeds), share)


def test_quantized_minilm():
    """A last bit can move an activation to the next of 256 steps, so the measure is the error of quantizing."""
    mine, theirs = sessions(models.minilm_int8)
    _, unquantized = sessions(models.minilm)
    random = np.random.default_rng(0)
    for arguments in TEXT_SHAPES:
        feeds = models.minilm_feeds(random, **arguments)
        (actual,), (expected,), (exact,) = (session.run(None, feeds) for session in (mine, theirs, unquantized))
        assert actual.shape == expected.shape
        assert np.linalg.norm(actual - expected) < np.linalg.norm(expected - exact)
        assert np.linalg.norm(actual - exact) < 1.25 * np.linalg.norm(expected - exact)


def test_silero_follows_a_stream():
    pair, random = sessions(models.silero_vad), np.random.default_rng(0)
    states = [models.silero_vad_feeds(random)["state"]] * 2
    for _ in range(50):
        feeds = models.silero_vad_feeds(random)
        results = [session.run(None, feeds | {"state": state}) for session, state in zip(pair, states, strict=True)]
        assert_close(*results, 1e-3)
        states = [state for _, state in results]
