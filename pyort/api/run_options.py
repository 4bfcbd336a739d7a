"""`RunOptions`."""

from __future__ import annotations

from operator import index

from pyort.api.errors import runtime_errors
from pyort.api.settings import Setting, as_switch, as_text, config_entry
from pyort.runtime import run_options as core


class RunOptions:
    """Settings for runs. One object can serve many runs at once."""

    __slots__ = ("__weakref__", "_options")

    logid = Setting(as_text, "tag")
    log_severity_level = Setting(index)
    log_verbosity_level = Setting(index)
    only_execute_path_to_fetches = Setting(as_switch)

    def __init__(self) -> None:
        self._options = core.RunOptions()

    @property
    def terminate(self) -> bool:
        """While true, every run with these options fails, even one that has already begun."""
        return self._options.cancellation.raised

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._options.cancellation.raised = as_switch(value)

    @runtime_errors()
    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._options.add_config_entry(as_text(key), as_text(value))

    def get_run_config_entry(self, key: str, /) -> str:
        return config_entry(self._options.config, key, "RunOptions")
