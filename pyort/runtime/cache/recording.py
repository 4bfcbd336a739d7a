"""Writes a graph and its plans as the records that `records` reads, and lays their arrays out.

It follows the objects' own fields, so a new lowering, layout or prepared operator needs nothing here.
"""

from __future__ import annotations

import struct
from array import array as words_of
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import cache, partial
from itertools import accumulate, chain
from types import FunctionType
from typing import Any, Generic, NamedTuple, Protocol

import numpy as np

from pyort.base.addresses import buffer_at
from pyort.base.errors import InvalidArgument
from pyort.base.numpy_versions import byte_bounds
from pyort.graph.dims import Expr, Factor
from pyort.graph.facts import Fact
from pyort.graph.ir import Node, Value
from pyort.memory.allocators import KERNEL_ALIGNMENT
from pyort.memory.element_types import Array, DType, code_of
from pyort.ops.binding import Preparation
from pyort.ops.registry import Operator, versions_of
from pyort.plan.ir.terms import Tensor
from pyort.plan.packing.layouts import Packed, pointer_to
from pyort.plan.stock import Stock, StockPlan
from pyort.runtime.cache import records as kinds
from pyort.runtime.cache.file import checksum
from pyort.runtime.cache.records import inner_codes, may_be_named, named, numpy_named
from pyort.runtime.origin import Origin

_LAZY_CLASSES = (Value, Node, Stock, StockPlan, Origin)
_SHARED_CLASSES = (tuple, Factor, Tensor)  # Nothing tells equal ones apart, so they share a record.
# These fields are stored as given here: links that a finished load has no use for, and what is made again on demand.
_RESET_FIELDS: dict[type, dict[str, Any]] = {
    Value: {"producer": None, "readers": {}},
    Node: {"written": {}},
    Tensor: {"known_content": None},
    Packed: {"derived": {}},
}
_CONTAINERS: dict[type, int] = {list: kinds.LIST, set: kinds.SET, frozenset: kinds.FROZEN_SET}
_LEAST_JOINED_TEXTS = 8


class Unstorable(Exception):
    """A cache can't hold a model. The message completes "it has no cache, since"."""


class Recording(NamedTuple):
    """The three parts of a cache file. `arrays` are views of the session's memory, valid while the recorder lives."""

    arrays: list[Any]
    records: bytes
    texts: bytes

    @property
    def size(self) -> int:
        return sum(map(len, (*self.arrays, self.records, self.texts)))


