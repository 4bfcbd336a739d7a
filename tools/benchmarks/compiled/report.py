"""The part `compiled`."""

import contextlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks import models, tables
from benchmarks.llama.catalog import BY_NAME as FORMATS
from benchmarks.racing import THREADS, Contender, Figures, RaceError, checked_error
from benchmarks.workloads import BY_NAME, Workload
from benchmarks.zoo.building import build_missing
from benchmarks.zoo.catalog import MODELS, Model

_ROUNDS, _WORKERS = 5, 4
_PROMPT_TOKENS = 16
_SMOLLM2_LAYERS, _SMOLLM2_EMPTY_CACHE = 30, (1, 3, 0, 64)


class Subject(NamedTuple):
    """A model, and the feeds of its first run. Only a `headline` gets its memory measured."""

    workload: Workload
    feeds: Callable[[], models.Feeds]
    is_headline: bool = False
    in_zoo: Model | None = None


def _prompt() -> models.Feeds:
    tokens = np.random.default_rng(0).integers(100, 10_000, (1, _PROMPT_TOKENS))
    names = [f"past_key_values.{layer}.{kind}" for layer in range(_SMOLLM2_LAYERS) for kind in ("key", "value")]
    caches = dict.fromkeys(names, np.zeros(_SMOLLM2_EMPTY_CACHE, np.float32))
    return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), **caches}


def subjects(*, with_language_models: bool) -> list[Subject]:
    minilm = BY_NAME["MiniLM 1x16"]
    found = [Subject(minilm, lambda: minilm.feeds()[0], is_headline=True)]
    for name, weights in FORMATS.items() if with_language_models else ():
        if weights.precision in ("fp32", "int4"):
            workload = BY_NAME[name]._replace(group="LLM", name=f"SmolLM2 {weights.precision}, {_PROMPT_TOKENS} tokens")
            found.append(Subject(workload, _prompt, is_headline=True))
    return found + [
        Subject(BY_NAME[model.name], lambda model=model: model.feeds()[0], model.name == "smollm2-decode", model)
        for model in MODELS
    ]


class _Bench:
    """A folder with one subject's feeds, its compiled model, and a copy of that."""

    def __init__(self, subject: Subject, folder: Path) -> None:
        self._folder = folder
        self.original, self.compiled, self.copied = subject.workload.model(), folder / "a/m.onnx", folder / "b/m.onnx"
        if not self.original.exists():
            raise RaceError("it could not be built")
        (folder / "feeds").write_bytes(pickle.dumps(subject.feeds()))
        self.compiled.parent.mkdir()
        command = [sys.executable, "-m", "pyort", "compile", self.original, "-o", self.compiled, "--threads", THREADS]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode:
            raise RaceError(done.stderr.strip().rpartition("\n")[2])
        shutil.copytree(self.compiled.parent, self.copied.parent)
        os.sync()  # The disk must not be busy with these files while they are timed.

    @contextlib.contextmanager
    def started(self, runtime: str, model: Path, threads: int) -> Iterator[tuple[int, Figures]]:
        """A new process that has given its first result: its id and its times."""
        arguments = [runtime, model, threads, self._folder / "feeds", self._folder / "outputs"]
        command = [sys.executable, "-P", Path(__file__).with_name("starter.py"), *arguments]
        with tempfile.TemporaryFile("w+") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            with subprocess.Popen(list(map(str, command)), **pipes) as process:
                line = process.stdout.readline()
                log.seek(0)
                logged = log.read().splitlines()
                if causes := [text for text in logged if "ignored, since" in text] if line else ["no answer", *logged]:
                    raise RaceError(f"{runtime} failed: {causes[-1]}")
                yield process.pid, json.loads(line)

    def outputs(self) -> list[object]:
        """Those of the latest process."""
        return pickle.loads((self._folder / "outputs").read_bytes())

    def megabytes(self, runtime: str, model: Path, workers: int) -> float:
        """The proportional set sizes of so many workers, in which a page that several map counts once."""
        with contextlib.ExitStack() as stack:
            ids = [stack.enter_context(self.started(runtime, model, 1))[0] for _ in range(workers)]
            lines = [line for pid in ids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()]
        return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def _time_row(subject: Subject, bench: _Bench, rounds: int) -> list[str]:
    """The contenders take turns. A compiled model's outputs are checked against those of the model as it was."""
    contenders = [
        ("onnxruntime", bench.original),
        *(("pyort", x) for x in (bench.original, bench.compiled, bench.copied)),
    ]
    samples: list[list[Figures]] = [[] for _ in contenders]
    for _ in range(rounds):
        for own, (runtime, model) in zip(samples, contenders):
            with bench.started(runtime, model, THREADS) as (_, figures):
                own.append(figures)
            if model == bench.original:
                expected = bench.outputs()
            else:
                checked_error(subject.workload, Contender(runtime), [bench.outputs()], [expected])
    theirs, plain, compiled, copied = ({key: median(x[key] for x in own) for key in own[0]} for own in samples)
    return [
        *(tables.duration(figures["from_load"]) for figures in (theirs, plain, compiled)),
        f"**{compiled['from_load'] / theirs['from_load']:.2f}x**",
        f"{copied['from_load'] / theirs['from_load']:.2f}x",
        f"{compiled['from_import'] / theirs['from_import']:.2f}x",
    ]


def _memory_row(bench: _Bench) -> Iterator[str]:
    for runtime, model in ("onnxruntime", bench.original), ("pyort", bench.compiled):
        one, several = (bench.megabytes(runtime, model, count) for count in (1, _WORKERS))
        yield f"{several:.0f} MB, {several / one:.2f}x one worker"


def compiled(settings: Namespace) -> None:
    """the time to a compiled model's first result, and the memory of four workers"""
    build_missing([subject.in_zoo for subject in settings.subjects if subject.in_zoo])
    tables.heading("model", "ONNX Runtime", "pyort", "compiled", "time", "time once copied", "time with the import")
    memory_rows, failed = [], []
    for subject in settings.subjects:
        name = subject.workload.name
        try:
            with tempfile.TemporaryDirectory(dir=models.cache_folder()) as folder:
                bench = _Bench(subject, Path(folder))
                tables.row(name, *_time_row(subject, bench, settings.rounds or _ROUNDS))
                memory_rows += [(name, *_memory_row(bench))] if subject.is_headline else []
        except RaceError as error:
            tables.row(name, error, *[""] * 5)
            failed.append(name)
    if memory_rows:
        print()
        tables.heading(f"{_WORKERS} workers of", "ONNX Runtime", "pyort, compiled")
    for row in memory_rows:
        tables.row(*row)
    if failed:
        raise RaceError(f"no figures for {', '.join(failed)}")
