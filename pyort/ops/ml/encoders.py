"""Operators that look categories up, or convert between maps and tensors."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.graph.dims import unknown_dim
from pyort.graph.facts import Fact
from pyort.graph.ir import Value
from pyort.kernels.objects import objects
from pyort.memory.element_types import FLOAT32, INT64, STRING, DType, name_of
from pyort.memory.values import check_shape
from pyort.ops.ml.scores import ML, as_rows
from pyort.ops.operands import Array, Data, Floating
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, same_shape
from pyort.ops.standard.lookup import Encode, Lookup, column, require_choice, the_one_of


class Translation:
    def __init__(self, keys: Array, values: Array, default: Any) -> None:
        if keys.size != values.size:
            raise InvalidGraph(f"expected as many values as keys, got {values.size} values and {keys.size} keys")
        self.keys = Lookup(keys)
        self.values = np.concatenate([values, column([default], values.dtype)])  # position -1 is the default

    def coded(self, encode: Encode) -> Translation:
        values = encode(self.values)
        return Translation(encode(self.keys.array), values[:-1], values[-1])


class Translations:
    """The input's type chooses the direction, where there are two."""

    def __init__(self, *directions: Translation) -> None:
        self._directions = directions

    def for_input(self, x: Operand) -> Translation:
        chosen = self._directions[0 if x.dtype == STRING else -1]
        chosen.keys.check(x)
        return chosen

    def coded(self, x: Value, encode: Encode) -> Translations:
        return Translations(self.for_input(x.fact).coded(encode))


def _categories(
    *,
    cats_strings: tuple[str, ...] = (),
    cats_int64s: tuple[int, ...] = (),
    default_string: str = "_Unused",
    default_int64: int = -1,
) -> Translations:
    texts, numbers = column(cats_strings, STRING), column(cats_int64s, INT64)
    return Translations(Translation(texts, numbers, default_int64), Translation(numbers, texts, default_string))


def _numbered_classes(
    *, classes_strings: tuple[str, ...] = (), default_string: str = "_Unused", default_int64: int = -1
) -> Translations:
    numbers = tuple(range(len(classes_strings)))
    return _categories(
        cats_strings=classes_strings, cats_int64s=numbers, default_string=default_string, default_int64=default_int64
    )


def _keys_and_values(
    *,
    keys_strings: tuple[str, ...] | None = None,
    keys_int64s: tuple[int, ...] | None = None,
    keys_floats: tuple[float, ...] | None = None,
    keys_tensor: Array | None = None,
    values_strings: tuple[str, ...] | None = None,
    values_int64s: tuple[int, ...] | None = None,
    values_floats: tuple[float, ...] | None = None,
    values_tensor: Array | None = None,
    default_string: str = "_Unused",
    default_int64: int = -1,
    default_float: float = -0.0,
    default_tensor: Array | None = None,
) -> Translations:
    keys = the_one_of(
        keys_strings=(keys_strings, STRING),
        keys_int64s=(keys_int64s, INT64),
        keys_floats=(keys_floats, FLOAT32),
        keys_tensor=(keys_tensor, None),
    )
    values = the_one_of(
        values_strings=(values_strings, STRING),
        values_int64s=(values_int64s, INT64),
        values_floats=(values_floats, FLOAT32),
        values_tensor=(values_tensor, None),
    )
    default = {"O": default_string, "f": default_float}.get(values.dtype.kind, default_int64)
    if default_tensor is not None:
        if default_tensor.size != 1 or default_tensor.dtype != values.dtype:
            raise InvalidGraph(
                f"expected default_tensor to be one {name_of(values.dtype)}, "
                f"got {default_tensor.size} of type {name_of(default_tensor.dtype)}"
            )
        default = default_tensor.item()
    return Translations(Translation(keys, values, default))


def _translated_type(x: Fact, *, tables: Translations) -> DType:
    return tables.for_input(x).values.dtype


@op("CategoryMapper", domain=ML, prepare=_categories, dtype=_translated_type, shape=same_shape)
@op("LabelEncoder", domain=ML, prepare=_numbered_classes, dtype=_translated_type, shape=same_shape)
@op("LabelEncoder", since=2, domain=ML, prepare=_keys_and_values, dtype=_translated_type, shape=same_shape)
def translate(x: Array, *, tables: Translations) -> Array:
    table = tables.for_input(x)
    return table.values[table.keys.positions(x).reshape(-1)].reshape(x.shape)


class Categories:
    def __init__(
        self, *, cats_strings: tuple[str, ...] | None = None, cats_int64s: tuple[int, ...] | None = None, zeros: int = 1
    ) -> None:
        self.keys = Lookup(the_one_of(cats_strings=(cats_strings, STRING), cats_int64s=(cats_int64s, INT64)))
        self.allows_unknown = bool(zeros)

    def coded(self, x: Value, encode: Encode) -> Categories | None:
        if self.keys.dtype != STRING:
            return None
        coded = copy(self)
        coded.keys = Lookup(encode(self.keys.array))
        return coded

    def rows_for(self, x: Array, quoted: Callable[[int], str]) -> Array:
        """`quoted` spells the element at a flat index, for an error."""
        positions = self.keys.positions(x if x.dtype == STRING else x.astype(INT64)).reshape(-1)
        if x.dtype.kind == "f":
            positions = np.where(np.isfinite(x).reshape(-1), positions, -1)
        known = np.flatnonzero(positions >= 0)
        if known.size < x.size and not self.allows_unknown:
            raise InvalidArgument(f"Unknown Category {quoted(int(positions.argmin()))}, and the attribute zeros is 0")
        y = np.zeros((x.size, self.keys.size), FLOAT32)
        y[known, positions[known]] = 1
        return y.reshape(*x.shape, self.keys.size)


