"""Elementwise work from 8 bits to 8 bits that has a kernel of its own, which is faster than a fused expression."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from pyort.graph.dims import identical
from pyort.graph.ir import INTERNAL_DOMAIN, Node
from pyort.kernels._native import lib
from pyort.memory.element_types import UINT8, Array, DType
from pyort.plan.ir.terms import Tensor, Term, is_one, merged_axes
from pyort.plan.lower.builder import Builder, Deferred, all_axes
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.fused import FusedExpression, Operation, apply
from pyort.plan.select.registry import lowering


class Steps(NamedTuple):
    """The real tensor (term - zero_point) * scale, with the node that computes it. Floats need none."""

    term: Term
    scale: float = 1.0
    zero_point: int = 0
    nodes: tuple[Node, ...] = ()

    def grid(self) -> dict[str, Any]:
        """Gives the arguments by which a kernel dequantizes the term."""
        return {"element": ELEMENTS[self.term.dtype], "scale": self.scale, "zero_point": self.zero_point}


def dequantized_steps(x: Term) -> Steps | None:
    """Gives the bytes behind a term that is still to be dequantized by one finite scale."""
    if not isinstance(x, FusedExpression) or x.result or x.operation != lib.OP_DEQUANTIZE or not math.isfinite(x.p):
        return None
    if x.operands[0].dtype.itemsize > 1:
        return None
    return Steps(x.operands[0], x.p, int(x.q), (x.node,))


class Dequantized(FusedExpression):
    """Bytes less their zero point, times their scale."""

    def __init__(self, plan: Builder, x: Term, scale: float, zero_point: float) -> None:
        plain = apply(plan, lib.OP_DEQUANTIZE, x, p=scale, q=zero_point)
        super().__init__(plan, _operation_of(plain), plain.operands, plain.dtype, plain.shape)

    def accepts(self, out: Tensor) -> bool:
        """Any contiguous layout will do, since bytes are cheaper to transpose than floats."""
        return out.is_dense(out.order) or out.is_dense(_innermost_axis(self))

    def write(self, plan: Builder, out: Tensor) -> None:
        """The bytes are stored first, since their own kernel quantizes much faster than an expression does."""
        steps = plan.tensor(self.operands[0])
        current, plan.node = plan.node, self.node
        if not out.is_dense(_innermost_axis(self)):
            steps = plan.dense(steps, out.order)
        apply(plan, lib.OP_DEQUANTIZE, steps, p=self.p, q=self.q).write(plan, out)
        plan.node = current


class Quantizable(Deferred):
    """Floats whose kernel can also store them in 8 bits."""

    def write(self, plan: Builder, out: Tensor, *nodes: Node, **storing: Any) -> None:
        """`storing` has the kernel's arguments for a result of 8 bits, and `nodes` those that ask for that."""
        raise NotImplementedError

    def quantized(self, plan: Builder, dtype: DType, **storing: Any) -> Tensor:
        out = plan.allocate(dtype, self.shape, self.order)
        self.write(plan, out, *{plan.node} - {self.node}, element=ELEMENTS[dtype], **storing)
        return out


def _operation_of(x: FusedExpression) -> Operation:
    return Operation(x.operation, x.register_type, x.p, x.q)


def _innermost_axis(term: Term) -> list[int]:
    """Gives the innermost axis whose size may differ from 1, if there is one."""
    return [axis for axis in term.order if not is_one(term.shape[axis])][-1:]


def _in_layout_of(plan: Builder, term: Term, result: Term) -> Tensor:
    """Broadcasts an operand. One in another layout is transposed first, which is faster than reading it strided."""
    tensor = plan.tensor(term)
    spread = tensor.broadcast_to(result.shape)
    is_whole = identical(tensor.size, result.size)
    return plan.dense(spread, result.order) if is_whole and not spread.is_dense(_innermost_axis(result)) else spread


class LookedUp(Deferred):
    """The entries of a table that some bytes name. They can be written straight into a Concat or a padded image."""

    def __init__(self, plan: Builder, x: Term, table: Array) -> None:
        super().__init__(table.dtype, x.shape, x.order, plan.node)
        if isinstance(x, LookedUp) and not x.result:  # Two tables in a row make one.
            table = table[x._table.view(UINT8)]
            x = x._x
        self._x: Tensor = plan.tensor(x)
        self._table: Array = table

    def accepts(self, out: Tensor) -> bool:
        return out.is_dense(_innermost_axis(self))

    def write(self, plan: Builder, out: Tensor) -> None:
        sizes, x_strides, strides = merged_axes(self.shape, self.order, self._x.strides, out.strides)
        walk = {"sizes": all_axes(sizes), "x_strides": x_strides, "result_strides": strides}
        plan.call("look_up", [self.node], x=self._x, table=plan.constant(self._table), out=out, **walk)


@lowering("LookUp", domain=INTERNAL_DOMAIN, cases="8 bits", takes_empty=True)
def look_up(plan: Builder, x: Term, table: Term) -> Term:
    return LookedUp(plan, x, table.content)


class _ByteArithmetic(FusedExpression):
    """A quantized sum, difference or product. As an expression, it can still join a reader."""

    def __init__(self, plan: Builder, y: FusedExpression, real: FusedExpression, scale: float, *parts: Steps) -> None:
        super().__init__(plan, _operation_of(y), y.operands, y.dtype, y.shape)
        self._real, self._scale, self._parts = real, scale, parts

    def write(self, plan: Builder, out: Tensor) -> None:
        if not out.is_dense(_innermost_axis(self)):
            super().write(plan, out)
            return
        tensors = [_in_layout_of(plan, part.term, self) for part in self._parts]
        sizes, strides, *steps = merged_axes(self.shape, self.order, out.strides, *(x.strides for x in tensors))
        a, b = ({"data": x, "strides": own, **part.grid()} for part, x, own in zip(self._parts, tensors, steps))
        nodes = [*(node for part in self._parts for node in part.nodes), self._real.node, self.node]
        plan.call(
            "byte_arithmetic",
            list(dict.fromkeys(nodes)),
            a=a,
            b=b,
            out=out,
            operation=lib.OP_MUL if self._real.operation == lib.OP_MUL else lib.OP_ADD,
            sizes=all_axes(sizes),
            result_strides=strides,
            **Steps(self, self._scale, int(self.q)).grid(),
        )


def with_byte_arithmetic(plan: Builder, y: Term, real: Term, scale: float) -> Term:
    """Gives `y`, which quantizes `real` by `scale`. It gets the kernel if `real` combines bytes with another tensor."""
    if not (isinstance(y, FusedExpression) and isinstance(real, FusedExpression)):
        return y
    if real.result or real.operation not in (lib.OP_ADD, lib.OP_SUB, lib.OP_MUL):
        return y
    first, second = (Steps(x) if isinstance(x, Tensor) else dequantized_steps(x) for x in real.operands)
    if not first or not second or not (second.nodes or (first.nodes and real.operation != lib.OP_SUB)):
        return y
    if real.operation == lib.OP_SUB:
        second = second._replace(scale=-second.scale)
    if not first.nodes:
        first, second = second, first
    # A producer stores its bytes first, since this kernel is much faster than an expression in its epilogue.
    first, second = (part._replace(term=plan.tensor(part.term)) for part in (first, second))
    return _ByteArithmetic(plan, y, real, scale, first, second)
