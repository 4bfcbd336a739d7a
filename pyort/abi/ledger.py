"""Notes, for `pyort exec --check`, where each handle is created and released. It is loaded only if that is on.

The notes go to a file as they are made, so that they survive a crash or `_exit`. `pyort exec` reads it at the end.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections import OrderedDict
from typing import Any

from pyort.abi import handles
from pyort.base.backtraces import Frames, callers_frames

MAX_REMEMBERED = 100_000  # This many released handles are remembered.

_created: dict[int, Frames] = {}
_released: OrderedDict[int, tuple[Frames, Frames]] = OrderedDict()


def keep(path: str) -> None:
    """Starts the ledger in this file.

    It must come before any slot is bound, since their glue holds the kinds' methods.
    """

    def note(*fields: Any) -> None:
        with contextlib.suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_APPEND), "wb", 0) as file:
            file.write(json.dumps([os.getpid(), *fields]).encode() + b"\n")

    class Watched:
        name: str

        def own(self, target: Any) -> int:
            number = super().own(target)  # type: ignore[misc]
            _created[number] = callers_frames()
            note("created", number, self.name, _created[number])
            return number

        def lend(self, owner: int, target: Any) -> int:
            number = super().lend(owner, target)  # type: ignore[misc]
            note("ended", number)  # It is not the caller's to release.
            return number

        def adopt(self, owner: int, number: int) -> None:
            super().adopt(owner, number)  # type: ignore[misc]
            note("ended", number)

        def end(self, number: int) -> bool:
            ended = super().end(number)  # type: ignore[misc]
            if ended:
                _released[number] = _created.pop(number, ()), callers_frames()
                if len(_released) > MAX_REMEMBERED:
                    _released.popitem(last=False)
                note("ended", number)
            return ended

    def history(number: int) -> None:
        note("misused", number, *_released.get(number, ((), ())), callers_frames())

    for kind in handles.kinds.values():
        kind.__class__ = type("WatchedKind", (Watched, type(kind)), {})
    handles.on_stale = history
