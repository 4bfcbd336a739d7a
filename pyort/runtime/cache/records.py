"""Reads the table of records in which a cache holds a graph and its plans.

A record is some 64-bit words: its kind, and then numbers. Most numbers are those of earlier records. The table starts
with the count of records and the place of each, and its last record names those that a session starts from.

No kind stands for a particular operator, layout or instruction. An object is its class and its fields, and is rebuilt
without calling the class. Classes and functions are named, and only those of the engine can be. The table holds no
code, and an array is a place in the file.

A record is read when it is first needed, so a run that finds its plans imports no planner and no operators.
"""

from __future__ import annotations

import struct
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from operator import mul
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from pyort.graph.dims import Expr, Symbols
from pyort.memory.element_types import STRING, dtype_of
from pyort.ops.registry import operator_if_imported
from pyort.runtime.cache.file import CacheFile

# These kinds hold plain numbers, or begin with some.
INTEGER, INTEGERS, FLOAT, TEXT, TEXTS, BYTES, ARRAY, LAZY_OBJECT = range(8)
# These hold the numbers of other records.
TUPLE, OBJECT, EXPRESSION, LIST, DICT, SET, FROZEN_SET, COUNTER, SLICE, RANGE, LONG_INTEGER, COMPLEX = range(8, 20)
ELEMENT_TYPE, NUMPY_TYPE, NUMPY_NAME, SCALAR, OBJECT_ARRAY = range(20, 25)
NAME, INNER_FUNCTION, PARTIAL, MEMBER, OPERATOR, PREPARED = range(25, 31)

TEXT_SEPARATOR = "\0"
BUILT_IN_BASES = (tuple, str, dict, list)
_ENGINE = ("pyort.graph.", "pyort.ops.", "pyort.optimize.", "pyort.plan.")
_DESCRIPTIONS = ("pyort.kernels.binding", "pyort.runtime.description", "pyort.runtime.origin")


def given_numbers(ambient: Sequence[Any]) -> dict[int, Any]:
    """What negative numbers stand for. The `ambient` objects are those that each session has of its own."""
    return {-1 - index: item for index, item in enumerate([None, False, True, *ambient])}


def may_be_named(module: str) -> bool:
    return module.startswith(_ENGINE) or module in _DESCRIPTIONS


@cache
def _module(name: str) -> Any:
    if not may_be_named(name):
        raise ValueError(f"{name!r} is no module of the engine")
    return import_module(name)


def named(module: str, qualified_name: str) -> Any:
    """A class or a function that a module of the engine defines, and has not just imported."""
    found = _module(module)
    for name in qualified_name.split("."):
        found = vars(found)[name]
    if (found.__module__, found.__qualname__) != (module, qualified_name):
        raise ValueError(f"{module} doesn't define {qualified_name}")
    return found


def numpy_named(name: str) -> Any:
    """One of numpy's elementwise functions or scalar types."""
    found = vars(np)[name]
    if not (isinstance(found, np.ufunc) or (isinstance(found, type) and issubclass(found, np.generic))):
        raise ValueError(f"numpy.{name} is no elementwise function and no scalar type")
    return found


@cache
def inner_codes(module: str, qualified_name: str, line: int) -> list[CodeType]:
    """The code of the lambdas or nested functions of this name that start at a line of a module."""

    def within(code: CodeType) -> Iterator[CodeType]:
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield constant
                yield from within(constant)

    codes = within(_module(module).__loader__.get_code(module))
    return [code for code in codes if (code.co_qualname, code.co_firstlineno) == (qualified_name, line)]


def _inner_function(place: tuple[str, str, int], index: int, defaults: Any, keywords: Any, cells: Any) -> FunctionType:
    code, closure = inner_codes(*place)[index], tuple(map(CellType, cells))
    function = FunctionType(code, vars(_module(place[0])), None, defaults, closure)
    function.__kwdefaults__ = keywords
    return function


def _object(kind: type, content: Any, names: tuple[str, ...], *fields: Any) -> Any:
    """`content` is what the object holds as a tuple, a str, a dict or a list, or None if it is none of those."""
    set_field = _field_setter(kind)
    base: Any = object if content is None else type(content)
    made = base.__new__(kind, content) if base is tuple or base is str else base.__new__(kind)
    if base is dict or base is list:
        base.__init__(made, content)
    for name, field in zip(names, fields):
        set_field(made, name, field)
    return made


@cache
def _field_setter(kind: Any) -> Callable[[Any, str, Any], None]:
    """The faster `setattr` serves unless the class guards its fields, as a frozen dataclass does."""
    if not may_be_named(kind.__module__):
        raise ValueError(f"{kind.__name__} is no class of the engine")
    return setattr if kind.__setattr__ is object.__setattr__ else object.__setattr__


def _object_array(shape: tuple[int, ...], items: tuple[Any, ...]) -> Any:
    array = np.fromiter(items, STRING, len(items)).reshape(shape)
    array.flags.writeable = False
    return array


def _operator(module: str, domain: str, name: str, since: int) -> Any:
    _module(module)
    return operator_if_imported(domain, name, since)


