import ml_dtypes
import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.microsoft import Draw
from support.models import assert_agrees_with_onnxruntime as agrees
from support.models import node_model, run_node, run_on_onnxruntime


@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"), [(1, 0, 0), (2, 0, 0), (1, 1, 0), (2, 1, 0), (1, 0, 1), (2, 1, 1)]
)
@pytest.mark.parametrize("length", [None, 4, 9])
@pytest.mark.parametrize("axis", [1, -2])
def test_dft(parts, inverse, onesided, length, axis):
    x, length = Draw().floats(2, 6, 5, parts), length and np.array(length)
    if inverse and onesided and length:
        x = x.take(range(min(length // 2 + 1, x.shape[axis])), axis)  # ONNX Runtime doesn't drop bins that are too many
    agrees("DFT", x, length, opset=17, axis=axis, inverse=inverse, onesided=onesided)
    agrees("DFT", x.astype(np.float64), length, np.array(axis), inverse=inverse, onesided=onesided)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_dft_of_narrow_floats_and_of_nothing(dtype):
    y = run_node("DFT", np.ones((1, 4, 1), dtype))
    assert (y.dtype, y.tolist()) == (dtype, [[[4, 0], [0, 0], [0, 0], [0, 0]]])
    assert run_node("DFT", np.ones((0, 4, 1), dtype), onesided=1).shape == (0, 3, 2)


@pytest.mark.parametrize(
    ("shape", "length", "axis", "message"),
    [
        ((2, 4, 3), 4, 1, "last axis of 1 or 2"),
        ((2, 4, 2), 4, -1, "can't be transformed"),
        ((2, 4, 1), 0, 1, "1 or more"),
    ],
)
def test_dft_refuses(shape, length, axis, message):
    with pytest.raises(OrtError, match=message):
        run_node("DFT", Draw().floats(*shape), np.array(length), np.array(axis))


@pytest.mark.parametrize(("windowed", "length"), [(True, None), (True, 6), (False, 7)])
@pytest.mark.parametrize(("shape", "onesided"), [((2, 30, 1), 1), ((2, 30, 1), 0), ((2, 30, 2), 0), ((2, 30), 1)])
def test_stft(windowed, length, shape, onesided):
    window = Draw(1).floats(6) if windowed else None
    agrees("STFT", Draw().floats(*shape), np.array(4), window, length and np.array(length), onesided=onesided)


def test_a_frame_longer_than_the_signal():
    with pytest.raises(OrtError, match="frames of 1 to 5 samples"):
        run_node("STFT", Draw().floats(1, 5, 1), np.array(1), None, np.array(6))


@pytest.mark.parametrize("name", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(name, periodic):
    agrees(name, np.array(9), periodic=periodic)
    agrees(name, np.array(4, np.int32), periodic=periodic, output_datatype=11)
    assert run_node(name, np.array(1), periodic=0).tolist() == [1]


@pytest.mark.parametrize(
    ("bands", "length", "rate", "low", "high"), [(80, 400, 16000, 0, 8000), (9, 511, 44100, 125, 7600)]
)
def test_mel_filter_bank(bands, length, rate, low, high):
    agrees("MelWeightMatrix", np.array(bands), np.array(length), np.array(rate), np.float32(low), np.float32(high))


def test_mel_edges_must_lie_in_the_spectrum():
    with pytest.raises(OrtError, match="rising edges from 0 to 4000"):
        run_node("MelWeightMatrix", np.array(4), np.array(64), np.array(8000), np.float32(0), np.float32(6000))


@pytest.mark.parametrize("length", [12, 20, 60])
def test_every_bin_of_a_flat_frame_has_a_phase(length):
    window = np.hanning(length + 1)[:-1].astype(np.float32)
    signal = np.repeat(np.linspace(0.001, 1, 2000, dtype=np.float32)[:, None, None], length, 1)
    parts = run_node("STFT", signal, np.array(1), window)
    assert parts.any(-1).all()
    expected = np.fft.rfft(signal[:, None, :, 0].astype(float) * window)
    np.testing.assert_allclose(parts[..., 0] + 1j * parts[..., 1], expected, atol=1e-5)


def spectra(op_type, signal):
    """Of signals of one frame each, as [signal, bin, part]."""
    if op_type == "DFT":
        return run_node("DFT", signal[..., None], onesided=1)
    return run_node("STFT", signal[..., None], np.array(1), None, np.array(signal.shape[1]))[:, 0]


@pytest.mark.parametrize("op_type", ["STFT", "DFT"])
@pytest.mark.parametrize("length", [6, 16, 20, 400])
def test_a_negative_first_bin_lies_on_onnxruntimes_side_of_the_real_axis(op_type, length):
    signal = Draw().floats(50, length) * np.float32(0.1) - 1
    real, imaginary = spectra(op_type, signal)[:, 0].T
    theirs = run_on_onnxruntime(*node_model("DFT", [signal[..., None]], onesided=1))[0][:, 0, 1]
    assert np.sign(imaginary).tolist() == np.sign(theirs).tolist() == [length != 16] * 50
    assert (np.abs(imaginary) < 1e-13 * np.abs(real)).all()


@pytest.mark.parametrize("op_type", ["STFT", "DFT"])
def test_silence_stays_zero_beside_a_loud_frame_and_a_nan(op_type):
    signal = np.float32([[0] * 20, [-1e9] * 20, [np.nan] * 20, [3] * 20])
    silent, loud, _, counted = spectra(op_type, signal)
    assert not silent.any()
    assert loud.any(-1).all() and np.abs(loud[1:]).max() < 2**-16 * 2e10
    assert counted[0].tolist() == [60, 0]
