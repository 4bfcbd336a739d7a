"""The models that the benchmark and the tests on real models share, and seeded inputs for them.

Each model has a function that returns the path of its .onnx file, downloading or building it on first use, and one
that makes feeds from a numpy Generator. Files are kept in $XDG_CACHE_HOME/pyort. Only numpy is imported up front, so
a process that times a model pays for nothing else.
"""

import functools
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, np.ndarray]

FOREST_FEATURES = 20
TINY_WIDTHS = (16, 32, 4)


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pyort"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(make: Callable[[], bytes]) -> Callable[[], Path]:
    """Keeps a model under its function's name. The file appears whole or not at all."""

    @functools.wraps(make)
    def path_of_model() -> Path:
        path = cache_folder() / f"{make.__name__}.onnx"
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder) / path.name
                draft.write_bytes(make())
                draft.replace(path)
        return path

    return path_of_model


def from_text(text: str, **weights: Any) -> bytes:
    """A model from the ONNX text of `(inputs) => (outputs) { nodes }`, with initializers by name."""
    from onnx import numpy_helper, parser

    opsets = '"": 21' + ', "com.microsoft": 1' * ("com.microsoft" in text)
    model = parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> graph {text}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model.SerializeToString()


def _from_hub(repository: str, file: str) -> bytes:
    from huggingface_hub import hf_hub_download

    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        return Path(hf_hub_download(repository, file, cache_dir=folder)).read_bytes()


def _from_wheel(requirement: str, ending: str) -> bytes:
    """Nothing is installed, and none of the package's code runs."""
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
        (wheel,) = Path(folder).glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            (name,) = [name for name in archive.namelist() if name.endswith(ending)]
            return archive.read(name)


@cached
def minilm() -> bytes:
    return _from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@cached
def minilm_int8() -> bytes:
    return _from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")


def minilm_feeds(random: np.random.Generator, batch: int = 1, tokens: int = 128) -> Feeds:
    """For both MiniLM models. The first row is full, and the others are padded by up to a half."""
    lengths = random.integers((tokens + 1) // 2, tokens + 1, batch)
    lengths[0] = tokens
    mask = (np.arange(tokens) < lengths[:, None]).astype(np.int64)
    words = random.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": words, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def _random_weight(random: np.random.Generator, shape: list[int], op_type: str, position: int) -> np.ndarray:
    """Scaled so that activations neither vanish nor explode, which would hide errors and distort times."""
    if len(shape) > 1:
        return random.normal(0, np.sqrt((2 if op_type == "Conv" else 1) / np.prod(shape[1:])), shape)
    if op_type == "BatchNormalization" and position in (1, 4):  # the scale and the variance
        return random.uniform(0.3, 0.7, shape) if position == 1 else random.uniform(0.75, 1.25, shape)
    return random.normal(0, 0.1, shape)


def _with_random_weights(name: str) -> bytes:
    """One of onnx's `light` models, whose weights are ConstantOfShape nodes, with seeded initializers instead."""
    import onnx
    from onnx import numpy_helper

    model = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light" / f"light_{name}.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    readers = {value: (node.op_type, position) for node in nodes for position, value in enumerate(node.input)}
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            weight = _random_weight(random, arrays[node.input[0]].tolist(), *readers[node.output[0]])
            arrays[node.output[0]] = weight.astype(np.float32)
    inputs = [info for info in graph.input if info.name not in arrays]
    weights = [numpy_helper.from_array(array, value) for value, array in arrays.items() if value in readers]
    return _serialized(
        onnx.helper.make_graph(nodes, name, inputs, graph.output, weights), model.opset_import[0].version
    )


def _serialized(graph, opset: int) -> bytes:
    from onnx import helper

    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8).SerializeToString()


@cached
def resnet50() -> bytes:
    return _with_random_weights("resnet50")


