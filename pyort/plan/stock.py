"""Plans that were made ahead of time, with what a program needs to run them before it has a planner."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from numpy import ndarray

from pyort.graph.dims import symbols_in
from pyort.graph.ir import Value
from pyort.memory.values import Data
from pyort.plan.ir.instructions import Match, Plan, Site, bare_symbol

if TYPE_CHECKING:
    from pyort.plan.lower.entry import History
    from pyort.plan.lower.schedule import Schedule


class StockPlan:
    """A plan with its conditions beside it, so that a cache need not read the bodies of those that can't fit."""

    def __init__(self, plan: Plan) -> None:
        self.entry = plan.entry
        self.guards = plan.guards
        self.plan = plan

    def may_fit(self, data_of: Callable[[Value], Data]) -> bool:
        """Whether a run's types and shapes suit the plan. The interpreter has the last word."""
        sizes: dict[str, int] = {}
        for value, tensor in (expectation for expectation in self.entry if type(expectation) is Match):
            data = data_of(value)
            if not isinstance(data, ndarray) or data.dtype != tensor.dtype or data.ndim != tensor.ndim:
                return False
            for dim, size in zip(tensor.shape, data.shape):
                symbol = bare_symbol(dim)
                if size != (sizes.setdefault(symbol, size) if symbol else dim):
                    return False
        return all(guard.holds(sizes) for guard in self.guards if sizes.keys() >= set(symbols_in(guard.dim)))


class Stock:
    """What a program starts from. A cache reads each field when it is first used, and most runs need no `schedule`.

    entering:  the values whose slots a run starts with: the inputs, and then those of the `presets`.
    outer:     for each stand-in through which a body sees an outer value, that value.
    updatable: for an output of the graph, the input that it may overwrite.
    plans:     by the number of threads, which decides their scratch space, and then by site.
    """

    def __init__(self, schedule: Schedule, history: History, updatable: dict[int, int]) -> None:
        self.entering = [*schedule.inputs, *schedule.presets]
        self.presets: list[Data] = [value.constant for value in schedule.presets]
        self.outer = schedule.outer
        self.updatable = updatable
        self.schedule = schedule
        self.history = history
        self.plans: dict[int, dict[Site, list[StockPlan]]] = {}
