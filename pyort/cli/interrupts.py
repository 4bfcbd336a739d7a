"""Ctrl-C ends a command at once, except where there is something to clean up."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interrupts_handled_by(handler: Any) -> Iterator[None]:
    """Gives SIGINT to `handler` for a block.

    It leaves SIGINT alone if that is ignored, as in a background job, or if a host program has its own handler.
    """
    before = signal.getsignal(signal.SIGINT)
    is_ours = before in (signal.SIG_DFL, signal.default_int_handler)
    if not is_ours or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