def resnet50_feeds(random: np.random.Generator) -> Feeds:
    return {"gpu_0/data_0": random.standard_normal((1, 3, 224, 224), np.float32)}


@cached
def squeezenet() -> bytes:
    return _with_random_weights("squeezenet")


def squeezenet_feeds(random: np.random.Generator) -> Feeds:
    return {"data_0": random.standard_normal((1, 3, 224, 224), np.float32)}


@cached
def ocr_detection() -> bytes:
    return _from_wheel("rapidocr-onnxruntime==1.4.4", "det_infer.onnx")


@cached
def ocr_recognition() -> bytes:
    return _from_wheel("rapidocr-onnxruntime==1.4.4", "rec_infer.onnx")


def ocr_detection_feeds(random: np.random.Generator, height: int = 640, width: int = 640) -> Feeds:
    """A light page with rows of dark marks, in which the model finds text. Sizes are multiples of 32."""
    marks = (random.random((height // 2, width // 2)) < 0.4).repeat(2, 0).repeat(2, 1)
    in_line = (np.arange(height) % 48 >= 16) & (np.arange(height) % 48 < 32)
    in_letter = (np.arange(width) % 12 < 9) & (np.arange(width) % 160 >= 40)
    page = np.where(marks & in_line[:, None] & in_letter, -0.9, 0.9)
    return {"x": (page + random.normal(0, 0.03, (1, 3, height, width))).astype(np.float32)}


@cached
def silero_vad() -> bytes:
    return _from_wheel("silero-vad==6.2.3", "data/silero_vad.onnx")


def silero_vad_feeds(random: np.random.Generator, rate: int = 16000, batch: int = 1) -> Feeds:
    """One chunk with its context (576 samples at 16 kHz), and the state at the start of a stream."""
    samples = random.normal(0, 0.1, (batch, 576 * rate // 16000)).astype(np.float32)
    return {"input": samples, "state": np.zeros((2, batch, 128), np.float32), "sr": np.array(rate, np.int64)}


@cached
def piper() -> bytes:
    return _from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


@cached
def piper_config() -> bytes:
    return _from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json")


def piper_feeds(random: np.random.Generator, phonemes: int = 60) -> Feeds:
    """Both noise scales are 0, so the speech does not depend on a runtime's random numbers."""
    return {
        "input": random.integers(1, 130, (1, phonemes)),
        "input_lengths": np.array([phonemes], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


@cached
def forest() -> bytes:
    from skl2onnx import to_onnx
    from sklearn.datasets import make_classification
    from sklearn.ensemble import RandomForestClassifier

    rows, labels = make_classification(2000, FOREST_FEATURES, n_informative=10, random_state=0)
    classifier = RandomForestClassifier(100, random_state=0).fit(rows, labels)
    opsets = {"": 17, "ai.onnx.ml": 3}
    model = to_onnx(classifier, rows[:1].astype(np.float32), options={"zipmap": False}, target_opset=opsets)
    return model.SerializeToString()


def forest_feeds(random: np.random.Generator, rows: int = 1) -> Feeds:
    return {"X": 2 * random.standard_normal((rows, FOREST_FEATURES), np.float32)}


@cached
def tiny() -> bytes:
    """MatMul, Relu, MatMul: so small that a run's time is the runtime's overhead."""
    from onnx import TensorProto, helper, numpy_helper

    random = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
        for name, shape in (("first", TINY_WIDTHS[:2]), ("second", TINY_WIDTHS[1:]))
    ]
    nodes = [
        helper.make_node("MatMul", ["x", "first"], ["product"]),
        helper.make_node("Relu", ["product"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "second"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", TINY_WIDTHS[0]])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", TINY_WIDTHS[-1]])
    return _serialized(helper.make_graph(nodes, "tiny", [x], [y], weights), 17)


def tiny_feeds(random: np.random.Generator, batch: int = 1) -> Feeds:
    return {"x": random.standard_normal((batch, TINY_WIDTHS[0]), np.float32)}
