"""Runs the work of `RunAsync` on threads that start on demand, and end when they have been idle for a moment."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from pyort.base.errors import Fail, OrtError, as_status_error

MAX_WORKERS = max(4, len(os.sched_getaffinity(0)))
_IDLE_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0  # The exit waits this long for a callback, which may itself be waiting for the exiting thread.

Work = Callable[[], Any]
Report = Callable[[Any, OrtError | None], object]  # It takes the result, or None and the error.


class _Workers:
    """A queue of runs, and the threads that serve it."""

    def __init__(self) -> None:
        self.closed = False
        self.forget_all()

    def forget_all(self) -> None:
        """Starts with no runs and no threads. A forked child does so too, since the parent reports its own runs."""
        self._changed = threading.Condition()
        self._queue: deque[tuple[Work, Report]] = deque()
        self._threads: set[threading.Thread] = set()
        self._busy: set[threading.Thread] = set()  # These are computing or reporting.
        self._computing: set[threading.Thread] = set()

    def submit(self, work: Work, report: Report) -> None:
        """Queues `work`, whose result or error a worker thread will pass to `report`."""
        with self._changed:
            if self.closed:
                raise Fail("no run can be started in the background, because the process is exiting")
            if len(self._queue) + len(self._busy) >= len(self._threads) < MAX_WORKERS:
                self._start_thread()
            self._queue.append((work, report))
            self._changed.notify()

    def _start_thread(self) -> None:
        """Adds a thread. It is no error if that fails while there are others."""
        thread = threading.Thread(target=self._serve, name="pyort-run-async", daemon=True)
        try:
            thread.start()
            self._threads.add(thread)
        except RuntimeError as error:
            if not self._threads:
                raise Fail(f"no thread can be started for the run: {error}") from None

    def _serve(self) -> None:
        """Does queued work until there has been none for a moment. This is the body of each thread."""
        thread, process = threading.current_thread(), os.getpid()
        while self._do_one(thread) and os.getpid() == process:  # A callback may fork.
            with self._changed:
                self._busy.discard(thread)
                if self.closed:
                    self._changed.notify_all()

    def _do_one(self, thread: threading.Thread) -> bool:
        """Does and reports one run, or returns False if none came in time.

        This is a function of its own so that an idle thread keeps no session or result alive.
        """
        with self._changed:
            if not self._changed.wait_for(lambda: self._queue, _IDLE_SECONDS):
                self._threads.discard(thread)
                return False
            work, report = self._queue.popleft()
            self._busy.add(thread)
            self._computing.add(thread)
        try:
            outcome: tuple[Any, OrtError | None] = (work(), None)
        except BaseException as error:
            known = as_status_error(error)
            outcome = (None, type(known)(str(known)))  # A traceback would tie this frame into a cycle.
            del known
        self._computing.discard(thread)
        try:
            report(*outcome)
        except BaseException:  # This is the caller's fault, and no reason to lose a thread.
            sys.excepthook(*sys.exc_info())
        return True

    def finish(self) -> None:
        """Waits until every run has been reported, and refuses new ones."""
        with self._changed:
            if self.closed:
                return
            self.closed = True
            exiting = {threading.current_thread()}  # A callback may be what calls `exit`.
            while self._queue or self._busy - exiting:
                if not self._changed.wait(_PATIENCE_SECONDS) and not self._computing:
                    return


_workers = _Workers()
submit = _workers.submit
finish = _workers.finish
atexit.register(finish)
os.register_at_fork(after_in_child=_workers.forget_all)
