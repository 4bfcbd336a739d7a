"""These slots serve the environment.

Every `CreateEnv*` gives the same handle, and the first of them sets the logging up.
"""

from __future__ import annotations

from contextlib import suppress
from weakref import WeakSet

from pyort.abi import handles
from pyort.abi.library import ffi
from pyort.abi.logging import ForeignSink
from pyort.abi.slots import Address, Handle, OrtApi, Pointer, slot
from pyort.base.errors import InvalidArgument
from pyort.base.fork import fork_safe_lock
from pyort.base.logging import FATAL, VERBOSE
from pyort.kernels.threads import ThreadPool, ThreadPoolSettings
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import decode_text
from pyort.runtime.environment import Environment, environment


class ThreadingOptions:
    """An `OrtThreadingOptions`."""

    settings = ThreadPoolSettings()


class _References:
    """Counts C's references. When the last is gone, the environment is again as C found it."""

    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._kind = handles.kinds["OrtEnv"]
        self._handle = self._count = 0
        self._allocators: WeakSet[Allocator] = WeakSet()
        self.libraries: set[str] = set()  # C has registered these plugins.

    def registered(self, allocator: Allocator) -> None:
        """An allocator that C has registered ends with C's last reference: a caller's struct may go right after."""
        self._allocators.add(allocator)

    def add(
        self,
        severity: int,
        log_id: str,
        sink: ForeignSink | None = None,
        config: dict[str, str] | None = None,
        threading: ThreadingOptions | None = None,
    ) -> Handle:
        """Counts a reference and returns the handle. Only the settings of the first reference take effect."""
        with self._lock:
            if not self._count:
                logger, thread_pool = environment.logger, environment.thread_pool
                environment.thread_pool = ThreadPool(threading.settings) if threading else thread_pool
                self._found = (logger.severity, logger.log_id, logger.sink, environment.config, thread_pool)
                logger.severity, logger.log_id, logger.sink = severity, log_id, sink or logger.sink
                environment.config = environment.config | (config or {})
                self._sink = sink
                self._handle = self._kind.own(environment)
            self._count += 1
            return Handle(self._handle)

    def drop(self, handle: int) -> None:
        """Releases a reference. The last one unregisters C's plugins and allocators, and restores the settings."""
        with self._lock:
            if handle == self._handle and self._count:
                self._count -= 1
                if self._count:
                    return
                while self.libraries:
                    with suppress(InvalidArgument):  # Python may have unregistered it.
                        environment.unregister_provider(self.libraries.pop())
                logger = environment.logger
                logger.severity, logger.log_id, logger.sink, environment.config, environment.thread_pool = self._found
                for allocator in list(self._allocators):
                    environment.allocators.withdraw(allocator.info, allocator)
                if self._sink:
                    self._sink.close()
            self._kind.release(handle)


references = _References()


@slot(OrtApi)
def CreateEnv(severity: int, log_id: str) -> Handle:
    return references.add(severity, log_id)


@slot(OrtApi)
def CreateEnvWithCustomLogger(function: Pointer, parameter: Address, severity: int, log_id: str) -> Handle:
    return references.add(severity, log_id, ForeignSink(function, parameter))


@slot(OrtApi)
def CreateEnvWithOptions(options: Pointer) -> Handle:
    severity, function = options.logging_severity_level, options.custom_logging_function
    if not VERBOSE <= severity <= FATAL:
        raise InvalidArgument(f"logging_severity_level must be {VERBOSE} to {FATAL}, but it is {severity}")
    if not options.log_id:
        raise InvalidArgument("the options' log_id is NULL")
    entries, threading = options.config_entries, options.threading_options
    return references.add(
        severity,
        decode_text(ffi.string(options.log_id)),
        ForeignSink(function, options.custom_logging_param) if function else None,
        handles.kinds["OrtKeyValuePairs"].resolve(entries, "config_entries") if entries else None,
        handles.kinds["OrtThreadingOptions"].resolve(threading, "threading_options") if threading else None,
    )


@slot(OrtApi)
def ReleaseEnv(handle: Handle) -> None:
    references.drop(handle)


@slot(OrtApi)
def UpdateEnvWithCustomLogLevel(env: Environment, severity: int) -> None:
    env.logger.severity = severity


@slot(OrtApi)
def EnableTelemetryEvents(env: Environment) -> None:
    """pyort has no telemetry."""


@slot(OrtApi)
def DisableTelemetryEvents(env: Environment) -> None:
    """pyort has no telemetry."""


@slot(OrtApi)
def SetLanguageProjection(env: Environment, projection: int) -> None:
    """Only telemetry would read it."""
