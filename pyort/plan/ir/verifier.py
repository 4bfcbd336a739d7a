"""Checks that a plan is well formed: every read follows a write, and every view stays inside its buffer.

Sizes are symbols, so the plan is checked with numbers in their place: those of the run that it was made for, and other
samples that its guards admit. It sees the views that a kernel is given, and not what the kernel does with them.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from pyort.graph.dims import OPERATIONS, Dim, Expr, Factor, identical, key_of, symbols_in, text_of
from pyort.graph.ir import Value
from pyort.kernels.binding import signature_of
from pyort.plan.ir import instructions as ir
from pyort.plan.ir.terms import Buffer, Fixed, Incoming, Scratch, Tensor


class MalformedPlan(Exception):
    """A plan would read or write memory that it must not. That is a mistake of the planner's, or a damaged cache."""


class _Span(NamedTuple):
    """The bytes from `start` up to `end` of a buffer, of which `count` are meant."""

    start: int
    end: int
    count: int  # type: ignore[assignment]


_Spans: TypeAlias = dict[Tensor, _Span | None]
_Tensors: TypeAlias = list[list[Tensor]]  # those that each instruction of a plan reads or writes


def verify(plan: ir.Plan) -> None:
    """Raises `MalformedPlan`, with the first thing that is wrong."""
    _check_arguments(plan)
    tensors = [[*ir.tensors_in(instruction)] for instruction in plan.body]
    symbols = _defined_symbols(plan, tensors)
    _check_regions(plan, tensors)
    _check_values(plan, tensors)
    calls = {time: (x.results(), x.operands(), x.scratches()) for time, x in enumerate(plan.body) if type(x) is ir.Call}
    spans: _Spans = {}
    for sample in _samples(symbols):
        if all(guard.holds(sample) for guard in plan.guards):
            # Most views of weights are the same for all sizes, so one check of each is enough.
            spans = {tensor: span for tensor, span in spans.items() if _is_fixed(tensor)}
            _Walk(plan, sample, spans).check(calls)


def _check_arguments(plan: ir.Plan) -> None:
    """Each word is one that its kernel has, and each pointer is a view of a buffer, never an address."""
    for time, call in enumerate(plan.body):
        if type(call) is ir.Call:
            names, _, _, pointers = signature_of(call.kernel)
            if call.words and not 0 <= min(call.words) <= max(call.words) < len(names):
                raise MalformedPlan(f"instruction {time} has an argument that {call.kernel} lacks")
            for at in pointers.intersection(call.words):
                if type(word := call.words[at]) is not Tensor and not identical(word, 0):
                    raise MalformedPlan(f"instruction {time} ({call.kernel}) has a number as the pointer {names[at]}")


def _dims_of(tensor: Tensor) -> tuple[Dim, ...]:
    return *tensor.shape, *tensor.strides, tensor.offset, tensor.buffer.size


def _is_fixed(tensor: Tensor) -> bool:
    return type(tensor.buffer) is Fixed and Expr not in map(type, _dims_of(tensor))


def _dims_in(instruction: ir.Instruction, tensors: list[Tensor], seen: set[Tensor]) -> list[Any]:
    """An instruction's dimensions and other words, but for the dimensions of the `tensors` that have been `seen`."""
    dims: list[Any] = []
    for tensor in tensors:
        if tensor not in seen:
            seen.add(tensor)
            dims += _dims_of(tensor)
    match instruction:
        case ir.Call(words=words, condition=condition):
            dims += [*words.values(), *(condition.margins if condition else ())]
        case ir.Store(dim=dim) | ir.Jump(condition=Expr() as dim):
            dims.append(dim)
        case ir.Allocate(tensor=tensor) | ir.Alias(tensor=tensor) | ir.Constant(tensor=tensor):
            dims += _dims_of(tensor)
    return dims