def _prepared(operator: Any, attributes: dict[str, Any]) -> Any:
    with np.errstate(all="ignore"):
        return operator.prepare(**attributes)


_SYMBOLS = Symbols()  # Nothing compares the dimensions of a finished plan, so this never gets a guard.
_MAKERS: dict[int, Callable[..., Any]] = {
    OBJECT: _object,
    EXPRESSION: lambda factors, numbers, example: Expr(_SYMBOLS, dict(zip(factors, numbers)), example),
    LIST: list,
    DICT: lambda keys, values: dict(zip(keys, values)),
    SET: set,
    FROZEN_SET: frozenset,
    COUNTER: Counter,
    SLICE: slice,
    RANGE: range,
    LONG_INTEGER: partial(int, base=16),
    COMPLEX: complex,
    ELEMENT_TYPE: dtype_of,
    NUMPY_TYPE: lambda description: np.lib.format.descr_to_dtype(description),
    NUMPY_NAME: numpy_named,
    SCALAR: lambda array: array[()],
    OBJECT_ARRAY: _object_array,
    NAME: named,
    INNER_FUNCTION: _inner_function,
    PARTIAL: lambda function, arguments, keywords: partial(function, *arguments, **keywords),
    MEMBER: lambda enumeration, name: enumeration.__members__[name],
    OPERATOR: _operator,
    PREPARED: _prepared,
}


class _Lazy:
    """An object that reads each of its fields from the table when that is first used."""

    __slots__ = ()
    _unread: tuple[Any, tuple[str, ...], list[int]]  # the table, and the fields' names and records

    def __getattr__(self, name: str) -> Any:
        if name != "_unread":
            table, names, numbers = self._unread
            if name in names:
                setattr(self, name, field := table[numbers[names.index(name)]])
                return field
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


@cache
def _lazy_class(kind: type) -> Any:
    if not may_be_named(kind.__module__):
        raise ValueError(f"{kind.__name__} is no class of the engine")
    return type(kind.__name__, (_Lazy, kind), {"__slots__": ("_unread",)})


class Records(dict[int, Any]):
    """The objects of a cache, by the numbers of their records. Any number of threads may read it.

    Its lazy objects refer to it weakly, so that the mapping ends with the session and not at a later collection.
    """

    def __init__(self, file: CacheFile) -> None:
        super().__init__(given_numbers(()))
        self._arrays, self._texts = file.arrays, file.texts
        self._words = words = file.records.cast("q")
        self.count = words[0]
        self._proxy = weakref.proxy(self)
        self._roots: dict[str, int] = self[self.count - 1]

    def supply(self, ambient: Sequence[Any]) -> None:
        self.update(given_numbers(ambient))

    def root(self, name: str) -> Any:
        return self[self._roots[name]]

    def owning_root(self, name: str) -> Any:
        """A root that is a lazy object, and that keeps the table alive for itself and for all that it leads to."""
        return self._lazy_object(self, *self._record(self._roots[name])[1:])

    def _record(self, number: int) -> list[int]:
        words = self._words
        return words[words[number + 1] : words[number + 2]].tolist()

    def __missing__(self, number: int) -> Any:
        """A start waits for thousands of these calls, so the commonest kinds take no further one."""
        table = self._words
        start, end = table[number + 1], table[number + 2]
        kind, words = table[start], table[start + 1 : end]
        made: Any
        if kind > TUPLE:
            made = _MAKERS[kind](*map(self.__getitem__, words))
        elif kind == TUPLE:
            made = tuple(map(self.__getitem__, words))
        elif kind == INTEGERS:
            made = tuple(words)
        elif kind == INTEGER:
            made = words[0]
        else:
            made = self._plain(kind, words)
        return self.setdefault(number, made)  # If another thread was faster, its object is the one.

    def _plain(self, kind: int, words: memoryview) -> Any:
        if kind == FLOAT:
            return struct.unpack("d", struct.pack("q", *words))[0]
        if kind in (TEXT, TEXTS):
            text = str(self._texts[words[0] : words[1]], "utf-8", "surrogatepass")
            return text if kind == TEXT else tuple(text.split(TEXT_SEPARATOR))
        if kind == BYTES:
            return bytes(self._texts[words[0] : words[1]])
        if kind == ARRAY:
            return self._array(*words)
        if kind == LAZY_OBJECT:
            return self._lazy_object(self._proxy, *words)
        raise ValueError(f"there is no record of the kind {kind}")

    def _array(self, offset: int, dtype: int, shape: int, strides: int) -> Any:
        """A read-only view of the file. numpy refuses one that reaches outside it, unless its sums overflow."""
        element, sizes, steps = self[dtype], self[shape], self[strides]
        if element.hasobject or not 0 <= offset <= len(self._arrays) or sum(map(abs, map(mul, sizes, steps))) >> 62:
            raise ValueError("an array has objects as elements, or lies outside the file")
        return np.ndarray(sizes, element, self._arrays, offset, steps)

    def _lazy_object(self, table: Any, kind: int, names: int, *fields: int) -> Any:
        made = object.__new__(_lazy_class(self[kind]))
        made._unread = table, self[names], fields
        return made
