import math

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from pyort.base.errors import OrtError
from support.models import make_model, node_model, open_session, run_all, run_model, run_node

COUNT = 20_000
ONES = np.ones(COUNT, np.float32)
FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])


def drawn(name, dtype, like, **attributes):
    if like:
        return run_node(f"{name}Like", ONES.astype(dtype), seed=1.0, **attributes)
    return run_node(name, shape=[COUNT], dtype=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), seed=1.0, **attributes)


def assert_follows(samples, cumulative):
    """Kolmogorov and Smirnov's test, with room for bfloat16's steps."""
    chances = [cumulative(sample) for sample in np.sort(samples.astype(np.float64))]
    assert np.abs(chances - np.arange(COUNT) / COUNT).max() < 0.02


@FLOATS
@pytest.mark.parametrize("like", [False, True])
def test_normal(dtype, like):
    y = drawn("RandomNormal", dtype, like, mean=1.0, scale=3.0)
    assert y.dtype == dtype
    assert_follows(y, lambda x: (1 + math.erf((x - 1) / 3 / math.sqrt(2))) / 2)


@FLOATS
@pytest.mark.parametrize("like", [False, True])
def test_uniform_stays_below_its_upper_end(dtype, like):
    y = drawn("RandomUniform", dtype, like, low=-1.0, high=3.0)
    assert y.dtype == dtype and y.min() >= -1 and y.max() < 3
    assert_follows(y, lambda x: (x + 1) / 4)


@pytest.mark.parametrize("name", ["RandomNormalLike", "RandomUniformLike", "Bernoulli"])
@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_scalars_and_empty_tensors(name, shape):
    y = run_node(name, np.zeros(shape, np.float32), dtype=11)
    assert (y.shape, y.dtype) == (shape, np.float64)


def test_bernoulli_is_certain_at_either_end():
    y = run_node("Bernoulli", np.outer(ONES, np.float32([0, 0.2, 1])), dtype=9, seed=3.0)
    assert y.dtype == bool and y.mean(0).tolist() == [0, pytest.approx(0.2, abs=0.01), 1]


def test_multinomial():
    logits = np.float32([[1000, -np.inf, 1000 + math.log(3)], [0, np.inf, 0]])
    y = run_node("Multinomial", logits, sample_size=COUNT, dtype=7, seed=0.5)
    assert y.dtype == np.int64 and set(y[0]) == {0, 2} and set(y[1]) == {1}
    assert (y[0] == 0).mean() == pytest.approx(0.25, abs=0.01)
    with pytest.raises(OrtError, match="row 0 of the logits"):
        run_node("Multinomial", np.float32([[-np.inf]]))


def test_a_seed_repeats_across_sessions_but_not_across_runs():
    def two_runs(seed):
        session = open_session(node_model("RandomUniform", [], shape=[4], seed=seed)[0])
        return [run_all(session, {})[0].tolist() for _ in range(2)]

    first, second = two_runs(5.0)
    assert first != second and two_runs(5.0) == [first, second]
    assert two_runs(5.5)[0] != first and two_runs(None) != two_runs(None)


def test_equal_nodes_are_not_merged():
    nodes = [helper.make_node("RandomNormalLike", ["x"], [name]) for name in "ab"]
    a, b = run_model(make_model(nodes, [], ["a", "b"], {"x": ONES}), {})
    assert not np.array_equal(a, b)


@pytest.mark.parametrize(
    ("inputs", "arguments"),
    [((np.float32(0.75), np.array(True)), {"seed": 1}), ((), {"opset": 6, "ratio": 0.75})],
)
def test_dropout_in_training(inputs, arguments):
    y, mask = run_node("Dropout", ONES, *inputs, outputs=2, **arguments)
    np.testing.assert_array_equal(y, 4 * mask)
    assert mask.mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "mask_type"),
    [
        ({"opset": 6, "is_test": 1}, np.float32),
        ({"opset": 7}, np.float32),
        ({"opset": 10}, bool),
        ({"opset": 22}, bool),
    ],
)
def test_dropout_in_inference(arguments, mask_type):
    y, mask = run_node("Dropout", ONES, outputs=2, **arguments)
    assert (y == 1).all() and mask.all() and mask.dtype == mask_type


def test_dropout_cannot_drop_everything():
    with pytest.raises(OrtError, match=r"less than 1, got 1\.0"):
        run_node("Dropout", ONES, np.float32(1), np.array(True))
