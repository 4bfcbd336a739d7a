"""Writes a plan as text for a person to read."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import dropwhile, starmap
from typing import Any, assert_never

from pyort.graph.dims import Guard, identical, text_of
from pyort.graph.ir import Node, Value
from pyort.kernels.binding import signature_of
from pyort.memory.element_types import name_of
from pyort.plan.ir import instructions as ir
from pyort.plan.ir.terms import Buffer, Fixed, Incoming, Tensor

_ARRAY_INDEX = re.compile(r"\[\d+\]$")
_WIDTH = 110
_INDENT = " " * 11


def text_of_plan(plan: ir.Plan) -> str:
    """One line for each instruction, with a call's arguments below it, and then the buffers."""
    printer = _Printer()
    rows = [
        *map(printer.row, plan.entry),
        *(("require", _guard_text(guard)) for guard in plan.guards),
        *map(printer.row, plan.body),
    ]
    for index, region in enumerate(plan.regions):
        rows.append(("region", f"{index}: {', '.join(map(printer.sized_name, region))}"))
    if printer.constants:
        rows.append(("weights", ", ".join(map(printer.sized_name, printer.constants))))
    lines = [f"plan at {_site_text(plan.site)}"]
    for word, text in rows:
        for index, paragraph in enumerate(text.split("\n")):
            first = f"{_INDENT}  " if index else f"  {word:<9}"
            lines += textwrap.wrap(paragraph, _WIDTH, initial_indent=first, subsequent_indent=f"{_INDENT}  ") or [first]
    # A space that must not break a line has been written as a no-break space.
    return "\n".join(line.rstrip() for line in lines).replace("\N{NO-BREAK SPACE}", " ")


class _Printer:
    """Names buffers in the order of their first use: t0, t1, ... for scratch, and w0, w1, ... for fixed ones."""

    def __init__(self) -> None:
        self.constants: list[Buffer] = []
        self._names: dict[Buffer, str] = {}
        self._counts: Counter[str] = Counter()

    def name(self, buffer: Buffer) -> str:
        """An input goes by its value's name, and any other buffer gets a name when it is first seen."""
        if isinstance(buffer, Incoming):
            return _value_text(buffer.value)
        if buffer not in self._names:
            letter = "w" if isinstance(buffer, Fixed) else "t"
            self._names[buffer] = f"{letter}{self._counts[letter]}"
            self._counts[letter] += 1
            self.constants += [buffer] * isinstance(buffer, Fixed)
        return self._names[buffer]

    def sized_name(self, buffer: Buffer) -> str:
        return _unbroken(f"{self.name(buffer)} ({text_of(buffer.size)} bytes)")

    def place(self, tensor: Tensor) -> str:
        """The buffer, and the offset in elements if there is one."""
        name = self.name(tensor.buffer)
        return name if identical(tensor.offset, 0) else f"{name}[{text_of(tensor.offset)}]"

    def row(self, instruction: ir.Instruction | ir.Match) -> tuple[str, str]:
        """The instruction's name and the rest of its text."""
        match instruction:
            case ir.Match(value, tensor):
                return "match", f"{_value_text(value)}: {_type_text(tensor)}"
            case ir.Read(dim, element):
                return "read", f"{text_of(dim)} from {self.place(element)}"
            case ir.Store(element, dim):
                return "store", f"{text_of(dim)} in {self.place(element)}"
            case ir.Call():
                return "call", self._call_text(instruction)
            case ir.Allocate(value, tensor, purpose):
                return "allocate", f"{self._assignment(value, tensor)}, for {purpose.value}"
            case ir.Alias(value, source, tensor):
                return "alias", f"{_value_text(value)} = {_value_text(source)}: {_type_text(tensor)}"
            case ir.Constant(value, tensor):
                return "constant", self._assignment(value, tensor)
            case ir.Share(value, source):
                return "share", f"{_value_text(value)} = {_value_text(source)}"
            case ir.Release(value):
                return "release", _value_text(value)
            case ir.Append(stack, item, failure):
                return "append", f"{_value_text(item)} to {_value_text(stack)}, or else jump to {_site_text(failure)}"
            case ir.Host(node, reason):
                return "host", f"{_node_text(node)}, because {_printable(reason)}"
            case ir.Jump(site, condition):
                return "jump", f"to {_site_text(site)}" + ("" if condition is None else f" if {text_of(condition)}")
            case ir.Finish():
                return "finish", ""
        assert_never(instruction)

    def _assignment(self, value: Value, tensor: Tensor) -> str:
        return f"{_value_text(value)} = {self.place(tensor)}: {_type_text(tensor)}"

    def _call_text(self, call: ir.Call) -> str:
        """The kernel and its nodes, and on a second line its arguments."""
        text = f"{call.kernel} for {', '.join(map(_node_text, call.nodes))}"
        if call.condition:
            margins = " and ".join(f"{text_of(margin)} >= 0" for margin in call.condition.margins)
            text += f" if {margins}"
        arguments: dict[str, list[str]] = {}
        for at, name in enumerate(signature_of(call.kernel).names):
            arguments.setdefault(_ARRAY_INDEX.sub("[]", name), []).append(self._word_text(call.words.get(at, 0)))
        return f"{text}\n{_joined(filter(None, starmap(_argument_text, arguments.items())))}"

    def _word_text(self, word: Any) -> str:
        if isinstance(word, Tensor):
            return self.place(word)
        return f"{word:g}" if isinstance(word, float) else text_of(word)


def _argument_text(name: str, words: list[str]) -> str:
    """Nothing for an argument that is 0. An array ends before its unused axes, which have size 1 and stride 0."""
    if not name.endswith("[]"):
        return "" if words == ["0"] else f"{name}={words[0]}"
    unused = ("0", "1") if name.endswith(("sizes[]", "counts[]")) else ("0",)
    used = list(dropwhile(unused.__contains__, reversed(words)))[::-1]
    return f"{name[:-2]}=[{', '.join(used)}]" if used else ""


def _unbroken(text: str) -> str:
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def _joined(parts: Iterable[str]) -> str:
    return ", ".join(map(_unbroken, parts))


def _printable(text: str) -> str:
    """Text from a model, with what could steer a terminal escaped."""
    return text if text.isprintable() else repr(text)


def _value_text(value: Value) -> str:
    return f"%{_printable(value.name)}"


def _node_text(node: Node) -> str:
    """A node with no name goes by its first output."""
    name = repr(node.name) if node.name else "".join(map(_value_text, node.writes()[:1]))
    return _unbroken(f"{_printable(node.op_type)} {name}")


def _type_text(tensor: Tensor) -> str:
    return f"{name_of(tensor.dtype)}[{', '.join(map(text_of, tensor.shape))}]"


def _site_text(site: ir.Site) -> str:
    if site.barrier is None:
        return f"step {site.position}"
    return f"step {site.position} (with step {site.barrier} by its definition)"


def _guard_text(guard: Guard) -> str:
    """The constant goes to the right, and the first term is positive."""
    if guard.relation == "fits":
        return f"{text_of(guard.dim)} fits in 64 bits"
    constant = guard.dim.terms.get((), 0)
    left = guard.dim - constant
    if text_of(left).startswith("-"):
        relation = {">=": "<=", "<": ">"}.get(guard.relation, guard.relation)
        return f"{text_of(-left)} {relation} {constant}"
    return f"{text_of(left)} {guard.relation} {-constant}"
