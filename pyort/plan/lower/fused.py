"""Fuses elementwise work into expressions that one kernel runs, alone or as the epilogue of a producer.

A lowering calls `apply` for each operation, which only records it. Once the result is needed in memory, the operations
that lead to it become one list of instructions. Each computes in one element type, and a value that is read in another
type than it was computed in is converted on the way.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyort.graph.dims import Dim, Shape, identical
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT16, FLOAT32, INT64, DType
from pyort.ops.rules import broadcast_shapes
from pyort.plan.ir.terms import Order, Tensor, Term, is_one, merged_axes
from pyort.plan.lower.builder import Builder, Deferred, all_axes
from pyort.plan.lower.expression_code import ELEMENTS, Code, Translation, encoded
from pyort.plan.lower.short_rows import with_longer_rows

# This bounds every walk over an expression, in length and in depth, so fusing takes time linear in the graph's size.
MAX_OPERATIONS = 40


class Producer(Deferred):
    """A kernel that computes a matrix and takes an epilogue. The last axes of `order` are the matrix's columns.

    `emit` gets the nodes that the call stands for, and the arguments `out`, `result_stride` and `epilogue`.
    Without `adds_and_clamps`, its epilogue has only one stage and a fused expression. If it `quantizes`, it can
    store the epilogue's result in 8 bits.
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
        quantizes: bool = False,
    ) -> None:
        super().__init__(FLOAT32, shape, order, plan.node)
        self.rows, self.columns = order[: len(order) - column_axes], order[len(order) - column_axes :]
        self.emit = emit
        self.adds_and_clamps = adds_and_clamps
        self.quantizes = quantizes

    def strides_of(self, tensor: Tensor) -> tuple[Dim, Dim] | None:
        """Gives a tensor's steps from column to column and from row to row, if two steps walk it as this matrix."""
        spread = tensor.broadcast_to(self.shape)
        across = 1 if all(is_one(self.shape[axis]) for axis in self.columns) else spread.step_along(self.columns)
        down = spread.step_along(self.rows)
        return None if across is None or down is None else (across, down)

    def accepts(self, out: Tensor) -> bool:
        """The kernel writes contiguous rows that lie one stride apart."""
        strides = self.strides_of(out)
        return strides is not None and is_one(strides[0])

    def write(self, plan: Builder, out: Tensor, epilogue: Any = None, nodes: Sequence[Node] = ()) -> None:
        """Emits the call. With an epilogue, `nodes` lists all those whose work it does."""
        self.emit(nodes or [self.node], out=out, result_stride=out.step_along(self.rows), epilogue=epilogue)


class Operation(NamedTuple):
    """An `enum operation` of the kernels, with the type that it computes in and its two numbers."""

    code: int
    register_type: DType
    p: float
    q: float


