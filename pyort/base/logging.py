"""Sends log lines to stderr or to a caller's own function."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from pyort.base.interrupts import pass_on_interrupt

VERBOSE, INFO, WARNING, ERROR, FATAL = range(5)

# A sink takes the arguments of an `OrtLoggingFunction`: severity, category, log id, code location and message.
Sink = Callable[[int, str, str, str, str], None]


def printable(text: str) -> str:
    """Escapes control characters, so that a name from a model can't forge a line or drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def write_to_stderr(severity: int, category: str, log_id: str, location: str, message: str) -> None:
    line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} [{'VIWEF'[severity]}:{category}:{log_id}, {location}] {message}"
    try:
        os.write(2, printable(line).encode() + b"\n")
    except OSError as error:  # A daemon may have closed stderr.
        pass_on_interrupt(error)


class Logger:
    """Passes the messages of at least its `severity` on to its `sink`."""

    def __init__(self, log_id: str = "", severity: int = WARNING, sink: Sink = write_to_stderr) -> None:
        self.log_id = log_id
        self.severity = severity
        self.sink = sink

    def derive(self, log_id: str = "", severity: int = -1, sink: Sink | None = None) -> Logger:
        """Makes a logger for a session or a run. An empty id, a negative severity and no sink are inherited."""
        return Logger(log_id or self.log_id, self.severity if severity < 0 else severity, sink or self.sink)

    def log(self, severity: int, message: str, location: str = "pyort") -> None:
        if severity >= self.severity:
            self.sink(severity, "onnxruntime", self.log_id, location, message)

    def info(self, message: str) -> None:
        self.log(INFO, message)

    def warning(self, message: str) -> None:
        self.log(WARNING, message)

    def error(self, message: str) -> None:
        self.log(ERROR, message)


default_logger = Logger("Default")
