"""These classes carry what providers have compiled to and from a caller's own functions, in place of files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyort.api.errors import MisusedCallback, callback_errors

_UNLIMITED = 2**64 - 1  # This is SIZE_MAX.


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
            raise MisusedCallback(f"the range from {offset} to {end} exceeds the payload size, {self.size}")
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
        if self.is_allocated:
            raise MisusedCallback("the buffer has already been allocated")
        if not 0 <= size <= self._max_size:
            raise MisusedCallback(f"{size} exceeds the configured maximum size: at most {self._max_size} bytes")
        self._content = bytearray(size)

    def write(self, data: Any, offset: int = 0) -> None:
        content = memoryview(data).cast("B")
        if self._content is None or not 0 <= offset <= self.size - len(content):
            raise MisusedCallback(
                f"a range of {len(content)} bytes at {offset} does not fit in the allocated {self.size}"
            )
        self._content[offset : offset + len(content)] = content


def context_reader(read_func: Callable[[str, OrtEpContextDataBuffer], None], max_size: int) -> tuple[Any, int]:
    """Wraps a Python read function as a C callback, and returns that with its state."""
    from pyort.abi import context_data

    _require_callable(read_func, "read")
    if not 0 < max_size < _UNLIMITED:
        raise MisusedCallback(f"max_data_size must be finite and greater than zero, and is {max_size}")

    def read(name: str) -> bytes:
        with callback_errors("Python EPContext data read callback failed"):
            read_func(name, buffer := OrtEpContextDataBuffer(max_size))
        if buffer._content is None:
            raise ValueError(f"the read callback must allocate its output buffer, and did not for {name!r}")
        return bytes(buffer._content)

    return context_data.reader(read)


def context_writer(write_func: Callable[[str, OrtEpContextData], None]) -> tuple[Any, int]:
    """Wraps a Python write function as a C callback, and returns that with its state."""
    from pyort.abi import context_data

    _require_callable(write_func, "write")

    def write(name: str, content: bytes) -> None:
        with callback_errors("Python EPContext data write callback failed"):
            write_func(name, OrtEpContextData(content))

    return context_data.writer(write)


def _require_callable(function: object, role: str) -> None:
    if not callable(function):
        raise MisusedCallback(f"the {role} callback must not be None, or anything else that is not callable")
