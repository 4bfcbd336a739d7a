"""Tiny runs from Python. `python -m benchmarks.python_calls RUNTIME MODEL` prints their figures as JSON.

It imports only numpy and the runtime, so that it also runs on a free-threaded Python that has nothing else.
"""

import importlib
import json
import resource
import sys
import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np

_RUNS, _KEPT_RESULTS, _ROUNDS = 20_000, 100_000, 9


def _seconds_per_run(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return (perf_counter() - started) / _RUNS


def _resident_bytes() -> int:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def measure(runtime: str, model: str) -> dict[str, float]:
    """The bytes of a kept result, and the seconds for each run, from the best of a few rounds."""
    session = importlib.import_module(runtime).InferenceSession(model)
    (port,) = session.get_inputs()

    def new_feed() -> dict[str, np.ndarray]:
        return {port.name: np.ones((1, port.shape[1]), np.float32)}

    def call(count: int) -> None:
        run, feed = session.run, new_feed()
        for _ in range(count):
            run(None, feed)

    def call_from(count: int) -> None:
        callers = [threading.Thread(target=call, args=[_RUNS // count]) for _ in range(count)]
        for caller in callers:
            caller.start()
        for caller in callers:
            caller.join()

    def keep(count: int) -> list[np.ndarray]:
        feed = new_feed()
        return [session.run(None, feed)[0] for _ in range(count)]

    keep(1)
    before, kept = _resident_bytes(), keep(_KEPT_RESULTS)
    kept_bytes = (_resident_bytes() - before) / len(kept)
    works = {"kept": partial(keep, _RUNS)} | {f"from {count}": partial(call_from, count) for count in (1, 2, 8)}
    rounds = [[_seconds_per_run(work) for work in works.values()] for _ in range(_ROUNDS)]
    return dict(zip(works, np.min(rounds, axis=0).tolist())) | {"kept bytes": kept_bytes}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