class Recorder:
    """Gives each object a record, once.

    `ambient` are the objects that each session has of its own, as for `Records.supply`. `lazy` are further objects
    whose fields are read one by one.
    """

    def __init__(self, ambient: Sequence[Any], lazy: Sequence[Any], preparations: Sequence[Preparation]) -> None:
        self._lazy = set(map(id, lazy))
        self._preparations = {id(preparation.result): preparation for preparation in preparations}
        self._records: list[Sequence[int]] = []
        self._shared: dict[tuple[int, ...], int] = {}
        self._numbers = {id(item): number for number, item in kinds.given_numbers(ambient).items()}
        self._alive: list[Any] = []  # An id names one object only while that lives.
        self._texts: dict[bytes, tuple[int, int]] = {}
        self._texts_size = 0
        self._arrays: list[tuple[Array, list[int]]] = []  # Each comes with its record, which lacks the offset.

    def record(self, roots: Mapping[str, Any]) -> Recording:
        """Writes all that the roots lead to, or raises `Unstorable`."""
        try:
            self._add({name: self._add(root) for name, root in roots.items()})
        except RecursionError:
            raise Unstorable("its graph is nested too deeply, or refers to itself") from None
        arrays, records = list(self._lay_out_arrays()), self._records
        starts = accumulate(map(len, records), initial=len(records) + 2)
        return Recording(
            arrays, words_of("q", chain([len(records)], starts, *records)).tobytes(), b"".join(self._texts)
        )

    def _add(self, item: Any) -> int:
        """The number of the object's record."""
        number = self._numbers.get(id(item))
        if number is None:
            preparation = self._preparations.get(id(item))
            number = self._numbers[id(item)] = self._write_prepared(preparation) if preparation else self._write(item)
            self._alive.append(item)
        return number

    def _new(self, record: Sequence[int]) -> int:
        self._records.append(record)
        return len(self._records) - 1

    def _own(self, kind: int, *items: Any) -> int:
        """A record for something that may change, or whose identity matters."""
        return self._new((kind, *map(self._add, items)))

    def _common(self, *record: int) -> int:
        """A record that all equal values share."""
        if record not in self._shared:
            self._shared[record] = self._new(record)
        return self._shared[record]

    def _common_of(self, kind: int, *items: Any) -> int:
        return self._common(kind, *map(self._add, items))

    def _text(self, kind: int, content: bytes) -> int:
        if content not in self._texts:
            self._texts[content] = self._texts_size, self._texts_size + len(content)
            self._texts_size += len(content)
        return self._common(kind, *self._texts[content])

    def _write(self, item: Any) -> int:
        """Writes a built-in value, or passes any other on."""
        kind = type(item)
        if kind is int:
            return (
                self._common(kinds.INTEGER, item) if _is_word(item) else self._common_of(kinds.LONG_INTEGER, hex(item))
            )
        if kind is str:
            return self._text(kinds.TEXT, item.encode("utf-8", "surrogatepass"))
        if kind is tuple:
            return self._tuple(item)
        if kind is dict:
            return self._own(kinds.DICT, tuple(item), tuple(item.values()))
        if kind in _CONTAINERS:
            return self._own(_CONTAINERS[kind], tuple(item))
        if kind is float:
            return self._common(kinds.FLOAT, *struct.unpack("q", struct.pack("d", item)))
        if kind is bytes:
            return self._text(kinds.BYTES, item)
        if kind is complex:
            return self._common_of(kinds.COMPLEX, item.real, item.imag)
        if kind in (slice, range):
            return self._common_of(kinds.SLICE if kind is slice else kinds.RANGE, item.start, item.stop, item.step)
        if kind is Counter:
            return self._own(kinds.COUNTER, dict(item))
        if kind is Expr:
            return self._common_of(kinds.EXPRESSION, tuple(item.terms), tuple(item.terms.values()), item.example)
        if isinstance(item, (np.ndarray, np.generic, np.dtype)):
            return self._numpy_value(item)
        if isinstance(item, Enum):
            return self._common_of(kinds.MEMBER, kind, item.name)
        if isinstance(item, Operator):
            return self._operator(item)
        if kind is partial:
            return self._own(kinds.PARTIAL, item.func, item.args, item.keywords)
        return self._named(item) if isinstance(item, type) or not may_be_named(kind.__module__) else self._object(item)

    def _tuple(self, items: tuple[Any, ...]) -> int:
        """Numbers and long lists of texts, such as a vocabulary, need no record for each item."""
        types = set(map(type, items))
        if types == {int} and all(map(_is_word, items)):
            return self._common(kinds.INTEGERS, *items)
        if types == {str} and len(items) >= _LEAST_JOINED_TEXTS and kinds.TEXT_SEPARATOR not in "".join(items):
            return self._text(kinds.TEXTS, kinds.TEXT_SEPARATOR.join(items).encode("utf-8", "surrogatepass"))
        return self._common_of(kinds.TUPLE, *items)

    def _numpy_value(self, item: Any) -> int:
        if isinstance(item, np.dtype):
            return self._dtype(item)
        if isinstance(item, np.generic):
            return self._own(kinds.SCALAR, np.asarray(item))
        if item.dtype.hasobject:
            return self._own(kinds.OBJECT_ARRAY, item.shape, tuple(item.flat))
        strides = item.strides if item.size else (0,) * item.ndim
        record = [kinds.ARRAY, 0, *map(self._add, (item.dtype, item.shape, strides))]
        self._arrays += [(item, record)] if item.size else []
        return self._new(record)

    def _dtype(self, dtype: DType) -> int:
        try:
            if dtype.isnative:
                return self._common_of(kinds.ELEMENT_TYPE, code_of(dtype))
        except InvalidArgument:
            pass
        return self._own(kinds.NUMPY_TYPE, np.lib.format.dtype_to_descr(dtype))

    def _operator(self, operator: Operator) -> int:
        if operator not in versions_of(operator.domain, operator.name):
            raise Unstorable(f"it has the custom operator {operator.name!r}")
        module = operator.define.__module__ if may_be_named(operator.define.__module__) else Operator.__module__
        return self._common_of(kinds.OPERATOR, module, operator.domain, operator.name, operator.since)

    def _named(self, item: Any) -> int:
        """Writes a class or a function. A lambda or a nested function goes by its place in the source."""
        module, name = getattr(item, "__module__", None) or "", getattr(item, "__qualname__", "")
        if _gives(item, named, module, name):
            return self._common_of(kinds.NAME, module, name)
        if _gives(item, numpy_named, getattr(item, "__name__", "")):
            return self._common_of(kinds.NUMPY_NAME, item.__name__)
        if type(item) is FunctionType and may_be_named(module := item.__globals__["__name__"]):
            code, cells = item.__code__, tuple(cell.cell_contents for cell in item.__closure__ or ())
            place = module, code.co_qualname, code.co_firstlineno
            if code in inner_codes(*place):
                index = inner_codes(*place).index(code)
                return self._own(kinds.INNER_FUNCTION, place, index, item.__defaults__, item.__kwdefaults__, cells)
        raise Unstorable(f"it needs {name or f'a {type(item).__name__}'}, which is no part of pyort's engine")

    def _object(self, item: Any) -> int:
        """Writes an instance of one of the engine's classes."""
        kind: Any = type(item)
        base, slots, resets = _structure_of(kind)
        fields = {name: getattr(item, name) for name in slots if hasattr(item, name)} | getattr(item, "__dict__", {})
        fields |= {name: value.copy() if value is not None else None for name, value in resets.items()}
        numbers = list(map(self._add, fields.values()))
        if kind in _LAZY_CLASSES or id(item) in self._lazy:
            return self._new((kinds.LAZY_OBJECT, self._add(kind), self._add(tuple(fields)), *numbers))
        content = None if base is object else str.__str__(item) if base is str else base(item)
        record = kinds.OBJECT, self._add(kind), self._add(content), self._add(tuple(fields)), *numbers
        return self._common(*record) if kind is Fact or isinstance(item, _SHARED_CLASSES) else self._new(record)

    def _write_prepared(self, preparation: Preparation) -> int:
        """What can't be stored, such as a random generator or a compiled pattern, is prepared again when it is read."""
        try:
            return self._write(preparation.result)
        except (Unstorable, RecursionError):
            return self._own(kinds.PREPARED, preparation.operator, preparation.attributes)

    def _lay_out_arrays(self) -> Iterator[Any]:
        """Yields the bytes of the arrays, and completes their records.

        Weights keep their order in memory, and their alignment. Views of one array stay views, and equal arrays, such
        as the tables that each plan has made for itself, are stored once.
        """
        size, offsets = 0, {}
        for low, high, members in _extents(self._arrays):
            content = memoryview(buffer_at(low, high - low))
            key = checksum(content), low % KERNEL_ALIGNMENT
            if key not in offsets:
                padding = (low - size) % KERNEL_ALIGNMENT
                yield from (bytes(padding), content)
                offsets[key] = size + padding
                size += padding + len(content)
            for array, record in members:
                record[1] = offsets[key] + pointer_to(array) - low
        yield bytes(-size % KERNEL_ALIGNMENT)


