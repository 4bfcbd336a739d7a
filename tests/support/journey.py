"""The steps of a user who adopts pyort, in a folder outside the checkout whose environment is `venv`."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from benchmarks import models
from support.native import run_command

FASTEMBED = "fastembed"
ROOT = Path(__file__).parents[2]
TEXTS = [[101, 2129, 2079, 1045, 2448, 102], [101, 1996, 4937, 7771, 102], [101, 2448, 5514, 102]]
CLIENT = """
import json, sys, numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
vectors = []
for ids in map(np.atleast_2d, json.loads(sys.argv[2])):
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    vector = session.run(None, feeds)[0][0].mean(0)
    vectors.append(vector / np.linalg.norm(vector))
print(json.dumps([type(session).__module__, [float(vectors[0] @ other) for other in vectors[1:]]]))
"""
FASTEMBED_CLIENT = """
import sys
from fastembed import TextEmbedding
embedding = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", cache_dir=".", specific_model_path="minilm")
query, near, far = embedding.embed(["How do I speed my code up?", "Optimize the slowest loop.", "The cat slept."])
assert query @ near > query @ far + 0.2
assert "pyort.kernels._native" in sys.modules
"""


def assert_same_scores(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


class User:
    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "venv/bin/python"

    @property
    def site_packages(self):
        return next(self.folder.glob("venv/lib/*/site-packages"))

    def pyort(self, *arguments):
        return run_command(self.python.with_name("pyort"), *arguments, cwd=self.folder).stdout

    def pip(self, *arguments):
        return run_command(sys.executable, "-m", "pip", "--python", self.python, *arguments, cwd=self.folder).stdout

    def installed_files(self):
        paths = (path for path in self.site_packages.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths}

    def check_requirements(self):
        assert "No broken requirements" in self.pip("check")
        assert "pyort enable     enabled" in self.pyort("doctor")

    def compare(self):
        report = json.loads(self.pyort("compare", models.minilm(), "--json", "--seconds", "0.1"))
        assert report["verdict"] == "agree"
        return report

    def run_client(self, runtime):
        """Runs a script that knows only onnxruntime, checks which runtime it got, and returns its scores."""
        command = [self.python, "-I", "-c", CLIENT, models.minilm(), json.dumps(TEXTS)]
        result = run_command(*command, cwd=self.folder)
        module, scores = json.loads(result.stdout)
        assert (module.partition(".")[0], result.stderr) == (runtime, "")
        return scores

    def run_fastembed(self):
        assert [path.name for path in self.site_packages.glob("onnxruntime*")] == ["onnxruntime-1.32.0+pyort.dist-info"]
        (self.folder / "minilm").mkdir()
        (self.folder / "minilm/model.onnx").symlink_to(models.minilm())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
            shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), self.folder / "minilm")
        run_command(self.python, "-I", "-c", FASTEMBED_CLIENT, cwd=self.folder)

    def ship_bundle(self):
        """Deletes the environment, moves the folder `bundle`, and runs MiniLM on it from C."""
        shutil.rmtree(self.folder / "venv")
        (self.folder / "elsewhere").mkdir()
        bundle, program = (self.folder / "bundle").rename(self.folder / "elsewhere/runtime"), self.folder / "app"
        assert sum(path.stat().st_size for path in bundle.rglob("*")) <= 110e6
        assert "licenses/NOTICE" in (bundle / "NOTICE").read_text()
        flags = ["-I", bundle / "include", "-L", bundle / "lib", "-lonnxruntime", "-lm"]
        run_command("cc", ROOT / "examples/minilm/app.c", *flags, "-o", program)
        lines = [str(models.minilm()), *(" ".join(map(str, [len(ids), *ids])) for ids in TEXTS)]
        printed = run_command(program, input="\n".join(lines), env={"LD_LIBRARY_PATH": str(bundle / "lib")}).stdout
        module, expected = json.loads(
            run_command(sys.executable, "-c", CLIENT, models.minilm(), json.dumps(TEXTS)).stdout
        )
        assert module == onnxruntime.InferenceSession.__module__
        assert_same_scores(list(map(float, printed.split())), expected)
