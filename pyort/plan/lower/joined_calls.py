"""Joins calls that pass a large image on, so that only a few lines of it are worked on at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

from pyort.graph.dims import Dim, identical
from pyort.kernels._native import lib
from pyort.kernels.binding import signature_of
from pyort.memory.element_types import FLOAT32
from pyort.plan.ir.instructions import Allocate, Call, Instruction, tensors_in
from pyort.plan.ir.terms import Buffer, Tensor


def with_joined_calls(body: list[Instruction]) -> list[Instruction]:
    if not any(_is_depthwise(step) or _has_few_weights(step) for step in body):
        return body
    uses = Counter(tensor.buffer for step in body for tensor in tensors_in(step))
    uses.update(step.tensor.buffer for step in body if type(step) is Allocate)
    return _with_fed_products(_with_separable_calls(body, uses), uses)


def _with_separable_calls(body: list[Instruction], uses: Counter[Buffer]) -> list[Instruction]:
    """Joins each depthwise window with the products around it. A product between two windows goes with the first."""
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
            if before or after:
                passed = ["window.x"] * bool(before) + ["after.a"] * bool(after)
                step = _joined("separable", {"before.a": before, "window.x": step, "after.a": after}, passed)
        joined.append(step)
    return joined


def _with_fed_products(body: list[Instruction], uses: Counter[Buffer]) -> list[Instruction]:
    """Joins each product of few weights with the fused expression that writes its rows."""
    joined: list[Instruction] = []
    for step in body:
        if joined and _has_few_weights(step) and _writes_the_rows(joined[-1], step, uses):
            step = _joined("fed_product", {"feeder.out": joined.pop(), "product.a": step}, ["product.a"])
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


def _numbers(call: Call, name: str, count: int) -> list[Dim]:
    return [call.words.get(_place_of(call.kernel, f"{name}[{index}]"), 0) for index in range(count)]


def _has_few_weights(step: Any) -> bool:
    if not _is_plain_call(step, "gemm"):
        return False
    depth, columns = _argument(step, "depth"), _argument(step, "columns")
    return type(depth) is int and type(columns) is int and 0 < depth * columns <= lib.MOST_JOINED_WEIGHTS


def _writes_the_rows(feeder: Any, product: Any, uses: Counter[Buffer]) -> bool:
    """Tells whether the two calls are what the kernel `fed_product` takes."""
    if not _only_feeds(feeder, product, "elementwise", "gemm", "a", uses) or _overwrites_an_operand(product, [feeder]):
        return False
    depth = _argument(product, "depth")
    sizes, count = _numbers(feeder, "sizes", lib.MAX_AXES), _argument(product, "rows")
    strides = _numbers(feeder, "result_strides", lib.MAX_AXES)
    expected = [
        (sizes[0], depth),
        (prod(sizes[1:]), count),
        *((strides[axis], prod(sizes[:axis])) for axis, size in enumerate(sizes) if not identical(size, 1)),
        (_argument(product, "row_sizes[0]"), count),
        (_argument(product, "row_strides[0]"), depth),
        (_argument(product, "batches") * prod(_numbers(product, "tap_counts", 2)), 1),
    ]
    operands = [_argument(feeder, f"expression.operands[{index}].data") for index in range(lib.MAX_OPERANDS)]
    floats = _argument(feeder, "out"), *filter(None, operands)
    return all(identical(*pair) for pair in expected) and all(x.dtype == FLOAT32 for x in floats)


def _joined(kernel: str, parts: dict[str, Any], passed: Sequence[str]) -> Call:
    """`parts` has each call by its first argument's name in the kernel, which sets the `passed` arguments itself."""
    words = {
        _place_of(kernel, first) + at: word for first, call in parts.items() if call for at, word in call.words.items()
    }
    for name in passed:
        del words[_place_of(kernel, name)]
    return Call(kernel, words, [node for call in parts.values() if call for node in call.nodes])