def _defined_symbols(plan: ir.Plan, tensors: _Tensors) -> dict[Factor, int | None]:
    """Each symbol with its example. It checks that each is defined before it is used."""
    symbols: dict[Factor, int | None] = {}
    checked: set[Factor] = set()
    seen: set[Tensor] = set()

    def use(dim: Dim) -> None:
        for factors in dim.terms if type(dim) is Expr else ():
            for factor in () if checked.issuperset(factors) else factors:
                if not factor.operation and factor not in symbols:
                    raise MalformedPlan(f"{text_of(dim)} is used before its symbols are defined")
                for operand in factor.operands:
                    use(operand)
                checked.add(factor)

    def define(dim: Dim) -> None:
        if isinstance(dim, Expr) and ir.bare_symbol(dim):
            symbols.setdefault(next(symbols_in(dim)), dim.example)
        use(dim)

    for expectation in plan.entry:
        for dim in expectation.tensor.shape if isinstance(expectation, ir.Match) else [expectation.dim]:
            define(dim)
    for dim in [guard.dim for guard in plan.guards] + [buffer.size for region in plan.regions for buffer in region]:
        use(dim)
    for instruction, own in zip(plan.body, tensors):
        for dim in _dims_in(instruction, own, seen):
            if type(dim) is Expr:
                use(dim)
        if isinstance(instruction, ir.Read):
            define(instruction.dim)
    return symbols


def _samples(symbols: dict[Factor, int | None]) -> list[dict[str, int]]:
    """The examples; larger sizes that all differ; and each size of the examples at 0."""
    examples: dict[str, int] = {name: name.typical if known is None else known for name, known in symbols.items()}
    if not symbols:
        return [examples]
    larger: dict[str, int] = {name: name.typical * (2 + index % 3) for index, name in enumerate(symbols)}
    return [examples, larger, dict.fromkeys(symbols, 0)]


