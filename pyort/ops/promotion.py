"""Gives the definitions numpy 2's rules of promotion (NEP 50) on numpy 1. Only numpy 1 imports this module.

numpy 1 picks a type for a scalar by its value. So a float32 of rank 0 times `0.5` is a double, and bytes minus an int32
of rank 0 wrap round. Its switch for the new rules would change the whole process, the user's own code included. The
definitions therefore get their inputs as a subclass of array, which hands numpy no scalars.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from pyort.graph.facts import Fact

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_RANKS_OF_NUMBERS = {bool: 0, int: 1, float: 2, complex: 3}


class TypedArray(np.ndarray[Any, Any]):
    """An array whose type counts whatever its rank. Its results are such arrays too, even where numpy gives scalars."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        given, operands = options.get("out"), _plain(inputs)
        options = {name: _plain(value) for name, value in options.items()}
        if method == "__call__" and ufunc.nin > 1 and not ufunc.signature and ufunc is not np.ldexp:
            result = _elementwise(ufunc, (), operands, options)
        else:
            result = getattr(ufunc, method)(*operands, **options)
        return given[0] if given and len(given) == 1 else _typed(result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        arguments, options = _plain(arguments), {name: _plain(value) for name, value in options.items()}
        if function is np.where and len(arguments) == 3:
            return _typed(_elementwise(function, arguments[:1], arguments[1:], options))
        if function is np.clip:
            return _typed(_elementwise(function, (), arguments, options))
        return _typed(function(*arguments, **options))

    def __getitem__(self, key: Any) -> Any:
        return _typed(super().__getitem__(key))


def _typed(item: Any) -> Any:
    if type(item) is tuple:
        return tuple(map(_typed, item))
    is_numeric = isinstance(item, np.ndarray | np.generic) and item.dtype.kind not in "OSU"
    return np.asarray(item).view(TypedArray) if is_numeric and type(item) is not TypedArray else item


def _plain(item: Any) -> Any:
    if type(item) in (tuple, list):
        return type(item)(map(_plain, item))
    return item.view(np.ndarray) if type(item) is TypedArray else item


def _as_operand(item: Any, common: np.dtype[Any]) -> Any:
    """Gives an array of rank 1 or more. A Python number takes the arrays' common type, if that can hold its kind."""
    rank = _RANKS_OF_NUMBERS.get(type(item))
    if rank is None:
        return None if item is None else np.atleast_1d(item)
    if common.kind in "iu" and rank == 1 and not np.iinfo(common).min <= item <= np.iinfo(common).max:
        return np.array([item])
    if common.kind == "f" and rank == 3:
        return np.array([item], np.result_type(common, np.complex64))
    return np.array([item], common if rank <= _RANKS[common.kind] else None)


def _elementwise(function: Any, conditions: Sequence[Any], operands: Sequence[Any], options: dict[str, Any]) -> Any:
    """Calls a function whose arguments broadcast. Only the `operands` decide the type of its result."""
    dtypes = [item.dtype for item in operands if isinstance(item, np.ndarray | np.generic)]
    if not dtypes or any(dtype.kind not in _RANKS or dtype.isbuiltin == 2 for dtype in dtypes):
        return function(*conditions, *operands, **options)  # The types of ml_dtypes have rules of their own.
    common = np.result_type(*dtypes)
    if (out := options.get("out")) is not None:
        options["out"] = tuple(map(np.atleast_1d, out)) if type(out) is tuple else np.atleast_1d(out)
    result = function(*conditions, *(_as_operand(item, common) for item in operands), **options)
    if any(map(np.ndim, (*conditions, *operands, *(out if type(out) is tuple else (out,))))):
        return result
    return tuple(part.reshape(()) for part in result) if type(result) is tuple else result.reshape(())


def with_new_promotion(define: Callable[..., Any], dtype_rule: Callable[..., Any] | None) -> Callable[..., Any]:
    """Wraps a definition, which then takes and gives plain arrays as before."""

    def compute(*inputs: Any, **attributes: Any) -> Any:
        if any(map(callable, attributes.values())):  # A subgraph would pass the subclass on to users' operators.
            return define(*inputs, **attributes)
        typed = [_typed(item) if isinstance(item, np.ndarray) else item for item in inputs]
        result = _plain(define(*typed, **attributes))
        outputs = result if type(result) is tuple else (result,)
        if not dtype_rule or not any(map(_is_double, outputs)) or any(map(_is_double, inputs)):
            return result
        # An array that the definition made from nothing has the old rules, by which a large number widens it.
        facts = [Fact.of(item) if isinstance(item, np.ndarray) else None if item is None else Fact() for item in inputs]
        dtypes = dtype_rule(*facts, **attributes)
        pairs = zip(outputs, chain(dtypes, repeat(None)) if isinstance(dtypes, list) else repeat(dtypes))
        return tuple(y.astype(dtype) if _is_double(y) and dtype == np.float32 else y for y, dtype in pairs)

    return compute


def _is_double(item: Any) -> bool:
    return isinstance(item, np.ndarray | np.generic) and item.dtype == np.float64
