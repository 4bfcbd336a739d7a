"""Holds the BLAS library behind numpy to a session's number of threads, while a definition runs.

That number belongs to the whole process, so the lowest limit holds until the last definition has ended.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

from pyort.base.fork import fork_safe_lock

_libraries = ThreadpoolController().select(user_api="blas").lib_controllers
_lock = fork_safe_lock()
_holders: set[object] = set()
_usual_counts: list[int] = []


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    holder = object()
    try:
        with _lock:
            counts = [library.num_threads for library in _libraries]
            if not _holders:
                _usual_counts[:] = counts
            _holders.add(holder)
            for library, count in zip(_libraries, counts):
                library.set_num_threads(min(count, threads))
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            for library, count in zip(_libraries, () if _holders else _usual_counts):
                library.set_num_threads(count)
