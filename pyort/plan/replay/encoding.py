"""Turns a plan into the words that the interpreter reads, which `kernels/replay/opcodes.h` describes.

Each dimension is computed once, into a register. All that can fail comes in front of the first instruction that has an
effect, so a run that doesn't fit a plan leaves it unchanged for the next.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple, assert_never

from pyort.base.addresses import address_of, address_of_pointer
from pyort.graph.dims import Dim, Expr, Factor, Guard, key_of, symbols_in
from pyort.graph.ir import Value
from pyort.kernels._native import ffi, lib
from pyort.kernels.binding import Kernels, signature_of, word_of
from pyort.memory.element_types import code_of
from pyort.plan.ir import instructions as ir
from pyort.plan.ir.terms import Buffer, Fixed, Incoming, Tensor

_OPERATIONS = {"div": lib.DO_FLOOR_DIVIDE, "min": lib.DO_MINIMUM, "max": lib.DO_MAXIMUM}
_PURPOSES = {
    ir.Purpose.LATER_STEPS: lib.FOR_LATER_STEPS,
    ir.Purpose.OUTPUT: lib.FOR_OUTPUT,
    ir.Purpose.OTHER_MEMORY: lib.FOR_OTHER_MEMORY,
}
_BYTES_PER_WORD = 48  # A word takes 8, and the rest is an estimate for the objects of the plan that it came from.
_element_of = cache(code_of)


class Linker(NamedTuple):
    """What gives a plan's names their numbers and addresses."""

    kernels: Kernels
    slot_of: Callable[[Value], int]
    address_of_site: Callable[[ir.Site], int]


class Variant:
    """One plan of a site, in a form that can run. The words point into the plan, so they live and die together."""

    def __init__(self, plan: ir.Plan, linker: Linker) -> None:
        encoder = _Encoder(linker)
        encoder.encode(plan)
        self.plan = plan
        self.symbol_registers = encoder.symbols
        self.timer_registers = encoder.timers  # one for each call
        header = [0, encoder.slot_count, encoder.register_count, id(self)]
        constants = list(encoder.constants)[::-1]
        self._words = ffi.new("int64_t[]", [*constants, *header, *encoder.checks, *encoder.setup, *encoder.work])
        self.link = self._words + (len(constants) + lib.PLAN_NEXT)
        self.address = address_of_pointer(self._words + len(constants))
        self.size_in_bytes = len(self._words) * _BYTES_PER_WORD + encoder.own_bytes


