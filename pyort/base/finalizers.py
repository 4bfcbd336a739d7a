"""Runs clean-ups when an object dies, so that they neither swallow a Ctrl-C nor are skipped by one.

Python prints and drops whatever `__del__` or a callback raises, and a signal that is pending is raised as such a
function starts, before any `try` in it. A generator, in contrast, resumes inside its `try`. So each clean-up waits in a
generator, which catches an interrupt and has Python raise it again in the code that runs next.
"""

from __future__ import annotations

import os
import sys
import weakref
from _thread import get_native_id
from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from typing import Any

from pyort.base.interrupts import is_interrupt

Finalizer = Callable[[Any], object]

_watched: dict[object, weakref.ref[Any]] = {}


def finalizer(clean_up: Callable[..., object], *arguments: Any, is_repeatable: bool = False) -> Finalizer:
    """Makes an object that cleans up when it is dropped, or when it is called with any one argument, as by `ffi.gc`.

    A clean-up that `is_repeatable` is begun again if it was interrupted.
    """
    steps = _waiting(clean_up, arguments, is_repeatable)
    next(steps)
    return partial(next, steps)


def exactly_once(function: Callable[..., object], *arguments: Any) -> Callable[..., object]:
    """Makes a call of a native function repeatable: no interrupt can come between making it and noting that it was."""
    return partial(next, starmap(function, [arguments]), None)


def when_gone(target: object, clean_up: Callable[..., object], *arguments: Any) -> None:
    """Works like `weakref.finalize`.

    If the target lives to the end, it cleans up while `sys.is_finalizing()`, or never.
    """
    key = object()
    # Python only lends the reference to its callback, which frees it. A call through `__call__` owns its arguments.
    callback: Any = finalizer(_forget, _watched, key, clean_up, arguments)
    _watched[key] = weakref.ref(target, callback.__call__)


def _forget(watched: dict[object, Any], key: object, clean_up: Callable[..., object], arguments: Any) -> None:
    """Drops the weak reference that watched an object, and runs the object's clean-up."""
    watched.pop(key, None)
    clean_up(*arguments)


def _waiting(clean_up: Callable[..., object], arguments: tuple[Any, ...], is_repeatable: bool) -> Iterator[None]:
    """Waits until it is resumed or closed, and then cleans up. An interrupt is put off until that is done."""
    has_begun, is_finalizing = False, sys.is_finalizing
    try:
        try:
            yield
        except GeneratorExit:
            pass
        has_begun = True
        clean_up(*arguments)
    except BaseException as error:
        if is_finalizing():  # Modules are being emptied, which a clean-up can't be blamed for.
            return
        if not is_interrupt(error):
            raise
        try:
            if is_repeatable or not has_begun:
                clean_up(*arguments)
        finally:
            [*_scheduling(error)]  # Unpacking, unlike a call, gives Python no chance to raise it while we are here.


class _Redelivery:
    """Python asks for this object's truth, in the main thread, where it would run a signal handler."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []

    def __bool__(self) -> bool:
        if self.errors:
            raise self.errors.pop()
        return False


_redelivery = _Redelivery()


def _scheduling(error: BaseException) -> Iterator[int]:
    """Returns an iterator whose one step has Python raise the exception in the code that runs next."""
    import ctypes

    if get_native_id() != os.getpid():  # No signal handler runs in this thread, so the exception is not the main one's.
        raise error
    signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)
    add_pending_call = signature(("Py_AddPendingCall", ctypes.pythonapi))
    is_true = ctypes.cast(ctypes.pythonapi["PyObject_IsTrue"], ctypes.c_void_p)
    _redelivery.errors[:] = [error]
    return map(add_pending_call, [is_true], [_redelivery])
