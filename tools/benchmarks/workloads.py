"""What the benchmark times: a model, and the inputs that it cycles through."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import control_flow, language_models, models, outputs
from benchmarks.llama.catalog import FORMATS, Format
from benchmarks.products.catalog import PRODUCTS, Product
from benchmarks.zoo import catalog


class Workload(NamedTuple):
    """`error` is the most by which an output may differ from ONNX Runtime's, by `measure`.

    One with a `client` runs through that package, and times a `phase` of its work. One with `sizes` reads
    its feeds from there in place of making them, and each has a time of its own. With a `reference_config`, the
    expected outputs come from an ONNX Runtime that has those entries and is not timed. `drift` is the most by
    which an output may differ from the float model's, in a race that is given those outputs.
    """

    group: str
    name: str
    model: Callable[[], Path]
    make_feeds: Callable[..., models.Feeds]
    cases: list[dict[str, Any]]
    error: float = 1e-4
    comparable: Callable[[list[np.ndarray]], list[np.ndarray]] = list
    client: str = ""
    phase: str = ""
    measure: outputs.Measure = outputs.by_largest_value
    sizes: Callable[[], list[models.Feeds]] | None = None
    reference_config: Mapping[str, str] = {}
    drift: float = math.inf

    def feeds(self) -> list[models.Feeds]:
        random = np.random.default_rng(0)
        return [self.make_feeds(random, **case) for case in self.cases]

    def feeds_by_size(self) -> list[list[models.Feeds]]:
        return [[feeds] for feeds in self.sizes()] if self.sizes else [self.feeds()]


def _text(name: str, cases: list[dict[str, Any]]) -> Workload:
    return Workload("text", name, models.minilm, models.minilm_feeds, cases)


def _without_ties(results: list[np.ndarray]) -> list[np.ndarray]:
    """Where the trees' votes are even, rounding picks the label."""
    labels, shares = results
    return [np.where(np.abs(shares[:, 1] - 0.5) < 1e-5, 0, labels), shares]


def _forest(name: str, cases: list[dict[str, Any]]) -> Workload:
    return Workload("classic", name, models.forest, models.forest_feeds, cases, comparable=_without_ties)


_LENGTHS = np.random.default_rng(0).permutation(np.arange(5, 101)).tolist()

WORKLOADS = [
    _text("MiniLM 1x16", [{"tokens": 16}] * 8),
    _text("MiniLM 1x128", [{}] * 4),
    _text("MiniLM 8x128", [{"batch": 8}] * 2),
    _text("MiniLM mixed lengths", [{"tokens": length} for length in _LENGTHS]),
    # A last bit can move an activation to the next of its 256 steps, which later layers spread.
    Workload("text", "MiniLM int8 1x128", models.minilm_int8, models.minilm_feeds, [{}] * 4, 0.15),
    Workload("vision", "ResNet-50", models.resnet50, models.resnet50_feeds, [{}] * 2),
    Workload("vision", "SqueezeNet", models.squeezenet, models.squeezenet_feeds, [{}] * 4),
    Workload("vision", "OCR detection", models.ocr_detection, models.ocr_detection_feeds, [{}] * 2, 1e-3),
    Workload("speech", "Silero VAD", models.silero_vad, models.silero_vad_feeds, [{}] * 64),
    # Its vocoder magnifies rounding: each runtime is up to 6e-4 from the result in float64.
    Workload("speech", "piper", models.piper, models.piper_feeds, [{}] * 2, 3e-3),
    _forest("forest, 1 row", [{}] * 2000),
    _forest("forest, 10,000 rows", [{"rows": 10_000}] * 2),
    Workload("tiny", "tiny", models.tiny, models.tiny_feeds, [{}] * 2000),
]

LANGUAGE_WORKLOADS = [
    Workload("LLM", f"SmolLM2 {precision}, {phase}", model, dict, [], error, list, language_models.GENAI, phase)
    # The int4 model rounds its activations to 8 bits, like the int8 MiniLM.
    for precision, model, error in (
        ("float32", language_models.smollm2_float32, 1e-4),
        ("int4", language_models.smollm2_int4, 0.1),
    )
    for phase in ("prompt", "decode")
]

CONTROL_FLOW_WORKLOADS = [Workload("control flow", *case) for case in control_flow.CASES]

# Pairs of which the second has ten times the batch or the length.
SCALED = [
    (_text("MiniLM 1x48", [{"tokens": 48}] * 2), _text("MiniLM 1x480", [{"tokens": 480}] * 2)),
    (_text("MiniLM 2x128", [{"batch": 2}] * 2), _text("MiniLM 20x128", [{"batch": 20}] * 2)),
    tuple(
        WORKLOADS[7]._replace(name=f"OCR detection {height}x640", cases=[{"height": height}] * 2)
        for height in (192, 1920)
    ),
    tuple(WORKLOADS[9]._replace(name=f"piper, {count} phonemes", cases=[{"phonemes": count}]) for count in (30, 300)),
]


_WITHOUT_SATURATION = {"session.x64quantprecision": "1"}


def _from_zoo(model: catalog.Model) -> Workload:
    return Workload(
        model.family,
        model.name,
        model.path,
        make_feeds=dict,
        cases=[],
        error=model.tolerance,
        measure=outputs.by_norm,
        sizes=model.feeds,
        reference_config=_WITHOUT_SATURATION if model.saturates else {},
    )


def _with_rounded_as_floats(results: list[np.ndarray]) -> list[np.ndarray]:
    """Requantized outputs may be a step apart, while integer sums must be equal."""
    return [result.astype(np.float32) if result.dtype == np.uint8 else result for result in results]


def _from_product(product: Product) -> Workload:
    return Workload(
        product.group,
        product.name,
        product.path,
        product.feeds,
        cases=[{}],
        error=product.operator.tolerance,
        comparable=_with_rounded_as_floats,
        reference_config=_WITHOUT_SATURATION if product.operator.saturates else {},
    )


def _from_format(weights: Format) -> Workload:
    """Each runtime may drift from the float model in its own direction, so they may be twice as far apart."""
    drift = weights.tolerance
    return Workload("llama", weights.name, weights.onnx, dict, [], 2 * drift, measure=outputs.by_norm, drift=drift)


_LLAMA = [_from_format(weights) for weights in FORMATS]
_ZOO = [_from_zoo(model) for model in catalog.MODELS]
_PRODUCTS = [_from_product(product) for product in PRODUCTS]

BY_NAME = {
    workload.name: workload
    for group in (WORKLOADS, LANGUAGE_WORKLOADS, CONTROL_FLOW_WORKLOADS, _ZOO, _PRODUCTS, _LLAMA, *SCALED)
    for workload in group
}
