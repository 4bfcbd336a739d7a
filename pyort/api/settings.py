"""Provides the checked attributes that `SessionOptions` and `RunOptions` are made of."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


def as_text(value: object) -> str:
    """Returns the value if it is a `str`, and raises a TypeError otherwise."""
    if not isinstance(value, str):
        raise TypeError(f"expected a str, not {type(value).__name__}")
    return value


def as_switch(value: object) -> bool:
    """Converts a value to a `bool`, but refuses text."""
    if isinstance(value, (str, bytes)):  # The texts "0" and "false" would count as true.
        raise TypeError(f"expected a bool, not {type(value).__name__}")
    return bool(value)


class Setting(Generic[_T]):
    """An attribute that lives in the core's options, under the same name unless `field` gives another."""

    def __init__(self, convert: Callable[[Any], _T], field: str = "") -> None:
        self._convert = convert
        self._field = field

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self._field = self._field or name

    def __get__(self, options: Any, owner: type | None = None) -> _T:
        if options is None:
            return self  # type: ignore[return-value]
        return self._convert(getattr(options._options, self._field))

    def __set__(self, options: Any, value: _T) -> None:
        try:
            setattr(options._options, self._field, self._convert(value))
        except (TypeError, ValueError) as error:
            raise TypeError(f"can't set {self._name} to {value!r}: {error}") from None


def config_entry(config: dict[str, str], key: str, owner: str) -> str:
    """Looks a key up, and raises as `onnxruntime` does if it is missing."""
    if key not in config:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return config[key]
