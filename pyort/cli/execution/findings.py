"""Finds leaks and misuses, for `pyort exec --check`, in the ledger that the program's processes have kept."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from pyort.base.backtraces import Frames, described

MOST_SHOWN = 20


def _frames(listed: list[Any]) -> Frames:
    return tuple(map(tuple, listed))


def findings(path: str) -> list[str]:
    """Returns a message for each place that leaks or misuses handles, the most frequent first."""
    live: dict[tuple[int, int], tuple[str, Frames]] = {}
    misuses: Counter[tuple[Frames, ...]] = Counter()
    with open(path, errors="replace") as lines:
        for process, event, handle, *details in (json.loads(line) for line in lines if line.endswith("\n")):
            if event == "created":
                live[process, handle] = details[0], _frames(details[1])
            elif event == "ended":
                live.pop((process, handle), None)
            else:
                misuses[tuple(map(_frames, details))] += 1
    found = []
    for places, count in misuses.most_common(MOST_SHOWN):
        story = (f"\n  {event} at:\n{described(at)}" for event, at in zip(("created", "released", "used"), places))
        found.append(
            f"a handle was used or released after its release, {count} time{'s' * (count > 1)}{''.join(story)}"
        )
    leaks = Counter(live.values())
    for (kind, frames), count in leaks.most_common(MOST_SHOWN):
        found.append(f"leaked {count} {kind}" + (f"\n  created at:\n{described(frames)}" if frames else ""))
    hidden = max(len(misuses) - MOST_SHOWN, 0) + max(len(leaks) - MOST_SHOWN, 0)
    return found + [f"and {hidden} more places"] * bool(hidden)
