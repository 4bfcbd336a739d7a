"""`RunAsync` runs a session on a background thread, and reports to a callback."""

from __future__ import annotations

from functools import cache

from pyort.abi import handles, library
from pyort.abi._declarations import API_VERSION
from pyort.abi.library import ffi
from pyort.abi.slots import Address, OrtApi, Pointer, slot
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import OrtError
from pyort.memory.values import Value
from pyort.runtime.run_options import RunOptions
from pyort.runtime.session import Session

_values = handles.kinds["OrtValue"]


@slot(OrtApi)
def RunAsync(
    session: Session,
    options: RunOptions | None,
    input_names: tuple[str, ...],
    inputs: tuple[Value, ...],
    output_names: tuple[str, ...],
    outputs: Pointer,
    callback: Pointer,
    user_data: Address,
) -> None:
    """The callback is called once if this succeeds, and never if it fails. It owns the status that it gets."""
    from pyort.runtime import background  # `threading` is slow to import, and other slots' search passes here.

    supplied = [
        _values.resolve(outputs[place], f"RunAsync: the value for output {name!r}") if outputs[place] else None
        for place, name in enumerate(output_names)
    ]
    feeds, settings = dict(zip(input_names, inputs)), options.copy() if options else None

    def report(results: list[Value], error: OrtError | None) -> None:
        if error is not None:
            callback(user_data, outputs, 0, library.status_of(error))
            return
        for place, result in enumerate(results):
            if supplied[place] is None:
                outputs[place] = _values.own(result)
        results.clear()  # The memory is then returned as soon as the callback releases it.
        callback(user_data, outputs, len(output_names), 0)

    _finish_runs_at_exit()
    background.submit(lambda: session.run_values(feeds, output_names, settings, supplied), report)


@cache
def _finish_runs_at_exit() -> None:
    """Has the C library's `exit` wait for the runs in progress.

    A C host never runs Python's exit handlers, and its libraries must not be torn down under a run.

    The handler is the release of a handle, because the shim knows to skip that once a host's Python has ended.
    """
    import ctypes
    import weakref

    from pyort.runtime import background

    token = RunOptions()
    weakref.finalize(token, background.finish).atexit = False
    release = ffi.cast("OrtApiBase*", library.attached[0].api_base).GetApi(API_VERSION).ReleaseRunOptions
    arguments = (address_of_pointer(release), handles.kinds["OrtRunOptions"].own(token), None)
    ctypes.CDLL(None)["__cxa_atexit"](*map(ctypes.c_void_p, arguments))
