"""Ctrl-C, SIGTERM and a hang-up end a command at once, except where there is something to clean up."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn


class Stopped(KeyboardInterrupt):
    """A signal has asked the command to end."""

    def __init__(self, number: int) -> None:
        self.number = number


def _raise_stopped(number: int, _: object) -> NoReturn:
    raise Stopped(number)


def ending_at_once() -> AbstractContextManager[None]:
    """Lets Ctrl-C kill the process in a block. Python's own handler would wait for native code to return."""
    return _handled_by(signal.SIG_DFL, signal.SIGINT)


def ending_by_exception() -> AbstractContextManager[None]:
    """Makes these signals raise `Stopped` in a block, so that it can remove what it has half written."""
    return _handled_by(_raise_stopped, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def _handled_by(handler: Any, *numbers: int) -> Iterator[None]:
    """It leaves a signal alone if that is ignored, as in a background job, or if a host program has its own handler."""
    before = {}
    try:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                before[number] = signal.signal(number, handler)
        yield
    finally:
        for number, own in before.items():
            signal.signal(number, own)
