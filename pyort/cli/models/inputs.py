"""Gathers a run's inputs: from files, from the command line, and by invention."""

from __future__ import annotations

import argparse
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from pyort.base.errors import InvalidArgument, OrtError
from pyort.cli.models.array_files import read_arrays
from pyort.cli.models.literals import read_literal
from pyort.cli.printing import note
from pyort.graph.types import MapType, TensorType, ValueType
from pyort.memory.element_types import STRING, Array, is_floating, name_of
from pyort.memory.values import Data, as_tensor_data
from pyort.plan.replay.python_step import describe
from pyort.runtime.invention import Inventor, tensor_type_in
from pyort.runtime.session import Session


class Inputs:
    """The inputs of a run. What the user gave is read and checked at once. `completed` adds the rest."""

    def __init__(self, session: Session, arguments: argparse.Namespace, *, reports_inventions: bool = True) -> None:
        self._reports_inventions = reports_inventions
        self._needed = [port.name for port in session.inputs]
        self._types = types = dict((*session.inputs, *session.overridable_initializers))
        self._given: dict[str, Data] = {}
        sizes, shapes = dict(arguments.dim), dict(arguments.shape)
        require_known("dimension", sizes, _dimension_names(types.values()))
        require_known("input", [*shapes, *dict(arguments.value)], types)
        self._reshaped = [name for name in shapes if name not in self._needed]  # The defaults of these inputs won't do.
        self._inventor = Inventor(sizes, shapes, arguments.seed)
        for name, shape in shapes.items():
            self._inventor.learn(types[name], shape)
        for source in arguments.input:
            for name, array in self._read(source):
                self._give(name, array)
        fillers = []
        for name, text in arguments.value:
            with _about_input(name):
                data = read_literal(text, types[name])
            if isinstance(data, np.ndarray) and data.ndim == 0:
                fillers.append((name, data))
            else:
                self._give(name, data)
        for name, element in fillers:  # These come last, because the other inputs settle their sizes.
            tensor = tensor_type_in(types[name])
            if tensor and (tensor.shape is not None or name in shapes):
                element = np.full(self._inventor.shape_of(name, tensor), element)
            self._give(name, element)
        for name, shape in shapes.items():
            if (actual := getattr(self._given.get(name), "shape", shape)) != shape:
                raise InvalidArgument(f"input {name!r} has the shape {list(actual)}, and --shape says {list(shape)}")

    @contextmanager
    def completed(self) -> Iterator[dict[str, Data]]:
        """Yields the feeds. If a run on invented ones fails, the error says what to try."""
        missing = [name for name in (*self._needed, *self._reshaped) if name not in self._given]
        invented = {name: self._inventor.invent(name, self._types[name]) for name in missing}
        if invented and self._reports_inventions:
            note("invented " + ", ".join(f"{name} {describe(data)}" for name, data in invented.items()))
        try:
            yield self._given | invented
        except OrtError as error:
            if not invented:
                raise
            advice = "if the invented inputs don't suit this model, use --input, --value, --dim or --shape"
            raise type(error)(f"{error} ({advice})") from error

    def _read(self, source: str) -> Iterator[tuple[str, Array]]:
        """Yields the names and arrays of one `--input [NAME=]FILE`."""
        name, equals, path = source.partition("=")
        if not equals or os.path.exists(source):
            name, path = "", source
        content = read_arrays(os.path.expanduser(path))  # A shell leaves the ~ after `NAME=` alone.
        if isinstance(content, np.ndarray):
            content = {os.path.splitext(os.path.basename(path))[0]: content}
        if name and name not in content and len(content) != 1:
            raise InvalidArgument(f"{path!r} has no array named {name!r}; it has {', '.join(content) or 'none'}")
        if name:
            content = {name: content[name] if name in content else content.popitem()[1]}
        elif len(content) == len(self._needed) == 1 and not content.keys() & self._types.keys():
            content = {self._needed[0]: content.popitem()[1]}
        require_known("input", content, self._types, "; write --input NAME=FILE")
        yield from content.items()

    def _give(self, name: str, data: Data) -> None:
        """Takes the user's data for an input, and has invented inputs fit its shape."""
        if name in self._given:
            raise InvalidArgument(f"input {name!r} is given twice")
        with _about_input(name):
            self._given[name] = data = _in_declared_type(data, tensor_type_in(self._types[name]))
            if isinstance(data, dict) and isinstance(declared := self._types[name], MapType):
                _converted(as_tensor_data(np.array(list(data.values()))), tensor_type_in(declared.value))
        if isinstance(data, np.ndarray):
            self._inventor.learn(self._types[name], data.shape)


@contextmanager
def _about_input(name: str) -> Iterator[None]:
    """Puts the input's name in front of an error's message."""
    try:
        yield
    except OrtError as error:
        raise error.within(f"input {name!r}") from None


def _in_declared_type(data: Data, declared: TensorType | None) -> Data:
    if isinstance(data, list):
        return [_in_declared_type(item, declared) for item in data]
    return _converted(as_tensor_data(data), declared) if isinstance(data, np.ndarray) else data


def _converted(array: Array, declared: TensorType | None) -> Array:
    """Casts an array to the declared type.

    numpy saves float64 and int64 unless told otherwise. Floats may be rounded; integers must survive exactly.
    """
    dtype = declared.dtype if declared else None
    if dtype is None or dtype == array.dtype or STRING in (dtype, array.dtype) or array.dtype.kind == "c":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        lost = _overflowed(array, converted) if is_floating(dtype) else converted != array
    if lost.any():
        raise InvalidArgument(f"the model takes {name_of(dtype)}, which can't hold the value {array[lost][0]}")
    return converted


def _overflowed(array: Array, converted: Array) -> Array:
    """Marks the elements that a cast did more to than round. Narrow types give NaN or their largest value instead."""
    before, after = np.abs(array.astype(float)), np.abs(converted.astype(float))
    return (np.isnan(before) != np.isnan(after)) | (np.isinf(before) != np.isinf(after)) | (before > 1 + 1.25 * after)


def _dimension_names(types: Iterable[ValueType | None]) -> list[str]:
    shapes = [tensor.shape or () for tensor in map(tensor_type_in, types) if tensor]
    return list(dict.fromkeys(dim for shape in shapes for dim in shape if isinstance(dim, str)))


def require_known(kind: str, names: Iterable[str], known: Collection[str], advice: str = "") -> None:
    """Raises if a name is not among the `known` ones. `kind` is a word such as "input"."""
    for name in names:
        if name not in known:
            raise InvalidArgument(
                f"the model has no {kind} named {name!r} (it has: {', '.join(known) or 'none'}){advice}"
            )
