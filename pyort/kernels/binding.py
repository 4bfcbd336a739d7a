"""Chooses an instruction set, and turns a kernel's arguments into the words of its struct in arguments/."""

from __future__ import annotations

import os
import struct
from functools import cache, partial
from itertools import count, takewhile
from typing import Any, NamedTuple

from pyort.base.errors import InvalidArgument
from pyort.kernels._native import ffi, lib

ISA_VARIABLE = "PYORT_ISA"
_DOUBLE, _POINTER = ffi.typeof("double"), ffi.typeof("void *")


class _InstructionSet(NamedTuple):
    """A build of the kernels, the features that it must have, and those that it uses where they are there."""

    build: int
    required: int = 0
    optional: int = 0


_INSTRUCTION_SETS = {  # The best comes first.
    "avx512vnni": _InstructionSet(lib.AVX512, lib.FEATURE_AVX512_VNNI, lib.FEATURE_AVX512_BF16),
    "avx512": _InstructionSet(lib.AVX512),
    "avxvnni": _InstructionSet(lib.AVX2, lib.FEATURE_AVX_VNNI),
    "avx2": _InstructionSet(lib.AVX2),
    # Every aarch64 processor has NEON, so the portable build uses it, and these only add micro-kernels.
    "i8mm": _InstructionSet(lib.PORTABLE, lib.FEATURE_NEON | lib.FEATURE_DOTPROD | lib.FEATURE_I8MM),
    "dotprod": _InstructionSet(lib.PORTABLE, lib.FEATURE_NEON | lib.FEATURE_DOTPROD),
    "neon": _InstructionSet(lib.PORTABLE, lib.FEATURE_NEON),
    "portable": _InstructionSet(lib.PORTABLE),
}


class MicroKernel(NamedTuple):
    """A micro-kernel's number, and what its `struct micro_kernel_descriptor` says of the packed weights."""

    number: int
    panel_width: int
    column_step: int
    step_depth: int
    has_schedules: bool

    def padded(self, columns: Any) -> Any:
        """Gives the columns that the panels of a matrix have."""
        return (columns + self.column_step - 1) // self.column_step * self.column_step


def _best_micro_kernels(build: int, features: int) -> dict[str, MicroKernel]:
    """Gives, for each format, the fastest micro-kernel that needs no other features."""
    descriptors = enumerate(takewhile(bool, (lib.describe_micro_kernel(build, number) for number in count())))
    usable = [(number, x) for number, x in descriptors if x.format and not x.features & ~features]
    return {
        ffi.string(x.format).decode(): MicroKernel(number, x.panel_width, x.column_step, x.step_depth, x.has_schedules)
        for number, x in sorted(usable, key=lambda pair: pair[1].features)
    }