def _is_word(number: int) -> bool:
    return -(2**63) <= number < 2**63


def _gives(item: Any, look_up: Any, *names: str) -> bool:
    try:
        return look_up(*names) is item
    except (KeyError, ValueError, TypeError, AttributeError):
        return False


@cache
def _structure_of(kind: type) -> tuple[Any, list[str], dict[str, Any]]:
    """The built-in type that a class derives from, the names of its slots, and its fields that are reset."""
    foreign = [x for x in kind.__mro__ if not may_be_named(x.__module__) and x not in (Generic, Protocol)]
    if foreign[0] not in (object, *kinds.BUILT_IN_BASES):
        raise Unstorable(f"it needs a {kind.__name__}, which derives from {foreign[0].__name__}")
    slots = [name for each in kind.__mro__ for name in vars(each).get("__slots__", ()) if not name.startswith("__")]
    resets = {name: value for each in kind.__mro__ for name, value in _RESET_FIELDS.get(each, {}).items()}
    return foreign[0], slots, resets


def _extents(arrays: list[tuple[Array, list[int]]]) -> list[Any]:
    """Groups arrays that overlap. Each group has its first address, its end and its members."""
    extents: list[Any] = []
    for (low, high), member in sorted(((byte_bounds(x[0]), x) for x in arrays), key=lambda pair: pair[0]):
        if not extents or low >= extents[-1][1]:
            extents.append([low, high, []])
        extents[-1][1] = max(extents[-1][1], high)
        extents[-1][2].append(member)
    return extents
