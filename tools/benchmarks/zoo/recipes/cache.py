"""Runs a recipe, and puts its model into the cache once ONNX Runtime has shown that the model is worth timing."""

import importlib
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import onnxruntime
import torch

from benchmarks.installs import cached_folder
from benchmarks.models import Feeds
from benchmarks.zoo.catalog import BY_NAME, FEED_FILES, MODEL_FILE, read_feeds


def built(name: str) -> tuple[str, list[Feeds]]:
    """The path and the feeds of a model, which is built first if need be."""
    model = BY_NAME[name]

    def build(folder: Path) -> None:
        started = monotonic()
        recipe = getattr(importlib.import_module(f"{__package__}.{model.family}"), model.recipe_name)
        torch.manual_seed(0)
        with torch.no_grad():
            feeds = recipe(str(folder / MODEL_FILE))
        _save_and_check(folder, feeds)
        print(f"Built {name} in {monotonic() - started:.0f} s", flush=True)

    cached_folder(model.cache_name, build)
    return str(model.path()), model.feeds()


def _save_and_check(folder: Path, feeds: list[dict[str, Any]]) -> None:
    """Outputs that are empty, not finite or blind to the feed would hide a runtime's errors."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(folder / MODEL_FILE, options, providers=["CPUExecutionProvider"])
    names, results = [port.name for port in session.get_inputs()], []
    for file, feed in zip(FEED_FILES, feeds, strict=True):
        np.savez(folder / file, **{name: np.asarray(feed[name], order="C") for name in names})
        results.append([_numbers(output) for output in session.run(None, read_feeds(folder / file))])
    if not all(array.size and np.isfinite(array).all() for arrays in results for array in arrays):
        raise ValueError("an output is empty or not finite")
    if not any(map(_differ, *results)):
        raise ValueError("the outputs ignore the feed")


def _numbers(output: np.ndarray | list[dict[Any, float]]) -> np.ndarray:
    return np.asarray([list(row.values()) for row in output] if isinstance(output, list) else output, np.float64)


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape != second.shape or np.linalg.norm(first - second) > 1e-2 * np.linalg.norm(first)