class FusedExpression(Deferred):
    """One operation, whose operands may be expressions that have not been computed either.

    `host` is the producer that the expression may become the epilogue of.
    """

    def __init__(
        self, plan: Builder, operation: Operation, operands: Sequence[Term], dtype: DType, shape: Shape
    ) -> None:
        self.operation, self.register_type, self.p, self.q = operation
        self.operands = operands
        self.host = next(filter(None, map(host_of, operands)), None)
        whole = (x for x in (self.host, *operands) if x and x.ndim == len(shape) and not _is_broadcast(x, shape))
        super().__init__(dtype, shape, next((x.order for x in whole), tuple(range(len(shape)))), plan.node)

    def _storing_host(self) -> Producer | None:
        """Gives the pending producer, if it can store a result of this type."""
        host = host_of(self)
        return host if host and (self.dtype == FLOAT32 or (host.quantizes and _quantizes(self))) else None

    def accepts(self, out: Tensor) -> bool:
        """The result must have the expression's own layout, or one that its producer can write."""
        if host := self._storing_host():
            return host.accepts(out)
        return _moving_axes(out) == _moving_axes(self) and out.is_dense(_moving_axes(out)[-1:])

    def write(self, plan: Builder, out: Tensor) -> None:
        """Emits one call for all the pending operations: their producer's if it can, or else `elementwise`."""
        if is_always_empty(out):
            return
        program = _translated(self, self.dtype)
        if program is None:
            self.operands = [plan.tensor(operand) for operand in self.operands]
            self.write(plan, out)
            return
        host = self._storing_host()
        if host and host.accepts(out) and _write_as_epilogue(plan, self, host, out):
            return
        # A producer of one column accepts a place with gaps, which `elementwise` can't write.
        has_gaps = not out.is_dense(_moving_axes(self)[-1:])
        place = plan.allocate(self.dtype, self.shape, self.order) if has_gaps else out
        tensors = with_longer_rows(plan, [_aligned(plan, leaf, self) for leaf in program.leaves], self)
        sizes, strides, *steps = merged_axes(self.shape, self.order, place.strides, *(x.strides for x in tensors))
        plan.call(
            "elementwise",
            _nodes_of(program.steps),
            out=place,
            cost=program.code.cost,
            sizes=all_axes(sizes),
            result_strides=strides,
            expression=program.argument(plan, tensors, steps),
        )
        if has_gaps:
            plan.copy(place, out, [self.node])


def apply(
    plan: Builder,
    operation: int,
    *operands: Term,
    p: float = 0.0,
    q: float = 0.0,
    dtype: DType = FLOAT32,
    register_type: DType = FLOAT32,
) -> FusedExpression:
    """Records an operation that converts its operands to `register_type`, and whose result has the type `dtype`.

    The result must be a value of `dtype`, even where it is held in another type, as a truth value may be.
    """
    shape = broadcast_shapes(*(operand.shape for operand in operands))
    terms = [term if _can_fuse(term, shape) else plan.tensor(term) for term in operands]
    hosts = [host for host in map(host_of, terms) if host]
    for term in terms if len(hosts) > 1 else ():
        if host_of(term) not in (None, hosts[-1]):  # An epilogue belongs to one producer.
            plan.tensor(term)
    described = Operation(operation, register_type, *(map(_as_float32, (p, q)) if register_type == FLOAT32 else (p, q)))
    expression = FusedExpression(plan, described, terms, dtype, shape)
    steps, leaves = _walk(expression)
    if len(steps) > MAX_OPERATIONS or len(leaves) > lib.MAX_OPERANDS:
        expression = FusedExpression(plan, described, [plan.tensor(term) for term in terms], dtype, shape)
    return expression


def register_type_of(dtype: DType) -> DType:
    """Gives the type in which arithmetic on these elements is done."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def exact_register_type(*operands: Term) -> DType:
    """Gives a type in which operands of one element type can be compared or combined as truth values.

    Every type holds truth values exactly, so those stay in the type that they were computed in.
    """
    dtype = operands[0].dtype
    if dtype != BOOL:
        return register_type_of(dtype)
    return next((x.register_type for x in operands if isinstance(x, FusedExpression) and not x.result), BOOL)


def is_minus_zero(number: float) -> bool:
    """Adding -0 changes no bit, while adding 0 turns -0 into 0."""
    return number == 0 and math.copysign(1, number) < 0


def is_always_empty(fact: Fact) -> bool:
    """Tells whether a dimension is 0 in every run. It records no guard."""
    return any(identical(dim, 0) for dim in fact.shape)


def number_in(term: Term) -> float | None:
    """Gives the value of a constant that is a single number."""
    constant = term.constant
    return float(constant.item()) if constant is not None and constant.size == 1 else None


def _as_float32(number: float) -> float:
    """Turns a number that is too large for float32 into an infinity, and leaves any other to be rounded later."""
    return math.copysign(math.inf, number) if abs(number) >= 2.0**128 - 2.0**103 else number


def _can_fuse(term: Term, shape: Shape) -> bool:
    """What is broadcast is computed first, and so only once."""
    if not isinstance(term, (FusedExpression, Producer)) or term.ndim != len(shape):
        return False
    # Broadcasting has already compared the other sizes. Comparing a symbol with 1 would record a new guard.
    return all(is_one(dim) if is_one(own) else own == dim for own, dim in zip(term.shape, shape))


def _quantizes(step: FusedExpression) -> bool:
    return step.operation == lib.OP_QUANTIZE


def host_of(term: Term) -> Producer | None:
    """Gives the producer that is still waiting to be emitted, and that the term is or is computed from."""
    if not isinstance(term, (FusedExpression, Producer)) or term.result:
        return None
    if isinstance(term, Producer):
        return term
    return term.host if term.host and not term.host.result and term.host in _walk(term)[1] else None


def _moving_axes(term: Term) -> list[int]:
    """Gives the axes whose size may differ from 1, outermost first."""
    return [axis for axis in term.order if not is_one(term.shape[axis])]


def _is_broadcast(term: Term, shape: Shape) -> bool:
    """Tells whether the term, which has the shape's rank, repeats its elements to fill the shape."""
    strides = term.strides if isinstance(term, Tensor) else [1] * term.ndim
    return any(
        not is_one(dim) and (is_one(own) or identical(step, 0)) for dim, own, step in zip(shape, term.shape, strides)
    )


