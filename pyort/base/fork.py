"""Locks that a forked child never inherits in the held state."""

from __future__ import annotations

import os
import weakref
from _thread import RLock

_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()

# A fork waits for this one. It is registered here because this module is imported first: a hook that is added while a
# fork waits for imports would be run after that fork, and not before it.
fork_barrier = RLock()


class ForkSafeLock:
    """Reentrant. Whatever it guards must be published last, so that a child never sees it half built."""

    def __init__(self) -> None:
        self._lock = RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _forget_other_threads(self) -> None:
        if self._lock.acquire(blocking=False):  # free, or held by the thread that forked
            self._lock.release()
        else:
            self._lock = RLock()


def _reset_locks() -> None:
    for lock in _locks:
        lock._forget_other_threads()


os.register_at_fork(after_in_child=_reset_locks)
os.register_at_fork(
    before=fork_barrier.acquire, after_in_parent=fork_barrier.release, after_in_child=fork_barrier.release
)
