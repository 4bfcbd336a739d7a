"""Keeps Ctrl-C, and whatever else a signal handler raises, from being lost.

Python runs a handler in the main thread when a function starts, when a native call returns and when a loop repeats. Its
exception then seems to come from our own code, where an `except` clause may catch it.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` takes a millisecond to import.
from types import FrameType


def is_interrupt(error: BaseException) -> bool:
    """Tells whether the error came from outside the running code, as a `TimeoutError` from an alarm's handler does."""
    if isinstance(error, (KeyboardInterrupt, SystemExit)):
        return True
    entry = error.__traceback__
    while entry and entry.tb_next:
        if _is_handler(entry.tb_next.tb_frame, entry.tb_frame):
            return True
        entry = entry.tb_next
    return False


def pass_on_interrupt(error: BaseException) -> None:
    """Raises the error again if it is an interrupt.

    Call it first in each `except` clause that is wide enough to catch a signal handler's exception.
    """
    if is_interrupt(error):
        try:
            raise error
        finally:
            del error  # A cycle through the traceback would keep the run's memory until the collector comes.


def _is_handler(frame: FrameType, interrupted: FrameType) -> bool:
    """Tells whether the frame is that of a signal handler.

    A handler is given the frame that it interrupts. That still shows if it has put another handler in its place.
    """
    for value in frame.f_locals.values():
        if value is interrupted or (type(value) is tuple and value and value[-1] is interrupted):
            return True
    handlers = map(_signal.getsignal, range(1, _signal.NSIG))
    return any(getattr(handler, "__code__", None) is frame.f_code for handler in handlers)
