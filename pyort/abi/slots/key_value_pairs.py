"""These slots serve key-value pairs, which are plain dictionaries."""

from __future__ import annotations

from pyort.abi.slots import Borrowed, OrtApi, Owned, slot
from pyort.base.errors import InvalidArgument


@slot(OrtApi)
def CreateKeyValuePairs() -> Owned[dict[str, str]]:
    return {}


@slot(OrtApi)
def AddKeyValuePair(pairs: dict[str, str], key: str, value: str) -> None:
    if not key:
        raise InvalidArgument("a key can't be empty")
    pairs[key] = value


@slot(OrtApi)
def RemoveKeyValuePair(pairs: dict[str, str], key: str) -> None:
    pairs.pop(key, None)


@slot(OrtApi)
def GetKeyValue(pairs: dict[str, str], key: str) -> Borrowed[str | None]:
    return pairs.get(key)


@slot(OrtApi)
def GetKeyValuePairs(pairs: dict[str, str]) -> tuple[Borrowed[tuple[str, ...]], Borrowed[tuple[str, ...]], int]:
    keys = tuple(sorted(pairs))
    return keys, tuple(pairs[key] for key in keys), len(keys)