def _walk(root: Term, start: Term | None = None) -> tuple[list[FusedExpression], list[Term]]:
    """Gives the operations that are still to be done, in order, and the terms that they read, other than `start`."""
    steps: dict[FusedExpression, None] = {}
    leaves: dict[Term, None] = {}
    _visit(root, start, steps, leaves)
    return list(steps), list(leaves)


def _visit(term: Term, start: Term | None, steps: dict[FusedExpression, None], leaves: dict[Term, None]) -> None:
    if term is start or term in steps:
        return
    if isinstance(term, FusedExpression) and not term.result:
        for operand in term.operands:
            _visit(operand, start, steps, leaves)
        steps[term] = None
    else:
        leaves[term] = None


def _nodes_of(terms: Sequence[Deferred]) -> list[Node]:
    return list(dict.fromkeys(term.node for term in terms))


def _aligned(plan: Builder, leaf: Term, result: Term) -> Tensor:
    """Broadcasts an operand. One in another layout is transposed first, which is faster than reading it strided."""
    tensor = plan.tensor(leaf)
    spread = tensor.broadcast_to(result.shape)
    if (
        spread.is_dense(_moving_axes(result)[-1:])
        or tensor.dtype.itemsize not in (1, 4)
        or _is_broadcast(spread, result.shape)
    ):
        return spread
    return plan.dense(spread, result.order) if any(is_one(step) for step in spread.strides) else spread


class _Program(NamedTuple):
    """The instructions for some operations, which read the `leaves` as their operands."""

    steps: list[FusedExpression]
    leaves: list[Term]
    instruction_count: int
    code: Code

    def argument(self, plan: Builder, tensors: Sequence[Tensor], strides: Sequence[Any]) -> dict[str, Any]:
        """Gives the `struct expression`, for a tensor and its strides in place of each leaf."""
        return {
            "instructions": plan.constant(np.frombuffer(self.code.instructions, INT64)),
            "instruction_count": self.instruction_count,
            "operand_count": len(tensors),
            "block_size": self.code.block_size,
            "operands": [{"data": tensor, "strides": steps} for tensor, steps in zip(tensors, strides)],
        }


