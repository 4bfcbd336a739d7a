"""Elementwise work, gathered into expressions that one kernel runs, alone or as the epilogue of a producer."""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyort.graph.dims import Dim, Shape, identical
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT16, FLOAT32, INT8, INT32, INT64, UINT8, DType
from pyort.ops.rules import broadcast_shapes
from pyort.plan.ir.terms import Order, Tensor, Term, is_one, merged_axes
from pyort.plan.lower.builder import Builder, Deferred, all_axes

ELEMENTS = {
    FLOAT32: lib.ELEMENT_FLOAT32,
    BOOL: lib.ELEMENT_BOOL,
    UINT8: lib.ELEMENT_UINT8,
    INT8: lib.ELEMENT_INT8,
    INT32: lib.ELEMENT_INT32,
    INT64: lib.ELEMENT_INT64,
}
_STORED_ELEMENTS = ELEMENTS | {FLOAT16: lib.ELEMENT_FLOAT16}  # Only casts read and write float16.
MAX_INSTRUCTIONS = 40
_RESULT = lib.MAX_OPERANDS
_INSTRUCTION = struct.Struct("5i2f")


class Producer(Deferred):
    """A kernel that computes a matrix and takes an epilogue. The last axes of `order` are the matrix's columns.

    `emit` gets the nodes that the call stands for, and the arguments `out`, `result_stride` and `epilogue`.
    Without `adds_and_clamps`, its epilogue has only one stage and a fused expression.
    """

    def __init__(
        self,
        plan: Builder,
        shape: Shape,
        order: Order,
        emit: Callable[..., None],
        *,
        column_axes: int = 1,
        adds_and_clamps: bool = True,
    ) -> None:
        super().__init__(FLOAT32, shape, order, plan.node)
        self.rows, self.columns = order[: len(order) - column_axes], order[len(order) - column_axes :]
        self.emit = emit
        self.adds_and_clamps = adds_and_clamps

    def strides_of(self, tensor: Tensor) -> tuple[Dim, Dim] | None:
        """How a tensor, broadcast to the matrix, steps from column to column and from row to row."""
        spread = tensor.broadcast_to(self.shape)
        across = 1 if all(is_one(self.shape[axis]) for axis in self.columns) else spread.step_along(self.columns)
        down = spread.step_along(self.rows)
        return None if across is None or down is None else (across, down)

    def accepts(self, out: Tensor) -> bool:
        strides = self.strides_of(out)
        return strides is not None and is_one(strides[0])

    def write(self, plan: Builder, out: Tensor, epilogue: Any = None, nodes: Sequence[Node] = ()) -> None:
        self.emit(nodes or [self.node], out=out, result_stride=out.step_along(self.rows), epilogue=epilogue)


class FusedExpression(Deferred):
    """One operation of arguments.h, computed in float32 whatever its own type."""

    def __init__(
        self, plan: Builder, operation: int, operands: Sequence[Term], p: float, q: float, dtype: DType, shape: Shape
    ) -> None:
        self.operation, self.operands, self.p, self.q = operation, operands, p, q
        self.host = next(filter(None, map(_host_of, operands)), None)
        whole = (x for x in (self.host, *operands) if x and x.ndim == len(shape) and not _is_broadcast(x, shape))
        super().__init__(dtype, shape, next((x.order for x in whole), tuple(range(len(shape)))), plan.node)

    def accepts(self, out: Tensor) -> bool:
        host = _host_of(self)
        if host and self.dtype == FLOAT32:
            return host.accepts(out)
        return _moving_axes(out) == _moving_axes(self) and out.is_dense(_moving_axes(out)[-1:])

    def write(self, plan: Builder, out: Tensor) -> None:
        if is_always_empty(out):
            return
        if _instructions(self, {}) is None:
            for operand in self.operands:
                plan.tensor(operand)
        host = _host_of(self)
        if host and self.dtype == FLOAT32 and host.accepts(out) and _write_as_epilogue(plan, self, host, out):
            return
        if not out.is_dense(_moving_axes(out)[-1:]):  # A producer of one column accepts such a place.
            dense = plan.allocate(self.dtype, self.shape, self.order)
            self.write(plan, dense)
            plan.copy(dense, out, [self.node])
            return
        steps, leaves = _walk(self)
        tensors = [_aligned(plan, leaf, out) for leaf in leaves]
        sizes, strides, *operand_strides = merged_axes(out.shape, out.order, out.strides, *(x.strides for x in tensors))
        if strides and not is_one(strides[0]):
            raise AssertionError("a fused expression's result is not contiguous along its innermost axis")
        plan.call(
            "elementwise",
            _nodes_of(steps),
            out=out,
            element=_STORED_ELEMENTS[self.dtype],
            sizes=all_axes(sizes),
            result_strides=strides,
            expression=_expression_argument(plan, self, {}, tensors, operand_strides),
        )


