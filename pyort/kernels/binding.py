"""Chooses an instruction set, and turns a kernel's arguments into the words of its struct in arguments.h."""

from __future__ import annotations

import os
import struct
from functools import cache
from typing import Any

from pyort.base.errors import InvalidArgument
from pyort.kernels._native import ffi, lib

ISA_VARIABLE = "PYORT_ISA"
# Best first. The build for AVX-512 serves processors with and without VNNI.
_BUILDS = {"avx512vnni": lib.AVX512, "avx512": lib.AVX512, "avx2": lib.AVX2, "portable": lib.PORTABLE}
_DOUBLE = ffi.typeof("double")


class Kernels:
    """The kernels of one instruction set."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.has_vnni = name == "avx512vnni"
        self.has_bfloat16: bool = self.has_vnni and lib.supports_bfloat16()
        self.has_spare_adders = name != "portable" and lib.has_spare_adders()
        self.lanes: int = lib.lanes_of(_BUILDS[name])
        self.panel_width: int = lib.panel_width_of(_BUILDS[name])

    def address_of(self, kernel: str) -> int:
        return _address_of(self.name, kernel)

    def whole_vectors(self, count: Any) -> Any:
        return (count + self.lanes - 1) // self.lanes * self.lanes

    def call(self, kernel: str, pool: Any, **arguments: Any) -> None:
        """Runs a kernel that can't fail, at once. Pointers are given as numbers."""
        words = argument_words(kernel, arguments)
        lib.replay([self.address_of(kernel), len(words), 0, *words, 0], 0, ffi.NULL, ffi.NULL, pool, 0, ffi.NULL)


@cache
def _address_of(instruction_set: str, kernel: str) -> int:
    return lib.find_kernel(_BUILDS[instruction_set], kernel.encode())


def supported_instruction_sets() -> list[str]:
    return [
        name for name, build in _BUILDS.items() if lib.supports(build) and (name != "avx512vnni" or lib.supports_vnni())
    ]


def chosen_kernels() -> Kernels:
    return _kernels_named(os.environ.get(ISA_VARIABLE, "").strip().lower())


@cache  # asking the processor is slow in a virtual machine
def _kernels_named(name: str) -> Kernels:
    supported = supported_instruction_sets()
    name = name or supported[0]
    if name not in supported:
        raise InvalidArgument(f"{ISA_VARIABLE} is {name!r}, and this processor runs only {', '.join(supported)}")
    return Kernels(name)


@cache
def _members(ctype: Any) -> dict[str, tuple[int, Any, bool]]:
    """Each one's word and type, and whether its value goes there as it is."""
    return {name: (field.offset // 8, field.type, _is_one_word(field.type)) for name, field in ctype.fields}


def _is_one_word(ctype: Any) -> bool:
    return ctype.kind not in ("struct", "array") and ctype is not _DOUBLE


def argument_words(kernel: str, arguments: dict[str, Any]) -> list[Any]:
    """A dict gives a struct and a list gives an array. What is left out or None is 0; other objects pass through."""
    ctype = ffi.typeof(f"struct {kernel}_arguments")
    words: list[Any] = [0] * (ffi.sizeof(ctype) // 8)
    _place(words, 0, ctype, arguments)
    return words


def _place(words: list[Any], at: int, ctype: Any, value: Any) -> None:
    if value is None:
        return
    if ctype.kind == "struct":
        members = _members(ctype)
        for name, item in value.items():
            offset, member, is_one_word = members[name]
            if not is_one_word:
                _place(words, at + offset, member, item)
            elif item is not None:
                words[at + offset] = item
    elif ctype.kind == "array":
        if len(value) > ctype.length:
            raise RuntimeError(f"{len(value)} items don't fit in a kernel's argument of type {ctype.cname}")
        for index, item in enumerate(value):
            _place(words, at + index * ffi.sizeof(ctype.item) // 8, ctype.item, item)
    else:
        words[at] = struct.unpack("q", struct.pack("d", value))[0] if ctype is _DOUBLE else value
