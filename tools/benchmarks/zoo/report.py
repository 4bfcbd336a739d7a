"""Races the zoo's models, and prints a table of the models, a table of the families and the headline."""

from argparse import Namespace
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks import tables
from benchmarks.chart import bar_chart
from benchmarks.racing import Pace, RaceError, pair, race
from benchmarks.workloads import BY_NAME
from benchmarks.zoo.building import build_missing
from benchmarks.zoo.catalog import FEED_FILES, Model

_PACE = Pace(rounds=2, bursts=2, burst_seconds=0.2, times_loading=False)


class Result(NamedTuple):
    """Speeds are ONNX Runtime's time over pyort's. `speed` is that of one call on each feed."""

    model: Model
    speed: float


def _race(model: Model, settings: Namespace) -> Result:
    """Prints the model's row."""
    if not model.is_built():
        raise RaceError("it could not be built")
    pace = _PACE._replace(rounds=settings.rounds or _PACE.rounds)
    theirs, ours = race(BY_NAME[model.name], pair(settings.config), pace)
    by_feed = [theirs[f"run {size}"] / ours[f"run {size}"] for size in range(len(FEED_FILES))]
    result = Result(model, theirs["run"] / ours["run"])
    tables.row(
        model.name,
        model.family,
        model.sizes,
        tables.duration(theirs["run"]),
        tables.duration(ours["run"]),
        f"**{tables.speed(result.speed)}**",
        ", ".join(map(tables.speed, by_feed)),
        tables.error(ours["error"]),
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
    if failed := _without_result(models, results):
        print(f"**Failed or wrong, and left out of these figures: {', '.join(failed)}.**")


def _without_result(models: Sequence[Model], results: Sequence[Result]) -> list[str]:
    timed = {result.model for result in results}
    return [model.name for model in models if model not in timed]


def zoo(settings: Namespace) -> None:
    """the headline: models as exporters and quantizers write them, which are built on first use"""
    build_missing(settings.models)
    titles = ["ONNX Runtime", "pyort", "speed", "speed by feed", "error", "cold start", "memory"]
    tables.heading("model", "family", "feeds", *titles)
    results = []
    for model in settings.models:
        try:
            results.append(_race(model, settings))
        except RaceError as error:
            tables.row(model.name, model.family, model.sizes, "", "", "**failed**", "", error, "", "")
    print()
    print_summary(settings.models, results)
    if settings.chart and results:
        ranked = sorted(results, key=lambda result: -result.speed)
        settings.chart.write_text(bar_chart({result.model.name: result.speed for result in ranked}))
    if failed := _without_result(settings.models, results):
        raise RaceError(f"failed or wrong: {', '.join(failed)}")
