"""`pyort bench` measures a model's latency, and shows where the time goes."""

from __future__ import annotations

import argparse
import math
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from pyort.cli.models.inputs import Inputs
from pyort.cli.models.options import add_model_parser, natural, open_session, output_names, positive
from pyort.cli.printing import Progress, duration, print_table
from pyort.plan.replay.run_state import Timing

_MAX_PROFILED_RUNS = 20
_PROFILED_SHARE = 0.25  # This is a share of the number of timed runs.


def _count(text: str) -> int:
    """Parses a whole number above 0."""
    if natural(text) == 0:
        raise argparse.ArgumentTypeError("expected 1 or more, and got 0")
    return int(text)


def add_parser(subparsers: Any) -> None:
    purpose = "measure a model's latency, and its time by operator and shape"
    parser = add_model_parser(subparsers, "bench", purpose, "pyort bench model.onnx --dim sequence_length=128")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=positive, default=1.5, metavar="S", help="time runs this long (default: 1.5)")
    length.add_argument("--runs", type=_count, metavar="N", help="time this many runs")
    parser.add_argument("--top", type=natural, default=20, metavar="N", help="rows of the table (default: 20; 0: all)")
    parser.set_defaults(handler=_bench)


def _timed(action: Callable[[], object]) -> float:
    """Returns the seconds that the action takes."""
    started = perf_counter()
    action()
    return perf_counter() - started


def _bench(arguments: argparse.Namespace) -> int:
    """Times the load, the first run and warm runs, and then profiles a few more runs."""
    started = perf_counter()
    session = open_session(arguments)
    load = perf_counter() - started
    names = output_names(session)
    latencies: list[float] = []
    timings: list[Timing] = []
    with Inputs(session, arguments).completed() as feeds, Progress("first run") as progress:
        first = _timed(lambda: session.run(feeds, names))
        deadline = perf_counter() + arguments.seconds
        goal = f"of {arguments.runs}" if arguments.runs else f"in {arguments.seconds:g} s"
        while len(latencies) < (arguments.runs or 1) or (not arguments.runs and perf_counter() < deadline):
            progress.state = f"timed run {len(latencies) + 1} {goal}"
            latencies.append(_timed(lambda: session.run(feeds, names)))
        # These runs are apart from the timed ones, because timing each node slows a run down.
        profiled = min(_MAX_PROFILED_RUNS, math.ceil(len(latencies) * _PROFILED_SHARE))
        for number in range(profiled):
            progress.state = f"profiled run {number + 1} of {profiled}"
            session.run(feeds, names, timings=timings)
    fastest, median, slow = np.percentile(latencies, [0, 50, 90])
    figures = {"load": load, "first run": first, "fastest": fastest, "median": median, "90th percentile": slow}
    title = f"Latency ({len(latencies)} run{'s' * (len(latencies) > 1)})"
    print_table(title, [(name, duration(time)) for name, time in figures.items()], "<>")
    _print_profile(timings, profiled, arguments.top)
    return 0


def _print_profile(timings: list[Timing], runs: int, top: int) -> None:
    """Prints the mean time of each operator and shape over `runs` runs, in at most `top` rows and one for the rest."""
    groups = defaultdict(list)
    for timing in timings:
        groups[timing.op_type, "numpy" if timing.fallback else "native", timing.shapes].append(timing.seconds)
    ranked = sorted(groups.items(), key=lambda group: -sum(group[1]))
    if 0 < top < len(ranked):
        ranked[top:] = [
            ((f"{len(ranked) - top} others", "", ""), [time for _, times in ranked[top:] for time in times])
        ]
    total = sum(timing.seconds for timing in timings) or 1.0
    rows = [
        (f"{sum(times) / total:.1%}", duration(sum(times) / runs), f"{len(times) / runs:g}", *key)
        for key, times in ranked
    ]
    heading = ("share", "time", "calls", "operator", "path", "inputs")
    print_table(f"Time in one run, by operator and shape (mean of {runs})", [heading, *rows], ">>><<<")
