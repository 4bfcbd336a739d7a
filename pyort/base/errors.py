"""Defines the errors of the core. Each carries the `OrtErrorCode` that ONNX Runtime would return."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pyort.base.interrupts import is_interrupt


class OrtError(Exception):
    """The base class of the core's errors. Each subclass stands for one `OrtErrorCode`."""

    code = 1
    peer: type[OrtError] | None = None  # It is the kind that ONNX Runtime has for this mistake, if that is another.

    def within(self, place: str) -> OrtError:
        """Returns the same error, with the place where it happened in front of its message."""
        return type(self)(f"{place}: {self}").known_as(self.peer)

    def known_as(self, peer: type[OrtError] | None) -> OrtError:
        """Has Python programs get this error as the class that ONNX Runtime raises, as well as its own."""
        self.peer = peer
        return self


class Fail(OrtError):
    code = 1


class Thrown(Fail):
    """Stands for what ONNX Runtime throws and doesn't return, which Python programs get as a RuntimeError."""


class InvalidArgument(OrtError):
    code = 2


class NoSuchFile(OrtError):
    code = 3


class NoModel(OrtError):
    code = 4


class EngineError(OrtError):
    code = 5


class RuntimeException(OrtError):
    code = 6


class InvalidProtobuf(OrtError):
    code = 7


class ModelLoaded(OrtError):
    code = 8


class NotImplementedFeature(OrtError):
    code = 9


class InvalidGraph(OrtError):
    code = 10


class ProviderFail(OrtError):
    code = 11


class ModelLoadCanceled(OrtError):
    code = 12


class ModelRequiresCompilation(OrtError):
    code = 13


class NotFound(OrtError):
    code = 14


class DeviceReset(OrtError):
    code = 15


def error_with_code(code: int, message: str) -> OrtError:
    """Makes the error of an `OrtErrorCode`. An unknown code gives `Fail`."""
    kinds = {kind.code: kind for kind in OrtError.__subclasses__()}
    return kinds.get(code, Fail)(message)


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Puts the place in front of an error's message."""
    try:
        yield
    except OrtError as error:
        raise error.within(str(place)) from error.__cause__


def as_ort_error(error: Exception) -> OrtError:
    """Classifies any exception, but raises that of a signal handler again, as it is.

    numpy reports operands that don't fit as ValueError or IndexError.
    """
    if is_interrupt(error):
        try:
            raise error
        finally:
            del error  # Otherwise its traceback would make a reference cycle.
    if isinstance(error, OrtError):
        return error
    if isinstance(error, MemoryError):
        return Fail(f"out of memory: {error}")
    if isinstance(error, (ValueError, IndexError)):
        return InvalidArgument(str(error))
    return RuntimeException(f"{type(error).__name__}: {error}")


def as_status_error(error: BaseException) -> OrtError:
    """Classifies any exception, even an interrupt, for where nothing can be raised, such as the edge of the C API."""
    if isinstance(error, Exception) and not is_interrupt(error):
        return as_ort_error(error)
    return Fail(f"stopped by {type(error).__name__}" + (f": {error}" if str(error) else ""))
