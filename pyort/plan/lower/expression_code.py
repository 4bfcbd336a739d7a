"""The instructions of a fused expression: it lists them, gives them registers, and encodes them for the kernels."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT16, FLOAT32, INT32, INT64, UINT32, DType
from pyort.plan.ir.terms import Term

ELEMENTS: dict[DType, int] = {
    np.dtype(name): getattr(lib, f"ELEMENT_{name.upper()}")
    for name in (
        *("float16", "float32", "float64", "bool"),
        *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    )
}
PRODUCED = -1  # As a source, it stands for the producer's result, with which an epilogue starts.
_LAYOUT = struct.Struct("8i2d")
_FUNCTION_COST = 4  # It is the work of an approximated function, as a multiple of a cheap step's.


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


class Translation:
    """Collects the instructions for terms, with the loads and conversions that bring each operand to the right type.

    The `leaves` are in memory, and `start` is a producer's result.
    """

    def __init__(self, leaves: Sequence[Term], start: Term | None) -> None:
        self._leaves = leaves
        self._instructions: list[Instruction] = []
        self._own_types: dict[Term | None, DType] = {start: FLOAT32}
        self._values: dict[tuple[Term | None, DType], int] = {(start, FLOAT32): PRODUCED}

    def compute(
        self, term: Term, operation: int, dtype: DType, operands: Sequence[Term], p: float = 0.0, q: float = 0.0
    ) -> None:
        """Defines the term as an operation in the type `dtype`."""
        sources = tuple(self._value_of(operand, dtype) for operand in operands)
        self._own_types[term] = dtype
        self._values[term, dtype] = self._added(Instruction(operation, dtype, dtype, sources, p=p, q=q))

    def convert(self, term: Term, operand: Term, dtype: DType) -> None:
        """Defines the term as its operand in the type `dtype`, so that reading that does all its work."""
        self._values[term, dtype], self._own_types[term] = self._value_of(operand, dtype), dtype

    def ending_with(self, term: Term, dtype: DType) -> list[Instruction]:
        """Gives the instructions, of which the last computes the term in this type."""
        result = self._value_of(term, dtype)
        if result == PRODUCED or result != len(self._instructions) - 1:
            self._added(Instruction(lib.OP_COPY, dtype, dtype, (result,)))
        return self._instructions

    def _added(self, instruction: Instruction) -> int:
        self._instructions.append(instruction)
        return len(self._instructions) - 1

    def _value_of(self, term: Term, wanted: DType) -> int:
        """Loads or converts the term, unless an instruction already gives it in this type."""
        if (term, wanted) not in self._values:
            own = self._own_types.get(term, term.dtype)
            last = _last_type_before(wanted, own, is_whole=term.dtype.kind != "f")
            if last == own and term not in self._own_types:
                instruction = Instruction(lib.OP_LOAD, wanted, own, operand=self._leaves.index(term))
            else:
                instruction = Instruction(lib.OP_CONVERT, wanted, last, (self._value_of(term, last),))
            self._values[term, wanted] = self._added(instruction)
        return self._values[term, wanted]


def _last_type_before(wanted: DType, own: DType, *, is_whole: bool) -> DType:
    """Gives the type from which a value gets to the wanted one. That is its own, unless the kernel needs a detour.

    A value that `is_whole` is an integer or a truth value, even if it is held as a float.
    """
    if own == FLOAT16 and wanted != FLOAT32:
        return FLOAT32
    if own.kind != "f" or wanted.kind == "f" or (is_whole and own == FLOAT32 and wanted.itemsize == 1):
        return own
    return INT64 if wanted == UINT32 else INT32 if wanted.itemsize < INT32.itemsize else own


class Code(NamedTuple):
    """The kernel's array of instructions, the elements that a register holds, and the work for each element."""

    instructions: bytes
    block_size: int
    cost: int


def encoded(instructions: Sequence[Instruction]) -> Code | None:
    """Gives code of which the last instruction writes the result, or None if registers run out."""
    registers = _registers_of(instructions)
    if registers is None:
        return None
    is_crowded = max(registers.values()) * lib.MOST_REGISTER_BYTES > lib.REGISTER_FILE_BYTES
    register_bytes = lib.REGISTER_FILE_BYTES // (lib.MAX_REGISTERS - 1) if is_crowded else lib.MOST_REGISTER_BYTES
    code, widest, work = [], 1, 0
    for index, step in enumerate(instructions):
        target, sources = registers[index], [registers[source] for source in step.sources] or [step.operand]
        types = ELEMENTS[step.register_type], ELEMENTS[step.element_type]
        place = max(target - 1, 0) * register_bytes
        code.append(_LAYOUT.pack(step.operation, *types, target, *(sources * 3)[:3], place, step.p, step.q))
        size = max(step.register_type.itemsize, step.element_type.itemsize)
        widest, work = max(widest, size), work + size * (_FUNCTION_COST if step.operation > lib.OP_DIV else 1)
    return Code(b"".join(code), register_bytes // widest, max(work // 4, 1))


def _registers_of(instructions: Sequence[Instruction]) -> dict[int, int] | None:
    """Gives the register that each instruction writes."""
    last_readers = {source: index for index, step in enumerate(instructions) for source in step.sources}
    registers = {PRODUCED: lib.RESULT_REGISTER, len(instructions) - 1: lib.RESULT_REGISTER}
    free = [register for register in reversed(range(lib.MAX_REGISTERS)) if register != lib.RESULT_REGISTER]
    for index, step in enumerate(instructions[:-1]):
        if not free:
            return None
        # The target is taken before the sources are freed, since a conversion can't widen in place.
        registers[index] = free.pop()
        free += [registers[done] for done in set(step.sources) if done != PRODUCED and last_readers[done] == index]
    return registers