class Kernels:
    """The kernels of one instruction set."""

    def __init__(self, name: str) -> None:
        self.name = name
        build, required, optional = _INSTRUCTION_SETS[name]
        self.features: int = required | optional & lib.processor_features()
        self.micro_kernels = _best_micro_kernels(build, self.features)
        self.has_bfloat16 = bool(self.features & lib.FEATURE_AVX512_BF16)
        self.has_spare_adders = name != "portable" and lib.has_spare_adders()
        self.lanes: int = lib.lanes_of(build)
        self.panel_width: int = lib.panel_width_of(build)

    def address_of(self, kernel: str) -> int:
        return _address_of(self.name, kernel)

    def whole_vectors(self, count: Any) -> Any:
        return (count + self.lanes - 1) // self.lanes * self.lanes

    def call(self, kernel: str, pool: Any, **arguments: Any) -> None:
        """Runs a kernel that can't fail, at once. Pointers are given as numbers."""
        words = [0] * (ffi.sizeof(_struct_of(kernel)) // 8)
        for at, number in by_words(kernel, arguments).items():
            words[at] = word_of(number)
        lib.call_kernel(self.address_of(kernel), words, pool)


class RepeatedCall:
    """A kernel that can't fail, for a loop in Python that has no time to lay its `arguments` out in each turn."""

    def __init__(self, kernels: Kernels, kernel: str, pool: Any, **numbers: int) -> None:
        self.arguments = ffi.new(f"struct {kernel}_arguments *", numbers)
        self.run = partial(lib.call_kernel, kernels.address_of(kernel), ffi.cast("int64_t *", self.arguments), pool)
        self._buffers: dict[str, Any] = {}

    def point_at(self, **arrays: Any) -> None:
        """Sets pointers to contiguous arrays, and keeps those alive."""
        for name, array in arrays.items():
            self._buffers[name] = buffer = ffi.from_buffer(array)
            setattr(self.arguments, name, ffi.cast(_POINTER, buffer))


@cache
def _address_of(instruction_set: str, kernel: str) -> int:
    return lib.find_kernel(_INSTRUCTION_SETS[instruction_set].build, kernel.encode())


def supported_instruction_sets() -> list[str]:
    features = lib.processor_features()
    return [name for name, x in _INSTRUCTION_SETS.items() if lib.supports(x.build) and not x.required & ~features]


def chosen_kernels() -> Kernels:
    return _kernels_named(os.environ.get(ISA_VARIABLE, "").strip().lower())


@cache  # asking the processor is slow in a virtual machine
def _kernels_named(name: str) -> Kernels:
    supported = supported_instruction_sets()
    name = name or supported[0]
    if name not in supported:
        raise InvalidArgument(f"{ISA_VARIABLE} is {name!r}, and this processor runs only {', '.join(supported)}")
    return Kernels(name)


class Signature(NamedTuple):
    """The words of a kernel's arguments: the name of each, and which of them point to what the kernel writes."""

    names: tuple[str, ...]
    results: frozenset[int]
    scratches: frozenset[int]
    pointers: frozenset[int]


@cache
def signature_of(kernel: str) -> Signature:
    words = _words_of(_struct_of(kernel))
    names = tuple(name.lstrip(".") for name, _ in words)
    leaves = list(enumerate(name.rpartition(".")[2] for name in names))
    results = frozenset(at for at, leaf in leaves if leaf == "out" or leaf.startswith("out_"))
    scratches = frozenset(at for at, leaf in leaves if leaf == "scratch")
    return Signature(
        names, results, scratches, frozenset(at for at, (_, kind) in enumerate(words) if kind == "pointer")
    )


@cache
def _words_of(ctype: Any) -> list[tuple[str, str]]:
    """For each word of a C type, the path that leads to it, such as `.sizes[2]`, and cffi's name for its kind."""
    if ctype.kind == "struct":
        return [(f".{name}{rest}", kind) for name, field in ctype.fields for rest, kind in _words_of(field.type)]
    if ctype.kind == "array":
        return [(f"[{index}]{rest}", kind) for index in range(ctype.length) for rest, kind in _words_of(ctype.item)]
    return [("", ctype.kind)]


@cache
def _struct_of(kernel: str) -> Any:
    return ffi.typeof(f"struct {kernel}_arguments")


@cache
def _members(ctype: Any) -> dict[str, tuple[int, Any, bool]]:
    """Each member's word and type, and whether its value goes there as it is."""
    return {name: (field.offset // 8, field.type, _is_one_word(field.type)) for name, field in ctype.fields}


def _is_one_word(ctype: Any) -> bool:
    return ctype.kind not in ("struct", "array") and ctype is not _DOUBLE


def by_words(kernel: str, arguments: dict[str, Any]) -> dict[int, Any]:
    """Numbers a kernel's arguments by their words. A dict gives a struct, a list an array, and None is left out."""
    words: dict[int, Any] = {}
    _place(words, 0, _struct_of(kernel), arguments)
    return words


def word_of(number: float) -> int:
    """The bits that a kernel reads for an integer or a double."""
    return struct.unpack("q", struct.pack("d", number))[0] if isinstance(number, float) else int(number)


def _place(words: dict[int, Any], at: int, ctype: Any, value: Any) -> None:
    """Puts a value of a C type into the words from `at` on."""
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
        step = ffi.sizeof(ctype.item) // 8
        if _is_one_word(ctype.item):
            words.update((at + index, item) for index, item in enumerate(value) if item is not None)
        else:
            for index, item in enumerate(value):
                _place(words, at + index * step, ctype.item, item)
    else:
        words[at] = float(value)
