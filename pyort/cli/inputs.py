"""Gathers a run's inputs: from files, from the command line, and by invention."""

from __future__ import annotations

import argparse
import os
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, OrtError
from pyort.cli.array_files import read_arrays
from pyort.cli.invention import Inventor, tensor_type_in
from pyort.cli.printing import note
from pyort.graph.types import MapType, TensorType, ValueType
from pyort.memory.element_types import STRING, Array, is_floating, name_of
from pyort.memory.values import Data, as_tensor_data
from pyort.plan.python_step import describe
from pyort.runtime.session import Session


class Inputs:
    """What the user gave is read and checked at once. `complete` adds the rest."""

    def __init__(self, session: Session, arguments: argparse.Namespace) -> None:
        self._needed = [port.name for port in session.inputs]
        self._types = types = dict((*session.inputs, *session.overridable_initializers))
        self._given: dict[str, Data] = {}
        sizes, shapes = dict(arguments.dim), dict(arguments.shape)
        _require_known("dimension", sizes, _dimension_names(types.values()))
        _require_known("input", [*shapes, *dict(arguments.value)], types)
        self._inventor = Inventor(sizes, shapes, arguments.seed)
        for name, shape in shapes.items():
            self._inventor.learn(types[name], shape)
        for source in arguments.input:
            for name, array in self._read(source):
                self._give(name, array)
        # Lists first: they settle the sizes of the inputs that one number fills.
        for name, literal in sorted(arguments.value, key=lambda entry: not isinstance(entry[1], list)):
            self._give(name, self._from_literal(name, literal))

    def complete(self) -> dict[str, Data]:
        missing = [name for name in self._needed if name not in self._given]
        invented = {name: self._inventor.invent(name, self._types[name]) for name in missing}
        if invented:
            note("invented " + ", ".join(f"{name} {describe(data)}" for name, data in invented.items()))
        return self._given | invented

    def _read(self, source: str) -> Iterator[tuple[str, Array]]:
        name, equals, path = source.partition("=")
        if not equals or os.path.exists(source):
            name, path = "", source
        content = read_arrays(os.path.expanduser(path))  # a shell leaves the ~ after `NAME=` alone
        if isinstance(content, np.ndarray):
            content = {os.path.splitext(os.path.basename(path))[0]: content}
        if name and name not in content and len(content) != 1:
            raise InvalidArgument(f"{path!r} has no array named {name!r}; it has {', '.join(content) or 'none'}")
        if name:
            content = {name: content[name] if name in content else content.popitem()[1]}
        elif len(content) == len(self._needed) == 1 and not content.keys() & self._types.keys():
            content = {self._needed[0]: content.popitem()[1]}
        _require_known("input", content, self._types, "; write --input NAME=FILE")
        yield from content.items()

    def _from_literal(self, name: str, literal: Any) -> Data:
        declared = self._types[name]
        if isinstance(declared, MapType) and isinstance(literal, dict):
            return literal if declared.key == STRING else {_integer_key(name, key): literal[key] for key in literal}
        tensor = tensor_type_in(declared)
        try:
            array = np.array(literal, STRING if tensor and tensor.dtype == STRING else None)
        except ValueError as error:
            raise InvalidArgument(f"the value of input {name!r} is not a tensor: {error}") from None
        return np.full(self._inventor.shape_of(name, tensor), array) if tensor and array.ndim == 0 else array

    def _give(self, name: str, data: Data) -> None:
        if name in self._given:
            raise InvalidArgument(f"input {name!r} is given twice")
        if isinstance(data, np.ndarray):
            try:
                data = _converted(as_tensor_data(data), tensor_type_in(self._types[name]))
            except OrtError as error:
                raise error.within(f"input {name!r}") from None
            self._inventor.learn(self._types[name], data.shape)
        self._given[name] = data


def _integer_key(name: str, key: str) -> int:
    try:
        return int(key)
    except ValueError:
        raise InvalidArgument(f"the keys of input {name!r} are integers, and one is {key!r}") from None


def _converted(array: Array, declared: TensorType | None) -> Array:
    """numpy saves float64 and int64 unless told otherwise. Floats may be rounded; integers must survive exactly."""
    dtype = declared.dtype if declared else None
    if dtype is None or dtype == array.dtype or STRING in (dtype, array.dtype) or array.dtype.kind == "c":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        lost = np.isfinite(converted) != np.isfinite(array) if is_floating(dtype) else converted != array
    if lost.any():
        raise InvalidArgument(f"the model takes {name_of(dtype)}, which can't hold the value {array[lost][0]}")
    return converted


def _dimension_names(types: Iterable[ValueType | None]) -> list[str]:
    shapes = [tensor.shape or () for tensor in map(tensor_type_in, types) if tensor]
    return list(dict.fromkeys(dim for shape in shapes for dim in shape if isinstance(dim, str)))


def _require_known(kind: str, names: Iterable[str], known: Collection[str], advice: str = "") -> None:
    for name in names:
        if name not in known:
            raise InvalidArgument(
                f"the model has no {kind} named {name!r} (it has: {', '.join(known) or 'none'}){advice}"
            )
