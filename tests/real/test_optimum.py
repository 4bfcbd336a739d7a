"""optimum loads and runs a model on pyort where the real `onnxruntime` is not installed."""

import json
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from benchmarks.installs import python_packages, run_client
from benchmarks.language_models import torch_packages
from benchmarks.models import minilm

pytestmark = [pytest.mark.real, pytest.mark.torch]

IDS = np.array([[101, 7592, 2088, 102]])
FEEDS = {"input_ids": IDS, "attention_mask": np.ones_like(IDS), "token_type_ids": np.zeros_like(IDS)}
# The venv's folder gives way to one without the real package.
CLIENT = """
import sys, sysconfig
folder, packages = sys.argv[1:]
sys.path[sys.path.index(sysconfig.get_path("purelib"))] = packages

import numpy, pytest, torch, pyort
from optimum.onnxruntime import ORTModelForFeatureExtraction

with pytest.raises(ModuleNotFoundError, match="pip install onnxruntime"):
    import onnxruntime.quantization
feeds = {name: torch.from_numpy(array) for name, array in numpy.load(f"{folder}/feeds.npz").items()}
for binding in False, True:
    model = ORTModelForFeatureExtraction.from_pretrained(folder, use_io_binding=binding)
    assert isinstance(model.session, pyort.InferenceSession)
    numpy.save(f"{folder}/{binding}.npy", model(**feeds).last_hidden_state)
"""


def test_a_model_runs_without_the_real_package(tmp_path_factory):
    folder, packages = tmp_path_factory.mktemp("model"), tmp_path_factory.mktemp("packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.startswith("onnxruntime"):
            (packages / path.name).symlink_to(path)
    (folder / "model.onnx").symlink_to(minilm())
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", "hidden_size": 384}))
    np.savez(folder / "feeds.npz", **FEEDS)
    optimum = python_packages("optimum==2.1.0", "optimum-onnx==0.1.0")
    transformers = python_packages("transformers==4.57.6", with_dependencies=True)
    run_client("pyort", [sys.executable, "-c", CLIENT, folder, packages], optimum, transformers, torch_packages())
    expected = onnxruntime.InferenceSession(minilm()).run(None, FEEDS)[0]
    for binding in False, True:
        np.testing.assert_allclose(np.load(folder / f"{binding}.npy"), expected, atol=1e-4)
