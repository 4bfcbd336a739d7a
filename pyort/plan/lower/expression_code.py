"""The instructions of a fused expression: it gives them registers, and encodes them for the kernels."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import DType

ELEMENTS: dict[DType, int] = {
    np.dtype(name): getattr(lib, f"ELEMENT_{name.upper()}")
    for name in (
        *("float16", "float32", "float64", "bool"),
        *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    )
}
PRODUCED = -1  # As a source, it stands for the producer's result, with which an epilogue starts.
_LAYOUT = struct.Struct("7i2f")


class Instruction(NamedTuple):
    """One step in single-assignment form: each of its `sources` is the index of an earlier instruction.

    A load has no sources, and reads the operand whose number is `operand`.
    """

    operation: int
    register_type: DType
    element_type: DType
    sources: tuple[int, ...] = ()
    operand: int = 0
    p: float = 0.0
    q: float = 0.0


def encoded(instructions: Sequence[Instruction]) -> bytes | None:
    """Gives the kernel's array of instructions, of which the last writes the result, or None if registers run out."""
    last_readers = {source: index for index, step in enumerate(instructions) for source in step.sources}
    registers = {PRODUCED: lib.RESULT_REGISTER}
    free = [register for register in reversed(range(lib.MAX_REGISTERS)) if register != lib.RESULT_REGISTER]
    code = []
    for index, step in enumerate(instructions):
        is_last = index == len(instructions) - 1
        if not free and not is_last:
            return None
        # The target is taken before the sources are freed, since a conversion can't widen in place.
        target = registers[index] = lib.RESULT_REGISTER if is_last else free.pop()
        sources = [registers[source] for source in step.sources] or [step.operand]
        types = ELEMENTS[step.register_type], ELEMENTS[step.element_type]
        code.append(_LAYOUT.pack(step.operation, *types, target, *(sources * 3)[:3], step.p, step.q))
        free += [registers[done] for done in set(step.sources) if done != PRODUCED and last_readers[done] == index]
    return b"".join(code)
