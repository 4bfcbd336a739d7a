"""`pyort compare` runs a model on pyort and on ONNX Runtime, and says whether it is right and whether it is faster."""

from __future__ import annotations

import argparse
import json
import math
import os
from collections.abc import Mapping
from statistics import median
from typing import Any

from pyort.base.errors import InvalidArgument, OrtError
from pyort.base.logging import printable
from pyort.cli.models.inputs import Inputs
from pyort.cli.models.options import add_model_parser, open_session, output_names, positive
from pyort.cli.peers import differences as judging
from pyort.cli.peers.differences import AGREE, DIFFER, SENSITIVE, VERDICTS, Difference, Sensitivity
from pyort.cli.peers.jobs import PYORT, Job, Runtime
from pyort.cli.peers.processes import Worker, find_peer
from pyort.cli.printing import Progress, duration, print_table, speed
from pyort.memory.values import Data
from pyort.plan.replay.python_step import describe

OUTPUTS_DIFFER, TOO_SLOW = 3, 4  # These are exit statuses.
_FORMAT = 1  # This is the version of the JSON report.
_ROUNDS = 5  # The runtimes take turns, so that a change in the machine's load falls on both.

Report = dict[str, Any]  # It is what --json prints, except that it holds `Difference`s.


def add_parser(subparsers: Any) -> None:
    purpose = "compare a model's results, speed and memory on pyort and on ONNX Runtime"
    parser = add_model_parser(subparsers, "compare", purpose, "pyort compare model.onnx -i request.npz")
    parser.add_argument("--against", metavar="LIBRARY", help="a libonnxruntime.so (default: the installed package)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    for option, default, form, meaning in (
        ("--tolerance", judging.TOLERANCE, "E", "the error up to which floats agree (default: 1e-4)"),
        ("--seconds", 1.5, "S", "time each runtime this long (default: 1.5)"),
        ("--min-speedup", None, "X", f"exit with {TOO_SLOW} unless pyort is at least X times as fast"),
    ):
        parser.add_argument(option, type=positive, default=default, metavar=form, help=meaning)
    parser.set_defaults(handler=_compare)


def _compare(arguments: argparse.Namespace) -> int:
    if os.path.exists(arguments.model) and not os.path.isfile(arguments.model):
        raise InvalidArgument(f"can't compare {arguments.model!r}: it is not a regular file")
    session = open_session(arguments)
    inputs, names, options = Inputs(session, arguments), output_names(session), session.options
    del session  # Its memory and threads would be in the workers' way.
    peer = find_peer(arguments.against)
    job = Job(arguments.model, options.intra_op_num_threads, options.graph_optimization_level, options.config)
    with Worker(PYORT) as ours, Worker(peer) as theirs:
        sides = {"pyort": ours, "peer": theirs}
        report = _load(sides, job)  # A failure here has nothing to do with the inputs.
        with inputs.completed() as feeds, Progress("first run") as progress:
            report = _examine(report, sides, job, feeds, names, arguments, progress)
    if arguments.json:
        print(json.dumps(_as_json(report), indent=2, allow_nan=False))
    else:
        _print(report, peer)
    if report["verdict"] == DIFFER:
        return OUTPUTS_DIFFER
    return TOO_SLOW if report["speedup"] < (arguments.min_speedup or 0) else 0


def _load(sides: Mapping[str, Worker], job: Job) -> Report:
    """Loads the model on both runtimes, and begins the report."""
    report: Report = {"format": _FORMAT, "model": job.model}
    with Progress("starting") as progress:
        for worker in sides.values():
            worker.peak_memory()  # Its answer shows that the worker has started, and now takes no time from the other.
        for side, worker in sides.items():
            progress.state = f"loading the model on {worker.runtime.label}"
            version, seconds = worker.load(job)
            report[side] = {"first_result_seconds": seconds}
    runtime = sides["peer"].runtime
    report["peer"] |= {"kind": runtime.kind, "path": runtime.path, "version": version}
    return report


