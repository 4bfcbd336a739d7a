"""The `@lowering` decorator: a node's fast path, and the table of them."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, NoReturn, TypeVar

from pyort.base.libraries import import_all
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.memory.element_types import FLOAT32, DType, name_of
from pyort.ops.external import OpaqueOperator
from pyort.ops.registry import modules_in
from pyort.plan.packing.layouts import Layout
from pyort.plan.select.index import MODULES

ANY_NUMBER = "bool, and numbers of 8 to 64 bits except bfloat16"

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Declined(Exception):
    """The node is left to its numpy definition. `pyort inspect` shows the reason."""


class Choice(NamedTuple):
    """The kernel that was selected for a node.

    `layouts` says, by the inputs' names, how the kernel wants its weights packed. `lower` takes the place of the
    registered function, and may count on getting those inputs packed so.
    """

    layouts: Mapping[str, Layout]
    lower: Callable[..., Any] | None = None


class Lowering(NamedTuple):
    """A node's fast path. `lowering` describes the fields, except for these two:

    updates: for the position of an output, the position of the input that it may overwrite.
    layouts: those of the node's `Choice`, or none if it has no choice.
    """

    lower: Callable[..., Any]
    cases: str
    is_elementwise: bool
    is_approximate: bool
    takes_empty: bool
    counts: bool
    reads: int | None
    select: Callable[..., Choice | None] | None
    requires: str
    updates: dict[int, int]
    layouts: Mapping[str, Layout]


_lowerings: dict[tuple[str, str], Lowering] = {}
_loaded: set[tuple[str, str]] = set()


def lowering(
    *op_types: str,
    domain: str = "",
    cases: str = "float",
    elementwise: bool = False,
    approximate: bool = False,
    takes_empty: bool = False,
    counts: bool = False,
    reads: int | None = None,
    select: Callable[..., Choice | None] | None = None,
    requires: str = "",
    updates: dict[int, str] | None = None,
) -> Callable[[_Function], _Function]:
    """Registers a function of the plan, a term for each input and the attributes, that gives a term for each output.

    The operator's rules have already accepted the inputs. The function raises `Declined` for what it doesn't cover.

    cases:       what it covers, for the docs.
    elementwise: it gives a fused expression, so a value that several such nodes read need not be stored.
    approximate: its bits may differ from the definition's, so numpy must not stand in for it in only some plans.
    takes_empty: it may be given inputs that have no elements.
    counts:      a kernel counts the elements of its results if the rules can't, and the segment then ends with it.
    reads:       it is given only so many of the first inputs. The others serve only the definition's errors.
    select:      a function of the target, the inputs' facts and the attributes, which runs once while the model loads.
                 It gives a `Choice`, or None. A node has no choice either if `select` reads what is not known then, if
                 an input of the choice is not a constant, or if the session doesn't prepack.
    requires:    what `select` looks for, if the function can't do without a choice. Other nodes are then declined.
    updates:     for an output, the name of the input whose very memory it may be, even if the run is repeated after a
                 refusal.
    """

    def register(lower: _Function) -> _Function:
        code = lower.__code__
        input_names = code.co_varnames[1 : code.co_argcount]
        updated = {output: input_names.index(name) for output, name in (updates or {}).items()}
        traits = elementwise, approximate, takes_empty, counts, reads
        for op_type in op_types:
            if (domain, op_type) in _lowerings:
                raise RuntimeError(f"{op_type} has two lowerings")
            _lowerings[domain, op_type] = Lowering(lower, cases, *traits, select, requires, updated, {})
        return lower

    return register


@cache
def load_lowerings() -> None:
    """Imports every module of lowerings, which fills the table."""
    import_all("pyort.plan.lower.operators")


def lowering_named(domain: str, op_type: str) -> Lowering | None:
    """The index lists an operator that needs no lowering under the module "". Others are sought everywhere."""
    if (domain, op_type) not in _loaded:
        modules = modules_in(MODULES, domain, op_type)
        for module in filter(None, modules):
            importlib.import_module(f"pyort.plan.lower.operators.{module}")
        if not modules:
            load_lowerings()
        _loaded.add((domain, op_type))
    return _lowerings.get((domain, op_type))


def registered_lowering(node: Node) -> Lowering | None:
    """Gives the lowering of the node's operator. A caller's operator has none, even under a standard name."""
    return None if isinstance(node.operator, OpaqueOperator) else lowering_named(node.domain, node.op_type)


def lowering_of(node: Node) -> Lowering | None:
    """Gives the lowering that was selected for the node, or else the one that needs no packed weights, if any."""
    if node.lowering:
        return node.lowering
    found = registered_lowering(node)
    return found._replace(lower=partial(_decline, found.requires)) if found and found.requires else found


def _decline(required: str, /, *_: Any, **__: Any) -> NoReturn:
    raise Declined(f"its kernel takes {required}")


def fast_path_of(domain: str, op_type: str) -> str:
    """Gives the cases of an operator that need no numpy, or "" if there are none."""
    load_lowerings()
    if not domain and op_type in ("Shape", "Size", "If", "Loop", "Scan"):
        return "from opset 9" if op_type == "Scan" else "always"
    found = _lowerings.get((domain, op_type))
    return found.cases if found else ""


def require_type(allowed: tuple[DType, ...], *operands: Fact | None) -> None:
    """Declines the node unless each operand that is given has one of the allowed types."""
    for operand in operands:
        if operand is not None and operand.dtype not in allowed:
            raise Declined(f"its kernel doesn't take {name_of(operand.dtype)}")


def require_float32(*operands: Fact | None) -> None:
    require_type((FLOAT32,), *operands)
