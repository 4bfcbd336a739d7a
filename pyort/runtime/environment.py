"""The state that all sessions of a process share."""

from __future__ import annotations

from pyort.base.logging import Logger, default_logger
from pyort.memory.transfers import Transfers
from pyort.providers.cpu import CPU_PROVIDER


class Environment:
    def __init__(self, logger: Logger = default_logger) -> None:
        self.logger = logger
        self.config: dict[str, str] = {}
        self.transfers = Transfers()

    def available_providers(self) -> list[str]:
        return [CPU_PROVIDER]


# There is one, as in ONNX Runtime: every `OrtEnv*` and every Python session refers to it.
environment = Environment()
