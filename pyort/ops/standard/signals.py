"""Fourier transforms, their windows, and the mel filter bank. A last axis of 2 holds real and imaginary parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, or_unknown, surely
from pyort.memory.element_types import DType, dtype_of
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_equal, require_rank, resolve_axis
from pyort.ops.standard.patterns import only_element
from pyort.ops.standard.slicing import with_dim


def _count(x: Operand, name: str, least: int = 1) -> Dim:
    count = or_unknown(lambda: only_element(x, f"'{name}'"))
    if surely(lambda: count < least):
        raise InvalidArgument(f"expected '{name}' to be {least} or more, got {count}")
    return count


def _require_parts(x: Operand, allowed: tuple[int, ...]) -> None:
    if x.ndim < 2 or all(surely(lambda: x.shape[-1] != parts) for parts in allowed):
        kind = " or ".join(("real", "complex")[parts - 1] for parts in allowed)
        sizes = " or ".join(map(str, allowed))
        raise InvalidArgument(f"expected a {kind} signal, with a last axis of {sizes}, got the shape {list(x.shape)}")


def _as_numbers(x: Array) -> Array:
    return (np.ascontiguousarray(x).view(np.result_type(x, 1j)) if x.shape[-1] == 2 else x)[..., 0]


def _transformed(transform: Any, x: Array, *arguments: Any) -> Array:
    """Keeps the signal's precision, where numpy 1 would give doubles."""
    y = transform(x, *arguments)
    return y.astype(np.result_type(x.real.dtype, np.complex64) if y.dtype.kind == "c" else x.real.dtype, copy=False)


def _as_parts(y: Array) -> Array:
    return np.ascontiguousarray(y)[..., None].view(y.real.dtype)


def _with_phases(bins: Array, length: int) -> Array:
    """Changes a spectrum in place, so that a model that spells out atan2 finds the phases that it expects.

    Unless the length is a power of two, ONNX Runtime's rounding has two effects, on which vocoders such as Kokoro rely.
    No bin of a frame that is not silent is exactly zero, so dividing its parts never gives NaN. And a negative first
    bin lies just above the real axis, so its phase is +π, as IEEE's atan2 has it, even where a model tests `imag > 0`.
    A trace of ε² times the bin, or times the frame's largest bin, does both. Silence stays zero.
    """
    if length & (length - 1):
        trace = np.finfo(bins.dtype).eps ** 2
        frames = (bins == 0).any(-1)
        spectra = bins[frames]
        bins[frames] = np.where(spectra == 0, np.abs(spectra).max(-1, keepdims=True) * trace, spectra)
        first = bins[..., :1]
        np.copyto(first.imag, first.real * -trace, where=(first.real < 0) & (first.imag == 0))
    return bins


def axis_and_length(x: Operand, length: Operand | None, axis: int, inverse: int, onesided: int) -> tuple[int, Dim]:
    _require_parts(x, (1, 2) if not onesided else (2,) if inverse else (1,))
    axis = resolve_axis(axis, x.ndim)
    if axis == x.ndim - 1:
        raise InvalidArgument("the last axis holds real and imaginary parts, and can't be transformed")
    if length is not None:
        return axis, _count(length, "dft_length")
    return axis, 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]


def _transform_shape(x: Operand, dft_length: Operand | None = None, *, axis: int, inverse: int, onesided: int) -> Shape:
    axis, length = axis_and_length(x, dft_length, axis, inverse, onesided)
    if onesided and surely(lambda: length < 1):
        raise InvalidArgument(f"the signal of the shape {list(x.shape)} is too short for a one-sided transform")
    bins = length // 2 + 1 if onesided and not inverse else length
    return *with_dim(x.shape[:-1], axis, bins), 1 if onesided and inverse else 2