@op(
    "OneHotEncoder",
    domain=ML,
    prepare=Categories,
    dtype=fixed_type(FLOAT32),
    shape=lambda x, *, categories: (*x.shape, categories.keys.size),
)
def one_hot_encoder(x: Array, *, categories: Categories) -> Array:
    return categories.rows_for(x, lambda index: repr(x.item(index)))


class MapLabels:
    """The labels in order, as ONNX Runtime's maps are, and the column of each."""

    def __init__(
        self, *, classlabels_strings: tuple[str, ...] | None = None, classlabels_int64s: tuple[int, ...] | None = None
    ) -> None:
        labels = the_one_of(
            classlabels_strings=(classlabels_strings, STRING), classlabels_int64s=(classlabels_int64s, INT64)
        )
        order = np.argsort(labels, kind="stable")
        self.keys, self.columns = tuple(labels[order].tolist()), order.astype(INT64).tobytes()
        self.empty_map = dict.fromkeys(self.keys)


@op("ZipMap", domain=ML, prepare=MapLabels, dtype=None, on_objects=True)
def zip_map(x: Floating, *, labels: MapLabels) -> list[dict[Any, float]]:
    if x.ndim != 2 or x.shape[1] != len(labels.keys):
        as_rows(x, len(labels.keys))
    return objects.zip_maps(x, labels.empty_map, labels.keys, labels.columns)


def _require_map(x: Data) -> None:
    if not isinstance(x, dict):
        raise InvalidArgument(f"expected a map as input, got a {'sequence' if isinstance(x, list) else 'tensor'}")


class Vocabulary:
    def __init__(
        self,
        *,
        string_vocabulary: tuple[str, ...] | None = None,
        int64_vocabulary: tuple[int, ...] | None = None,
        input_types: tuple[Any, ...],
    ) -> None:
        keys = the_one_of(string_vocabulary=(string_vocabulary, STRING), int64_vocabulary=(int64_vocabulary, INT64))
        self.size = keys.size
        self.columns = dict(zip(keys.tolist(), range(keys.size)))
        # Where a key is listed twice, each column repeats the last one that has its key.
        self.sources = Lookup(keys).positions(keys) if len(self.columns) < keys.size else None
        # A dict doesn't tell float from double, and an empty one tells nothing.
        self.dtype: DType | None = getattr(getattr(input_types[0], "value", None), "dtype", None)


@op(
    "DictVectorizer",
    domain=ML,
    prepare=Vocabulary,
    dtype=lambda x, *, vocabulary: vocabulary.dtype,
    shape=lambda x, *, vocabulary: (1, vocabulary.size),
    on_objects=True,
)
def dict_vectorizer(x: Data, *, vocabulary: Vocabulary) -> Array:
    _require_map(x)
    dtype = vocabulary.dtype
    if dtype is None:
        first = next(iter(x.values()), 0.0)
        dtype = STRING if isinstance(first, str) else INT64 if isinstance(first, int) else FLOAT32
    y = np.full((1, vocabulary.size), "", dtype) if dtype == STRING else np.zeros((1, vocabulary.size), dtype)
    row, columns = y[0], vocabulary.columns
    for key, value in x.items():
        if key in columns:
            row[columns[key]] = value
    return y if vocabulary.sources is None else y.take(vocabulary.sources, 1)


def _integer(value: str | float) -> int:
    try:
        return int(value)
    except ValueError:
        return int(float(value))


_MAP_CASTS: dict[str, tuple[DType, Callable[[Any], Any], Any]] = {
    "TO_FLOAT": (FLOAT32, float, 0),
    "TO_INT64": (INT64, _integer, 0),
    "TO_STRING": (STRING, lambda value: value if isinstance(value, str) else f"{value:f}", "0.f"),
}


def _cast_map_type(x: Fact, *, cast_to: str, map_form: str, max_map: int) -> DType:
    require_choice("cast_to", cast_to, _MAP_CASTS)
    require_choice("map_form", map_form, ("DENSE", "SPARSE"))
    if map_form == "SPARSE":
        check_shape((max_map,))
    return _MAP_CASTS[cast_to][0]


@op(
    "CastMap",
    domain=ML,
    dtype=_cast_map_type,
    shape=lambda x, *, cast_to, map_form, max_map: (1, max_map if map_form == "SPARSE" else unknown_dim()),
    on_objects=True,
)
def cast_map(x: Data, *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1) -> Array:
    _require_map(x)
    _cast_map_type(x, cast_to=cast_to, map_form=map_form, max_map=max_map)
    dtype, convert, padding = _MAP_CASTS[cast_to]
    if not x:
        return np.full((1, 0 if map_form == "DENSE" else max_map), padding, dtype)
    if map_form == "DENSE":
        return np.fromiter(map(convert, map(x.__getitem__, sorted(x))), dtype, len(x)).reshape(1, -1)
    if min(x) < 0:
        raise InvalidArgument(f"the keys of a sparse map can't be negative, and one is {min(x)}")
    kept = x if max(x) < max_map else {key: value for key, value in x.items() if key < max_map}
    y = np.full((1, max_map), padding, dtype) if padding else np.zeros((1, max_map), dtype)
    y[0][np.fromiter(kept, INT64, len(kept))] = np.fromiter(map(convert, kept.values()), dtype, len(kept))
    return y
