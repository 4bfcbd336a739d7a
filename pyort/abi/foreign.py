"""Calls into callers' C and C++ code: their functions, their structs of functions, and their libraries."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from pyort.abi._declarations import MEMBERS_SINCE
from pyort.abi.library import ffi, lib, raise_for_status
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import Fail, InvalidArgument, NoSuchFile, OrtError, RuntimeException
from pyort.base.finalizers import when_gone
from pyort.base.logging import default_logger
from pyort.memory.element_types import decode_text, encode_text

_WORDS, _THROWN = ffi.typeof("uintptr_t[8]"), ffi.typeof("struct thrown*")


def raise_if_thrown(thrown: Any) -> None:
    """Raises the C++ exception that a native call has caught, if there was one."""
    if thrown.text[0] != b"\0":
        raise RuntimeException(ffi.string(thrown.text).decode("utf-8", "replace"))


def call(function: Any, *arguments: Any) -> Any:
    """Calls a C function. Arguments are numbers, cffi pointers and text. A C++ exception is raised as an error."""
    kept = [ffi.new("char[]", encode_text(item)) if isinstance(item, str) else item for item in arguments]
    words = ffi.new(_WORDS, [item % 2**64 if isinstance(item, int) else address_of_pointer(item) for item in kept])
    thrown = ffi.new(_THROWN)
    word = lib.call_catching(address_of_pointer(function), words, thrown)
    raise_if_thrown(thrown)
    result = ffi.typeof(function).result
    if result.kind == "primitive":
        return bool(word & 0xFF) if result.cname == "_Bool" else int(ffi.cast(result, word))
    return None if result.kind == "void" else ffi.cast(result, word)


def text_of(pointer: Any) -> str:
    """Decodes a C string. NULL gives ""."""
    return decode_text(ffi.string(pointer)) if pointer else ""


def words(numbers: Iterable[int]) -> Any:
    """Makes a C array of pointer-sized numbers."""
    return ffi.new("uintptr_t[]", list(numbers))


class Struct:
    """A caller's struct of functions, each of which takes the struct first. It ends with the version that it states."""

    def __init__(self, kind: str, address: Any) -> None:
        self.kind = kind
        self.pointer = ffi.cast(f"{kind}*", address)
        self.address = address_of_pointer(self.pointer)
        if not self.address:
            raise InvalidArgument(f"the {kind} is NULL")
        since = MEMBERS_SINCE[kind]
        self.version = max(ffi.cast("uint32_t*", address)[0], min(since.values()))

    def member(self, name: str) -> Any:
        """Returns one of the struct's functions, or None if it is NULL or newer than the struct."""
        return (self.version >= MEMBERS_SINCE[self.kind][name] and getattr(self.pointer, name)) or None

    def required(self, name: str) -> Any:
        """Returns one of the struct's functions, or raises if it has none of this name."""
        function = self.member(name)
        if function is None:
            raise InvalidArgument(f"the caller's {self.kind} has no {name} function")
        return function

    def call(self, name: str, *arguments: Any) -> Any:
        return call(self.required(name), self.address, *arguments)

    def call_or(self, default: Any, name: str, *arguments: Any) -> Any:
        """Calls a function of the struct, or returns `default` if there is none."""
        return self.call(name, *arguments) if self.member(name) else default

    def do(self, name: str, *arguments: Any) -> None:
        """Calls a function that returns a status, and raises that unless it is NULL."""
        raise_for_status(self.call(name, *arguments))

    def do_if_present(self, name: str, *arguments: Any) -> None:
        raise_for_status(self.call_or(0, name, *arguments))

    def get(self, name: str, *arguments: Any, default: Any = 0) -> Any:
        """Returns what a function writes to its last parameter, with a pointer as a number.

        If the struct has no such function, it returns `default`.
        """
        function = self.member(name)
        if function is None:
            return default
        out = ffi.new(ffi.typeof(function).args[-1])
        self.do(name, *arguments, out)
        return address_of_pointer(out[0]) if isinstance(out[0], ffi.CData) else out[0]


def on_release(target: object, clean_up: Callable[..., object], *arguments: Any) -> None:
    """Calls into the caller's code once `target` is gone, and keeps the arguments alive until then.

    Not at exit, when that code's own static objects may be gone.
    """
    when_gone(target, _clean_up_quietly, clean_up, arguments)


def _clean_up_quietly(clean_up: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    """Runs a clean-up unless Python is ending, and logs its error in place of raising it."""
    try:
        if not sys.is_finalizing():
            clean_up(*arguments)
    except OrtError as error:
        default_logger.error(f"a plugin's clean-up failed: {error}")


def release_with(target: object, struct: Struct, *owners: object) -> None:
    """Calls the struct's `Release` function once `target` is gone. The `owners` outlive the struct."""
    on_release(target, lambda *_: struct.call_or(None, "Release"), *owners)


def load_library(path: str) -> Any:
    """Loads a shared library for good, since its exit handlers and threads may outlive whatever we know of it."""
    import ctypes

    from pyort.abi.library_paths import located

    try:
        return ctypes.CDLL(path and located(path), os.RTLD_NOW | os.RTLD_LOCAL)
    except (OSError, ValueError) as error:
        kind = NoSuchFile if "/" in path and not os.path.exists(path) else Fail
        raise kind(f"Failed to load library {path!r}: {error}").known_as(Fail) from None


def path_of(library: Any) -> str:
    """Returns what loads a library again from any folder: its absolute path, or the name that the system found."""
    return os.path.abspath(library._name) if "/" in library._name else library._name


def exported(library: Any, name: str, kind: str) -> Any:
    """Returns a library's function as a pointer of the C type `kind`, or raises if there is no such symbol."""
    import ctypes

    try:
        return ffi.cast(kind, ctypes.cast(library[name], ctypes.c_void_p).value)
    except AttributeError:
        raise Fail(f"Failed to get symbol {name!r} from {library._name or 'the process'}") from None
