"""The `@lowering` decorator: a node's fast path, and the table of them."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.memory.element_types import FLOAT32, DType, name_of

ANY_NUMBER = "bool, and numbers of 8 to 64 bits except bfloat16"

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Declined(Exception):
    """The node is left to its numpy definition. `pyort inspect` shows the reason."""


class Lowering(NamedTuple):
    lower: Callable[..., Any]
    cases: str
    is_elementwise: bool
    is_approximate: bool
    takes_empty: bool
    counts: bool
    packs: Callable[..., dict[int, Any]] | None
    updates: dict[int, int]


_lowerings: dict[tuple[str, str], Lowering] = {}


def lowering(
    *op_types: str,
    domain: str = "",
    cases: str = "float",
    elementwise: bool = False,
    approximate: bool = False,
    takes_empty: bool = False,
    counts: bool = False,
    packs: Callable[..., dict[int, Any]] | None = None,
    updates: dict[int, int] | None = None,
) -> Callable[[_Function], _Function]:
    """Registers a function of the plan, a term for each input and the attributes, that gives a term for each output.

    The operator's rules have already accepted the inputs. The function raises `Declined` for what it doesn't cover.

    cases:       what it covers, for the docs.
    elementwise: it gives a fused expression, so a value that several such nodes read need not be stored.
    approximate: its bits may differ from the definition's, so numpy must not stand in for it in only some plans.
    takes_empty: it may be given inputs that have no elements.
    counts:      a kernel counts the elements of its result, so the segment ends with it.
    packs:       a function of the inputs' facts and the attributes, that gives a `Layout` for each input that should
                 be packed while the model loads, if it is a constant.
    updates:     for an output, the input whose very memory it may be, even if the run is repeated after a refusal.
    """

    def register(lower: _Function) -> _Function:
        for op_type in op_types:
            if (domain, op_type) in _lowerings:
                raise RuntimeError(f"{op_type} has two lowerings")
            traits = elementwise, approximate, takes_empty, counts
            _lowerings[domain, op_type] = Lowering(lower, cases, *traits, packs, updates or {})
        return lower

    return register


@cache
def _load() -> None:
    for file in sorted(os.listdir(os.path.join(os.path.dirname(__file__), "..", "lower", "operators"))):
        if file.endswith(".py") and not file.startswith("_"):
            importlib.import_module(f"pyort.plan.lower.operators.{file[:-3]}")


def lowering_of(node: Node) -> Lowering | None:
    _load()
    return _lowerings.get((node.domain, node.op_type))


def fast_path_of(domain: str, op_type: str) -> str:
    """The cases of an operator that need no numpy, or "" if there are none."""
    _load()
    if not domain and op_type in ("Shape", "Size", "If"):
        return "a condition that follows from shapes or small inputs" if op_type == "If" else "always"
    found = _lowerings.get((domain, op_type))
    return found.cases if found else ""


def require_type(allowed: tuple[DType, ...], *operands: Fact | None) -> None:
    for operand in operands:
        if operand is not None and operand.dtype not in allowed:
            raise Declined(f"its kernel doesn't take {name_of(operand.dtype)}")


def require_float32(*operands: Fact | None) -> None:
    require_type((FLOAT32,), *operands)
