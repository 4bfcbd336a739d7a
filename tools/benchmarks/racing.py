"""Times runtimes on a workload in alternation. Each has its own process, which is stopped while another runs."""

import contextlib
import json
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.installs import python_packages
from benchmarks.outputs import Mismatch, largest_error
from benchmarks.workloads import Workload
from pyort.api.alias import alias_path

THREADS = 2
# Small calls are repeated in a batch that takes about this long, and the batch's results are all kept.
BATCH_SECONDS, MOST_KEPT_RESULTS = 0.02, 2000
ANSWER_SECONDS = 300  # A process that is silent for longer is taken to hang.
Figures = dict[str, float]


class RaceError(Exception):
    """A runtime failed, or its outputs are wrong."""


class Contender(NamedTuple):
    """One that `is_optional` may fail, or give other outputs: it then has no figures."""

    runtime: str
    threads: int = THREADS
    callers: int = 1
    config: Mapping[str, str] = {}
    packages: Sequence[Path] = ()
    is_optional: bool = False
    error: float = 0  # in place of the workload's
    workload: str = ""  # It runs the workload of this name in place of the race's.


class Pace(NamedTuple):
    """How long a race takes. Each round starts new processes, which take turns at bursts of runs."""

    rounds: int
    bursts: int = 4
    burst_seconds: float = 0.25
    times_loading: bool = True


def pair(config: Mapping[str, str]) -> list[Contender]:
    """ONNX Runtime, and pyort with these config entries."""
    return [Contender("onnxruntime"), Contender("pyort", config=config)]


def openvino() -> Contender:
    """Without its dependencies it has no telemetry, which is a package of its own."""
    return Contender("openvino", packages=(python_packages("openvino"),), is_optional=True)


class _Worker:
    """The process of one contender. Its methods are those of `worker.Runner`."""

    def __init__(self, contender: Contender, workload: Workload) -> None:
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        self.contender, self._outputs, self._log = contender, folder / "outputs.pickle", folder / "stderr"
        name = contender.workload or workload.name
        arguments = [contender.runtime, name, contender.threads, dict(contender.config)]
        packages = [Path(__file__).parents[1], *contender.packages]
        if workload.client:  # it takes the library from whichever package `onnxruntime` it finds first
            packages += [python_packages(workload.client), *[Path(alias_path())] * (contender.runtime == "pyort")]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.worker", json.dumps(arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env=os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": os.pathsep.join(map(str, packages))},
            )

    def call(self, method: str, *arguments: object) -> Any:
        process = self._process
        process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):  # The missing answer tells that the process has ended.
            process.stdin.write(json.dumps([method, *arguments]).encode() + b"\n")
        if not select.select([process.stdout], [], [], ANSWER_SECONDS)[0]:
            raise RaceError(f"{self.contender.runtime} gave no answer in {ANSWER_SECONDS} s")
        line = process.stdout.readline()
        if not line:
            raise RaceError(f"{self.contender.runtime} failed: {self._cause_of_end()}")
        process.send_signal(signal.SIGSTOP)  # idle threads spin
        return json.loads(line)

    def _cause_of_end(self) -> str:
        status = self._process.wait()
        if status < 0:
            return signal.strsignal(-status)
        return self._log.read_text(errors="replace").strip().rpartition("\n")[2] or f"exit status {status}"

    def outputs(self) -> list[Any]:
        self.call("save_outputs", str(self._outputs))
        return pickle.loads(self._outputs.read_bytes())

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        if not self.contender.is_optional:
            sys.stderr.write(self._log.read_text(errors="replace"))
        self._folder.cleanup()


def checked_error(workload: Workload, contender: Contender, actual: list[Any], expected: list[Any]) -> float:
    """The error of a contender's outputs. One beyond the tolerance is a `RaceError`."""
    try:
        error = largest_error(actual, expected, workload.measure)
    except Mismatch as mismatch:
        raise RaceError(f"{contender.runtime} gave a wrong output: {mismatch}") from None
    tolerance = contender.error or workload.error
    if not error <= tolerance:
        raise RaceError(f"{contender.runtime} gave a wrong output: its error of {error:.1e} is over {tolerance:g}")
    return error


