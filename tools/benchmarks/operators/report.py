"""Races the cases, checks their outputs, and prints them with the slowest first.

A process for each of a thousand models would take too long, so both runtimes share this one. Idle threads spin, so each
session is released before the other runtime's turn.
"""

import statistics
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import pyort
from benchmarks import tables
from benchmarks.operators.cases import SIZES, Case
from benchmarks.operators.catalog import operators_without_cases
from benchmarks.outputs import Mismatch, by_norm, largest_error
from benchmarks.racing import THREADS, RaceError
from benchmarks.worker import inference_session
from pyort.plan.ir.instructions import Host

ROUNDS = 2
TURN_SECONDS = (0.003, 0.015)  # for each size
_LEAST_CALLS = 3
_TOLERANCES = {"float16": 2e-3, "float64": 1e-10}
_USUAL_TOLERANCE = 1e-4


class Result(NamedTuple):
    family: str
    case: Case
    size: int
    theirs: float
    ours: float
    uses_numpy: bool

    @property
    def speed(self) -> float:
        return self.theirs / self.ours


def _seconds(session: Any, feeds: Mapping[str, Any], least: float) -> float:
    """The lower quartile of the times of warm calls."""
    run, times, end = session.run, [], perf_counter() + least
    while (started := perf_counter()) < end or len(times) < _LEAST_CALLS:
        run(None, feeds)
        times.append(perf_counter() - started)
    return sorted(times)[len(times) // 4]


def _uses_numpy(session: pyort.InferenceSession) -> bool:
    steps = [step for plan in session._session.program.plans() for step in plan.body if type(step) is Host]
    return not all(step.node.operator.on_objects for step in steps)


def check(case: Case, actual: list[Any], expected: list[Any]) -> None:
    """Raises `Mismatch` unless the outputs agree as closely as the case asks."""
    for mine, theirs in zip(actual, expected, strict=True):
        is_tensor = isinstance(theirs, np.ndarray)
        tolerance = case.tolerance or _TOLERANCES.get(theirs.dtype.name if is_tensor else "", _USUAL_TOLERANCE)
        is_numeric = is_tensor and theirs.dtype.kind in "biuf" and mine.dtype == theirs.dtype
        if is_numeric and (case.random or case.tolerance) and mine.shape == theirs.shape:
            mine, theirs = mine.astype(np.float64), theirs.astype(np.float64)
            if case.random:
                tolerance = 8 / np.sqrt(theirs.size)
                mine, theirs = (np.array([y.mean(), y.std()]) for y in (mine, theirs))
        if not (error := largest_error(mine, theirs, by_norm)) <= tolerance:
            raise Mismatch(f"its error of {error:.1e} is over {tolerance:.0e}")


def race(family: str, case: Case, size: int, rounds: int, config: dict[str, str]) -> Result:
    import onnxruntime

    model, feeds = case.build(size)
    best, outputs, uses_numpy = [np.inf, np.inf], [[], []], False
    for _ in range(rounds):
        for side, (runtime, entries) in enumerate([(onnxruntime, {}), (pyort, config)]):
            try:
                session = inference_session(runtime, model, THREADS, entries)
                session.run(None, feeds)
                best[side] = min(best[side], _seconds(session, feeds, TURN_SECONDS[size]))
                outputs[side] = session.run(None, feeds)
            except Exception as error:
                raise RaceError(f"{runtime.__name__} failed: {error}") from None
            uses_numpy = runtime is pyort and _uses_numpy(session)
            del session
    try:
        check(case, outputs[1], outputs[0])
    except Mismatch as mismatch:
        raise RaceError(f"pyort gave a wrong output: {mismatch}") from None
    return Result(family, case, size, *best, uses_numpy)


def _summary_row(name: str, results: list[Result]) -> None:
    speeds = [result.speed for result in results]
    share = sum(speed >= 1 for speed in speeds) / len(speeds)
    mean = tables.speed(statistics.geometric_mean(speeds))
    tables.row(name, len(speeds), mean, f"{share:.1%}", sum(speed < 0.5 for speed in speeds))


def _print_results(results: list[Result]) -> None:
    tables.heading("operator", "case", "ONNX Runtime", "pyort", "speed", "on numpy")
    for result in sorted(results, key=lambda result: result.speed):
        times = map(tables.duration, (result.theirs, result.ours))
        names = result.case.name, result.case.title(result.size)
        tables.row(*names, *times, f"**{tables.speed(result.speed)}**", "yes" * result.uses_numpy)
    print()
    tables.heading("family or size", "cases", "geometric mean", "at 1.0x or more", "under 0.5x")
    for family in dict.fromkeys(result.family for result in results):
        _summary_row(family, [result for result in results if result.family == family])
    for size in sorted({result.size for result in results}):
        _summary_row(SIZES[size], [result for result in results if result.size == size])
    _summary_row("**all**", results)


def _print_left_out() -> None:
    by_reason = defaultdict(list)
    for (domain, name), reason in operators_without_cases().items():
        by_reason[reason or "**it has no case yet**"].append(f"{domain}.{name}".lstrip("."))
    for reason, names in by_reason.items():
        print(f"Left out, since {reason}: {', '.join(names)}.\n")


def operators(settings: Namespace) -> None:
    """every operator alone, at a small and at a realistic size"""
    results, failures = [], []
    for family, case in settings.operators:
        for size in range(len(SIZES)):
            try:
                results.append(race(family, case, size, settings.rounds or ROUNDS, settings.config))
            except RaceError as error:
                failures.append(f"{case.name} {case.title(size)}: {error}")
    if not settings.only:
        _print_left_out()
    if results:
        _print_results(results)
    if failures:
        raise RaceError("\n".join(["failed or wrong:", *failures]))