def _examine(
    report: Report,
    sides: Mapping[str, Worker],
    job: Job,
    feeds: dict[str, Data],
    names: list[str],
    arguments: argparse.Namespace,
    progress: Progress,
) -> Report:
    """Completes the report: it measures both runtimes, and then looks into any outputs that don't agree."""
    ours, peer, results = sides["pyort"], sides["peer"], {}
    for side, worker in sides.items():
        progress.state = f"first run on {worker.runtime.label}"
        results[side], first_run = worker.run(feeds, names)
        report[side]["first_result_seconds"] += first_run
    for side, times in _latencies(sides, feeds, names, arguments.seconds, progress).items():
        report[side] |= {"median_seconds": median(times), "peak_memory_bytes": sides[side].peak_memory()}
    report["speedup"] = report["peer"]["median_seconds"] / report["pyort"]["median_seconds"]
    found = judging.differences(results["pyort"], results["peer"], arguments.tolerance)
    own, report["first_divergence"] = Sensitivity({}, {}), None
    if differing := [name for name in names if not found[name].is_within_tolerance]:
        progress.state = f"comparing {peer.runtime.label} with itself"
        own = judging.sensitivity(peer, job, feeds, results["peer"])
        progress.state = "looking for the first node that diverges"
        report["first_divergence"] = _divergence(ours, peer, job, feeds, differing, arguments.tolerance)
    report["outputs"] = {
        name: {
            "type": describe(results["pyort"][name]),
            "error": found[name],
            "peer_unoptimized": own.unoptimized.get(name),
            "peer_nudged": own.nudged.get(name),
            "verdict": own.verdict(name, found[name]),
        }
        for name in names
    }
    return report | {"verdict": max((output["verdict"] for output in report["outputs"].values()), key=VERDICTS.index)}


def _latencies(
    sides: Mapping[str, Worker], feeds: dict[str, Data], names: list[str], seconds: float, progress: Progress
) -> dict[str, list[float]]:
    """Times each runtime in turns, until it has had its seconds."""
    times: dict[str, list[float]] = {side: [] for side in sides}
    for turn in range(_ROUNDS):
        progress.state = f"timing, round {turn + 1} of {_ROUNDS}"
        for side, worker in sides.items():
            if sum(times[side]) < seconds:
                times[side] += worker.latencies(feeds, names, seconds / _ROUNDS)
    return times


def _divergence(
    ours: Worker, peer: Worker, job: Job, feeds: dict[str, Data], outputs: list[str], tolerance: float
) -> dict[str, Any]:
    from pyort.cli.peers.divergence import first_divergence  # It imports onnx, which is slow.

    try:
        found = first_divergence(ours, peer, job, feeds, outputs, tolerance)
    except OrtError as error:
        return {"unknown_because": str(error)}
    return {"node": found.node, "op_type": found.op_type, "value": found.value, "error": found.difference}


def _as_json(item: Any) -> Any:
    """JSON has no infinity, so an error that has no size becomes the words that describe it."""
    if isinstance(item, Difference):
        return item.error if math.isfinite(item.error) else item.problem
    return {key: _as_json(value) for key, value in item.items()} if isinstance(item, dict) else item


def _print(report: Report, peer: Runtime) -> None:
    columns = {"error": "error"}
    if report["verdict"] != AGREE:
        columns |= {"peer_unoptimized": "peer unoptimized", "peer_nudged": "peer with nudged inputs"}
    rows = [
        (name, output["type"], *(output[key] or "-" for key in columns), output["verdict"])
        for name, output in report["outputs"].items()
    ]
    print_table("Outputs", [("name", "type", *columns.values(), ""), *rows], f"<<{'>' * len(columns)}<")
    if place := report["first_divergence"]:
        if "op_type" in place:
            node = f"{place['op_type']} node {place['node']!r}" if place["node"] else f"a {place['op_type']} node"
            finding = f"{node}, in its output {place['value']!r} (error: {place['error']})"
        else:
            finding = f"not found: {place['unknown_because']}"
        print_table("First divergence", [[finding]], "<")
    label = peer.label if peer.kind == "definitions" else f"{peer.label} {report['peer']['version']}"
    sides = report["pyort"], report["peer"]
    costs = [
        ("", "pyort", label),
        ("median latency", *(duration(side["median_seconds"]) for side in sides)),
        ("time to the first result", *(duration(side["first_result_seconds"]) for side in sides)),
        ("peak memory", *(f"{side['peak_memory_bytes'] / 1e6:.0f} MB" for side in sides)),
    ]
    print_table("Costs", costs, "<>>")
    finding = {
        AGREE: f"The outputs agree with those of {label}",
        SENSITIVE: f"The model is sensitive to rounding: pyort is about as close to {label} as that is to itself",
        DIFFER: f"The outputs DIFFER from those of {label}, by more than rounding explains",
    }[report["verdict"]]
    print(printable(f"{finding}. pyort is {speed(report['speedup'])}."))
