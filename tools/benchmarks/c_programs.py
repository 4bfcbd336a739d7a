"""C programs on each library: from the start of a process to its first MiniLM result, and the fixed costs."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks import models
from benchmarks.workloads import BY_NAME

_STARTS = 7


def _config(flag: str) -> str:
    return subprocess.check_output([sys.executable, "-m", "pyort", "config", flag], text=True).strip()


def _compiled(name: str, library: Path, folder: Path) -> Path:
    folder.mkdir()
    (folder / "libonnxruntime.so.1").symlink_to(library)
    source, program = Path(__file__).with_name(f"{name}.c"), folder / name
    flags = [
        "-Wall",
        "-Werror",
        "-pthread",
        f"-I{_config('--include')}",
        library,
        f"-Wl,-rpath,{library.parent}:{folder}",
    ]
    subprocess.run(["cc", source, *flags, "-o", program], check=True)
    return program


def _start(program: Path) -> tuple[float, float, float]:
    """The seconds, the peak megabytes and the result."""
    command, variables = [program, models.minilm()], os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    started = perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables) as process:
        result = float(process.stdout.readline())
        seconds = perf_counter() - started
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return seconds, int(peak) / 1024, result


def _libraries() -> dict[str, Path]:
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    return {"onnxruntime": next(package.glob("capi/libonnxruntime.so*")), "pyort": Path(_config("--lib"))}


def _figures_of(source: str, *arguments: str) -> dict[str, list[float]]:
    """By runtime: the numbers that a program prints for the tiny model."""
    with tempfile.TemporaryDirectory() as folder:
        return {
            name: [*map(float, subprocess.check_output([program, BY_NAME["tiny"].model(), *arguments]).split())]
            for name, library in _libraries().items()
            for program in [_compiled(source, library, Path(folder, name))]
        }


def fixed_costs() -> dict[str, list[float]]:
    """By runtime: the seconds of a slot call and of a session's life, and the bytes that 10,000 lives leave."""
    return _figures_of("fixed_costs")


def inference_costs(*thread_counts: int) -> dict[str, list[float]]:
    """By runtime: the seconds for each whole inference, with so many threads on one session."""
    return _figures_of("inference_cost", *map(str, thread_counts))


def first_result() -> dict[str, tuple[float, float]]:
    """By runtime: the lower quartiles of the seconds and of the peak megabytes."""
    libraries = _libraries()
    with tempfile.TemporaryDirectory() as folder:
        programs = [_compiled("first_result", library, Path(folder, name)) for name, library in libraries.items()]
        figures = np.array([[_start(program) for program in programs] for _ in range(_STARTS)])
    np.testing.assert_allclose(figures[:, 1, 2], figures[:, 0, 2], atol=1e-4)
    return {name: tuple(row[:2]) for name, row in zip(libraries, np.quantile(figures, 0.25, axis=0))}
