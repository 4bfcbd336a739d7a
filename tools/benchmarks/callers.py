"""The part `callers`: what a small request costs from Python and from C, and what many callers at once get."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from benchmarks import c_programs, tables
from benchmarks.racing import Pace, pair, race
from benchmarks.workloads import BY_NAME

_RUNTIMES, _LARGE_MODEL = ("onnxruntime", "pyort"), "MiniLM 1x16"


def _python_calls(python: str | Path, runtime: str) -> dict[str, float]:
    command = [python, "-P", "-m", "benchmarks.python_calls", runtime, BY_NAME["tiny"].model()]
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    return json.loads(subprocess.check_output(command, env=variables))


def _time_row(title: str, theirs: float, ours: float) -> None:
    tables.row(title, tables.duration(theirs), tables.duration(ours), tables.speed(theirs / ours))


def callers(settings: Namespace) -> None:
    """a tiny run from Python and from C, and many callers of one session"""
    tables.heading("", "ONNX Runtime", "pyort", "speed")
    theirs, ours = (_python_calls(sys.executable, runtime) for runtime in _RUNTIMES)
    _time_row("a tiny run from Python", theirs["from 1"], ours["from 1"])
    _time_row("the same, with every result kept", theirs["kept"], ours["kept"])
    tables.row("memory for each kept result", *(f"{own['kept bytes']:.0f} bytes" for own in (theirs, ours)), "")
    _time_row("eight Python callers of the tiny model", theirs["from 8"], ours["from 8"])
    eight = [one._replace(callers=8) for one in pair({})]
    theirs, ours = race(BY_NAME[_LARGE_MODEL], eight, Pace(settings.rounds or 3, times_loading=False))
    _time_row(f"eight Python callers of {_LARGE_MODEL}", theirs["run"], ours["run"])
    costs = [*map(c_programs.inference_costs(1, 64).get, _RUNTIMES)]
    _time_row("a whole tiny inference from C", *(one for one, _ in costs))
    tables.row("throughput of 64 C threads, against one", *(f"{one / many:.2f}x" for one, many in costs), "")
    if settings.free_threaded:
        ours = _python_calls(settings.free_threaded, "pyort")
        tables.row(
            "throughput of two callers without the GIL, against one", "", f"{ours['from 1'] / ours['from 2']:.2f}x", ""
        )
