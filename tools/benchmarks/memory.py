"""The memory figures, for pyort and for ONNX Runtime. Each is measured in a process of its own.

Memory is the process's resident set, less what the runtime holds once it has loaded and run a tiny model.
"""

import ctypes
import gc
import importlib.util
import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import models

Figures = dict[str, float]

_MEGABYTE = 1 << 20
_WARM_UP_RUNS, _WARM_RUNS = 20, 50
_measurements: dict[str, Callable[..., Figures]] = {}


def shared_weights(runtime: str, sessions: int = 4) -> Figures:
    """`one_mb` for one MiniLM session that has run, `all_mb` for several that share weights, and their `ratio`."""
    one, several = (_in_own_process(_shared_weights, runtime, str(models.minilm()), n)["mb"] for n in (1, sessions))
    return {"one_mb": one, "all_mb": several, "ratio": several / one}


def released_sessions(runtime: str, sessions: int = 40) -> Figures:
    """`taken_mb` by MiniLM sessions, and how much of their share all but the last have `returned` on release."""
    return _in_own_process(_released_sessions, runtime, str(models.minilm()), sessions)


def warm_run(runtime: str) -> Figures:
    """For one warm MiniLM run: the `page_faults`, and the `system_allocations` of the session's arena."""
    return _in_own_process(_warm_run, runtime, str(models.minilm()))


def _in_own_process(measurement: Callable[..., Figures], runtime: str, *arguments: object) -> Figures:
    command = [sys.executable, "-m", __spec__.name, json.dumps([measurement.__name__, runtime, *arguments])]
    models.tiny()  # building it imports onnx, which must not count
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    result = subprocess.run(command, cwd=Path(__file__).parents[1], env=variables, stdout=subprocess.PIPE, check=True)
    return json.loads(result.stdout)


def _measurement(function: Callable[..., Figures]) -> Callable[..., Figures]:
    return _measurements.setdefault(function.__name__, function)


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / _MEGABYTE


class _Library:
    """Either runtime through the C API, since only that has containers and statistics in ONNX Runtime."""

    def __init__(self, runtime: str) -> None:
        from pyort.abi.library import ffi, library_path

        if runtime == "pyort":
            path = library_path()
        else:
            package = Path(importlib.util.find_spec(runtime).origin).parent
            path = str(next(package.glob("capi/libonnxruntime.so*")))
        get_api_base = ctypes.CDLL(path).OrtGetApiBase
        get_api_base.restype = ctypes.c_void_p
        self.ffi = ffi
        self.api = ffi.cast("OrtApiBase*", get_api_base()).GetApi(23)
        self.env = self.get("CreateEnv", 3, b"memory")
        self.cpu = self.get("CreateCpuMemoryInfo", 0, 0)
        self.options = self.get("CreateSessionOptions")
        self.call("SetIntraOpNumThreads", self.options, 1)
        self.feeds = models.minilm_feeds(np.random.default_rng(0))
        tiny = self.open(str(models.tiny()))
        self.run(tiny, models.tiny_feeds(np.random.default_rng(0)))
        self.api.ReleaseSession(tiny)
        gc.collect()
        self.baseline = _resident_megabytes()

    def megabytes(self) -> float:
        return _resident_megabytes() - self.baseline

    def call(self, name: str, *arguments: Any) -> None:
        status = getattr(self.api, name)(*arguments)
        if status:
            raise RuntimeError(f"{name}: {self.ffi.string(self.api.GetErrorMessage(status)).decode()}")

    def get(self, name: str, *arguments: Any) -> Any:
        out = self.ffi.new(self.ffi.typeof(getattr(self.api, name)).args[-1])
        self.call(name, *arguments, out)
        return out[0]

    def open(self, path: str, container: int = 0) -> int:
        if container:
            slot = "CreateSessionWithPrepackedWeightsContainer"
            return self.get(slot, self.env, os.fsencode(path), self.options, container)
        return self.get("CreateSession", self.env, os.fsencode(path), self.options)

    def wrap(self, array: np.ndarray) -> int:
        element_type = {"float32": 1, "int64": 7}[array.dtype.name]
        data = (array.ctypes.data, array.nbytes, list(array.shape), array.ndim, element_type)
        return self.get("CreateTensorWithDataAsOrtValue", self.cpu, *data)

    def run(self, session: int, feeds: models.Feeds | None = None) -> None:
        feeds = feeds or self.feeds
        names = [self.ffi.new("char[]", name.encode()) for name in feeds]
        inputs = [self.wrap(array) for array in feeds.values()]
        allocator = self.get("GetAllocatorWithDefaultOptions")
        name = self.get("SessionGetOutputName", session, 0, allocator)
        output = self.get("Run", session, 0, names, inputs, len(inputs), [self.ffi.cast("char*", name)], 1)
        self.call("AllocatorFree", allocator, int(self.ffi.cast("uintptr_t", name)))
        for value in (*inputs, output):
            self.api.ReleaseValue(value)

    def system_allocations(self, allocator: int) -> int:
        figures = self.get("AllocatorGetStats", allocator)
        texts = [self.api.GetKeyValue(figures, name) for name in (b"NumArenaExtensions", b"NumReserves")]
        return sum(int(self.ffi.string(self.ffi.cast("char*", text))) for text in texts)


def _initializers(path: str) -> dict[str, np.ndarray]:
    from pyort.graph.files import ModelFiles
    from pyort.graph.reader import read_model

    graph = read_model(ModelFiles(path)).graph
    weights = {value.name: value.constant for node in graph.nodes for value in node.reads()}
    return {name: array.copy() for name, array in weights.items() if array is not None and array.nbytes > 1024}


@_measurement
def _shared_weights(runtime: str, path: str, count: int) -> Figures:
    library = _Library(runtime)
    if count > 1 and runtime != "pyort":  # its container takes only initializers that were added to the options
        weights = _initializers(path)
        gc.collect()
        for name, array in weights.items():
            library.call("AddInitializer", library.options, name.encode(), library.wrap(array))
    container = library.get("CreatePrepackedWeightsContainer") if count > 1 else 0
    for _ in range(count):
        library.run(library.open(path, container))
    return {"mb": library.megabytes()}


@_measurement
def _released_sessions(runtime: str, path: str, count: int) -> Figures:
    library = _Library(runtime)
    sessions = [library.open(path) for _ in range(count)]
    for session in sessions:
        library.run(session)
    taken = library.megabytes()
    for session in sessions[:-1]:
        library.api.ReleaseSession(session)
    return {"taken_mb": taken, "returned": (taken - library.megabytes()) / (taken * (count - 1) / count)}


@_measurement
def _warm_run(runtime: str, path: str) -> Figures:
    library = _Library(runtime)
    session = library.open(path)
    allocator = library.get("CreateAllocator", session, library.cpu)
    counts = []
    for runs in (_WARM_UP_RUNS, _WARM_RUNS):
        for _ in range(runs):
            library.run(session)
        counts.append((library.system_allocations(allocator), resource.getrusage(resource.RUSAGE_SELF).ru_minflt))
    allocations, faults = ((after - before) / _WARM_RUNS for before, after in zip(*counts))
    return {"system_allocations": allocations, "page_faults": faults}


if __name__ == "__main__":
    name, *arguments = json.loads(sys.argv[1])
    print(json.dumps(_measurements[name](*arguments)))
