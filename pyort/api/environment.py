"""The functions that describe or set the whole process."""

from __future__ import annotations

from operator import index

from pyort.api.devices import OrtEpDevice
from pyort.base import ORT_VERSION
from pyort.base.logging import FATAL, VERBOSE
from pyort.runtime.environment import environment


def get_available_providers() -> list[str]:
    return environment.available_providers()


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice(device) for device in environment.provider_devices()]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    """The release of ONNX Runtime that pyort stands in for."""
    return ORT_VERSION


def set_default_logger_severity(severity: int, /) -> None:
    """0 verbose, 1 info, 2 warning (the default), 3 error, 4 fatal. Sessions that exist keep their severity."""
    if not VERBOSE <= index(severity) <= FATAL:
        raise RuntimeError(f"a severity is {VERBOSE} (verbose) to {FATAL} (fatal), not {severity}")
    environment.logger.severity = index(severity)


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Has no effect: pyort's verbose lines have one level."""


def disable_telemetry_events() -> None:
    """Has no effect: pyort has no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect: pyort has no telemetry."""
