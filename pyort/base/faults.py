"""Handles a bug in pyort's own optimizing or planning, by a warning and the slower way that always works."""

from __future__ import annotations

import os

from pyort.base.errors import OrtError
from pyort.base.interrupts import pass_on_interrupt
from pyort.base.logging import Logger

STRICT_VARIABLE = "PYORT_STRICT"

# Rules and numpy raise these for operands that don't fit. Our mistakes may raise them too, but nothing else can
# be the model's doing.
MODEL_ERRORS = (OrtError, MemoryError, ValueError, TypeError, IndexError, ArithmeticError)


class InternalFault(BaseException):
    """Takes the place of the fallback under `PYORT_STRICT=1`. No `except Exception` can hide it from a test."""


def is_strict() -> bool:
    return os.environ.get(STRICT_VARIABLE) == "1"


class Faults:
    """The log of one session's faults. Each line of ours that fails is logged once, however many nodes reach it."""

    def __init__(self, logger: Logger) -> None:
        self.logger = logger
        self._logged: set[str] = set()

    def report(self, doing: str, error: Exception) -> None:
        """Logs a fault, after which the caller falls back. `doing` is a text such as "planning Add node 'sum'"."""
        pass_on_interrupt(error)
        source = _source_of(error)
        message = f"pyort failed in {doing}, with {type(error).__name__} at {source}: {error}"
        if is_strict():
            raise InternalFault(message) from error
        if source not in self._logged:
            self._logged.add(source)
            self.logger.warning(f"{message}. A slower way gives the results instead. Please report this bug.")


def _source_of(error: Exception) -> str:
    """Returns the file name and the line at which the error was raised."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    return f"{os.path.basename(entry.tb_frame.f_code.co_filename)}:{entry.tb_lineno}" if entry else "an unknown line"
