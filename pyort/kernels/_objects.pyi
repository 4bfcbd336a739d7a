from collections.abc import Mapping
from typing import Any

from pyort.memory.element_types import Array

def text_table(words: Array, /) -> bytes:
    """A hash table from each string to its last position."""

def encode_texts(table: bytes, unknown: int, /, *arrays: Array) -> tuple[Array, ...]:
    """Each string's position in the table. The nth string of all has the code `unknown - n` if the table lacks it."""

def split_runs(
    texts: Array,
    ascii_roles: bytes | None,
    is_member: Mapping[int, bool] | bool,
    shortest: int,
    fillers: tuple[str] | tuple[str, str, str],
    table: bytes | None,
    /,
) -> Array:
    """A padded row of tokens for each string, or with a `table` their positions in it, or -1.

    `ascii_roles` has an `enum role` for each of the 128 characters, or is None to make each character a token. The
    `fillers` are the padding, and the marks around a row if there are any.
    """

def padded_rows(rows: list[list[str]], x: Array, padding: str, /) -> Array:
    """The lists, of which there is one for each element of `x`, along a new last axis."""

def murmur_hash(x: Array, seed: int, /) -> Array:
    """The hash of each string or number, as uint32."""

def decimals_of(x: Array, /) -> Array:
    """A string for each element, which int64 must hold."""

def doubles_in(texts: Array, /) -> Array:
    """The number that each string spells. It raises a ValueError if one has anything else, even a space."""

def zip_maps(x: Array, model: dict[Any, None], keys: tuple[Any, ...], columns: bytes, /) -> list[dict[Any, float]]:
    """A copy of `model` for each row, in which each key has the score in its column. The columns are int64."""
