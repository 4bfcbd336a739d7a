"""Turns the core's errors into the exceptions that the `onnxruntime` package raises."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pyort.base.errors import OrtError
from pyort.capi import onnxruntime_pybind11_state as public

_BY_CODE: dict[int, tuple[type[Exception], str]] = {
    1: (public.Fail, "FAIL"),
    2: (public.InvalidArgument, "INVALID_ARGUMENT"),
    3: (public.NoSuchFile, "NO_SUCHFILE"),
    4: (public.NoModel, "NO_MODEL"),
    5: (public.EngineError, "ENGINE_ERROR"),
    6: (public.RuntimeException, "RUNTIME_EXCEPTION"),
    7: (public.InvalidProtobuf, "INVALID_PROTOBUF"),
    8: (public.ModelLoaded, "MODEL_LOADED"),
    9: (public.NotImplemented, "NOT_IMPLEMENTED"),
    10: (public.InvalidGraph, "INVALID_GRAPH"),
    11: (public.EPFail, "EP_FAIL"),
    12: (public.ModelLoadCanceled, "MODEL_LOAD_CANCELED"),
    13: (public.ModelRequiresCompilation, "MODEL_REQUIRES_COMPILATION"),
    14: (public.NotFound, "NOT_FOUND"),
    15: (public.DeviceReset, "DEVICE_RESET"),
}


def session_error(error: OrtError) -> Exception:
    """Makes the exception that loading or running raises. Programs search its text for the code's name."""
    kind, name = _BY_CODE[error.code]
    return kind(f"[ONNXRuntimeError] : {error.code} : {name} : {error}")


@contextmanager
def session_errors() -> Iterator[None]:
    """Turns the core's errors into the exceptions of `session_error`. It works as a decorator too."""
    try:
        yield
    except OrtError as error:
        raise session_error(error) from error.__cause__


@contextmanager
def runtime_errors() -> Iterator[None]:
    """Turns the core's errors into a plain RuntimeError, as `onnxruntime` raises outside loading and running.

    It works as a decorator too.
    """
    try:
        yield
    except OrtError as error:
        raise RuntimeError(str(error)) from None
