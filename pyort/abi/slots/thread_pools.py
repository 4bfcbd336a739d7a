"""These slots set up the global thread pool, and threads that the caller creates."""

from __future__ import annotations

from typing import Any

from pyort.abi.logging import ForeignSink
from pyort.abi.slots import Address, Handle, OrtApi, Owned, Pointer, slot
from pyort.abi.slots.env import ThreadingOptions, references
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import InvalidArgument
from pyort.kernels.threads import processor_masks
from pyort.runtime.options import SessionOptions


def _change(options: ThreadingOptions, **settings: Any) -> None:
    options.settings = options.settings._replace(**settings)


def _change_hooks(options: ThreadingOptions, /, **hooks: int) -> None:
    _change(options, hooks=options.settings.hooks._replace(**hooks))


@slot(OrtApi)
def CreateThreadingOptions() -> Owned[ThreadingOptions]:
    return ThreadingOptions()


@slot(OrtApi)
def SetGlobalIntraOpNumThreads(options: ThreadingOptions, count: int) -> None:
    _change(options, size=max(count, 0))


@slot(OrtApi)
def SetGlobalInterOpNumThreads(options: ThreadingOptions, count: int) -> None:
    """Nodes run one after another, so there is no such pool."""


@slot(OrtApi)
def SetGlobalSpinControl(options: ThreadingOptions, spins: int) -> None:
    if spins not in (0, 1):
        raise InvalidArgument(f"allow_spinning must be 0 or 1, not {spins}")
    _change(options, spins=bool(spins))


@slot(OrtApi)
def SetGlobalDenormalAsZero(options: ThreadingOptions) -> None:
    _change(options, flushes_denormals=True)


@slot(OrtApi)
def SetGlobalIntraOpThreadAffinity(options: ThreadingOptions, affinities: str) -> None:
    processor_masks(affinities)
    _change(options, affinities=affinities)


@slot(OrtApi)
def SetGlobalCustomCreateThreadFn(options: ThreadingOptions, create: Pointer) -> None:
    _change_hooks(options, create=address_of_pointer(create))


@slot(OrtApi)
def SetGlobalCustomThreadCreationOptions(options: ThreadingOptions, hook_options: Address) -> None:
    _change_hooks(options, options=hook_options)


@slot(OrtApi)
def SetGlobalCustomJoinThreadFn(options: ThreadingOptions, join: Pointer) -> None:
    _change_hooks(options, join=address_of_pointer(join))


@slot(OrtApi)
def CreateEnvWithGlobalThreadPools(severity: int, log_id: str, options: ThreadingOptions) -> Handle:
    return references.add(severity, log_id, threading=options)


@slot(OrtApi)
def CreateEnvWithCustomLoggerAndGlobalThreadPools(
    function: Pointer, parameter: Address, severity: int, log_id: str, options: ThreadingOptions
) -> Handle:
    return references.add(severity, log_id, ForeignSink(function, parameter), threading=options)


@slot(OrtApi)
def DisablePerSessionThreads(options: SessionOptions) -> None:
    options.use_per_session_threads = False


@slot(OrtApi)
def SessionOptionsSetCustomCreateThreadFn(options: SessionOptions, create: Pointer) -> None:
    options.thread_hooks = options.thread_hooks._replace(create=address_of_pointer(create))


@slot(OrtApi)
def SessionOptionsSetCustomThreadCreationOptions(options: SessionOptions, hook_options: Address) -> None:
    options.thread_hooks = options.thread_hooks._replace(options=hook_options)


@slot(OrtApi)
def SessionOptionsSetCustomJoinThreadFn(options: SessionOptions, join: Pointer) -> None:
    options.thread_hooks = options.thread_hooks._replace(join=address_of_pointer(join))