def apply(
    plan: Builder, operation: int, *operands: Term, p: float = 0.0, q: float = 0.0, dtype: DType = FLOAT32
) -> FusedExpression:
    shape = broadcast_shapes(*(operand.shape for operand in operands))
    terms = [_as_operand(plan, operand, shape) for operand in operands]
    hosts = [host for host in map(_host_of, terms) if host]
    for term in terms:  # an epilogue belongs to one producer
        if _host_of(term) not in (None, *hosts[-1:]):
            plan.tensor(term)
    expression = FusedExpression(plan, operation, terms, p, q, dtype, shape)
    steps, leaves = _walk(expression)
    if len(steps) > MAX_INSTRUCTIONS or len(leaves) > lib.MAX_OPERANDS:
        expression = FusedExpression(plan, operation, [plan.tensor(term) for term in terms], p, q, dtype, shape)
    return expression


def is_minus_zero(number: float) -> bool:
    """Adding -0 changes no bit, while adding 0 turns -0 into 0."""
    return number == 0 and math.copysign(1, number) < 0


def is_always_empty(fact: Fact) -> bool:
    """Whether a dimension is 0 in every run. It records no guard."""
    return any(identical(dim, 0) for dim in fact.shape)


def number_in(term: Term) -> float | None:
    """The value of a constant that is a single number."""
    constant = term.constant
    return float(constant.item()) if constant is not None and constant.size == 1 else None


def _as_operand(plan: Builder, term: Term, shape: Shape) -> Term:
    """What is broadcast is computed first, and so only once. So is an integer, which may saturate when it is stored."""
    if isinstance(term, (FusedExpression, Producer)) and term.dtype in (FLOAT32, FLOAT16, BOOL) and term.shape == shape:
        return term
    return plan.tensor(term)


def _host_of(term: Term) -> Producer | None:
    if not isinstance(term, (FusedExpression, Producer)) or term.result:
        return None
    if isinstance(term, Producer):
        return term
    return term.host if term.host in _walk(term)[1] and not term.host.result else None


def _moving_axes(term: Term) -> list[int]:
    return [axis for axis in term.order if not is_one(term.shape[axis])]


def _is_broadcast(term: Term, shape: Shape) -> bool:
    strides = term.strides if isinstance(term, Tensor) else [1] * term.ndim
    return any(
        not is_one(dim) and (is_one(own) or identical(step, 0)) for dim, own, step in zip(shape, term.shape, strides)
    )


def _walk(root: Term, known: Sequence[Term] = ()) -> tuple[list[FusedExpression], list[Term]]:
    """The operations that are still to be done, in order, and what they read."""
    steps: dict[FusedExpression, None] = {}
    leaves: dict[Term, None] = {}
    _visit(root, known, steps, leaves)
    return list(steps), list(leaves)


def _visit(term: Term, known: Sequence[Term], steps: dict[FusedExpression, None], leaves: dict[Term, None]) -> None:
    if term in known or term in steps:
        return
    if isinstance(term, FusedExpression) and not term.result:
        for operand in term.operands:
            _visit(operand, known, steps, leaves)
        steps[term] = None
    else:
        leaves[term] = None


def _nodes_of(terms: Sequence[Deferred]) -> list[Node]:
    return list(dict.fromkeys(term.node for term in terms))


def _aligned(plan: Builder, leaf: Term, out: Tensor) -> Tensor:
    """An operand in another layout than the result's is transposed first, which is faster than reading it strided."""
    tensor = plan.tensor(leaf)
    spread = tensor.broadcast_to(out.shape)
    innermost = _moving_axes(out)[-1:]
    if spread.is_dense(innermost) or tensor.dtype != FLOAT32 or _is_broadcast(spread, out.shape):
        return spread
    return plan.dense(spread, out.order) if any(is_one(step) for step in spread.strides) else spread


def _instructions(root: FusedExpression, numbers: dict[Term, int]) -> bytes | None:
    """None if there are too few registers. `numbers` places the values that the expression starts with."""
    steps, leaves = _walk(root, list(numbers))
    numbers = numbers | {leaf: index for index, leaf in enumerate(leaves)}
    uses = Counter(operand for step in steps for operand in step.operands)
    free = list(range(_RESULT + lib.MAX_REGISTERS, _RESULT, -1))
    code = b""
    for step in steps:
        if step is not root and not free:
            return None
        numbers[step] = _RESULT if step is root else free.pop()
        sources = [numbers[operand] for operand in step.operands]
        with np.errstate(over="ignore"):
            p, q = np.array([step.p, step.q], FLOAT32)
        code += _INSTRUCTION.pack(step.operation, numbers[step], *(sources * 3)[:3], p, q)
        uses.subtract(step.operands)
        free += [numbers[done] for done in dict.fromkeys(step.operands) if not uses[done] and numbers[done] > _RESULT]
    return code


