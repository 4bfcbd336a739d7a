"""Shows a model in ONNX Runtime's `.ort` format, a FlatBuffer, as the messages of an ONNX model.

The two formats hold the same things, so the one reader serves both, with the same limits. A table is translated when
the reader asks for it, and weights stay views of the file.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyort.base.errors import Fail, InvalidProtobuf
from pyort.graph.flat_tables import FlatTable, vector_at
from pyort.graph.wire import Message
from pyort.graph.wire_runs import NumberList
from pyort.memory.element_types import Array, decode_text

OLDEST_VERSION, NEWEST_VERSION = 1, 6
_FIELD_COUNT = 13  # No table has more.
# Tables and strings may be shared, so a small file could describe an endless model. Reading a table costs this much,
# and a vector its bytes. All reading together may cost a multiple of the file's size.
_TABLE_COST, _COST_PER_BYTE = 64, 32
_SHORT_LIST = 48

Fields = dict[int, list[Any]]  # By the numbers that the fields have in ONNX.


def _damaged(reason: object) -> InvalidProtobuf:
    return InvalidProtobuf(f"ORT model verification failed: {reason}")


class _Translated(Message):
    """A message whose fields hold other messages, and lists of integers, in place of their bytes."""

    __slots__ = ("_translate",)

    def __init__(self, translate: Callable[[], Fields]) -> None:
        self._translate = translate

    def __getattr__(self, name: str) -> Fields:
        """Fills `fields` when it is first read."""
        if name != "fields":
            raise AttributeError(name)
        try:
            self.fields = {number: values for number, values in self._translate().items() if len(values)}
        except Fail as error:
            raise _damaged(error) from None
        return self.fields

    def integer(self, number: int) -> int:
        return self.fields.get(number, (0,))[-1]

    def message(self, number: int) -> Message:
        return self.fields[number][-1] if number in self.fields else _Translated(dict)

    def messages(self, number: int) -> list[Message]:
        return self.fields.get(number, [])

    def parts(self, number: int) -> Sequence[Message]:
        return self.messages(number)

    def integer_array(self, number: int) -> Array:
        return np.array(self.fields.get(number, ()), np.int64)

    def integers(self, number: int) -> list[int]:
        return self.integer_array(number).tolist()

    def integer_list(self, number: int) -> tuple[int, ...]:
        array = self.integer_array(number)
        return tuple(array.tolist()) if array.size < _SHORT_LIST else NumberList.of(array)


class _File:
    """Each method named for a table of the schema takes such a table, and gives the fields of its ONNX message."""

    def __init__(self, image: memoryview) -> None:
        self._image = image
        self._allowance = _COST_PER_BYTE * len(image)

    def _spend(self, cost: int) -> None:
        self._allowance -= cost
        if self._allowance < 0:
            raise Fail("it is damaged: its parts overlap")

    def table(self, reference: int) -> FlatTable:
        self._spend(_TABLE_COST)
        return FlatTable(self._image, reference, _FIELD_COUNT)

    def _bytes_at(self, reference: int, item_size: int = 1) -> memoryview:
        items = vector_at(self._image, reference, item_size)
        self._spend(items.stop - items.start)
        return self._image[items.start : items.stop]

    def _references(self, table: FlatTable, field: int) -> range:
        references = table.vector(field, 4) or range(0)
        self._spend(_TABLE_COST * len(references))
        return references

    def blob(self, table: FlatTable, field: int, item_size: int = 1) -> list[memoryview]:
        """Reads a string or a vector of numbers, as a list of one, or of none if the field is absent."""
        position = table.position(field)
        return [self._bytes_at(position, item_size)] if position else []

    def _texts(self, table: FlatTable, field: int) -> list[memoryview]:
        return [*map(self._bytes_at, self._references(table, field))]

    def _integers(self, table: FlatTable, field: int) -> Any:
        return np.frombuffer(b"".join(self.blob(table, field, 8)), "<i8")

    def _later(self, reference: int, translate: Callable[[FlatTable], Fields]) -> Message:
        return _Translated(lambda: translate(self.table(reference)))

    def child(self, table: FlatTable, field: int, translate: Callable[[FlatTable], Fields]) -> list[Message]:
        position = table.position(field)
        return [self._later(position, translate)] if position else []

    def _children(self, table: FlatTable, field: int, translate: Callable[[FlatTable], Fields]) -> list[Message]:
        return [self._later(reference, translate) for reference in self._references(table, field)]

    def model(self, table: FlatTable) -> Fields:
        description = self.blob(table, 8)  # The graph's own is kept with the model.
        return {
            1: [table.number(0, "<q")],
            8: self._children(table, 1, lambda opset: {1: self.blob(opset, 0), 2: [opset.number(1, "<q")]}),
            2: self.blob(table, 2),
            3: self.blob(table, 3),
            4: self.blob(table, 4),
            5: [table.number(5, "<q")],
            6: self.blob(table, 6),
            7: self.child(table, 7, lambda graph: self._graph(graph) | {10: description}),
            14: self._children(table, 9, lambda entry: {1: self.blob(entry, 0), 2: self.blob(entry, 1)}),
        }

    def _graph(self, table: FlatTable) -> Fields:
        infos = self._children(table, 1, lambda info: {1: self.blob(info, 0), 2: self.child(info, 2, self._type)})
        by_name = {info.text(1): info for info in infos}

        def ports(field: int) -> list[Message]:
            names = [*map(decode_text, self._texts(table, field))]
            if missing := [name for name in names if name not in by_name]:
                raise Fail(f"it is damaged: the graph's input or output {missing[0][:200]!r} has no type")
            return [by_name[name] for name in names]

        return {
            1: self._children(table, 2, self._node),
            5: self._children(table, 0, self._tensor),
            11: ports(5),
            12: ports(6),
            13: infos,
            15: self._children(table, 7, self._sparse_tensor),
        }

    def _node(self, table: FlatTable) -> Fields:
        return {
            1: self._texts(table, 8),
            2: self._texts(table, 9),
            3: self.blob(table, 0),
            4: self.blob(table, 5),
            5: self._children(table, 10, self._attribute),
            7: self.blob(table, 2),
        }

    def _attribute(self, table: FlatTable) -> Fields:
        single = table.position(3)
        return {
            1: self.blob(table, 0),
            20: [table.number(2)],
            2: [self._image[single : single + 4]] if single else [],
            3: [table.number(4, "<q")],
            4: self.blob(table, 5),
            5: self.child(table, 6, self._tensor),
            6: self.child(table, 7, self._graph),
            7: self.blob(table, 8, 4),
            8: self._integers(table, 9),
            9: self._texts(table, 10),
            10: self._children(table, 11, self._tensor),
        }

    def _tensor(self, table: FlatTable) -> Fields:
        content = {9: self.blob(table, 4), 6: self._texts(table, 5)}
        return {8: self.blob(table, 0), 1: self._integers(table, 2), 2: [table.number(3)]} | content

    def _sparse_tensor(self, table: FlatTable) -> Fields:
        values, indices = (self.child(table, field, self._tensor) for field in (0, 1))
        return {1: values, 2: indices, 3: self._integers(table, 2)}

    def _type(self, table: FlatTable) -> Fields:
        """The union's members are a tensor, a sequence and a map."""
        members = {1: (1, self._tensor_type), 2: (4, self._sequence_type), 3: (5, self._map_type)}
        if (member := table.number(1, "<B")) not in members:
            return {}
        number, translate = members[member]
        return {6: self.blob(table, 0), number: self.child(table, 2, translate)}

    def _tensor_type(self, table: FlatTable) -> Fields:
        shape = self.child(table, 1, lambda shape: {1: self._children(shape, 0, self._dimension)})
        return {1: [table.number(0)], 2: shape}

    def _sequence_type(self, table: FlatTable) -> Fields:
        return {1: self.child(table, 0, self._type)}

    def _map_type(self, table: FlatTable) -> Fields:
        return {1: [table.number(0)], 2: self.child(table, 1, self._type)}

    def _dimension(self, table: FlatTable) -> Fields:
        fields: Fields = {3: self.blob(table, 1)}
        if position := table.position(0):
            value = self.table(position)
            is_number = value.number(0, "<b") == 1
            fields |= {1: [value.number(1, "<q")]} if is_number else {2: self.blob(value, 2)}
        return fields


def model_message(image: memoryview) -> Message:
    """Gives the `ModelProto` that an `.ort` file stands for."""
    file = _File(image)
    try:
        session = file.table(0)
        version = bytes(b"".join(file.blob(session, 0))[:20])
    except Fail as error:
        raise _damaged(error) from None
    if not version.isdigit() or not OLDEST_VERSION <= int(version) <= NEWEST_VERSION:
        known = f"{OLDEST_VERSION} to {NEWEST_VERSION}"
        raise _damaged(f"its format version is {decode_text(version)!r}, and the known ones are {known}")
    models = file.child(session, 1, file.model)
    if not models or 7 not in models[0]:
        raise _damaged("it has no graph")
    return models[0]
