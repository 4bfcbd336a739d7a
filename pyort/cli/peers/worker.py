"""The process in which one runtime runs one model. It answers pickled requests, and ends with its parent.

It imports nothing of the engine itself, so that each runtime pays for its own imports in time and in memory.
"""

from __future__ import annotations

import ctypes
import os
import pickle
import re
import signal
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module, util
from time import perf_counter
from typing import Any

from pyort.cli.peers.jobs import Job, Runtime

_PR_SET_PDEATHSIG = 1
_FATAL = 4  # An error reaches the parent as an exception, and need not be logged too.
_BEYOND_NUMPY = r"\((bfloat16|float[468]\w*|u?int[24])\)"


def _package(runtime: Runtime) -> Any:
    """Imports the runtime's Python API. The real package is loaded by its path, since its name may lead to pyort."""
    if runtime.kind != "package":
        return import_module("pyort")
    spec = util.spec_from_file_location("onnxruntime", os.path.join(runtime.path, "__init__.py"))
    assert spec
    assert spec.loader
    sys.modules[spec.name] = package = util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


def _library_of(package: Runtime) -> Runtime:
    """Finds the C library that the real package brings. Its Python API refuses narrow types, or gives their bytes."""
    for name in sorted(os.listdir(folder := os.path.join(package.path, "capi"))):
        if name.startswith("libonnxruntime.so"):
            return Runtime("library", os.path.join(folder, name))
    raise ValueError("its Python package can't pass the model's element types; name a library with --against")


class _PackageSession:
    """A session of either package, since both have the same API."""

    def __init__(self, runtime: Runtime, job: Job) -> None:
        if runtime.kind == "package" and isinstance(job.model, str) and re.search("[\ud800-\udfff]", job.model):
            raise ValueError("its Python package takes only a path that is valid UTF-8")
        package = _package(runtime)
        options = package.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = job.threads, _FATAL
        options.graph_optimization_level = package.GraphOptimizationLevel(job.optimization_level)
        for key, value in (
            job.config | ({"pyort.native_kernels": "0"} if runtime.kind == "definitions" else {})
        ).items():
            options.add_session_config_entry(key, value)
        for library in job.operator_libraries:
            options.register_custom_ops_library(library)
        self.version = package.__version__
        self._session = package.InferenceSession(job.model, options, providers=["CPUExecutionProvider"])

    def has_types_beyond_numpy(self) -> bool:
        ports = (*self._session.get_inputs(), *self._session.get_outputs())
        return any(re.search(_BEYOND_NUMPY, port.type) for port in ports)

    def run(self, feeds: dict[str, Any], names: list[str]) -> list[Any]:
        return self._session.run(names, feeds)

    def prepared(self, feeds: dict[str, Any], names: list[str]) -> Callable[[], object]:
        return partial(self._session.run, names, feeds)


class Requests:
    """Each public method is a request that the parent may send."""

    def __init__(self) -> None:
        self._session: Any = None

    def start(self, runtime: Runtime) -> None:
        """Loads the runtime alone."""
        if runtime.kind == "library":
            import_module("pyort.cli.peers.library").open_library(runtime.path)
        else:
            _package(runtime)

    def load(self, runtime: Runtime, job: Job) -> tuple[str, float]:
        """Returns the runtime's version, and the seconds that its import and the load took."""
        kind: Any = _PackageSession
        if runtime.kind == "library":
            kind = import_module("pyort.cli.peers.library").LibrarySession
        self._session = None
        started = perf_counter()
        self._session = kind(runtime, job)
        if runtime.kind == "package" and self._session.has_types_beyond_numpy():
            self._session = None
            return self.load(_library_of(runtime), job)
        return self._session.version, perf_counter() - started

    def run(self, feeds: dict[str, Any], names: list[str]) -> tuple[dict[str, Any], float]:
        """Returns the outputs by name, and the seconds that the run took."""
        started = perf_counter()
        results = self._session.run(feeds, names)
        return dict(zip(names, results, strict=True)), perf_counter() - started

    def latencies(self, feeds: dict[str, Any], names: list[str], seconds: float) -> list[float]:
        """Times runs for so many seconds, and at least one."""
        run, times = self._session.prepared(feeds, names), list[float]()
        deadline = perf_counter() + seconds
        while (started := perf_counter()) < deadline or not times:
            run()
            times.append(perf_counter() - started)
        return times

    def peak_memory(self) -> int:
        """Returns the most bytes that were ever resident. `getrusage` would count those of the parent too."""
        with open("/proc/self/status", "rb") as status:
            return int(re.findall(rb"VmHWM:\s*(\d+) kB", status.read())[0]) * 1024


def _serve() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)  # A paused worker sees no end of its input.
    import_module("numpy")  # Every runtime needs it, so it is imported before any clock starts.
    requests = Requests()
    with open(0, "rb") as questions, open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # What a runtime prints must not get among the answers.
        while questions.peek(1):
            name, arguments = pickle.load(questions)
            try:
                answer = pickle.dumps((getattr(requests, name)(*arguments), None), 5)
            except Exception as error:
                answer = pickle.dumps((None, str(error) or type(error).__name__))
            answers.write(answer)
            answers.flush()


if __name__ == "__main__":
    _serve()
