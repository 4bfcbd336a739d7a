"""A plan as data: what it expects, the guards that it rests on, and its instructions.

Nothing here is an address. Sizes are dimensions, memory is a buffer, a kernel is its name, and what passes from one
plan to the next is a value of the graph. `pyort.plan.replay.encoding` turns a plan into words for the interpreter.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from pyort.graph.dims import Dim, Expr, Guard
from pyort.graph.facts import Fact
from pyort.graph.ir import Node, Value
from pyort.kernels.binding import signature_of
from pyort.plan.ir.terms import Scratch, Tensor


class Site(NamedTuple):
    """A place at which a run chooses a plan. Both fields count the steps of the graph's schedule.

    If there is a `barrier`, the plan stops in front of that step, and the step runs by its numpy definition.
    """

    position: int
    barrier: int | None = None


class Match(NamedTuple):
    """Requires a value to hold a tensor of this type and shape. A symbol's first appearance defines it."""

    value: Value
    tensor: Tensor


class Read(NamedTuple):
    """Reads an integer or a truth value from a scalar. It defines `dim` if that is a new symbol, or requires it."""

    dim: Dim
    element: Tensor


class Store(NamedTuple):
    """Writes a dimension into a scalar."""

    element: Tensor
    dim: Dim


class Condition(NamedTuple):
    """Is met when no margin is negative."""

    margins: tuple[Dim, ...]


class Call(NamedTuple):
    """Runs a kernel, unless its condition is not met or a tensor that it writes is empty.

    `words` holds the arguments by their places in the kernel's struct, and `nodes` those whose work it does.
    """

    kernel: str
    words: dict[int, Any]
    nodes: Sequence[Node]
    condition: Condition | None = None

    def results(self) -> list[Tensor]:
        """The tensors that the kernel writes, other than its scratch space."""
        return [self.words[at] for at in signature_of(self.kernel).results if at in self.words]

    def scratches(self) -> list[Tensor]:
        return [self.words[at] for at in signature_of(self.kernel).scratches if at in self.words]

    def operands(self) -> list[Tensor]:
        """The tensors that the kernel only reads."""
        _, results, scratches, _ = signature_of(self.kernel)
        return [x for at, x in self.words.items() if type(x) is Tensor and at not in results and at not in scratches]


class Purpose(Enum):
    """What a new tensor is for, which decides where its memory comes from."""

    LATER_STEPS = "later steps"
    OUTPUT = "the caller"
    OTHER_MEMORY = "another provider"


class Allocate(NamedTuple):
    """Gives a value a new tensor, which is the whole of a scratch buffer."""

    value: Value
    tensor: Tensor
    purpose: Purpose


class Alias(NamedTuple):
    """Gives a value all the elements of `source`, in the shape of `tensor`."""

    value: Value
    source: Value
    tensor: Tensor


class Constant(NamedTuple):
    """Gives a value a contiguous view of a fixed buffer."""

    value: Value
    tensor: Tensor


class Share(NamedTuple):
    """Gives a value whatever `source` holds, which need not be a tensor."""

    value: Value
    source: Value


class Release(NamedTuple):
    """Empties a value that no later step reads."""

    value: Value


class Append(NamedTuple):
    """Stacks a tensor onto those of earlier iterations, or goes on at `failure` if its type or shape differs."""

    stack: Value
    item: Value
    failure: Site


class Host(NamedTuple):
    """Leaves the replay, so that Python runs a node by its definition. `reason` says why no kernel does."""

    node: Node
    reason: str


class Jump(NamedTuple):
    """Goes on at a site. With a `condition`, it does so only if that is not 0."""

    site: Site
    condition: Dim | None = None


class Finish(NamedTuple):
    """Ends the run."""


Instruction: TypeAlias = (
    Read | Store | Call | Allocate | Alias | Constant | Share | Release | Append | Host | Jump | Finish
)


class Plan(NamedTuple):
    """One way to run a segment of a graph. It serves every run that meets its `entry` and its `guards`.

    Those two change nothing, so a run that fails them goes on to the site's next plan. Each of the `regions` of the
    workspace lists the buffers that take turns in it. A profile shows the `operands` of each call's first node.
    """

    site: Site
    entry: Sequence[Match | Read]
    guards: Sequence[Guard]
    body: Sequence[Instruction]
    operands: dict[Node, list[Fact]]
    regions: Sequence[Sequence[Scratch]] = ()


def tensors_in(instruction: Instruction) -> Iterator[Tensor]:
    """The tensors whose memory an instruction reads or writes."""
    if type(instruction) is Call:
        yield from (word for word in instruction.words.values() if type(word) is Tensor)
    elif isinstance(instruction, (Read, Store)):
        yield instruction.element


def bare_symbol(dim: Dim) -> str | None:
    """The name of the symbol that the dimension consists of, if it is nothing more."""
    if isinstance(dim, Expr) and len(dim.terms) == 1:
        ((factors, coefficient),) = dim.terms.items()
        if coefficient == 1 and len(factors) == 1 and not factors[0].operation:
            return factors[0]
    return None
