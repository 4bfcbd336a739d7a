"""Makes locks that a forked child never inherits in the held state."""

from __future__ import annotations

import os
import weakref
from _thread import RLock

_locks: set[weakref.ref[RLock]] = set()  # This is not a WeakSet, whose callback would swallow a Ctrl-C.

# A fork waits for this one. It is registered here because this module is imported first: a hook that is added while a
# fork waits for imports would be run after that fork, and not before it.
fork_barrier = RLock()


def fork_safe_lock() -> RLock:
    """Makes a reentrant lock. Whatever it guards must be published last, so that a child never sees it half built.

    It is the native lock itself: an interrupt could come between a wrapper's `acquire` and the `with` block.
    """
    lock = RLock()
    _locks.add(weakref.ref(lock, _locks.discard))
    return lock


def _reset_locks() -> None:
    """Frees, in a forked child, the locks that the parent's other threads held."""
    for reference in list(_locks):
        if lock := reference():
            if lock.acquire(blocking=False):  # It was free, or held by the thread that forked.
                lock.release()
            else:
                lock._at_fork_reinit()  # type: ignore[attr-defined]


os.register_at_fork(after_in_child=_reset_locks)
os.register_at_fork(
    before=fork_barrier.acquire, after_in_parent=fork_barrier.release, after_in_child=fork_barrier.release
)
