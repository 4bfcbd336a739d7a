"""Turns the core's errors into the exceptions that the `onnxruntime` package raises."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from pyort.api import exceptions as public
from pyort.base.errors import Fail, OrtError, Thrown, as_ort_error

_THROWN = 0  # No error has this code.
_BY_CODE: dict[int, tuple[type[Exception], str]] = {
    _THROWN: (RuntimeError, ""),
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
    is_thrown = error.peer is Thrown
    code = error.peer.code if error.peer and not is_thrown else error.code
    text = f"[ONNXRuntimeError] : {code} : {_BY_CODE[code][1]} : {error}"
    return _exception(_THROWN if is_thrown else code, error.code, text)


class MisusedCallback(RuntimeError, ValueError):
    """A callback or its argument was used wrongly. Programs catch either class."""


def _exception(code: int, own_code: int, *arguments: object) -> Exception:
    return _class_for(code, own_code)(*arguments)


@cache
def _class_for(code: int, own_code: int) -> type[Exception]:
    """Gives ONNX Runtime's class. Where pyort's own code is another, a handler for either class catches it."""
    kind = _BY_CODE[code][0]
    if code == own_code:
        return kind
    members = {"__module__": kind.__module__, "__reduce__": lambda self: (_exception, (code, own_code, *self.args))}
    return type(kind.__name__, (kind, _BY_CODE[own_code][0]), members)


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


@contextmanager
def callback_errors(place: str) -> Iterator[None]:
    """Turns what a caller's function raises into a failure of the call that it serves."""
    try:
        yield
    except Exception as error:
        known = as_ort_error(error)
        if known is not error and not str(known).startswith(type(error).__name__):
            known = known.within(type(error).__name__)
        raise known.within(place).known_as(Fail) from error