def _expression_argument(
    plan: Builder, root: FusedExpression, numbers: dict[Term, int], tensors: Sequence[Tensor], strides: Sequence[Any]
) -> dict[str, Any]:
    code = _instructions(root, numbers)
    if code is None:
        raise AssertionError("a fused expression has too few registers")
    return {
        "instructions": plan.constant(np.frombuffer(code, INT32)),
        "instruction_count": len(code) // _INSTRUCTION.size,
        "operand_count": len(tensors),
        "operands": operand_arguments(tensors, strides),
    }


def operand_arguments(tensors: Sequence[Tensor], strides: Sequence[Any]) -> list[dict[str, Any]]:
    return [{"data": x, "element": _STORED_ELEMENTS[x.dtype], "strides": steps} for x, steps in zip(tensors, strides)]


def _write_as_epilogue(plan: Builder, root: FusedExpression, host: Producer, out: Tensor) -> bool:
    steps, leaves = _walk(root, [host])
    placed = {leaf: plan.tensor(leaf) for leaf in leaves}
    if host.result or any(host.strides_of(tensor) is None for tensor in placed.values()):
        return False
    finish = _Finish(plan, host)
    value: Term = host
    while value is not root:
        readers = [step for step in steps for operand in step.operands if operand is value]
        others = [placed.get(operand) for operand in readers[0].operands if operand is not value]
        if len(readers) > 1 or not finish.takes(readers[0], others):
            break
        value = readers[0]
    epilogue = finish.arguments()
    if value is not root:
        tensors = [placed[leaf] for leaf in _walk(root, [value])[1]]
        strides = [host.strides_of(tensor) for tensor in tensors]
        epilogue["expression"] = _expression_argument(plan, root, {value: _RESULT}, tensors, strides)
    host.write(plan, out, epilogue, _nodes_of([host, *steps]))
    return True


class _Stage(NamedTuple):
    """Rows by which a producer multiplies its result, and which it then adds."""

    scale: Tensor | None
    bias: Tensor | None


class _Finish:
    """Collects the first steps of an epilogue, which the producer does in registers: stages, a residual and a clamp.

    Constants are never merged, since each step must round as its own operator does.
    """

    def __init__(self, plan: Builder, host: Producer) -> None:
        self.plan, self.host = plan, host
        self.stages: list[_Stage] = []
        self.later: dict[str, Any] = {}

    def takes(self, step: FusedExpression, others: list[Tensor | None]) -> bool:
        if "clamps" in self.later or None in others:
            return False
        if step.operation == lib.OP_COPY:
            return True
        if step.operation == lib.OP_CLAMP and self.host.adds_and_clamps:
            self.later |= {"clamps": 1, "lowest": step.p, "highest": step.q}
            return True
        if self.later:
            return False
        if step.operation == lib.OP_AFFINE:
            with np.errstate(over="ignore"):
                scale, bias = (self.plan.constant(np.array(number, FLOAT32)) for number in (step.p, step.q))
            return self._takes_stage(None if step.p == 1 else scale, None if is_minus_zero(step.q) else bias)
        other = others[0] if step.operation in (lib.OP_ADD, lib.OP_MUL) else None
        strides = self.host.strides_of(other) if other and other.dtype == FLOAT32 else None
        if not other or not strides:
            return False
        stage = (other, None) if step.operation == lib.OP_MUL else (None, other)
        if identical(strides[1], 0) and self._takes_stage(*stage):
            return True
        if step.operation == lib.OP_ADD and is_one(strides[0]) and self.host.adds_and_clamps:
            self.later = {"residual": other, "residual_stride": strides[1]}
        return bool(self.later)

    def _takes_stage(self, scale: Tensor | None, bias: Tensor | None) -> bool:
        if self.stages and not scale and not self.stages[-1].bias:
            self.stages[-1] = self.stages[-1]._replace(bias=bias)
        elif len(self.stages) < (lib.MAX_STAGES if self.host.adds_and_clamps else 1):
            self.stages.append(_Stage(scale, bias))
        else:
            return False
        return True

    def _by_column(self, row: Tensor | None) -> Tensor | None:
        if row is None:
            return None
        host = self.host
        shape = tuple(dim if axis in host.columns else 1 for axis, dim in enumerate(host.shape))
        if row.constant is not None and all(isinstance(dim, int) for dim in shape):
            spread = np.broadcast_to(row.constant, shape).transpose(host.order)
            return row if spread.flags.c_contiguous and row.is_dense() else self.plan.constant(spread)
        spread_row = row.broadcast_to(host.shape)
        return self.plan.dense(spread_row.view(shape, spread_row.strides), host.order)

    def arguments(self) -> dict[str, Any]:
        stages = [{"scale": self._by_column(scale), "bias": self._by_column(bias)} for scale, bias in self.stages]
        return {"stages": stages, "stage_count": len(stages), **self.later}
