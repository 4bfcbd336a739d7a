"""Turns the times that the interpreter has taken of a plan's calls into the rows of a profile."""

from __future__ import annotations

from time import perf_counter

from pyort.graph.dims import evaluate
from pyort.kernels.frames import Frame
from pyort.memory.element_types import name_of
from pyort.plan.ir.instructions import Call
from pyort.plan.replay.encoding import Variant
from pyort.plan.replay.run_state import Timing


def label_of(call: Call) -> str:
    """The operators that a call computes, and its kernel if that only moves elements for them."""
    op_types = "+".join(node.op_type for node in call.nodes)
    return f"{op_types} ({call.kernel})" if call.kernel in ("copy", "pack") else op_types


def timings_of(frame: Frame) -> list[Timing]:
    """One for each call that the frame's current plan has just made."""
    variant: Variant = frame.plan()
    numbers = {name: frame.register(register) for name, register in variant.symbol_registers.items()}
    calls = (instruction for instruction in variant.plan.body if type(instruction) is Call)
    times = zip(calls, map(frame.register, variant.timer_registers))
    made = [(call, nanoseconds / 1e9) for call, nanoseconds in times if nanoseconds >= 0]
    start, timings = perf_counter() - sum(seconds for _, seconds in made), []
    for call, seconds in made:
        operands = variant.plan.operands[call.nodes[0]]
        shapes = ", ".join(f"{name_of(x.dtype)}{[evaluate(dim, numbers) for dim in x.shape]}" for x in operands)
        timings.append(Timing(call.nodes[0].name, label_of(call), shapes, seconds, "", start))
        start += seconds
    return timings