def _translated(root: FusedExpression, stored_type: DType, start: Term | None = None) -> _Program | None:
    """Turns the pending operations into instructions, or gives None if they need too many operands or registers.

    In an epilogue, `start` is the value that the producer leaves in the result's place.
    """
    steps, leaves = _walk(root, start)
    if len(leaves) > lib.MAX_OPERANDS:
        return None
    translation, sums = Translation(leaves, start), _sums_of_products(steps)
    products = {operands[0] for operands in sums.values()}
    for step in steps:
        if step in sums:
            product, addend = sums[step]
            translation.compute(step, lib.OP_MUL_ADD, step.register_type, [*product.operands, addend])
        elif step.operation == lib.OP_COPY or (
            step is root and step.operation == lib.OP_ROUND_TO_FLOAT16 and not start
        ):
            translation.convert(step, step.operands[0], step.register_type)  # Storing a float16 rounds it too.
        elif step not in products:
            translation.compute(step, step.operation, step.register_type, step.operands, step.p, step.q)
    instructions = translation.ending_with(root, stored_type)
    code = encoded(instructions)
    return code and _Program(steps, leaves, len(instructions), code)


def _sums_of_products(steps: list[FusedExpression]) -> dict[FusedExpression, tuple[FusedExpression, Term]]:
    """For each sum of floats that is the only reader of a product: that product, and the other term."""
    reads = Counter(operand for step in steps for operand in step.operands)
    products = {step for step in steps if step.operation == lib.OP_MUL and step.dtype.kind == "f" and reads[step] == 1}
    return {
        step: (product, addend)
        for step in steps
        if step.operation == lib.OP_ADD
        for product, addend in (step.operands, step.operands[::-1])
        if product in products and product.register_type == step.register_type
    }


def _write_as_epilogue(plan: Builder, root: FusedExpression, host: Producer, out: Tensor) -> bool:
    """Emits the producer with the expression as its epilogue, unless it can't walk one of the other operands."""
    steps, leaves = _walk(root, host)
    placed = {leaf: plan.tensor(leaf) for leaf in leaves}
    if host.result or any(host.strides_of(tensor) is None for tensor in placed.values()):
        return False
    finish = _Finish(plan, host)
    # The producer itself does a last step that quantizes.
    last: Any = root.operands[0] if _quantizes(root) else root
    value: Term = host
    while value is not last:
        readers = [step for step in steps for operand in step.operands if operand is value]
        others = [placed.get(operand) for operand in readers[0].operands if operand is not value]
        if len(readers) > 1 or not finish.takes(readers[0], others):
            break
        value = readers[0]
    program = None if value is last else _translated(last, FLOAT32, value)
    if program is None and value is not last:
        return False
    epilogue = finish.arguments()
    if last is not root:
        epilogue |= {"element": ELEMENTS[root.dtype], "zero_point": int(root.q)}
    if program is not None:
        tensors = [placed[leaf] for leaf in program.leaves]
        epilogue["expression"] = program.argument(plan, tensors, [host.strides_of(tensor) for tensor in tensors])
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
        """Adopts the next step if the producer can do it. `others` are its other operands, or None for pending ones."""
        if "clamps" in self.later or None in others or step.register_type != FLOAT32:
            return False
        if step.operation == lib.OP_COPY:
            return True
        if step.operation == lib.OP_CLAMP and self.host.adds_and_clamps:
            self.later |= {"clamps": 1, "lowest": step.p, "highest": step.q}
            return True
        if self.later:
            return False
        if step.operation == lib.OP_AFFINE:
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
        """Adds a bias to the last stage if that has none yet, and otherwise starts a stage if there is room."""
        if self.stages and not scale and not self.stages[-1].bias:
            self.stages[-1] = self.stages[-1]._replace(bias=bias)
        elif len(self.stages) < (lib.MAX_STAGES if self.host.adds_and_clamps else 1):
            self.stages.append(_Stage(scale, bias))
        else:
            return False
        return True

    def _by_column(self, row: Tensor | None) -> Tensor | None:
        """Gives a stage's scale or bias as one contiguous number for each column."""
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
        """Gives the `struct epilogue`, without its expression."""
        stages = [{"scale": self._by_column(scale), "bias": self._by_column(bias)} for scale, bias in self.stages]
        return {"stages": stages, "stage_count": len(stages), **self.later}
