"""Makes a caller's `OrtLoggingFunction` a sink of the core's loggers."""

from __future__ import annotations

from typing import Any

from pyort.base.logging import write_to_stderr


class ForeignSink:
    """Passes each line to the caller's function, with the caller's own parameter."""

    def __init__(self, function: Any, parameter: int) -> None:
        self._function = function
        self._parameter = parameter

    def __call__(self, severity: int, *texts: str) -> None:
        function = self._function
        if function is None:
            write_to_stderr(severity, *texts)
        else:
            function(self._parameter, severity, *(text.encode("utf-8", "backslashreplace") for text in texts))

    def close(self) -> None:
        """Sends later lines to stderr.

        Sessions may outlive the environment, and with it whatever the function writes to.
        """
        self._function = None