class _Encoder:
    """Writes three runs of words: the `checks`, the `setup` that finds memory, and the `work`.

    An operand is a register's number, or if it is negative, the place of a constant.
    """

    def __init__(self, linker: Linker) -> None:
        self.checks: list[int] = []
        self.setup: list[int] = []
        self.work: list[int] = []
        self.constants: dict[int, int] = {}
        self.symbols: dict[str, int] = {}
        self.timers: list[int] = []
        self.register_count = self.slot_count = self.own_bytes = 0
        self._linker = linker
        self._numbers: list[int] = []  # the constants, in the order of their operands -1, -2, ...
        self._late: set[int] = set()  # the registers that depend on what the work reads
        self._computed: dict[Hashable, int] = {}
        self._bases: dict[Buffer, tuple[int, int]] = {}  # Each starts at the sum of an operand and a number.

    def encode(self, plan: ir.Plan) -> None:
        """Fills the three runs of words. A profiled run reports its times after the last call."""
        for expectation in plan.entry:
            if isinstance(expectation, ir.Match):
                self._match(expectation)
            else:
                self._bind(expectation.dim, self._load(expectation.element, self.checks))
        for guard in plan.guards:
            self._guard(guard)
        last_call = max((at for at, instruction in enumerate(plan.body) if type(instruction) is ir.Call), default=None)
        if plan.regions or last_call is not None:
            self._lay_out(plan.regions)
        for at, instruction in enumerate(plan.body):
            self._instruction(instruction)
            if at == last_call:
                self.work.append(lib.DO_REPORT)

    def _register(self, count: int = 1) -> int:
        self.register_count += count
        return self.register_count - count

    def _slot(self, value: Value) -> int:
        slot = self._linker.slot_of(value)
        self.slot_count = max(self.slot_count, slot + 1)
        return slot

    def _constant(self, number: int) -> int:
        """The operand for a number. One that no word holds makes every run overflow."""
        if number not in self.constants:
            if not -(2**63) <= number < 2**63:
                self.checks.append(lib.DO_OVERFLOW)
                return self._constant(0)
            self._numbers.append(number)
            self.constants[number] = -len(self._numbers)
        return self.constants[number]

    def _compute(self, opcode: int, *operands: int) -> int:
        """The register with the result of an instruction of arithmetic."""
        key = opcode, *operands
        if key not in self._computed:
            register = self._computed[key] = self._register()
            is_late = not self._late.isdisjoint(operands)
            (self.work if is_late else self.checks).extend((opcode, register, *operands))
            if is_late:
                self._late.add(register)
        return self._computed[key]

    def _operand(self, dim: Dim) -> int:
        """The operand that holds a dimension. Its arithmetic is emitted the first time."""
        if not isinstance(dim, Expr):
            return self._constant(int(dim))
        key = key_of(dim)
        if key not in self._computed:
            total = zero = self._constant(0)
            if () in dim.terms:
                total = self._constant(dim.terms[()])
            for factors, coefficient in dim.terms.items():
                if factors:
                    term = reduce(self._product, map(self._factor, factors))
                    is_all = coefficient == 1 and total == zero
                    total = (
                        term if is_all else self._compute(lib.DO_MULTIPLY_ADD, term, self._constant(coefficient), total)
                    )
            self._computed[key] = total
        return self._computed[key]

    def _product(self, a: int, b: int) -> int:
        return self._compute(lib.DO_MULTIPLY_ADD, a, b, self._constant(0))

    def _factor(self, factor: Factor) -> int:
        if factor.operation:
            return self._compute(_OPERATIONS[factor.operation], *map(self._operand, factor.operands))
        return self.symbols[factor]

    def _extreme(self, opcode: int, operands: Iterable[int]) -> int:
        """The least or the greatest of some operands."""
        return reduce(lambda a, b: self._compute(opcode, a, b), sorted(set(operands)))

    def _bind(self, dim: Dim, register: int) -> None:
        """Defines a new symbol as the register, and requires any other dimension to equal it."""
        name = ir.bare_symbol(dim)
        if name and name not in self.symbols:
            self.symbols[name] = register
        else:
            operand = self._operand(dim)
            self.checks += lib.DO_GUARD_EQUAL, register, operand

    def _match(self, match: ir.Match) -> None:
        tensor, first = match.tensor, self._register(match.tensor.ndim)
        self.checks += lib.DO_MATCH, first, self._slot(match.value), _element_of(tensor.dtype), tensor.ndim
        for register, dim in enumerate(tensor.shape, first):
            self._bind(dim, register)

    def _guard(self, guard: Guard) -> None:
        """Emits a guard. A dimension fits in 64 bits if computing it doesn't overflow."""
        if guard.relation == "fits":
            self._operand(guard.dim)
            return
        # With a - b for the dimension, neither side needs a subtraction.
        terms, symbols = guard.dim.terms, guard.dim.symbols
        sides = ({x: sign * n for x, n in terms.items() if sign * n > 0} for sign in (1, -1))
        a, b = (Expr(symbols, side, None) if any(side) else side.get((), 0) for side in sides)
        opcode = {"==": lib.DO_GUARD_EQUAL, "!=": lib.DO_GUARD_UNEQUAL}.get(guard.relation, lib.DO_GUARD_AT_LEAST)
        operands = [self._operand(side) for side in ((b, a + 1) if guard.relation == "<" else (a, b))]
        self.checks += opcode, *operands

    def _lay_out(self, regions: Sequence[Sequence[Buffer]]) -> None:
        """Regions of a fixed size come first, so that a run need not work their offsets out."""
        workspace, fixed_end = self._register(), 0
        varying = []
        for region in regions:
            fixed_size = max((x.size for x in region if not isinstance(x.size, Expr)), default=0)
            sizes = [self._operand(x.size) for x in region if isinstance(x.size, Expr)]
            if sizes:
                varying.append((region, [*sizes, self._constant(fixed_size)]))
            else:
                self._bases.update(dict.fromkeys(region, (workspace, fixed_end)))
                fixed_end += fixed_size + -fixed_size % lib.ALIGNMENT
        end, starts = self._constant(fixed_end), []
        for region, sizes in varying:
            start = self._register()
            starts += [lib.DO_MULTIPLY_ADD, start, end, self._constant(1), workspace]
            self._bases.update(dict.fromkeys(region, (start, 0)))
            end = self._compute(lib.DO_ADD_ALIGNED, end, self._extreme(lib.DO_MAXIMUM, sizes))
        self.setup += lib.DO_WORKSPACE, workspace, end, *starts

    def _base(self, buffer: Buffer, code: list[int]) -> tuple[int, int]:
        """Where a buffer starts. If that must be looked up, the instruction goes into `code`."""
        if buffer not in self._bases:
            if isinstance(buffer, Fixed):
                self._bases[buffer] = self._constant(0), address_of(buffer.array)
                self.own_bytes += buffer.array.nbytes if buffer.array.base is None else 0
            else:
                assert isinstance(buffer, Incoming)
                self._look_up(buffer, buffer.value, code)
        return self._bases[buffer]

    def _look_up(self, buffer: Buffer, value: Value, code: list[int]) -> None:
        register = self._register()
        code += lib.DO_ADDRESS, register, self._slot(value)
        self._bases[buffer] = register, 0

    def _address(self, tensor: Tensor, code: list[int]) -> tuple[int, Dim]:
        """An operand and a dimension, whose sum is the address of the tensor's first element."""
        base, start = self._base(tensor.buffer, code)
        return base, tensor.offset * tensor.dtype.itemsize + start

    def _load(self, element: Tensor, code: list[int]) -> int:
        base, offset = self._address(element, code)
        register, operand = self._register(), self._operand(offset)
        code += lib.DO_LOAD, register, base, operand, _element_of(element.dtype)
        return register

    def _described(self, tensor: Tensor) -> list[int]:
        return [_element_of(tensor.dtype), tensor.ndim, *map(self._operand, tensor.shape)]

    def _instruction(self, instruction: ir.Instruction) -> None:
        """Operands are worked out first, since that may itself emit instructions."""
        site_of = self._linker.address_of_site
        match instruction:
            case ir.Call():
                words = self._call(instruction)
            case ir.Read(dim, element):
                register = self._load(element, self.work)
                self._late.add(register)
                self.symbols[next(symbols_in(dim))] = register
                return
            case ir.Store(element, dim):
                base, offset = self._address(element, self.setup)
                words = [lib.DO_STORE, base, self._operand(offset), _element_of(element.dtype), self._operand(dim)]
            case ir.Allocate(value, tensor, purpose):
                size, described = self._operand(tensor.buffer.size), self._described(tensor)
                self.work += lib.DO_ALLOCATE, self._slot(value), _PURPOSES[purpose], id(instruction), size, *described
                self._look_up(tensor.buffer, value, self.work)
                return
            case ir.Alias(value, source, tensor):
                words = [lib.DO_ALIAS, self._slot(value), self._slot(source), *self._described(tensor)]
            case ir.Constant(value, tensor):
                address = int(self._address(tensor, self.setup)[1])
                words = [lib.DO_CONSTANT, self._slot(value), address, *self._described(tensor)]
            case ir.Share(value, source):
                words = [lib.DO_SHARE, self._slot(value), self._slot(source)]
            case ir.Release(value):
                words = [lib.DO_RELEASE, self._slot(value)]
            case ir.Append(stack, item, failure):
                words = [lib.DO_APPEND, self._slot(stack), self._slot(item), site_of(failure)]
            case ir.Host():
                words = [lib.DO_HOST, id(instruction)]
            case ir.Jump(site, condition):
                words = [lib.DO_JUMP] if condition is None else [lib.DO_JUMP_IF, self._operand(condition)]
                words.append(site_of(site))
            case ir.Finish():
                words = [lib.DO_FINISH]
            case _:
                assert_never(instruction)
        self.work += words

    def _call(self, call: ir.Call) -> list[int]:
        """The words of a call. Numbers stand in its arguments, and what varies is patched in each run."""
        words, patches, zero = [0] * len(signature_of(call.kernel).names), [], self._constant(0)
        for at, word in call.words.items():
            kind = type(word)
            if kind is int and -(2**63) <= word < 2**63:
                words[at] = word
            elif kind is Tensor:
                base, offset = self._address(word, self.setup)
                if base == zero and type(offset) is int and offset < 2**63:
                    words[at] = offset
                else:
                    patches += [at, base, self._operand(offset)]
            elif kind is Expr or kind is int:
                patches += [at, zero, self._operand(word)]
            else:
                words[at] = word_of(word)
        self.timers.append(self._register())
        head = [lib.DO_CALL, self.timers[-1], self._runs(call), self._linker.kernels.address_of(call.kernel), id(call)]
        return [*head, len(words), len(patches) // 3, *words, *patches]

    def _runs(self, call: ir.Call) -> int:
        """An operand that is 0 in the runs that skip the call."""
        needed: list[Any] = [self._operand(dim) for x in call.results() for dim in x.shape if type(dim) is Expr]
        if call.condition:
            least = self._extreme(lib.DO_MINIMUM, map(self._operand, call.condition.margins))
            excess = self._compute(lib.DO_MULTIPLY_ADD, least, self._constant(1), self._constant(1))
            needed.append(self._compute(lib.DO_MAXIMUM, excess, self._constant(0)))
        return self._extreme(lib.DO_MINIMUM, needed or [self._constant(1)])
