"""Measures what planning costs a runtime: new sizes, large graphs and a busy interpreter.

`python -m benchmarks.planning RUNTIME TITLE` prints one figure, so that each is taken in a process of its own.
"""

import importlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from benchmarks import control_flow, models, tables
from benchmarks.racing import THREADS, RaceError
from benchmarks.worker import Run, megabytes, open_session


class Measure(NamedTuple):
    """`take` gets the runtime's module, and `show` writes its figure."""

    take: Callable[[Any], float]
    show: Callable[[float], str]


def _seconds(run: Run, feeds: models.Feeds) -> float:
    started = perf_counter()
    run(None, feeds)
    return perf_counter() - started


def _new_lengths(
    model: Callable[[], Path], feeds_for: Callable[[int], models.Feeds], lengths: Sequence[int], runtime: Any
) -> float:
    """The worst ratio of a first run to a warm one, over all lengths but the first."""
    run, ratios = open_session(runtime, str(model()), THREADS, {}), []
    for feeds in map(feeds_for, lengths):
        first, *warm = (_seconds(run, feeds) for _ in range(6))
        ratios.append(first / median(warm))
    return max(ratios[1:])


def _line_of_text(width: int) -> models.Feeds:
    return models.ocr_detection_feeds(np.random.default_rng(0), 48, width)


def _sentence(phonemes: int) -> models.Feeds:
    return models.piper_feeds(np.random.default_rng(0), phonemes)


def _growth_over_lengths(runtime: Any) -> float:
    text = '(float[1,2,N] x) => (float[1,2,?] y) { y = Resize<mode = "linear">(x, , scales) }'
    run = open_session(runtime, models.from_text(text, scales=np.float32([1, 1, 3])), THREADS, {})
    run(None, {"x": np.ones((1, 2, 60_000), np.float32)})
    before = megabytes("VmRSS")
    for length in range(50_000, 50_500):
        run(None, {"x": np.ones((1, 2, length), np.float32)})
    return megabytes("VmRSS") - before


def _first_result(runtime: Any, text: str, feeds: models.Feeds) -> float:
    model, started = models.from_text(text), perf_counter()
    open_session(runtime, model, THREADS, {})(None, feeds)
    return perf_counter() - started


def _wide_concat(runtime: Any) -> float:
    feeds = {f"x{index}": np.ones((4, 1), np.float32) for index in range(2000)}
    inputs = ", ".join(f"float[N,1] {name}" for name in feeds)
    return _first_result(
        runtime, f"({inputs}) => (float[N,2000] y) {{ y = Concat<axis = 1>({', '.join(feeds)}) }}", feeds
    )


def _chain(count: int, runtime: Any) -> float:
    nodes = " ".join(f"h{index + 1} = {('Sin', 'Tanh')[index % 2]}(h{index})" for index in range(count))
    return _first_result(runtime, f"(float16[8] h0) => (float16[8] h{count}) {{ {nodes} }}", {"h0": np.ones(8, "e")})


def _beside_a_busy_thread(runtime: Any) -> float:
    """Taking the GIL back at the end of the run costs any runtime one switch interval, which is 5 ms."""
    run = open_session(runtime, str(control_flow.counted_loop()), 1, {})
    feeds, is_done = control_flow.loop_feeds(np.random.default_rng(0), 500), threading.Event()
    run(None, feeds)

    def spin() -> None:
        while not is_done.is_set():
            pass

    threading.Thread(target=spin).start()
    seconds = median(_seconds(run, feeds) for _ in range(20))
    is_done.set()
    return seconds


MEASURES = {
    "worst first run at a new width over a warm run, OCR recognition": Measure(
        partial(_new_lengths, models.ocr_recognition, _line_of_text, (320, 480, 96, 640, 204, 48, 1000, 332)),
        "{:.1f}x".format,
    ),
    "worst first run at a new length over a warm run, piper": Measure(
        partial(_new_lengths, models.piper, _sentence, (60, 23, 110, 41, 200, 15, 77, 170)), "{:.1f}x".format
    ),
    "memory gained over 500 lengths through Resize": Measure(_growth_over_lengths, "{:.1f} MB".format),
    "first result of a Concat of 2,000 inputs": Measure(_wide_concat, tables.duration),
    "first result of a chain of 2,000 nodes": Measure(partial(_chain, 2000), tables.duration),
    "first result of a chain of 20,000 nodes": Measure(partial(_chain, 20_000), tables.duration),
    "Loop of 500 small steps beside a busy Python thread": Measure(_beside_a_busy_thread, tables.duration),
}


def measured(runtime: str, title: str, rounds: int) -> str:
    """The median figure of several processes."""
    figures = []
    for _ in range(rounds):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        done = subprocess.run(
            [sys.executable, "-m", __name__, runtime, title], capture_output=True, text=True, env=environment
        )
        if done.returncode:
            raise RaceError(f"{title}: {runtime} failed: {done.stderr.strip().rpartition(chr(10))[2]}")
        figures.append(float(done.stdout.split()[-1]))
    return MEASURES[title].show(median(figures))


if __name__ == "__main__":
    print(MEASURES[sys.argv[2]].take(importlib.import_module(sys.argv[1])))