def _check_regions(plan: ir.Plan, tensors: _Tensors) -> None:
    """Buffers that share a region must never be alive at once."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for time, own in enumerate(tensors):
        for tensor in own:
            first.setdefault(tensor.buffer, time)
            last[tensor.buffer] = time
    for index, region in enumerate(plan.regions):
        lives = sorted((first[buffer], last[buffer]) for buffer in region if buffer in first)
        for (_, end), (start, _) in pairwise(lives):
            if start <= end:
                raise MalformedPlan(f"two buffers of region {index} are both alive at instruction {start}")


def _check_values(plan: ir.Plan, tensors: _Tensors) -> None:
    """No value is read after its release, and the plan ends by going somewhere."""
    released: set[Value] = set()
    for time, instruction in enumerate(plan.body):
        read = [x.buffer.value for x in tensors[time] if isinstance(x.buffer, Incoming)]
        match instruction:
            case ir.Alias(source=source) | ir.Share(source=source) | ir.Append(item=source):
                read.append(source)
        if not released.isdisjoint(read):
            raise MalformedPlan(f"instruction {time} reads a value that has been released")
        if isinstance(instruction, ir.Release):
            released.add(instruction.value)
        elif isinstance(instruction, (ir.Allocate, ir.Alias, ir.Constant, ir.Share)):
            released.discard(instruction.value)
    last = plan.body[-1] if plan.body else None
    if not (isinstance(last, ir.Finish) or (isinstance(last, ir.Jump) and last.condition is None)):
        raise MalformedPlan("the plan doesn't end with a jump")


class _Walk:
    """Goes through a plan with numbers for its symbols, and notes which bytes of each buffer have been written."""

    def __init__(self, plan: ir.Plan, sample: dict[str, int], spans: _Spans) -> None:
        self._plan = plan
        self._sample = sample
        self._numbers: dict[Hashable, int] = dict(sample.items())  # These go by the keys of dimensions, and by factors.
        self._spans = spans
        self._placed: set[Buffer] = {buffer for region in plan.regions for buffer in region}
        self._placed.update(x.tensor.buffer for x in plan.entry if isinstance(x, ir.Match))
        self._written: dict[Buffer, _Span] = {}
        self._place = ""

    def check(self, calls: dict[int, tuple[list[Tensor], list[Tensor], list[Tensor]]]) -> None:
        """Walks the body, and then requires each buffer that is handed on to have been written whole.

        By its place, `calls` has each call's results, operands and scratch space.
        """
        for time, instruction in enumerate(self._plan.body):
            self._place = f"instruction {time}"
            match instruction:
                case ir.Call():
                    self._place += f" ({instruction.kernel})"
                    self._call(instruction.condition, *calls[time])
                case ir.Read(element=tensor):
                    self._read(tensor)
                case ir.Store(element=tensor):
                    self._write(tensor)
                case ir.Allocate(tensor=tensor):
                    self._placed.add(tensor.buffer)
                    self._span(tensor)
                case ir.Alias(tensor=tensor) | ir.Constant(tensor=tensor):
                    self._span(tensor)
        for instruction in self._plan.body:
            if isinstance(instruction, ir.Allocate):
                self._place = f"the step that takes {instruction.value.name!r}"
                self._read(instruction.tensor)

    def _number(self, dim: Dim) -> int:
        """Like `evaluate`, but it computes nothing twice, since a compiled model waits for this."""
        if type(dim) is not Expr:
            return dim  # type: ignore[return-value]
        numbers, key = self._numbers, dim.key or key_of(dim)
        if key not in numbers:
            total = 0
            for factors, term in dim.terms.items():
                for factor in factors:
                    if factor not in numbers:
                        numbers[factor] = OPERATIONS[factor.operation](*map(self._number, factor.operands))
                    term *= numbers[factor]
                total += term
            numbers[key] = total
        return numbers[key]

    def _call(
        self, condition: ir.Condition | None, results: list[Tensor], operands: list[Tensor], scratches: list[Tensor]
    ) -> None:
        """Checks a call's tensors, unless these sizes skip it."""
        if condition and any(self._number(margin) < 0 for margin in condition.margins):
            return
        for tensor in results:
            if not all(map(self._number, tensor.shape)):
                return
        for tensor in scratches:
            self._span(tensor)
        for tensor in operands:
            self._read(tensor)
        for tensor in results:
            self._write(tensor)

    def _span(self, tensor: Tensor) -> _Span | None:
        """The bytes that a view reaches, which must lie inside its buffer. None if it is empty."""
        if tensor in self._spans:
            return self._spans[tensor]
        buffer, item_size, number = tensor.buffer, tensor.dtype.itemsize, self._number
        if isinstance(buffer, Fixed):
            if buffer.size != buffer.array.nbytes or not buffer.array.flags.c_contiguous:
                raise self._error("uses a weight that doesn't fill its buffer")
        elif buffer not in self._placed:
            raise self._error("uses a buffer that has no memory")
        start = last = number(tensor.offset)
        count, is_empty = 1, False
        for size_dim, step_dim in zip(tensor.shape, tensor.strides):
            size = size_dim if type(size_dim) is int else number(size_dim)
            step = step_dim if type(step_dim) is int else number(step_dim)
            if size < 0:
                raise self._error("has a tensor with a negative size")
            is_empty |= not size
            if step > 0:
                last, count = last + (size - 1) * step, count * size
            elif step:
                start, count = start + (size - 1) * step, count * size
        count = min(count, last + 1 - start)  # Windows that overlap reach some elements twice.
        span = None if is_empty else _Span(start * item_size, (last + 1) * item_size, count * item_size)
        if span and (span.start < 0 or span.end > number(buffer.size)):
            raise self._error(f"reaches the bytes {span.start} to {span.end} of a buffer of {number(buffer.size)}")
        self._spans[tensor] = span
        return span

    def _read(self, tensor: Tensor) -> None:
        span = self._span(tensor)
        if span and isinstance(tensor.buffer, Scratch):
            written = self._written.get(tensor.buffer)
            if not written or span.start < written.start or span.end > written.end or span.count > written.count:
                raise self._error("reads bytes that nothing has written")

    def _write(self, tensor: Tensor) -> None:
        if not isinstance(tensor.buffer, Scratch):
            raise self._error("writes to an input or a weight")
        if span := self._span(tensor):
            if earlier := self._written.get(tensor.buffer):
                span = _Span(min(earlier.start, span.start), max(earlier.end, span.end), earlier.count + span.count)
            self._written[tensor.buffer] = span

    def _error(self, what: str) -> MalformedPlan:
        numbers = ", ".join(f"{name} = {number}" for name, number in self._sample.items())
        return MalformedPlan(f"{self._place} {what}" + (f", where {numbers}" if numbers else ""))
