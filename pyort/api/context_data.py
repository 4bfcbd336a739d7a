"""These classes carry what providers have compiled to and from a caller's own functions, in place of files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class OrtEpContextData:
    """What a provider has compiled."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    @property
    def size(self) -> int:
        return len(self._content)

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        """Returns `length` bytes from `offset` on, by default all that follow."""
        end = self.size if length is None else offset + length
        if not 0 <= offset <= end <= self.size:
            raise ValueError(f"the bytes from {offset} to {end} are not among the {self.size} of the data")
        return self._content[offset:end]


class OrtEpContextDataBuffer:
    """Where a read function puts what a provider compiled earlier."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._content: bytearray | None = None

    max_size = property(lambda self: self._max_size)
    is_allocated = property(lambda self: self._content is not None)
    size = property(lambda self: len(self._content or b""))

    def allocate(self, size: int) -> None:
        if self.is_allocated or not 0 <= size <= self._max_size:
            raise ValueError(f"the buffer is allocated once, with at most {self._max_size} bytes, and {size} are asked")
        self._content = bytearray(size)

    def write(self, data: Any, offset: int = 0) -> None:
        content = memoryview(data).cast("B")
        if self._content is None or not 0 <= offset <= self.size - len(content):
            raise ValueError(f"{len(content)} bytes at {offset} don't fit the {self.size} that were allocated")
        self._content[offset : offset + len(content)] = content


def context_reader(read_func: Callable[[str, OrtEpContextDataBuffer], None], max_size: int) -> tuple[Any, int]:
    """Wraps a Python read function as a C callback, and returns that with its state."""
    from pyort.abi import context_data

    if not callable(read_func) or max_size <= 0:
        raise ValueError("read_func must be callable, and max_data_size more than 0")

    def read(name: str) -> bytes:
        read_func(name, buffer := OrtEpContextDataBuffer(max_size))
        if buffer._content is None:
            raise ValueError(f"the read function allocated nothing for {name!r}")
        return bytes(buffer._content)

    return context_data.reader(read)
