"""The part `cores`: how much faster three models get on more threads, projected, and measured where it can be."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from benchmarks import projection, tables
from benchmarks.language_models import PROMPT_TOKENS
from benchmarks.llama.catalog import FLOAT32
from benchmarks.llama.generation import HEAD_WIDTH
from benchmarks.models import Feeds
from benchmarks.workloads import Workload
from pyort.kernels.threads import default_thread_count

NAMES = ("MiniLM 8x128", "ResNet-50", "SmolLM2 float32, prompt")
_THREADS, _ROUNDS = (2, 8, 16, 64), 8


def _prompt_feeds(model: Path) -> Feeds:
    """A prompt, and empty caches."""
    tokens = np.random.default_rng(0).integers(1, 40_000, (1, PROMPT_TOKENS))
    feeds = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    for value in onnx.load(model, load_external_data=False).graph.input:
        if value.name.startswith("past_key_values"):
            heads = value.type.tensor_type.shape.dim[1].dim_value
            feeds[value.name] = np.zeros((1, heads, 0, HEAD_WIDTH), np.float32)
    return feeds


def subject_of(workload: Workload) -> tuple[Path, Feeds]:
    if workload.client:
        return FLOAT32.onnx(), _prompt_feeds(FLOAT32.onnx())
    return workload.model(), workload.feeds()[0]


def _seconds(calls: list[projection.Call]) -> float:
    return sum(call.seconds for call in calls)


def largest_losses(calls: list[projection.Call], threads: int, job_cost: float) -> list[tuple[str, float]]:
    """For each kind of call, the seconds by which it takes longer than if the threads shared its work perfectly."""
    losses = Counter()
    for call in calls:
        losses[call.name] += call.projected(job_cost) - call.seconds / threads
    return losses.most_common()


def _row(workload: Workload, threads: int, job_cost: float, rounds: int) -> list[str]:
    """The sessions take turns, so that a slow spell of the machine meets them all."""
    model, feeds = subject_of(workload)
    kinds = [(1, False), (threads, False), *[(threads, True)] * (threads <= default_thread_count())]
    trials = [projection.Trial(model, feeds, count, uses_threads=is_real) for count, is_real in kinds]
    for _ in range(rounds):
        for trial in trials:
            trial.run()
    alone, recorded, *real = (trial.calls() for trial in trials)
    projected = sum(call.projected(job_cost) for call in recorded)
    worst, loss = largest_losses(recorded, threads, job_cost)[0]
    return [
        f"{_seconds(recorded) / _seconds(alone):.2f}x",
        f"{sum(call.serial_seconds for call in recorded) / _seconds(recorded):.2%}",
        str(sum(len(call.jobs) for call in recorded)),
        f"**{_seconds(alone) / projected:.1f}x**",
        f"{_seconds(alone) / _seconds(real[0]):.1f}x" if real else "",
        f"{worst}, {loss / projected:.0%}",
    ]


def cores(settings: Namespace) -> None:
    """the speed on 2 to 64 threads: a projection, and a measurement as far as the machine has cores"""
    job_cost = projection.job_cost()
    print(f"Sharing a job between two threads costs {tables.duration(job_cost)}.\n")
    tables.heading("workload", "threads", "work", "serial share", "jobs", "projected", "measured", "largest loss")
    for workload in settings.workloads:
        for threads in sorted({*_THREADS, default_thread_count()} - {1}) if workload.name in NAMES else ():
            tables.row(workload.name, threads, *_row(workload, threads, job_cost, settings.rounds or _ROUNDS))
