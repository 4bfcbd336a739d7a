"""The settings of a run."""

from __future__ import annotations

from pyort.base.cancellation import CancellationFlag
from pyort.runtime.options import check_entry


class RunOptions:
    def __init__(self) -> None:
        self.tag = ""
        self.only_execute_path_to_fetches = False
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.config: dict[str, str] = {}
        self.cancellation = CancellationFlag()

    def add_config_entry(self, key: str, value: str) -> None:
        check_entry(key, value)
        self.config[key] = value
