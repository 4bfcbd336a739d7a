"""Prints the commands' notes, tables and progress. Names come from models, so every cell and line is made inert."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterable, Sequence

from pyort.base.logging import printable

PROGRESS_DELAY = 2.0  # The first report comes after this many seconds of silence.
_TERMINAL_INTERVAL, _LOG_INTERVAL = 0.5, 10.0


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


class Progress:
    """Reports `state` on stderr while a block takes long. It has a thread, as one run alone can take minutes.

    If it `is_for_terminal`, it starts at once there, and says nothing anywhere else.
    """

    def __init__(self, state: str, *, is_for_terminal: bool = False) -> None:
        self.state = state
        self._is_for_terminal = is_for_terminal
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
        on_terminal = sys.stderr.isatty()
        if (not on_terminal) if self._is_for_terminal else self._finished.wait(PROGRESS_DELAY):
            return
        while not self._finished.is_set():
            line = f"pyort: {self.state} ({time.monotonic() - started:.0f} s)"
            _to_stderr(line + ("\x1b[K\r" if on_terminal else "\n"))
            self._finished.wait(_TERMINAL_INTERVAL if on_terminal else _LOG_INTERVAL)
        if on_terminal:
            _to_stderr("\x1b[K")
