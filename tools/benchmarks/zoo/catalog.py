"""The zoo's models, and their place in the cache. Each has a recipe of its name in the module of its family."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.models import Feeds, cache_folder

# Raise this when a recipe or a pin changes a model, so that no cache serves the old one.
_REVISION = 1
MODEL_FILE, FEED_FILES = "model.onnx", ("feed0.npz", "feed1.npz")


class Model(NamedTuple):
    """One model of the zoo. `sizes` describes its two feeds.

    `tolerance` is the most by which an output may differ from ONNX Runtime's, as a share of its Euclidean norm.

    A model `saturates` if it multiplies 8-bit activations by int8 weights of the full range. On a processor without
    VNNI, ONNX Runtime by default adds those products in pairs that saturate at 16 bits, which spoils its outputs.

    `original` names the zoo's float32 model that computes the same from the same feeds. A model that `is_int8_cnn` is
    statically quantized, and is also timed against that one. One that `decodes` computes a single token, so the
    memory's bandwidth bounds it.
    """

    family: str
    name: str
    sizes: str
    tolerance: float = 1e-4
    saturates: bool = False
    original: str = ""
    is_int8_cnn: bool = False
    decodes: bool = False

    @property
    def cache_name(self) -> str:
        return f"zoo-{_REVISION}/{self.name}"

    @property
    def recipe_name(self) -> str:
        return self.name.replace("-", "_")

    def path(self) -> Path:
        return cache_folder() / self.cache_name / MODEL_FILE

    def is_built(self) -> bool:
        return self.path().exists()

    def feeds(self) -> list[Feeds]:
        return [read_feeds(self.path().with_name(name)) for name in FEED_FILES]


def read_feeds(path: Path) -> Feeds:
    """Text becomes an array of Python strings, as a caller with pandas has it."""
    with np.load(path) as arrays:
        return {name: array.astype(object) if array.dtype.kind == "U" else array for name, array in arrays.items()}


_SENTENCES, _CACHES = "1x24, 4x96 tokens", "31, 255 past tokens"

MODELS = [
    Model("vision", "resnet18", "batch 1, 2"),
    Model("vision", "mobilenetv2", "batch 1, 4"),
    Model("vision", "efficientnet-b0", "batch 1, 2"),
    Model("vision", "swin-tiny", "224x224, fixed"),
    Model("vision", "dinov2-small", "224x224, 252x336"),
    Model("vision", "yolo11n", "640x640, 384x640"),
    Model("vision", "mask-rcnn", "300x400, 240x240", 1e-3),
    Model("vision", "deformable-detr", "320x320, fixed"),
    Model("vision", "unet", "256x256, 160x224", 1e-3),
    Model("vision", "super-resolution", "128x128, 90x160"),
    Model("vision", "video-r2plus1d", "8, 4 frames"),
    Model("vision", "diffusion-unet", "batch 1, 2"),
    Model("text", "distilbert-dynamo", "1x32, 2x128 tokens"),
    Model("text", "modernbert", "160, 512 tokens"),
    Model("text", "gpt2-decode", _CACHES, decodes=True),
    Model("text", "smollm2-decode", _CACHES, decodes=True),
    Model("text", "t5-encoder", "1x32, 2x128 tokens"),
    Model("text", "bilstm-tagger", "1x24, 8x64 tokens"),
    Model("speech", "log-mel", "1, 5 seconds"),
    Model("speech", "whisper-encoder", "30 seconds, fixed", 1e-3),
    Model("speech", "whisper-decode", "7, 63 past tokens", decodes=True),
    Model("speech", "conformer-streaming", "8, 16 frames"),
    # Where activations are rounded to 8 bits, a last bit can move one by a whole step, which later layers spread.
    Model("quantized", "minilm-fp16", _SENTENCES, 1e-2, original="minilm-o2"),
    Model("quantized", "minilm-q4", _SENTENCES, 1e-3, original="minilm-o2"),
    Model("quantized", "minilm-bnb4", _SENTENCES, 1e-3, original="minilm-o2"),
    Model("quantized", "minilm-uint8", _SENTENCES, 0.15, original="minilm-o2"),
    Model("quantized", "minilm-nbits8", _SENTENCES, 0.1, original="minilm-o2"),
    # Quantizing alone moves the output of this one by 0.48.
    Model("quantized", "minilm-qdq", _SENTENCES, 0.6, saturates=True, original="minilm-o2"),
    Model("quantized", "minilm-o2", _SENTENCES),
    Model("quantized", "minilm-o2-qint8", _SENTENCES, 0.15, original="minilm-o2"),
    Model("quantized", "resnet18-qdq", "batch 1, 2", 5e-2, saturates=True, original="resnet18", is_int8_cnn=True),
    Model(
        "quantized",
        "mobilenetv2-qoperator",
        "batch 1, 4",
        0.15,
        saturates=True,
        original="mobilenetv2",
        is_int8_cnn=True,
    ),
    Model("quantized", "resnet18-dynamic", "batch 1, 2", 5e-2, original="resnet18"),
    Model("quantized", "bilstm-dynamic", "1x24, 8x64 tokens", 5e-2, saturates=True, original="bilstm-tagger"),
    Model("quantized", "smollm2-q4", _CACHES, 1e-3, original="smollm2-decode", decodes=True),
    Model("quantized", "smollm2-fp16", _CACHES, 2e-2, original="smollm2-decode", decodes=True),
    Model("classical", "lightgbm", "1, 1,000 rows", 1e-5),
    Model("classical", "sklearn-pipeline", "1, 100 rows", 1e-5),
    Model("classical", "tfidf-logistic", "1, 200 documents", 1e-5),
    Model("classical", "svc", "1, 300 rows"),
    Model("classical", "mlp-float64", "1, 1,000 rows", 1e-10),
    Model("other", "keras-mobilenet", "batch 1, 4"),
    Model("other", "graph-attention", "300, 3,000 nodes"),
    Model("other", "rl-policy", "batch 1, 256", 1e-5),
]

BY_NAME = {model.name: model for model in MODELS}
