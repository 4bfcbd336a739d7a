"""Holds the settings of a run."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from pyort.base.cancellation import CancellationFlag
from pyort.base.logging import INFO
from pyort.runtime.options import check_entry

if TYPE_CHECKING:
    from pyort.memory.streams import SyncStream
    from pyort.runtime.adapters import Adapter


class RunOptions:
    """The object behind `OrtRunOptions`. Many runs may use one at once."""

    def __init__(self) -> None:
        self.tag = ""
        self.only_execute_path_to_fetches = False
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.enable_profiling = False
        self.profile_file_prefix = "onnxruntime_run_profile"
        self.config: dict[str, str] = {}
        self.cancellation = CancellationFlag()
        self.adapters: tuple[Adapter, ...] = ()  # They are in the order of activation.
        self.stream: SyncStream | None = None  # It orders the copies of feeds and results that live on a device.

    def copy(self) -> RunOptions:
        """Returns a copy that shares the cancellation flag, so that the flag reaches a run that has not begun yet."""
        clone = copy.copy(self)
        clone.config = dict(self.config)
        return clone

    def is_plain(self) -> bool:
        """Tells whether a run with these options has nothing to do but to compute."""
        return not (self.config or self.enable_profiling or 0 <= self.log_severity_level <= INFO)

    def is_direct(self) -> bool:
        """Tells whether a run with these options also has no inputs but its feeds, so the native runner may take it."""
        return not self.adapters and self.is_plain()

    def add_config_entry(self, key: str, value: str) -> None:
        check_entry(key, value)
        self.config[key] = value

    def activate(self, adapter: Adapter) -> None:
        """Adds an adapter. One that is active already moves to the end, where it wins every clash."""
        self.adapters = (*(other for other in self.adapters if other is not adapter), adapter)
