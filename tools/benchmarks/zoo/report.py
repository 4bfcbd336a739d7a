"""Races the zoo's models, and prints a table of the models, a table of the families and the headline.

Smaller tables follow for what only some models have: a float model to be held against, or a single decoded token.
"""

import math
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks import peaks, tables
from benchmarks.chart import bar_chart
from benchmarks.racing import THREADS, Contender, Pace, RaceError, openvino, pair, race, reference_outputs
from benchmarks.workloads import BY_NAME
from benchmarks.zoo import catalog
from benchmarks.zoo.building import build_missing
from benchmarks.zoo.catalog import FEED_FILES, Model
from benchmarks.zoo.traffic import bytes_read

_PACE = Pace(rounds=2, bursts=2, burst_seconds=0.2, times_loading=False)


class Result(NamedTuple):
    """Speeds are ONNX Runtime's time over pyort's. `speed` is that of one call on each feed.

    `in_float32` has pyort's figures for the original of an int8 CNN. `speed_over_openvino` is 0 unless OpenVINO
    was raced, and gave the right outputs.
    """

    model: Model
    speed: float
    theirs: Mapping[str, float] = {}
    ours: Mapping[str, float] = {}
    in_float32: Mapping[str, float] = {}
    speed_over_openvino: float = 0


def _delay(result: Result) -> float:
    """How much later than ONNX Runtime's the first result comes, from the model's file."""
    return result.ours["first_result"] - result.theirs["first_result"]


def _race(model: Model, settings: Namespace, outputs_of: Callable[[str], list[Any]]) -> Result:
    """Prints the model's row."""
    if not model.is_built():
        raise RaceError("it could not be built")
    pace = _PACE._replace(rounds=settings.rounds or _PACE.rounds)
    original = outputs_of(model.original) if model.original else None
    contenders = pair(settings.config)
    if model.is_int8_cnn:
        # The float model's outputs are checked in its own row.
        contenders.append(Contender("pyort", config=settings.config, error=math.inf, workload=model.original))
    if settings.openvino:
        contenders.append(openvino())
    theirs, ours, *others = race(BY_NAME[model.name], contenders, pace, original)
    second_peer = others.pop() if settings.openvino else None
    over_openvino = second_peer["run"] / ours["run"] if second_peer else 0
    by_feed = [theirs[f"run {size}"] / ours[f"run {size}"] for size in range(len(FEED_FILES))]
    result = Result(model, theirs["run"] / ours["run"], theirs, ours, *others, speed_over_openvino=over_openvino)
    tables.row(
        model.name,
        model.family,
        model.sizes,
        tables.duration(theirs["run"]),
        tables.duration(ours["run"]),
        f"**{tables.speed(result.speed)}**",
        ", ".join(map(tables.speed, by_feed)),
        *[tables.speed(over_openvino) if over_openvino else ""] * settings.openvino,
        tables.error(ours["error"]),
        f"{ours['first_result'] / theirs['first_result']:.2f}x, {_delay(result) * 1e3:+.0f} ms",
        *(f"{ours[figure] / theirs[figure]:.2f}x" for figure in ("cold_start", "peak_mb")),
    )
    return result


def _summary(models: Sequence[Model], results: Sequence[Result]) -> list[str]:
    """The number of models, the geometric mean, the slowest model and the count under 1.0x."""
    timed = [result for result in results if result.model in models]
    count = f"{len(models)}" if len(timed) == len(models) else f"{len(timed)} of {len(models)}"
    if not timed:
        return [count, "", "", ""]
    slowest = min(timed, key=lambda result: result.speed)
    mean = geometric_mean(result.speed for result in timed)
    losses = sum(result.speed < 1 for result in timed)
    return [count, tables.speed(mean), f"{slowest.model.name}, {tables.speed(slowest.speed)}", f"{losses}"]


