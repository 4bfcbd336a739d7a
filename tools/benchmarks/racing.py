"""Times runtimes on a workload in alternation. Each has its own process, which is stopped while another runs."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.installs import python_packages
from benchmarks.workloads import Workload
from pyort.cli.execution import alias_path

BURSTS, BURST_SECONDS = 4, 0.25
Figures = dict[str, float]


class Contender(NamedTuple):
    """One that `is_optional` may fail, or give other outputs: it then has no figures."""

    runtime: str
    threads: int = 2
    callers: int = 1
    config: Mapping[str, str] = {}
    packages: Sequence[Path] = ()
    is_optional: bool = False
    error: float = 0  # in place of the workload's


class _Worker:
    def __init__(self, contender: Contender, workload: Workload, outputs: Path) -> None:
        self.outputs = outputs
        arguments = [contender.runtime, workload.name, contender.threads, dict(contender.config), str(outputs)]
        packages = [Path(__file__).parents[1], *contender.packages]
        if workload.client:  # it takes the library from whichever package `onnxruntime` it finds first
            packages += [python_packages(workload.client), *[Path(alias_path())] * (contender.runtime == "pyort")]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.worker", json.dumps(arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if contender.is_optional else None,
            text=True,
            env=os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": os.pathsep.join(map(str, packages))},
        )

    def answer(self, request: object = None) -> Any:
        """None if the process has ended."""
        self.process.send_signal(signal.SIGCONT)
        if request:
            print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        self.process.send_signal(signal.SIGSTOP)  # idle threads spin
        return json.loads(line) if line else None

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def largest_error(actual: Path, expected: Path) -> float:
    """As a share of each output's largest value. NaN if a shape differs."""
    errors = []
    with np.load(actual) as mine, np.load(expected) as theirs:
        for name, reference in theirs.items():
            same_shape = mine[name].shape == reference.shape
            errors.append(
                np.abs(mine[name] - reference).max() / (np.abs(reference).max() or 1) if same_shape else np.nan
            )
    return float(np.max(errors))


def race(workload: Workload, contenders: Sequence[Contender], rounds: int) -> list[Figures | None]:
    """The lower quartile of each figure. Outputs are checked against those of the first contender."""
    workload.model()
    samples: list[dict[str, list[float]]] = [defaultdict(list) for _ in contenders]
    for _ in range(rounds):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            workers: dict[int, _Worker] = {}
            for index, contender in enumerate(contenders):
                worker = _Worker(contender, workload, folder / f"{index}.npz")
                stack.callback(worker.close)
                figures = worker.answer()
                error = largest_error(worker.outputs, folder / "0.npz") if figures else np.nan
                if error <= (contender.error or workload.error):
                    workers[index] = worker
                    for name, figure in (figures | {"error": error}).items():
                        samples[index][name].append(figure)
                elif not contender.is_optional:
                    cause = f"gave outputs that differ by {error:.1e}" if figures else "failed"
                    sys.exit(f"{workload.name}: {contender.runtime} {cause}")
            for _ in range(BURSTS):
                for index, worker in workers.items():
                    samples[index]["run"].append(worker.answer([BURST_SECONDS, contenders[index].callers]))
    return [{name: float(np.quantile(values, 0.25)) for name, values in own.items()} or None for own in samples]
