"""Lets each run choose among kernels by its sizes, which spares a guard and a second plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyort.graph.dims import Dim
from pyort.graph.ir import Node
from pyort.plan.ir.instructions import Condition
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer

# A producer suits the runs in which its margin is not negative. Its operands must be in memory already.
Alternative = tuple[Dim, Producer | None]


def is_never_met(margin: Dim) -> bool:
    return isinstance(margin, int) and margin < 0


def first_that_suits(plan: Builder, alternatives: Sequence[Alternative], otherwise: Callable[[], Producer]) -> Producer:
    """Gives a producer that runs the first suitable one. What `otherwise` prepares is done only when it is needed."""
    cases: list[tuple[tuple[Dim, ...], Producer]] = []
    unsuited: tuple[Dim, ...] = ()
    last = None
    for margin, producer in alternatives:
        if not producer or is_never_met(margin):
            continue
        if isinstance(margin, int):
            last = producer
            break
        cases.append(((*unsuited, margin), producer))
        unsuited += (-1 - margin,)
    if not cases:
        return last or otherwise()
    with plan.only_if(Condition(unsuited)):
        cases.append((unsuited, last := last or otherwise()))

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        for margins, producer in cases:
            with plan.only_if(Condition(margins)):
                producer.emit(nodes, **result)

    return Producer(plan, last.shape, last.order, emit, column_axes=len(last.columns))