def print_summary(models: Sequence[Model], results: Sequence[Result]) -> None:
    """A model without a result counts in no figure, and the headline names it."""
    tables.heading("family", "models", "geometric mean", "slowest", "under 1.0x")
    for family in dict.fromkeys(model.family for model in models):
        tables.row(family, *_summary([model for model in models if model.family == family], results))
    count, mean, slowest, losses = whole = _summary(models, results)
    tables.row("**all**", *(f"**{cell}**" if cell else "" for cell in whole))
    print()
    if results:
        print(f"On {count} models, pyort runs at **{mean}** ONNX Runtime's speed (geometric mean).")
        print(f"It is slower on **{losses}** of them, and slowest on **{slowest}**.")
    if speeds := [result.speed_over_openvino for result in results if result.speed_over_openvino]:
        mean, losses = tables.speed(geometric_mean(speeds)), sum(speed < 1 for speed in speeds)
        print(f"On the {len(speeds)} that OpenVINO runs, it has {mean} OpenVINO's speed, and is slower on {losses}.")
    if failed := _without_result(models, results):
        print(f"**Failed or wrong, and left out of these figures: {', '.join(failed)}.**")


def _without_result(models: Sequence[Model], results: Sequence[Result]) -> list[str]:
    timed = {result.model for result in results}
    return [model.name for model in models if model not in timed]


def _print_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print()
        tables.heading(*titles)
        for row in rows:
            tables.row(*row)


def _drift_row(result: Result) -> list[str]:
    theirs, ours = result.theirs["drift"], result.ours["drift"]
    return [result.model.name, result.model.original, f"{theirs:.3g}", f"{ours:.3g}"]


def _int8_row(result: Result) -> list[str]:
    in_float32, in_int8 = result.in_float32["run"], result.ours["run"]
    speed = f"**{tables.speed(in_float32 / in_int8)}**"
    return [result.model.name, tables.duration(in_float32), tables.duration(in_int8), speed]


def _bandwidth_row(result: Result) -> list[str]:
    read, bandwidth = bytes_read(result.model), peaks.measured("memory", THREADS).rate
    shares = (f"{read / figures['run'] / bandwidth:.0%}" for figures in (result.theirs, result.ours))
    return [result.model.name, f"{read / len(FEED_FILES) / 1e6:.0f} MB", f"{bandwidth / 1e9:.1f} GB/s", *shares]


def print_details(results: Sequence[Result]) -> None:
    """A table that would have no rows is left out."""
    _print_table(
        ["model", "float model", "drift on ONNX Runtime", "drift on pyort"],
        [_drift_row(result) for result in results if result.model.original],
    )
    _print_table(
        ["int8 CNN", "pyort in float32", "pyort in int8", "speed"],
        [_int8_row(result) for result in results if result.model.is_int8_cnn],
    )
    _print_table(
        ["decoder", "read for a token", "bandwidth", "ONNX Runtime's share", "pyort's share"],
        [_bandwidth_row(result) for result in results if result.model.decodes],
    )


def zoo(settings: Namespace) -> None:
    """the headline: models as exporters and quantizers write them, which are built on first use"""
    originals = [catalog.BY_NAME[model.original] for model in settings.models if model.original]
    build_missing(dict.fromkeys(settings.models + originals))
    outputs_of = cache(lambda name: reference_outputs(BY_NAME[name]))
    second_peer = ["over OpenVINO"] * settings.openvino
    titles = [
        "ONNX Runtime",
        "pyort",
        "speed",
        "speed by feed",
        *second_peer,
        "error",
        "first result",
        "cold start",
        "memory",
    ]
    tables.heading("model", "family", "feeds", *titles)
    results = []
    for model in settings.models:
        try:
            results.append(_race(model, settings, outputs_of))
        except RaceError as error:
            before_error = ["", "", "**failed**", "", *[""] * len(second_peer)]
            tables.row(model.name, model.family, model.sizes, *before_error, error, "", "", "")
    print()
    print_summary(settings.models, results)
    print_details(results)
    if settings.chart and results:
        ranked = sorted(results, key=lambda result: -result.speed)
        settings.chart.write_text(bar_chart({result.model.name: result.speed for result in ranked}))
    if failed := _without_result(settings.models, results):
        raise RaceError(f"failed or wrong: {', '.join(failed)}")
