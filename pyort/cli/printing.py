"""Prints the commands' notes, tables and progress. Names come from models, so every cell and line is made inert."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterable, Sequence

from pyort.base.logging import printable

PROGRESS_DELAY = 0.3  # Work that takes fewer seconds shows no progress.
_PROGRESS_INTERVAL = 0.5


def note(text: str) -> None:
    """Prints a line on stderr."""
    _to_stderr(f"pyort: {printable(text)}\n")


def _to_stderr(text: str) -> None:
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:  # Nobody is listening, which is no reason to stop.
        pass


def print_table(title: str, rows: Iterable[Sequence[object]], alignments: str) -> None:
    """Prints rows in aligned columns under a title. `alignments` has `<` or `>` for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    print(printable(title))
    for row in cells:
        line = "  ".join(f"{cell:{alignment}{width}}" for cell, alignment, width in zip(row, alignments, widths))
        print(f"  {line}".rstrip())
    print("" if cells else "  none\n")


def duration(seconds: float) -> str:
    """Formats a time in the unit that suits it."""
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def speed(speedup: float) -> str:
    """Says how pyort's speed compares with another runtime's."""
    return f"{speedup:.2f} times as fast" if speedup >= 1 else f"slower, at {speedup:.2f} times the speed"


class Progress:
    """Shows `state` while a block takes long, if stderr is a terminal. It has a thread, as one run can take minutes."""

    def __init__(self, state: str) -> None:
        self.state = state
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> Progress:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._thread.join()

    def _report(self) -> None:
        """Prints the state at intervals until the block ends. This is the body of the thread."""
        started = time.monotonic()
        if not sys.stderr.isatty() or self._finished.wait(PROGRESS_DELAY):
            return
        while not self._finished.is_set():
            _to_stderr(f"pyort: {printable(self.state)} ({time.monotonic() - started:.0f} s)\x1b[K\r")
            self._finished.wait(_PROGRESS_INTERVAL)
        _to_stderr("\x1b[K")
