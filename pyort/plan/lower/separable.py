"""Joins the calls of a depthwise convolution and of the products around it into one, of the kernel `separable`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from pyort.graph.dims import identical
from pyort.kernels._native import lib
from pyort.kernels.binding import signature_of
from pyort.plan.ir.instructions import Allocate, Call, Instruction, tensors_in
from pyort.plan.ir.terms import Buffer, Tensor


def with_separable_calls(body: list[Instruction]) -> list[Instruction]:
    """Gives the body with its calls joined. A product between two windows goes with the first."""
    if not any(map(_is_depthwise, body)):
        return body
    uses = Counter(tensor.buffer for step in body for tensor in tensors_in(step))
    uses.update(step.tensor.buffer for step in body if type(step) is Allocate)
    joined: list[Instruction] = []
    taken = None
    for at, step in enumerate(body):
        if step is taken:
            continue
        if isinstance(step, Call) and _is_depthwise(step):
            before = joined.pop() if joined and _only_feeds(joined[-1], step, "gemm", "window", "x", uses) else None
            follower = body[at + 1] if at + 1 < len(body) else None
            after = taken = follower if _only_feeds(step, follower, "window", "gemm", "a", uses) else None
            if after and _overwrites_an_operand(after, [before, step]):
                after = taken = None
            step = _joined(before, step, after) if before or after else step
        joined.append(step)
    return joined


@cache
def _place_of(kernel: str, name: str) -> int:
    return signature_of(kernel).names.index(name)


def _argument(call: Call, name: str) -> Any:
    return call.words.get(_place_of(call.kernel, name))


def _is_plain_call(step: Instruction | None, kernel: str) -> bool:
    return type(step) is Call and step.kernel == kernel and not step.condition


def _is_depthwise(step: Any) -> bool:
    return _is_plain_call(step, "window") and _argument(step, "kind") == lib.WINDOW_WEIGHTED


def _only_feeds(first: Any, second: Any, writer: str, reader: str, name: str, uses: Counter[Buffer]) -> bool:
    """Tells whether the first call's result is the second's argument of this name, and has no other use."""
    if not (_is_plain_call(first, writer) and _is_plain_call(second, reader)):
        return False
    result: Tensor = _argument(first, "out")
    operand: Tensor = _argument(second, name)
    is_whole = identical(result.offset, 0) and identical(operand.offset, 0)
    return result.buffer is operand.buffer and uses[result.buffer] == 2 and is_whole and result.dtype == operand.dtype


def _overwrites_an_operand(last: Any, earlier: Sequence[Any]) -> bool:
    """A band's results are written while other bands still read their inputs."""
    return any(x.buffer is _argument(last, "out").buffer for call in earlier if call for x in call.operands())


def _joined(before: Any, window: Call, after: Any) -> Call:
    parts = {"before.a": before, "window.x": window, "after.a": after}
    words = {
        _place_of("separable", first) + at: word
        for first, call in parts.items()
        if call
        for at, word in call.words.items()
    }
    for name, is_passed in (("window.x", before), ("after.a", after)):
        if is_passed:
            del words[_place_of("separable", name)]
    return Call("separable", words, [node for call in parts.values() if call for node in call.nodes])
