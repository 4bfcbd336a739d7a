"""Fourier transforms, what goes with them, and random numbers."""

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import InvalidArgument
from support.engine import assert_native, assert_native_node, dynamic_model, fenced_memory, normal, profiled, whole
from support.models import node_model, open_session, run_node


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize("length", [1, 2, 7, 30, 64, 122, 67, 400, 1031])
def test_transforms_of_any_length(dtype, error, length):
    x, close = normal(19, length, 2).astype(dtype), {"rtol": 0, "atol": error * length**0.5}
    assert_native_node("DFT", x, **close)
    assert_native_node("DFT", x[:1], inverse=1, **close)
    assert_native_node("DFT", x[:3, :, :1], onesided=1, **close)
    assert_native_node("DFT", x[:3], np.int64(length), inverse=1, onesided=1, constant=[1], **close)


def test_one_plan_transforms_any_axis_at_many_lengths():
    runs = [{"x": normal(2, length, 3, 1)} for length in (12, 71, 256)]
    for inputs in (["x"], ["x", "n"]):
        node = make_node("DFT", inputs, ["y"], axis=1)
        assert_native(dynamic_model([node], runs[0], ["y"], {"n": np.int64(90)}, opset=17), *runs, atol=1e-4)


@pytest.mark.parametrize(("parts", "length"), [(1, 20), (1, 64), (2, 33)])
def test_short_time_transforms(parts, length):
    signal, settings = normal(2, 300, parts), {"onesided": int(parts == 1), "constant": [1]}
    signal[1, 100] = np.nan
    model, feeds = node_model("STFT", [signal, np.int64(7), normal(length)], **settings)
    spoilt = np.isnan(open_session(model).run(feeds, ["y0"])[0]).any((2, 3))
    starts = 7 * np.arange(spoilt.shape[1])
    assert spoilt.tolist() == [[False] * len(starts), ((starts <= 100) & (starts + length > 100)).tolist()]
    assert_native_node("STFT", signal[:1], np.int64(7), normal(length), **settings)
    assert_native_node("STFT", signal[:1], np.int64(50), None, np.int64(length), **settings)


def test_a_bin_that_cancels_keeps_a_trace_and_silence_stays_zero():
    bins = run_node("DFT", np.float32([[-1] * 12, [0] * 12])[..., None], onesided=1)
    assert bins[0, 0, 1] > 0
    assert bins[0].any(-1).all()
    assert not bins[1].any()


@pytest.mark.parametrize("op_type", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(op_type):
    assert_native_node(op_type, np.int64(401), atol=1e-12)
    assert_native_node(op_type, np.int32(16), periodic=0, output_datatype=11, rtol=0, atol=1e-15)


def test_mel_filters():
    for bands, length, lower in [(80, 400, 0), (8, 16, 300), (23, 512, 20)]:
        sizes = map(np.int64, (bands, length, 16000))
        assert_native_node("MelWeightMatrix", *sizes, np.float32(lower), np.float32(8000))
    with pytest.raises(InvalidArgument, match="expected rising edges"):
        run_node("MelWeightMatrix", *map(np.int64, (8, 16, 16000)), np.float32(0), np.float32(1e9))


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (1, 9, 30)])
def test_time_warping(shape):
    for costs in (normal(*shape), whole(np.int8, *shape, within=(0, 1)).astype(np.float32)):
        assert_native_node("DynamicTimeWarping", costs, domain="com.microsoft")


def drawn_twice(op_type, *inputs, **arguments):
    model, feeds = node_model(op_type, inputs, **arguments)
    with fenced_memory():
        session = open_session(model, threads=3)
        (first, timings), (second, _) = profiled(session, feeds), profiled(session, feeds)
    assert not any(timing.fallback for timing in timings)
    assert not np.array_equal(first[0], second[0])
    return first


def test_random_numbers_have_their_distributions():
    """They have no seed, so each bound is more than six deviations wide."""
    x = np.zeros(100_003, np.float32)
    (y,) = drawn_twice("RandomNormalLike", x, mean=3.0, scale=2.0)
    np.testing.assert_allclose(np.quantile(y, [0.0228, 0.1587, 0.5, 0.8413, 0.9772]), [-1, 1, 3, 5, 7], atol=0.13)
    for lag in (1, 4, 8, 16, 4096):
        assert abs(np.corrcoef(y[lag:], y[:-lag])[0, 1]) < 0.025
    (y,) = drawn_twice("RandomUniform", shape=x.shape, low=1e7, high=1e7 + 4)
    assert np.unique(y - 1e7).tolist() == [0, 1, 2, 3]
    assert abs(drawn_twice("Bernoulli", x + 0.3)[0].mean() - 0.3) < 0.01
    (y,) = drawn_twice("Multinomial", np.float32([[0, -np.inf, np.log(3), -np.inf]]), sample_size=len(x))
    np.testing.assert_allclose(np.bincount(y[0]) / len(x), [0.25, 0, 0.75], rtol=0.04)
    y, mask = drawn_twice("Dropout", x + 3, np.float32(0.25), np.bool_(True), constant=[1, 2], outputs=2)
    np.testing.assert_allclose(y, 4 * mask, rtol=1e-6)
    assert abs(mask.mean() - 0.75) < 0.01
