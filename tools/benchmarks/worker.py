"""One runtime on one workload, in a process of its own.

Each line of its input is a JSON list with the name of a method of `Runner` and its arguments. It answers with a line.
"""

import importlib
import json
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from benchmarks.language_models import DECODED_TOKENS, Storyteller
from benchmarks.llama import building, catalog
from benchmarks.llama.generation import LLAMA_CPP, Decoder, GenerationRunner, LlamaDecoder, SessionDecoder
from benchmarks.models import Feeds
from benchmarks.workloads import BY_NAME, Workload

Run = Callable[[Any, Feeds], Sequence[Any]]


class Runner(Protocol):
    def start(self, times_loading: bool) -> dict[str, float]:
        """Loads the model and runs it on each input. It returns the figures of the start."""

    def warm_up(self) -> list[tuple[float, int]]:
        """For each size: the seconds of a warm call, and the number of inputs."""

    def burst(self, seconds: float, repeats: list[int], callers: int) -> list[float]:
        """For each size: the seconds for each call that any of the callers completes."""

    def save_outputs(self, path: str) -> None:
        """Pickles outputs of the latest calls."""


def open_session(runtime: Any, path: str | bytes, threads: int, config: dict[str, str]) -> Run:
    if runtime.__name__ == "openvino":
        settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        request = runtime.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda _, feeds: list(request.infer(feeds).values())
    return inference_session(runtime, path, threads, config).run


def open_decoder(runtime: str, weights: catalog.Format, threads: int, config: dict[str, str]) -> Decoder:
    if runtime == LLAMA_CPP:
        return LlamaDecoder(building.gguf(weights.gguf_type), threads)
    module = importlib.import_module(runtime)
    return SessionDecoder(module, inference_session(module, str(weights.onnx()), threads, config))


def inference_session(runtime: Any, path: str | bytes, threads: int, config: dict[str, str]) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    return runtime.InferenceSession(path, options)


def megabytes(figure: str) -> float:
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(figure))
    return int(line.split()[1]) / 1024


class SessionRunner:
    """Calls a session as programs do: `results = [session.run(None, feeds) for feeds in batch]`.

    A batch's results live until the next batch of that size has run, so a runtime can't hand out one buffer again and
    again. Releasing them is part of the time.
    """

    def __init__(self, runtime: str, workload: Workload, threads: int, config: dict[str, str]) -> None:
        self._runtime, self._workload, self._threads, self._config = runtime, workload, threads, config
        self._sizes = workload.feeds_by_size()
        self._kept: list[list[Any]] = [[] for _ in self._sizes]

    def start(self, times_loading: bool) -> dict[str, float]:
        path, started = str(self._workload.model()), perf_counter()
        runtime = importlib.import_module(self._runtime)
        figures, imported = {"idle_mb": megabytes("VmRSS")}, perf_counter()
        self._run = open_session(runtime, path, self._threads, self._config)
        for inputs, kept in zip(self._sizes, self._kept):
            for feeds in inputs:
                # Only the first and the last result stay, so that the peak memory is the runtime's.
                kept[1:] = [self._run(None, feeds)]
                figures.setdefault("cold_start", perf_counter() - started)
                figures.setdefault("first_result", perf_counter() - imported)
        figures["peak_mb"] = megabytes("VmHWM")
        if times_loading:
            # pyort imports its modules when a model needs them, so only a later load is free of that.
            del self._run
            started = perf_counter()
            self._run = open_session(runtime, path, self._threads, self._config)
            figures["load"] = perf_counter() - started
            self._passes(self._sizes, 0, [[] for _ in self._sizes])
        return figures

    def _passes(self, batches: list[list[Feeds]], seconds: float, kept: list[list[Any]]) -> list[list[float]]:
        """For each pass over the batches: the mean time of a call in each."""
        run, passes, end = self._run, [], perf_counter() + seconds
        while not passes or perf_counter() < end:
            times = []
            for size, batch in enumerate(batches):
                started = perf_counter()
                kept[size] = [run(None, feeds) for feeds in batch]
                times.append((perf_counter() - started) / len(batch))
            passes.append(times)
        return passes

    def warm_up(self) -> list[tuple[float, int]]:
        fastest = np.min(self._passes(self._sizes, 0.02, self._kept), axis=0)
        return list(zip(fastest.tolist(), map(len, self._sizes)))

    def burst(self, seconds: float, repeats: list[int], callers: int) -> list[float]:
        batches = [inputs * count for inputs, count in zip(self._sizes, repeats)]
        if callers == 1:
            passes = self._passes(batches, seconds, self._kept)
            # The first pass finds the caches cold after the other runtime's turn. If it is the only one, it is long.
            return np.median(passes[1:] or passes, axis=0).tolist()
        rates: list[np.ndarray] = []

        def serve(kept: list[list[Any]]) -> None:
            rates.append(1 / np.mean(self._passes(batches, seconds, kept), axis=0))

        results = [self._kept, *([[] for _ in batches] for _ in range(callers - 1))]
        threads = [threading.Thread(target=serve, args=[kept]) for kept in results]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if len(rates) < callers:
            sys.exit("a caller failed")
        return (1 / sum(rates)).tolist()

    def save_outputs(self, path: str) -> None:
        outputs = [self._workload.comparable(list(kept[end])) for kept in self._kept for end in (0, -1)]
        Path(path).write_bytes(pickle.dumps(outputs))


class ClientRunner:
    """Times a phase of a language model's work in onnxruntime-genai."""

    def __init__(self, workload: Workload, threads: int) -> None:
        self._workload, self._threads = workload, threads

    def start(self, times_loading: bool) -> dict[str, float]:
        self._teller = Storyteller(str(self._workload.model()), self._threads)
        _, self._logits, seconds = self._teller.tell()
        load = self._teller.load_seconds
        return {"load": load, "cold_start": load + seconds["prompt"], "peak_mb": megabytes("VmHWM")}

    def warm_up(self) -> list[tuple[float, int]]:
        return [(*self.burst(0, [1], 1), 1)]

    def burst(self, seconds: float, repeats: list[int], callers: int) -> list[float]:
        phase = self._workload.phase
        _, self._logits, times = self._teller.tell(DECODED_TOKENS if phase == "decode" else 0)
        return [times[phase]]

    def save_outputs(self, path: str) -> None:
        Path(path).write_bytes(pickle.dumps([self._logits]))


def main(runtime: str, name: str, threads: int, config: dict[str, str]) -> None:
    workload = BY_NAME[name]
    runner: Runner
    if name in catalog.BY_NAME:
        runner = GenerationRunner(open_decoder(runtime, catalog.BY_NAME[name], threads, config))
    elif workload.client:
        runner = ClientRunner(workload, threads)
    else:
        runner = SessionRunner(runtime, workload, threads, config)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(runner, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
