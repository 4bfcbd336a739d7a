"""Passes the core's sessions and values between Python and C, as handles to the very same objects.

The handles live in this interpreter, so it doesn't matter whether the library is loaded before or after pyort.
"""

from __future__ import annotations

from pyort.abi import handles
from pyort.abi.library import api_base_address, library_path
from pyort.base.errors import InvalidArgument
from pyort.memory.values import Value
from pyort.runtime.session import Session

__all__ = ["api_base_address", "handle_of", "library_path", "release", "session_from_handle", "value_from_handle"]


def handle_of(target: Session | Value) -> int:
    """Makes a new `OrtSession*` or `OrtValue*`. It keeps the object alive until C releases it, or `release` does."""
    if not isinstance(target, (Session, Value)):
        raise InvalidArgument(f"only a session or a value has a handle, and this is a {type(target).__name__}")
    return handles.kinds["OrtSession" if isinstance(target, Session) else "OrtValue"].own(target)


def session_from_handle(handle: int) -> Session:
    """Returns the session behind a handle. The handle stays its owner's, and the session outlives its release."""
    return handles.kinds["OrtSession"].resolve(handle, "the handle")


def value_from_handle(handle: int) -> Value:
    """Works like `session_from_handle`. Memory that the C side lent to a tensor stays the C side's."""
    return handles.kinds["OrtValue"].resolve(handle, "the handle")


def release(handle: int) -> None:
    """Does what `ReleaseSession` or `ReleaseValue` does, for a handle that C never took over."""
    sessions = handles.kinds["OrtSession"]
    if handle:
        (sessions if handle in sessions.objects else handles.kinds["OrtValue"]).release(handle)
