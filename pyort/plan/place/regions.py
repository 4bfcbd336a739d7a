"""Lets buffers that are never alive at once share a region of the workspace.

A region is as large as the largest of its buffers in each run, so one placement serves every size.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Sequence
from typing import NamedTuple

from pyort.graph.dims import typical_of
from pyort.plan.ir.instructions import Allocate, Instruction, Plan, tensors_in
from pyort.plan.ir.terms import Scratch


class _FreeRegion(NamedTuple):
    """Sorts by capacity, and then the latest first, since that one is still in the cache."""

    capacity: int
    minus_time: int
    region: int


def placed(plan: Plan) -> Plan:
    """The plan with regions for all the scratch buffers that it doesn't hand on."""
    used = _buffers_by_time(plan.body)
    last_use = {buffer: time for time, buffers in enumerate(used) for buffer in buffers}
    region_of: dict[Scratch, int] = {}
    regions: list[list[Scratch]] = []
    capacities: list[int] = []
    free: list[_FreeRegion] = []
    for time, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in region_of:
                size = typical_of(buffer.size)
                if not free:
                    free.append(_FreeRegion(size, 0, len(regions)))
                    regions.append([])
                    capacities.append(size)
                # It takes the smallest region that is large enough, or else it enlarges the largest.
                region = region_of[buffer] = free.pop(bisect_left(free, (min(size, free[-1].capacity),))).region
                regions[region].append(buffer)
                capacities[region] = max(capacities[region], size)
        for buffer in buffers:
            if last_use[buffer] == time:
                insort(free, _FreeRegion(capacities[region_of[buffer]], -time, region_of[buffer]))
    return plan._replace(regions=regions)


def _buffers_by_time(body: Sequence[Instruction]) -> list[dict[Scratch, None]]:
    """For each instruction, the buffers of the workspace that it uses."""
    allocated = {instruction.tensor.buffer for instruction in body if type(instruction) is Allocate}
    return [
        {x.buffer: None for x in tensors_in(step) if isinstance(x.buffer, Scratch) and x.buffer not in allocated}
        for step in body
    ]
