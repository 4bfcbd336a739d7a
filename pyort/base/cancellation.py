"""Lets one thread stop a load or a run in another, whether that is in Python or in native code."""

from __future__ import annotations

from contextvars import ContextVar

from pyort.base.addresses import address_of_pointer, ffi
from pyort.base.errors import Fail


class CancellationFlag:
    """A flag that one thread raises and another obeys. Native code reads it as the C `int` at `address`."""

    def __init__(self) -> None:
        self._cell = ffi.new("int *")
        self.address = address_of_pointer(self._cell)

    @property
    def raised(self) -> bool:
        return bool(self._cell[0])

    @raised.setter
    def raised(self, value: bool) -> None:
        self._cell[0] = int(bool(value))

    def obey(self) -> None:
        """Raises an error if the flag is raised."""
        if self._cell[0]:
            raise Fail("Exiting due to terminate flag being set to true.")


NEVER_RAISED = CancellationFlag()

# This is set while a definition computes a node, in a context that ends with it.
current_flag: ContextVar[CancellationFlag | None] = ContextVar("pyort_terminate_flag", default=None)


def obey_termination() -> None:
    """Raises if the current run is terminated.

    A definition calls it in each round of a long loop, such as the steps of an LSTM.
    """
    if flag := current_flag.get():
        flag.obey()
