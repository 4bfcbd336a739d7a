"""Handles are the numbers that C holds in place of objects.

A number is never used twice, so a stale one is noticed. It is looked up among those of the kind that the header
names, so a wrong one is noticed too. The tables hold ordinary references, so releases may come in any order.
"""

from __future__ import annotations

from itertools import count
from typing import Any

from pyort.abi._declarations import HANDLE_KINDS
from pyort.abi.library import ffi
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import InvalidArgument
from pyort.base.logging import default_logger
from pyort.memory.element_types import encode_text

# These are too high to be mapped, yet exact in a double, which is how some languages hold pointers. Statuses take the
# upper half.
NUMBERS = range(1 << 48, 1 << 52, 16)
OUT_OF_MEMORY_STATUS = 8 << 48  # capi/statuses.c has the same number.
PROCESS = 0  # It owns what is lent for ever.

_numbers = count(NUMBERS.start, NUMBERS.step)

# For each owner and each thing that it has lent, this holds the number or address that C got, and the kind or the
# buffer behind that.
_loans: dict[int, dict[Any, tuple[int, Any]]] = {}


class Kind:
    """The live handles of one C type."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.objects: dict[int, Any] = {}
        self.borrowed: set[int] = set()

    def own(self, target: Any) -> int:
        """Makes a new handle, which the caller must release."""
        number = next(_numbers)
        self.objects[number] = target
        return number

    def lend(self, owner: int, target: Any) -> int:
        """Returns a handle that is the same each time, and ends with `owner`."""
        loans = _loans.setdefault(owner, {})
        key = (self, id(target))
        if key in loans and loans[key][0] not in self.objects:  # The handle was adopted, and has been released since.
            del loans[key]
        if key not in loans:
            number = self.own(target)
            self.borrowed.add(number)
            if loans.setdefault(key, (number, self))[0] != number:  # Another thread was quicker.
                self.end(number)
        return loans[key][0]

    def adopt(self, owner: int, number: int) -> None:
        """Makes a handle that the caller has handed over end with `owner`, at the latest."""
        _loans.setdefault(owner, {})[self, id(self.objects[number])] = number, self

    def take(self, number: int) -> Any:
        """Ends a handle that the caller has handed over, and gives its object; None for NULL."""
        target = self.resolve(number, "what was handed over") if number else None
        if number and number not in self.borrowed:
            self.end(number)
        return target

    def recall(self, owner: int, target: Any) -> None:
        """Ends a loan before its owner does."""
        loan = _loans.get(owner, {}).pop((self, id(target)), None)
        if loan:
            self.end(loan[0])

    def resolve(self, number: int, role: str, expected: type = object) -> Any:
        """Returns the object behind a handle. `role` says in an error which argument this was."""
        target = self.objects.get(number)
        if target is None:
            raise InvalidArgument(f"{role} must be a live {self.name}, but it is {describe(number)}")
        if not isinstance(target, expected):
            raise InvalidArgument(f"{role} must hold a {expected.__name__}, but it holds a {type(target).__name__}")
        return target

    def release(self, number: int) -> None:
        """Ends a handle for the caller. It logs an error if the handle is borrowed or not live."""
        if number in self.borrowed:
            default_logger.error(f"ignored the release of {self.name} {number:#x}: it is borrowed, not the caller's")
        elif not self.end(number):
            default_logger.error(f"ignored the release of {self.name} {number:#x}: it is {describe(number)}")

    def end(self, number: int) -> bool:
        """Ends a handle and all that it has lent. It returns False if the handle was not live."""
        if self.objects.pop(number, None) is None:
            return False
        self.borrowed.discard(number)
        if number in _loans:
            _end_loans(number)
        return True


kinds = {name: Kind(name) for name in HANDLE_KINDS}


def _end_loans(owner: int) -> None:
    for lent, keeper in list(_loans.pop(owner, {}).values()):
        if isinstance(keeper, Kind):
            keeper.end(lent)


class Scope:
    """The owner of what is lent to a caller's function."""

    def __init__(self) -> None:
        self._number = next(_numbers)

    def lend(self, kind: str, target: Any) -> int:
        """Returns a handle of the C type `kind`, which ends with this scope."""
        return kinds[kind].lend(self._number, target)

    def close(self) -> list[Any]:
        """Ends the handles that were lent, and returns their objects."""
        lent = [kind.objects.get(number) for number, kind in list(_loans.get(self._number, {}).values())]
        _end_loans(self._number)
        return lent

    def __enter__(self) -> Scope:
        return self

    def __exit__(self, *_: object) -> None:
        _end_loans(self._number)


def on_stale(number: int) -> object:
    """Is told of each use of a released handle. `pyort exec --check` puts its own function here."""


def describe(number: int) -> str:
    """Says what a number is, for a message."""
    if not number:
        return "NULL"
    for kind in kinds.values():
        if number in kind.objects:
            return f"an {kind.name}"
    if number not in NUMBERS:
        return "not a handle from pyort"
    on_stale(number)
    return "already released, or borrowed from something released"


def lend_text(owner: int, text: str) -> int:
    """Returns the address of a C string that ends with `owner`."""
    loans = _loans.setdefault(owner, {})
    return (loans.get(text) or loans.setdefault(text, _buffer("char", encode_text(text))))[0]


def lend_array(owner: int, element_type: str, items: tuple[Any, ...]) -> int:
    """Returns the address of a C array of numbers or strings that ends with `owner`, or NULL if it is empty."""
    if not items:
        return 0
    if element_type == "char":
        element_type, items = "uintptr_t", tuple(lend_text(owner, text) for text in items)
    loans = _loans.setdefault(owner, {})
    key = (element_type, items)
    return (loans.get(key) or loans.setdefault(key, _buffer(element_type, items)))[0]


def _buffer(element_type: str, content: Any) -> tuple[int, Any]:
    """Makes a C array, and returns its address and the object that owns it."""
    buffer = ffi.new(f"{element_type}[]", content)
    return address_of_pointer(buffer), buffer
