"""A flag that one thread raises and another, in Python or in a native stretch, obeys."""

from __future__ import annotations

from pyort.base.addresses import address_of_pointer, ffi


class CancellationFlag:
    def __init__(self) -> None:
        self._cell = ffi.new("int *")
        self.address = address_of_pointer(self._cell)

    @property
    def raised(self) -> bool:
        return bool(self._cell[0])

    @raised.setter
    def raised(self, value: bool) -> None:
        self._cell[0] = int(bool(value))