@op("DFT", since=17, shape=_transform_shape, shaped_by=("dft_length",), widen=True)
def fourier_transform(
    x: Floating, dft_length: Integer | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Array:
    shape = _transform_shape(x, dft_length, axis=axis, inverse=inverse, onesided=onesided)
    if not x.size:
        return np.zeros(shape, x.dtype)
    axis, length = axis_and_length(x, dft_length, axis, inverse, onesided)
    transform: Any = (np.fft.irfft if inverse else np.fft.rfft) if onesided else np.fft.ifft if inverse else np.fft.fft
    y = _transformed(transform, _as_numbers(x), length, axis)
    if not inverse:
        _with_phases(np.moveaxis(y, axis, -1), int(length))
    return _as_parts(y)


def named_axis(axis: Operand | None) -> int:
    return -2 if axis is None else int(only_element(axis, "'axis'"))


def _shape_along_input(x: Operand, length: Operand | None = None, axis: Operand | None = None, **kind: int) -> Shape:
    return _transform_shape(x, length, axis=named_axis(axis), **kind)


@op("DFT", since=20, shape=_shape_along_input, shaped_by=("dft_length", "axis"), widen=True)
def fourier_transform_along_input(
    x: Floating, dft_length: Integer | None = None, axis: Integer | None = None, *, inverse: int = 0, onesided: int = 0
) -> Array:
    return fourier_transform(x, dft_length, axis=named_axis(axis), inverse=inverse, onesided=onesided)


def frame_length_of(signal: Operand, window: Operand | None, frame_length: Operand | None) -> Dim:
    if window is None:
        return signal.shape[1] if frame_length is None else _count(frame_length, "frame_length")
    require_rank(window, 1, "a window")
    if frame_length is None:
        return window.shape[0]
    return require_equal(window.shape[0], _count(frame_length, "frame_length"), "the lengths of window and frame")


def _spectrogram_shape(
    signal: Operand, step: Operand, window: Operand | None = None, frame_length: Operand | None = None, *, onesided: int
) -> Shape:
    if signal.ndim != 2:  # PyTorch exports a real signal without its last axis
        require_rank(signal, 3, "a signal")
        _require_parts(signal, (1,) if onesided else (1, 2))
    length = frame_length_of(signal, window, frame_length)
    if surely(lambda: length < 1) or surely(lambda: length > signal.shape[1]):
        raise InvalidArgument(f"expected frames of 1 to {signal.shape[1]} samples, as the signal has, got {length}")
    frames = (signal.shape[1] - length) // _count(step, "frame_step") + 1
    return signal.shape[0], frames, length // 2 + 1 if onesided else length, 2


@op("STFT", since=17, shape=_spectrogram_shape, shaped_by=("frame_step", "frame_length"), widen=True)
def short_time_transform(
    signal: Floating,
    frame_step: Integer,
    window: Floating | None = None,
    frame_length: Integer | None = None,
    *,
    onesided: int = 1,
) -> Array:
    _spectrogram_shape(signal, frame_step, window, frame_length, onesided=onesided)
    samples = _as_numbers(np.atleast_3d(signal))
    length = int(frame_length_of(signal, window, frame_length))
    frames = np.lib.stride_tricks.sliding_window_view(samples, length, 1)[:, :: frame_step.item()]
    if window is not None:
        frames = frames * window.astype(signal.dtype)
    bins = _transformed(np.fft.rfft if onesided else np.fft.fft, frames)
    return _as_parts(_with_phases(bins, length))


def _requested_type(*_: Operand, output_datatype: int, **__: Any) -> DType:
    return dtype_of(output_datatype)


def _window_shape(size: Operand, **_: Any) -> Shape:
    return (_count(size, "size", 0),)


def window_coefficients(op_type: str, alpha: float = 25 / 46, beta: float = 21 / 46) -> tuple[float, ...]:
    """The factors of the cosines of 0, 1 and 2 times the angle. Hamming's can be set from opset 29 on."""
    return {"HannWindow": (0.5, -0.5), "BlackmanWindow": (0.42, -0.5, 0.08), "HammingWindow": (alpha, -beta)}[op_type]


def _cosine_sum(size: Array, periodic: int, output_datatype: int, *coefficients: float) -> Array:
    (count,) = _window_shape(size)
    if count == 1 and not periodic:  # the formula divides by zero; a lone point is the window's peak
        return np.ones(1, dtype_of(output_datatype))
    angles = 2 * np.pi * np.arange(count) / (count if periodic else count - 1)
    terms = [coefficient * np.cos(order * angles) for order, coefficient in enumerate(coefficients)]
    return np.sum(terms, 0).astype(dtype_of(output_datatype))


_WINDOW: dict[str, Any] = {"dtype": _requested_type, "shape": _window_shape, "shaped_by": ("size",)}


@op("HannWindow", since=17, **_WINDOW)
def hann_window(size: Integer, *, output_datatype: int = 1, periodic: int = 1) -> Array:
    return _cosine_sum(size, periodic, output_datatype, *window_coefficients("HannWindow"))


@op("BlackmanWindow", since=17, **_WINDOW)
def blackman_window(size: Integer, *, output_datatype: int = 1, periodic: int = 1) -> Array:
    return _cosine_sum(size, periodic, output_datatype, *window_coefficients("BlackmanWindow"))


@op("HammingWindow", since=17, **_WINDOW)
def first_hamming_window(size: Integer, *, output_datatype: int = 1, periodic: int = 1) -> Array:
    return _cosine_sum(size, periodic, output_datatype, *window_coefficients("HammingWindow"))


@op("HammingWindow", since=29, **_WINDOW)
def hamming_window(
    size: Integer, *, alpha: float = 0.54, beta: float = 0.46, output_datatype: int = 1, periodic: int = 1
) -> Array:
    return _cosine_sum(size, periodic, output_datatype, *window_coefficients("HammingWindow", alpha, beta))


def _filter_bank_shape(bands: Operand, dft_length: Operand, *_: Operand, **__: Any) -> Shape:
    return _count(dft_length, "dft_length") // 2 + 1, _count(bands, "num_mel_bins", 0)


@op(
    "MelWeightMatrix",
    since=17,
    dtype=_requested_type,
    shape=_filter_bank_shape,
    shaped_by=("num_mel_bins", "dft_length"),
)
def mel_filter_bank(
    num_mel_bins: Integer,
    dft_length: Integer,
    sample_rate: Integer,
    lower_edge_hertz: Floating,
    upper_edge_hertz: Floating,
    *,
    output_datatype: int = 1,
) -> Array:
    """Triangles whose corners lie on whole bins, a step of mels apart. The last one ends a step short of the edge."""
    bins, bands = _filter_bank_shape(num_mel_bins, dft_length)
    edges = np.array([only_element(edge, "an edge") for edge in (lower_edge_hertz, upper_edge_hertz)])
    points, rate = dft_length.item() + 1, int(_count(sample_rate, "sample_rate"))
    if not 0 <= edges[0] <= edges[1] or not edges[1] * points // rate <= bins:
        raise InvalidArgument(f"expected rising edges from 0 to {rate / 2} Hz, got {edges[0]} and {edges[1]}")
    lowest, highest = 2595 * np.log10(1 + edges / 700)
    mels = np.linspace(lowest, highest, bands + 2, endpoint=False)
    corners = np.floor(700 * (10 ** (mels / 2595) - 1) * points / rate)
    left, peak, right, place = corners[:-2], corners[1:-1], corners[2:], np.arange(bins)[:, None]
    slopes = np.where(place < peak, (place - left) / (peak - left), (right - place) / (right - peak))
    return np.where(place == peak, 1, np.maximum(slopes, 0)).astype(dtype_of(output_datatype))
