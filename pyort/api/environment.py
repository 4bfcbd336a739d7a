"""These functions describe or configure the whole process."""

from __future__ import annotations

import os
from collections.abc import Callable
from operator import index
from typing import Any

from pyort.api.devices import OrtEpDevice, OrtHardwareDevice
from pyort.api.errors import runtime_errors, session_errors
from pyort.base import ORT_VERSION
from pyort.base.interrupts import pass_on_interrupt
from pyort.base.logging import FATAL, VERBOSE, write_to_stderr
from pyort.kernels.threads import ThreadPool, ThreadPoolSettings
from pyort.providers import vendors
from pyort.providers.hardware import all_hardware
from pyort.runtime.environment import environment

package_name, version, cuda_version = "pyort", ORT_VERSION, ""


def get_available_providers() -> list[str]:
    return environment.available_providers()


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice(device) for device in environment.provider_devices()]


def get_all_providers() -> list[str]:
    """Names the providers that some build of ONNX Runtime has."""
    return [f"{name}ExecutionProvider" for name in (*vendors.KNOWN, "CPU")]


def get_hardware_devices() -> list[OrtHardwareDevice]:
    return list(map(OrtHardwareDevice, all_hardware()))


@session_errors()
def get_hardware_device_ep_incompatibility_details(ep_name: str, device: OrtHardwareDevice, /) -> dict[str, Any]:
    """Asks a provider why it can't use a device. `reasons_bitmask` is 0 if it knows no reason."""
    details = environment.factory_named(ep_name).incompatibility(device._hardware)
    return {"reasons_bitmask": details.reasons, "notes": details.notes or None, "error_code": details.error_code}


@session_errors()
def register_execution_provider_library(name: str, path: str, /) -> None:
    """Loads a plugin library, and registers its providers under `name`."""
    from pyort.abi.plugin_factory import register_library

    register_library(name, os.fsdecode(path))


@session_errors()
def unregister_execution_provider_library(name: str, /) -> None:
    """Undoes a registration. Sessions and values that use the library keep it."""
    environment.unregister_provider(name)


@runtime_errors()
def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Makes the thread pool for sessions whose `use_per_session_threads` is False.

    Nodes run one after another, so only the first size counts.
    """
    environment.thread_pool = ThreadPool(ThreadPoolSettings(index(intra_op_num_threads)))


def set_seed(seed: int, /) -> None:
    """Makes the random operators that have no seed repeatable, in the sessions that are loaded from now on."""
    from pyort.ops.standard.randomness import set_default_seed

    set_default_seed(index(seed))


def get_build_info() -> str:
    from importlib import metadata

    return f"ORT Build Info: pyort {metadata.version('pyort')}, with the C API of ONNX Runtime {ORT_VERSION}"


def print_debug_info() -> None:
    print(get_build_info(), f"providers: {', '.join(get_available_providers())}", "`pyort doctor` says more", sep="\n")


def has_collective_ops() -> bool:
    return False


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Has no effect: a plugin loads the libraries that it needs."""


def set_default_logger_callback(
    callback: Callable[[int, str, str, str, str], object] | None, severity: int = 2
) -> None:
    """Sends the log to a function, or to stderr again if that is None.

    The function gets the severity, category, log id, code location and message of each line.
    """
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable or None, not {type(callback).__name__}")
    set_default_logger_severity(severity)

    def sink(*line: Any) -> None:
        try:
            callback(*line)  # type: ignore[misc]
        except Exception as error:  # A run must not fail for the sake of its log.
            pass_on_interrupt(error)
            write_to_stderr(*line)

    environment.logger.sink = sink if callback else write_to_stderr


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    """Returns the release of ONNX Runtime that pyort stands in for."""
    return ORT_VERSION


def set_default_logger_severity(severity: int, /) -> None:
    """Sets the least severity that is logged: 0 verbose, 1 info, 2 warning (the default), 3 error or 4 fatal.

    Sessions that exist keep their severity.
    """
    if not VERBOSE <= index(severity) <= FATAL:
        raise RuntimeError(f"Invalid logging severity: it is {VERBOSE} (verbose) to {FATAL} (fatal), not {severity}")
    environment.logger.severity = index(severity)


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Has no effect: pyort's verbose lines have one level."""


def disable_telemetry_events() -> None:
    """Has no effect: pyort has no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect: pyort has no telemetry."""
