from typing import Any

from pyort.memory.element_types import Array

def leading_run(data: memoryview, tag: int, /) -> tuple[int, int, bytes | None]:
    """The size and the count of the whole fields with this one-byte tag at the start, and their numbers, packed."""

def varints(packed: memoryview, /) -> Array:
    """The numbers as int64. A ValueError says how they are damaged."""

def contents(run: memoryview, count: int, as_texts: bool, /) -> list[Any]:
    """The content of each length-delimited field of a run, as a view or as a string."""

def numbers_in(array: Array, /) -> tuple[Any, ...]:
    """The elements of a contiguous array of int64 or float32."""
