"""These slots make, set and read the options of a run."""

from __future__ import annotations

from pyort.abi.slots import Borrowed, OrtApi, Owned, slot
from pyort.runtime.run_options import RunOptions


@slot(OrtApi)
def CreateRunOptions() -> Owned[RunOptions]:
    return RunOptions()


@slot(OrtApi)
def RunOptionsSetRunLogVerbosityLevel(options: RunOptions, verbosity: int) -> None:
    options.log_verbosity_level = verbosity


@slot(OrtApi)
def RunOptionsGetRunLogVerbosityLevel(options: RunOptions) -> int:
    return options.log_verbosity_level


@slot(OrtApi)
def RunOptionsSetRunLogSeverityLevel(options: RunOptions, severity: int) -> None:
    options.log_severity_level = severity


@slot(OrtApi)
def RunOptionsGetRunLogSeverityLevel(options: RunOptions) -> int:
    return options.log_severity_level


@slot(OrtApi)
def RunOptionsSetRunTag(options: RunOptions, tag: str | None) -> None:
    options.tag = tag or ""


@slot(OrtApi)
def RunOptionsGetRunTag(options: RunOptions) -> Borrowed[str]:
    return options.tag


@slot(OrtApi)
def RunOptionsSetTerminate(options: RunOptions) -> None:
    options.cancellation.raised = True


@slot(OrtApi)
def RunOptionsUnsetTerminate(options: RunOptions) -> None:
    options.cancellation.raised = False


@slot(OrtApi)
def AddRunConfigEntry(options: RunOptions, key: str, value: str) -> None:
    options.add_config_entry(key, value)


@slot(OrtApi)
def GetRunConfigEntry(options: RunOptions, key: str) -> Borrowed[str | None]:
    return options.config.get(key)
