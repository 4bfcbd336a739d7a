"""The shim calls `attach` and `greeter` when it first needs Python, and `bind` on each slot's first call."""

from __future__ import annotations

import _imp
import io
import os
import sys
import time
from _thread import get_ident
from collections.abc import Callable
from typing import Any

import pyort.abi.allocators  # It adds its own kind of handle.
import pyort.base.fork  # noqa: F401  # Its hooks must be there before a fork waits for imports.
from pyort.abi import glue, handles, library, slots
from pyort.abi._declarations import SLOTS
from pyort.abi.library import ffi, lib
from pyort.abi.signatures import parameters_of
from pyort.abi.slots.refusals import is_vendors, refusal
from pyort.base import exec_report
from pyort.base.addresses import address_of_pointer
from pyort.base.logging import default_logger
from pyort.kernels.frames import call_before_long_work

_IMPORT_WAIT_SECONDS = 10


def attach(api_base: int, allocator: int, give_turn_up: int, own_interpreter: int) -> int:
    """Records a loaded library, and returns the `OrtApiBase*` of the first one that attached."""
    if own_interpreter:
        _settle_into_c_host()
    if exec_report.LEDGER in os.environ and not library.attached:
        from pyort.abi import ledger

        ledger.keep(os.environ[exec_report.LEDGER])
    call_before_long_work(give_turn_up)
    library.attached.append(library.Shim(api_base, allocator))
    return library.attached[0].api_base


def greeter() -> int:
    """Returns the address of a C function that does nothing. Calling it makes cffi give the thread a lasting state."""
    ffi.def_extern("greet_thread")(lambda: None)
    return address_of_pointer(lib.greet_thread)


def bind(name: str) -> int:
    """Returns the address of a C function for "Table.Slot", which lets no exception out."""
    exec_report.report(name)
    symbol = name.replace(".", "_")
    if SLOTS[name][0] == "OrtStatus":
        # `error` is returned only if no status can be made.
        failure = {"onerror": lambda _, error, __: library.status_of(error), "error": handles.OUT_OF_MEMORY_STATUS}
    else:
        failure = {"onerror": lambda _, error, __: default_logger.error(f"{name} failed: {error}")}
    function = implementation(name) or _unwritten(name)
    if os.environ.get(exec_report.TRACE):
        from pyort.abi.tracing import traced

        function = traced(name, function)
    ffi.def_extern(symbol, **failure)(function)
    return address_of_pointer(getattr(lib, symbol))


def implementation(name: str) -> Callable[..., Any] | None:
    """Returns a slot's function with its glue, or None if it is not written.

    A slot that releases a handle needs no function of its own, except for the environment's, which is counted.
    """
    match parameters_of(name):
        case [parameter] if "FREES" in parameter.marks and parameter.is_handle and parameter.base != "OrtEnv":
            return handles.kinds[parameter.base].release
    function = None if is_vendors(name) else slots.find(name)
    return function and glue.wrap(name, function)


def _unwritten(name: str) -> Callable[..., Any]:
    """Makes a function that fails with the reason why the slot is not written."""

    def refuse(*_: object) -> None:
        raise refusal(name)

    return refuse


def _settle_into_c_host() -> None:
    """Prepares an interpreter that the shim has started inside a C program."""
    # Nobody finalises this interpreter, so nothing would flush a buffer.
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        if getattr(sys, name) is not None:
            unbuffered = io.FileIO(descriptor, "w", closefd=False)
            setattr(sys, name, io.TextIOWrapper(unbuffered, "utf-8", "backslashreplace", write_through=True))
    os.register_at_fork(before=_wait_for_imports, after_in_parent=_imp.release_lock, after_in_child=_imp.release_lock)


def _wait_for_imports() -> None:
    """Delays a fork until other threads have finished importing, and takes the lock that holds back new imports.

    A child that needed a module which another thread was importing would wait for that thread for ever.
    """
    locks = getattr(sys.modules["_frozen_importlib"], "_module_locks", {})
    deadline = time.monotonic() + _IMPORT_WAIT_SECONDS
    while True:
        _imp.acquire_lock()
        owners = {getattr(reference(), "owner", None) for reference in list(locks.values())}
        if owners <= {None, get_ident()} or time.monotonic() > deadline:
            return
        _imp.release_lock()
        time.sleep(0.001)
