"""Makes the functions that check one C argument and give its Python value, and those that give C a result.

A `Signature` picks one for each parameter that needs it. A `role` is the words by which an error names the parameter.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from pyort.abi import handles
from pyort.abi._declarations import ENUMS
from pyort.abi.library import ffi
from pyort.base.errors import InvalidArgument

Converter: TypeAlias = Callable[[Any], Any]
ArrayConverter: TypeAlias = Callable[[Any, int], tuple[Any, ...]]  # It takes the pointer and the length.
Exporter: TypeAlias = Callable[[int, Any], int]  # It takes the owner of what is lent, and a result, or None for NULL.

_string, _unpack = ffi.string, ffi.unpack


def refuse_null(role: str) -> NoReturn:
    raise InvalidArgument(f"{role} is NULL")


def handle(kind: handles.Kind, expected: type, role: str) -> Converter:
    find, resolve = kind.objects.get, kind.resolve

    def convert(number: int) -> Any:
        target = find(number)
        return target if isinstance(target, expected) else resolve(number, role, expected)

    return convert


def byte_string(role: str) -> Converter:
    return lambda pointer: _string(pointer or refuse_null(role))


def text(role: str) -> Converter:
    return lambda pointer: _string(pointer or refuse_null(role)).decode("utf-8", "surrogateescape")


def path(role: str) -> Converter:
    return lambda pointer: os.fsdecode(_string(pointer or refuse_null(role)))


def enumeration(name: str, role: str) -> Converter:
    members = frozenset(ENUMS[name].values())

    def convert(number: int) -> int:
        if number not in members:
            raise InvalidArgument(f"{role} is {number}, which is no {name}")
        return number

    return convert


def optional(convert: Converter) -> Converter:
    """Lets NULL through as None."""
    return lambda value: convert(value) if value else None


def array(convert: Converter | None) -> ArrayConverter:
    """Gives an array as a tuple. Entries stay as they are if there is no converter."""
    if convert is None:
        return lambda pointer, length: tuple(_unpack(pointer, length)) if length else ()
    return lambda pointer, length: tuple(map(convert, _unpack(pointer, length))) if length else ()


# A run has a name and a handle for each input, so these two do the work of `array` without a call for each entry.
# They have no comprehension, since in Python 3.11 that is a call too.


def text_array(role: str) -> ArrayConverter:
    def convert(pointer: Any, length: int) -> tuple[str, ...]:
        if length == 1:
            return (_string(pointer[0] or refuse_null(role)).decode("utf-8", "surrogateescape"),)
        texts = []
        for entry in _unpack(pointer, length) if length else ():
            texts.append(_string(entry or refuse_null(role)).decode("utf-8", "surrogateescape"))  # noqa: PERF401
        return tuple(texts)

    return convert


def handle_array(kind: handles.Kind, expected: type, role: str) -> ArrayConverter:
    find, resolve = kind.objects.get, kind.resolve

    def convert(pointer: Any, length: int) -> tuple[Any, ...]:
        if length == 1 and isinstance(target := find(pointer[0]), expected):
            return (target,)
        targets = []
        for number in _unpack(pointer, length) if length else ():
            target = find(number)
            targets.append(target if isinstance(target, expected) else resolve(number, role, expected))
        return tuple(targets)

    return convert


def owned_handle(kind: handles.Kind) -> Exporter:
    own = kind.own
    return lambda owner, target: 0 if target is None else own(target)


def borrowed(lend: Callable[[int, Any], int]) -> Exporter:
    return lambda owner, target: 0 if target is None else lend(owner, target)


def borrowed_array(element_type: str) -> Exporter:
    return lambda owner, items: 0 if items is None else handles.lend_array(owner, element_type, items)
