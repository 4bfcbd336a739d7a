"""The parts of a session, which a load or a compiled model's cache gives."""

from __future__ import annotations

from typing import NamedTuple

from pyort.plan.program import Program
from pyort.runtime.assignment import Placement
from pyort.runtime.description import GraphSurvey, ModelDescription
from pyort.runtime.execution import Executor
from pyort.runtime.feeds import FeedArranger
from pyort.runtime.origin import Origin
from pyort.runtime.provisioning import Provisions


class SessionParts(NamedTuple):
    """None of them refers back to the session, so that dies with its last reference."""

    path: str | None  # The path is absolute. A model that came as bytes has none.
    description: ModelDescription
    survey: GraphSurvey
    origin: Origin
    provisions: Provisions
    placement: Placement
    program: Program
    feeds: FeedArranger
    executor: Executor
