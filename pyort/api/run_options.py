"""`RunOptions` shows the core's options for a run under the names that `onnxruntime` has."""

from __future__ import annotations

from operator import index
from typing import TYPE_CHECKING

from pyort.api.errors import runtime_errors
from pyort.api.settings import Setting, as_switch, as_text, config_entry
from pyort.runtime import run_options as core

if TYPE_CHECKING:
    from pyort.api.adapters import LoraAdapter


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

    def add_active_adapter(self, adapter: LoraAdapter, /) -> None:
        """Runs with these options feed the adapter's parameters. The options keep the adapter alive."""
        from pyort.api.adapters import LoraAdapter

        if not isinstance(adapter, LoraAdapter):
            raise TypeError(f"expected a LoraAdapter, not {type(adapter).__name__}")
        self._options.activate(adapter._adapter)
