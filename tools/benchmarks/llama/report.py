"""Races pyort against llama.cpp on each format, and prints a table."""

from argparse import Namespace

from benchmarks import tables
from benchmarks.llama import building
from benchmarks.llama.catalog import FLOAT32, Format
from benchmarks.llama.generation import LLAMA_CPP
from benchmarks.racing import Contender, Figures, Pace, RaceError, race, reference_outputs
from benchmarks.workloads import BY_NAME

_PACE = Pace(rounds=2, bursts=3, burst_seconds=0.5, times_loading=False)
_PHASES = ("prompt", "decode")


def print_rows(weights: Format, theirs: Figures, ours: Figures) -> None:
    drifts = [f"{figures['drift']:.3g}" for figures in (theirs, ours)]
    for size, phase in enumerate(_PHASES):
        their_time, time = theirs[f"run {size}"], ours[f"run {size}"]
        rates = (f"{1 / seconds:.{int(seconds > 0.01)}f}" for seconds in (their_time, time))
        tables.row(weights.name, phase, *rates, f"**{tables.speed(their_time / time)}**", *drifts)
        drifts = ["", ""]


def llama(settings: Namespace) -> None:
    """SmolLM2 against llama.cpp, which is compiled on first use"""
    contenders = [Contender(LLAMA_CPP, packages=building.packages()), Contender("pyort", config=settings.config)]
    # A worker has too little time to build what it lacks.
    building.story_tokens()
    FLOAT32.onnx()
    original = reference_outputs(BY_NAME[FLOAT32.name])
    pace, failed = _PACE._replace(rounds=settings.rounds or _PACE.rounds), []
    titles = ["llama.cpp, tokens/s", "pyort, tokens/s", "speed", "drift on llama.cpp", "drift on pyort"]
    tables.heading("weights", "phase", *titles)
    for weights in settings.formats:
        building.gguf(weights.gguf_type)
        try:
            print_rows(weights, *race(BY_NAME[weights.name], contenders, pace, original))
        except RaceError as error:
            tables.row(weights.name, "", "", "", "**failed**", "", error)
            failed.append(weights.name)
    if failed:
        raise RaceError(f"failed or wrong: {'; '.join(failed)}")
