"""Finds the peer that pyort is compared with, and talks to the workers that run models."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from glob import glob
from typing import Any

from pyort.base import exec_report
from pyort.base.errors import Fail, NoSuchFile
from pyort.cli.peers.jobs import Job, Runtime
from pyort.cli.printing import note


def find_peer(library: str | None) -> Runtime:
    """Returns the library that the user named, or else the installed package, or else the numpy definitions."""
    if library is not None:
        if not os.path.isfile(library):
            raise NoSuchFile(f"the library {library!r} is not a file")
        return Runtime("library", os.path.abspath(library))
    for folder in (os.path.abspath(os.path.join(entry, "onnxruntime")) for entry in sys.path):
        if glob("capi/onnxruntime_pybind11_state*.so", root_dir=folder):  # pyort's alias has no such file.
            return Runtime("package", folder)
    note("ONNX Runtime is not installed, so pyort is compared with its own numpy definitions; see --against")
    return Runtime("definitions")


class Worker:
    """A process that runs a model on one runtime. It is paused between requests, so its idle threads take no time."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        # Under `pyort exec`, these variables would put pyort in the peer's place.
        environment = {name: text for name, text in os.environ.items() if name not in ("LD_AUDIT", exec_report.SHADOW)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pyort.cli.peers.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # A group with a paused member would be hung up on if its shell ended.
            env=environment | {"ORT_DISABLE_TELEMETRY": "1"},
        )

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)

    def check(self) -> None:
        """Raises if the runtime can't be loaded at all."""
        self._ask("start", self.runtime)

    def load(self, job: Job) -> tuple[str, float]:
        """Replaces the worker's session. Returns the runtime's version, and the seconds that the load took."""
        return self._ask("load", self.runtime, job)

    def run(self, feeds: dict[str, Any], names: list[str]) -> tuple[dict[str, Any], float]:
        """Returns the outputs by name, and the seconds that the run took."""
        return self._ask("run", feeds, names)

    def latencies(self, feeds: dict[str, Any], names: list[str], seconds: float) -> list[float]:
        return self._ask("latencies", feeds, names, seconds)

    def peak_memory(self) -> int:
        return self._ask("peak_memory")

    def _ask(self, request: str, *arguments: Any) -> Any:
        process, action = self._process, {"start": "start", "load": "load the model"}.get(request, "run the model")
        assert process.stdin
        assert process.stdout
        process.send_signal(signal.SIGCONT)
        try:
            pickle.dump((request, arguments), process.stdin, 5)
            process.stdin.flush()
            answer, error = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = process.wait()
            answer, error = None, signal.strsignal(-status) if status < 0 else f"it ended with status {status}"
        process.send_signal(signal.SIGSTOP)
        if error is not None:
            raise Fail(f"{self.runtime.label} can't {action}: {' '.join(error.split())}")
        return answer
