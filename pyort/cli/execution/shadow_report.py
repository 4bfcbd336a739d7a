"""Repeats the sampled runs of `--shadow` on the peer, and reports errors and speeds for each model.

This happens once the program has ended, so the program is not slowed down, and both runtimes have the machine alone.
"""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from pyort.base.errors import Fail
from pyort.base.snapshots import stamp_of
from pyort.cli.execution.samples import MAX_MODELS, Collector, SampledModel
from pyort.cli.models.array_files import write_arrays
from pyort.cli.peers.differences import (
    AGREE,
    DIFFER,
    SENSITIVE,
    TOLERANCE,
    VERDICTS,
    Difference,
    differences,
    sensitivity,
    worst,
)
from pyort.cli.peers.jobs import PYORT, Job, Runtime
from pyort.cli.peers.processes import Worker
from pyort.cli.printing import Progress, duration, note, speed
from pyort.memory.values import Data

_SECONDS_PER_MODEL = 1.5  # Each runtime is timed for about this long, and on each sampled run at least once.
_FEWEST_SHARES = 10  # A small sample takes only part of that time.
_FINDINGS = {AGREE: "agree", SENSITIVE: "are sensitive to rounding", DIFFER: "DIFFER"}


class _Repeat(NamedTuple):
    """One of the program's runs, with what the peer made of it."""

    feeds: dict[str, Data]
    expected: dict[str, Data]
    differences: dict[str, Difference]


def report(collector: Collector, peer: Runtime, folder: str | None) -> None:
    """Prints the report on stderr. If there is a `folder`, the inputs of each model's worst run are saved there."""
    for number, model in enumerate(collector.models.values(), 1):
        name = model.header.get("path") or f"the graph {model.header['graph']!r}, loaded from memory"
        path = folder and os.path.join(folder, f"{number}-{os.path.basename(model.header.get('path', 'model'))}.npz")
        try:
            with Progress(f"repeating the runs of model {number} of {len(collector.models)}"):
                lines = list(_examine(model, peer, path))
        except Exception as error:  # Nothing here may take the place of the program's own exit status.
            lines = [f"not compared: {error}"]
        note(f"shadow: {name}")
        for line in lines + [f"some runs were left out, as {reason}" for reason in sorted(model.skipped_because)]:
            note(f"  {line}")
    if collector.has_dropped_models:
        note(f"shadow: only the first {MAX_MODELS} models were watched")
    if not collector.models:
        note("shadow: the program loaded no model")


def _job_of(model: SampledModel) -> Job:
    header = model.header
    if header["obstacle"] or not model.runs:
        raise Fail(header["obstacle"] or "the sample has no run of it")
    path = header.get("path", "")
    if not model.content and not (os.path.isfile(path) and stamp_of(os.stat(path)) == header["stamp"]):
        raise Fail("its file has changed or is gone" if path else "the models are too large to keep")
    return Job(model.content or path, *(header[field] for field in Job._fields[1:]))


def _runs_of(model: SampledModel) -> Iterator[tuple[dict[str, Data], dict[str, Data]]]:
    """Yields the feeds and the outputs of each run that arrived whole."""
    for message in map(io.BytesIO, model.runs):
        with suppress(EOFError, pickle.PickleError):
            yield pickle.load(message), pickle.load(message)


def _examine(model: SampledModel, runtime: Runtime, saved_path: str | None) -> Iterator[str]:
    """Yields the lines of one model's report."""
    job, repeats, seconds = _job_of(model), [], [0.0, 0.0]
    with Worker(PYORT) as ours, Worker(runtime) as peer:
        peer.load(job)
        ours.load(job)
        for feeds, outputs in _runs_of(model):
            names = list(outputs)
            expected, _ = peer.run(feeds, names)
            repeats.append(_Repeat(feeds, expected, differences(outputs, expected, TOLERANCE)))
            ours.run(feeds, names)  # Neither runtime is timed on its first run of a shape.
            for side, worker in enumerate((ours, peer)):
                seconds[side] += median(
                    worker.latencies(feeds, names, _SECONDS_PER_MODEL / max(len(model.runs), _FEWEST_SHARES))
                )
        if not repeats:
            raise Fail("the sample has no run of it")
        verdicts = _verdicts(repeats, peer, job)
    verdict, count = max(verdicts.values(), key=VERDICTS.index), len(repeats)
    yield f"in {count} sampled run{'s' * (count > 1)}, the outputs of pyort and {runtime.label} {_FINDINGS[verdict]}"
    for name, own in verdicts.items():
        yield f"{name}: largest error {worst(repeat.differences[name] for repeat in repeats)} ({own})"
    mean_times = " against ".join(duration(total / count) for total in seconds)
    yield f"a run takes {mean_times}: pyort is {speed(seconds[1] / seconds[0])}"
    if saved_path:
        overall = [worst(repeat.differences.values()) for repeat in repeats]
        write_arrays(saved_path, repeats[overall.index(worst(overall))].feeds)
        yield f"the inputs of the run with the largest error are in {saved_path}"
    elif verdict != AGREE:
        yield "--shadow-save keeps the inputs, on which `pyort compare` finds the first node that diverges"


def _verdicts(repeats: list[_Repeat], peer: Worker, job: Job) -> dict[str, str]:
    """Judges each output by the run in which it is furthest off."""
    verdicts, trials = {}, {}
    for name in repeats[0].differences:
        found = [repeat.differences[name] for repeat in repeats]
        place = found.index(worst(found))
        if found[place].is_within_tolerance:
            verdicts[name] = AGREE
            continue
        if place not in trials:
            peer.load(job)
            trials[place] = sensitivity(peer, job, repeats[place].feeds, repeats[place].expected)
        verdicts[name] = trials[place].verdict(name, found[place])
    return verdicts
