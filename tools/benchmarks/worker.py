"""One runtime on one workload, in a process of its own. It answers each line of its input with a line of JSON."""

import importlib
import json
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.language_models import DECODED_TOKENS, Storyteller
from benchmarks.models import Feeds
from benchmarks.workloads import BY_NAME, Workload

Run = Callable[[Any, Feeds], Sequence[np.ndarray]]
Started = tuple[dict[str, float], list[np.ndarray], Callable[..., float]]  # figures, outputs, and a timer


def _open(runtime: Any, path: str, threads: int, config: dict[str, str]) -> Run:
    if runtime.__name__ == "openvino":
        settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        request = runtime.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda _, feeds: list(request.infer(feeds).values())
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    return runtime.InferenceSession(path, options).run


def _megabytes(figure: str) -> float:
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(figure))
    return int(line.split()[1]) / 1024


def _pass_times(run: Run, inputs: list[Feeds], seconds: float) -> list[float]:
    """The mean time of a run, in each pass over the inputs."""
    times, end = [], perf_counter() + seconds
    while not times or perf_counter() < end:
        started = perf_counter()
        for feeds in inputs:
            run(None, feeds)
        times.append((perf_counter() - started) / len(inputs))
    return times


def _burst(run: Run, inputs: list[Feeds], seconds: float, callers: int) -> float:
    """Seconds for each run that any of the callers completes."""
    run(None, inputs[-1])  # the caches are cold after the other runtime's turn
    if callers == 1:
        return float(np.median(_pass_times(run, inputs, seconds)))
    rates: list[float] = []
    threads = [
        threading.Thread(target=lambda: rates.append(1 / np.mean(_pass_times(run, inputs, seconds))))
        for _ in range(callers)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return 1 / sum(rates)


def _start_session(name: str, workload: Workload, threads: int, config: dict[str, str]) -> Started:
    path, inputs, started = str(workload.model()), workload.feeds(), perf_counter()
    runtime = importlib.import_module(name)
    idle = _megabytes("VmRSS")
    run = _open(runtime, path, threads, config)
    first = list(run(None, inputs[0]))
    figures = {"idle_mb": idle, "cold_start": perf_counter() - started}
    last = list(run(None, inputs[-1]))
    _pass_times(run, inputs, 0)
    figures["peak_mb"] = _megabytes("VmHWM")
    # pyort imports its modules when a model needs them, so only a later load is free of that, as ONNX Runtime's is.
    del run
    started = perf_counter()
    run = _open(runtime, path, threads, config)
    figures["load"] = perf_counter() - started
    _pass_times(run, inputs, 0)
    return figures, workload.comparable(first) + workload.comparable(last), partial(_burst, run, inputs)


def _start_client(workload: Workload, threads: int) -> Started:
    teller = Storyteller(str(workload.model()), threads)
    _, logits, seconds = teller.tell()
    decoded = DECODED_TOKENS if workload.phase == "decode" else 0
    figures = {"load": teller.load_seconds, "cold_start": teller.load_seconds + seconds["prompt"]}
    return figures, [logits], lambda *_: teller.tell(decoded)[2][workload.phase]


def main(runtime: str, name: str, threads: int, config: dict[str, str], path: str) -> None:
    workload = BY_NAME[name]
    figures, outputs, timer = (
        _start_client(workload, threads) if workload.client else _start_session(runtime, workload, threads, config)
    )
    np.savez(path, *outputs)
    print(json.dumps({"peak_mb": _megabytes("VmHWM")} | figures), flush=True)
    for line in sys.stdin:
        print(json.dumps(timer(*json.loads(line))), flush=True)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