def repeats_for(seconds: float, calls: int) -> int:
    """How often a batch repeats a list of `calls` inputs, if a call takes `seconds`."""
    return max(1, min(int(BATCH_SECONDS / seconds), MOST_KEPT_RESULTS) // calls)


def reference_outputs(workload: Workload) -> list[Any]:
    """ONNX Runtime's outputs, from a process that is not timed."""
    reference = Contender("onnxruntime", config=workload.reference_config)
    with contextlib.closing(_Worker(reference, workload)) as worker:
        worker.call("start", False)
        return worker.outputs()


def _drift(workload: Workload, contender: Contender, actual: list[Any], original: list[Any] | None) -> Figures:
    if original is None:
        return {}
    return {"drift": checked_error(workload, contender._replace(error=workload.drift), actual, original)}


def _round(
    workload: Workload,
    contenders: Sequence[Contender],
    pace: Pace,
    expected: list[Any] | None,
    original: list[Any] | None,
) -> list[list[Figures]]:
    """Each contender's samples from one process. An optional contender that drops out has none.

    Unless outputs are `expected`, those of the first contender are.
    """
    samples: list[list[Figures]] = [[] for _ in contenders]
    workers: dict[int, _Worker] = {}
    warm: list[list[tuple[float, int]]] = []

    @contextlib.contextmanager
    def dropping_if_optional(index: int) -> Iterator[None]:
        try:
            yield
        except RaceError:
            if not contenders[index].is_optional:
                raise
            del workers[index]
            samples[index].clear()

    with contextlib.ExitStack() as stack:
        for index, contender in enumerate(contenders):
            worker = workers[index] = _Worker(contender, workload)
            stack.callback(worker.close)
            with dropping_if_optional(index):
                samples[index].append(worker.call("start", pace.times_loading))
                if index == 0:
                    expected = expected or worker.outputs()
                    samples[index].append(_drift(workload, contender, expected, original))
                else:
                    samples[index].append({"error": checked_error(workload, contender, worker.outputs(), expected)})
                warm.append(worker.call("warm_up"))
        # All contenders keep the same number of results, which the slowest of them decides.
        repeats = [repeats_for(*max(own)) for own in zip(*warm)]
        for _ in range(pace.bursts):
            for index, worker in list(workers.items()):
                with dropping_if_optional(index):
                    times = worker.call("burst", pace.burst_seconds, repeats, worker.contender.callers)
                    samples[index].append({f"run {size}": time for size, time in enumerate(times)})
        # A warm run takes other paths than the first, so the results of the last timed runs are checked too.
        for index, worker in list(workers.items())[1:]:
            with dropping_if_optional(index):
                actual = worker.outputs()
                samples[index].append({"error": checked_error(workload, worker.contender, actual, expected)})
                samples[index].append(_drift(workload, worker.contender, actual, original))
    return samples


def _summarized(samples: Mapping[str, list[float]]) -> Figures:
    quantiles = {"error": 1, "drift": 1}
    figures = {name: float(np.quantile(values, quantiles.get(name, 0.25))) for name, values in samples.items()}
    return figures | {"run": sum(time for name, time in figures.items() if name.startswith("run "))}


def race(
    workload: Workload, contenders: Sequence[Contender], pace: Pace, original: list[Any] | None = None
) -> list[Figures | None]:
    """Each contender's largest "error", and the lower quartile of its other figures.

    "run 0", "run 1" and so on are the seconds of a call at each of the workload's sizes, and "run" is their sum.

    `original` has the outputs of the float model from which the workload's was made, and "drift" is the largest error
    against those. The first contender's drift is that of the outputs which the others are checked against.
    """
    workload.model()
    expected = reference_outputs(workload) if workload.reference_config else None
    found: list[dict[str, list[float]]] = [defaultdict(list) for _ in contenders]
    for _ in range(pace.rounds):
        for own, samples in zip(found, _round(workload, contenders, pace, expected, original)):
            for sample in samples:
                for name, figure in sample.items():
                    own[name].append(figure)
    return [_summarized(own) if own else None for own in found]
