"""The benchmark's parts. Each measures something and prints a table, a row at a time."""

import math
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks import arithmetic, c_programs, peaks, planning, tables
from benchmarks import memory as footprints
from benchmarks.installs import python_packages, run_client
from benchmarks.racing import THREADS, Contender, Figures, Pace, RaceError, openvino, pair, race
from benchmarks.voice_activity import SHERPA
from benchmarks.workloads import CONTROL_FLOW_WORKLOADS, SCALED, Workload
from pyort.kernels.binding import chosen_kernels

_ROUNDS = 3


def _race(workload: Workload, contenders: Sequence[Contender], settings: Namespace) -> list[Figures | None]:
    try:
        return race(workload, contenders, Pace(settings.rounds or _ROUNDS))
    except RaceError as error:
        raise RaceError(f"{workload.name}: {error}") from None


def speed(settings: Namespace) -> None:
    """a warm run, the load, the cold start and the peak memory of each workload"""
    peak = peaks.measured("float32", 1).rate
    print(f"A core's float32 peak is {peak / 1e9:.0f} GFLOP/s.\n")
    peers = [openvino()] if settings.openvino else []
    titles = ["ONNX Runtime", "pyort", "speed", *["OpenVINO's speed"] * len(peers), "share of peak", "error"]
    tables.heading("workload", *titles, "load", "cold start", "memory")
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    for workload in settings.workloads:
        theirs, ours, *others = _race(workload, pair(settings.config) + peers * (not workload.client), settings)
        ratio = ratios[workload.group][workload.name] = theirs["run"] / ours["run"]
        flops = 0 if workload.client else arithmetic.flops(workload.name)
        tables.row(
            workload.name,
            tables.duration(theirs["run"]),
            tables.duration(ours["run"]),
            f"**{ratio:.2f}x**",
            *(f"{theirs['run'] / other['run']:.2f}x" if other else "" for other in others or [None] * len(peers)),
            f"{flops / ours['run'] / (peak * THREADS):.0%}" if flops else "",
            tables.error(ours["error"]),
            f"{ours['load'] / theirs['load']:.2f}x",
            f"{ours['cold_start'] / theirs['cold_start']:.2f}x",
            f"{ours['peak_mb'] / theirs['peak_mb']:.2f}x",
        )
    print()
    tables.heading("group", "geometric mean", "slowest")
    for group, own in ratios.items():
        tables.row(group, f"{geometric_mean(own.values()):.2f}x", f"{min(own.values()):.2f}x")


def plans(settings: Namespace) -> None:
    """control flow, shapes that change or depend on data, and the cost of planning"""
    tables.heading("workload", "ONNX Runtime", "pyort", "speed", "error")
    for workload in CONTROL_FLOW_WORKLOADS:
        theirs, ours = _race(workload, pair(settings.config), settings)
        times = (tables.duration(figures["run"]) for figures in (theirs, ours))
        tables.row(workload.name, *times, f"**{theirs['run'] / ours['run']:.2f}x**", tables.error(ours["error"]))
    print()
    tables.heading("", "ONNX Runtime", "pyort")
    for title in planning.MEASURES:
        figures = (
            planning.measured(runtime, title, settings.rounds or _ROUNDS) for runtime in ("onnxruntime", "pyort")
        )
        tables.row(title, *figures)


def threads(settings: Namespace) -> None:
    """speed on one thread, and the throughput of two Python threads that share such a session"""
    contenders = [one._replace(threads=1, callers=callers) for callers in (1, 2) for one in pair(settings.config)]
    tables.heading("workload", "speed on one thread", "two callers: ONNX Runtime", "two callers: pyort")
    for workload in settings.workloads:
        if not workload.client:
            theirs, ours, both_theirs, both_ours = (own["run"] for own in _race(workload, contenders, settings))
            tables.row(workload.name, *(f"{x:.2f}x" for x in (theirs / ours, theirs / both_theirs, ours / both_ours)))


def scaling(settings: Namespace) -> None:
    """how time and memory grow at ten times the batch or the length"""
    tables.heading(
        "from", "to", "arithmetic", "time: ONNX Runtime", "time: pyort", "memory: ONNX Runtime", "memory: pyort"
    )
    for small, large in SCALED:
        pairs = list(zip(_race(small, pair(settings.config), settings), _race(large, pair(settings.config), settings)))
        growths = [arithmetic.flops(large.name) / arithmetic.flops(small.name)]
        growths += [after["run"] / before["run"] for before, after in pairs]
        growths += [(b["peak_mb"] - b["idle_mb"]) / (a["peak_mb"] - a["idle_mb"]) for a, b in pairs]
        tables.row(small.name, large.name, *(f"{growth:.1f}x" for growth in growths))


def bfloat16(settings: Namespace) -> None:
    """the error of `pyort.bfloat16`, and its speed if this processor has the instruction"""
    rounding = Contender("pyort", THREADS, config=settings.config | {"pyort.bfloat16": "always"}, error=math.inf)
    is_native = chosen_kernels().has_bfloat16
    tables.heading(
        "workload", "error in float32", "error in bfloat16", *["speed in float32", "speed in bfloat16"] * is_native
    )
    for workload in settings.workloads:
        if workload.group in ("text", "vision", "speech"):
            theirs, *ours = _race(workload, [*pair(settings.config), rounding._replace(is_optional=True)], settings)
            errors = [f"{own['error']:.0e}" if own else "a mismatch" for own in ours]
            speeds = [f"{theirs['run'] / own['run']:.2f}x" if own else "" for own in ours]
            tables.row(workload.name, *errors, *speeds * is_native)


def start(settings: Namespace) -> None:
    """a C program from its start to its first MiniLM result"""
    figures = c_programs.first_result()
    (their_time, their_memory), (time, peak) = figures["onnxruntime"], figures["pyort"]
    tables.heading("", "ONNX Runtime", "pyort", "ratio")
    tables.row("time", tables.duration(their_time), tables.duration(time), f"{time / their_time:.2f}x")
    tables.row("peak memory", f"{their_memory:.0f} MB", f"{peak:.0f} MB", f"{peak / their_memory:.2f}x")


def calls(settings: Namespace) -> None:
    """a slot call and a tiny session's life, from C, and sherpa-onnx's VAD"""
    costs = c_programs.fixed_costs()
    command, packages = (
        [sys.executable, "-m", "benchmarks.voice_activity"],
        python_packages(*SHERPA, with_dependencies=True),
    )
    for runtime, own in costs.items():
        own.append(float(run_client(runtime, command, Path(__file__).parents[1], packages).stdout))
    tables.heading("", "ONNX Runtime", "pyort")
    titles = ["`GetDimensions`", "create, run and release", "memory left by 10,000 of those", "VAD of a minute"]
    for title, *figures in zip(titles, costs["onnxruntime"], costs["pyort"]):
        tables.row(title, *(f"{x / 2**20:.2f} MiB" if "memory" in title else tables.duration(x) for x in figures))


def memory(settings: Namespace) -> None:
    """MiniLM sessions that share weights, are released, and run warm"""
    tables.heading("", "ONNX Runtime", "pyort")
    for title, measure, form in (
        ("four sessions that share weights", footprints.shared_weights, "{all_mb:.0f} MB, {ratio:.2f}x one session"),
        ("returned after 39 of 40 are released", footprints.released_sessions, "{returned:.0%} of {taken_mb:.0f} MB"),
        ("a warm run", footprints.warm_run, "{system_allocations:g} allocations, {page_faults:g} page faults"),
    ):
        tables.row(title, *(form.format(**measure(runtime)) for runtime in ("onnxruntime", "pyort")))
