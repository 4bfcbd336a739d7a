"""Compiles llama.cpp for this processor, and makes SmolLM2's GGUF files with the tools of the same source."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks.installs import cached_folder, python_packages, run_client
from benchmarks.language_models import REPOSITORY, STORY, builder_packages
from benchmarks.processor import features

VERSION = "0.3.38"  # of llama-cpp-python, whose source distribution holds llama.cpp
_BINDING_NEEDS = ("diskcache==5.6.4", "Jinja2==3.1.6", "MarkupSafe==3.0.4")
_CONVERTER_NEEDS = ("sentencepiece==0.2.3",)
_MODEL_FILE = "model.gguf"
_QUANTIZE = """
import sys, llama_cpp
options = llama_cpp.llama_model_quantize_default_params()
options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{sys.argv[3]}")
sys.exit(llama_cpp.llama_model_quantize(sys.argv[1].encode(), sys.argv[2].encode(), options))
"""
_TOKENIZE = """
import sys, llama_cpp
print(llama_cpp.Llama(sys.argv[1], vocab_only=True, verbose=False).tokenize(sys.argv[2].encode()))
"""


def _run(*command: object) -> None:
    # The project's environment has its own cmake and ninja.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(list(map(str, command)), env=os.environ | {"PATH": search_path}, check=True, stdout=sys.stderr)


def _source() -> Path:
    def unpack(folder: Path) -> None:
        options = ["--quiet", "--no-deps", "--no-binary=llama-cpp-python", "--dest", folder]
        _run(sys.executable, "-m", "pip", "download", *options, f"llama-cpp-python=={VERSION}")
        (path,) = folder.glob("*.tar.gz")
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
        path.unlink()

    return cached_folder(f"llama-cpp-{VERSION}/source", unpack) / f"llama_cpp_python-{VERSION}"


def packages() -> list[Path]:
    """Folders for PYTHONPATH with `llama_cpp`. Only the library is compiled, which is much quicker than the wheel."""

    def compile_into(folder: Path) -> None:
        package = shutil.copytree(_source() / "llama_cpp", folder / "llama_cpp")
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
            "BUILD_SHARED_LIBS": "ON",
            "GGML_NATIVE": "ON",
        }
        settings |= {f"LLAMA_BUILD_{part}": "OFF" for part in ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")}
        with tempfile.TemporaryDirectory(dir=folder.parent) as build:
            definitions = [f"-D{name}={value}" for name, value in settings.items()]
            _run("cmake", "-S", _source() / "vendor/llama.cpp", "-B", build, "-G", "Ninja", *definitions)
            _run("cmake", "--build", build, "--target", "llama", "--parallel", len(os.sched_getaffinity(0)))
            shutil.copytree(Path(build, "bin"), package / "lib", symlinks=True)

    # A cache may move to another processor, which needs a build of its own.
    processor = hashlib.sha256(" ".join(sorted(features())).encode()).hexdigest()[:16]
    return [cached_folder(f"llama-cpp-{VERSION}/build-{processor}", compile_into), python_packages(*_BINDING_NEEDS)]


def _converted() -> Path:
    def convert(folder: Path) -> None:
        from huggingface_hub import snapshot_download

        with tempfile.TemporaryDirectory(dir=folder.parent) as weights:
            snapshot_download(REPOSITORY, local_dir=weights, allow_patterns=["*.json", "*.safetensors"])
            converter = [sys.executable, _source() / "vendor/llama.cpp/convert_hf_to_gguf.py"]
            options = ["--outtype", "f16", "--outfile", folder / _MODEL_FILE]
            needs = *builder_packages(), python_packages(*_CONVERTER_NEEDS)
            run_client("llama.cpp", [*converter, weights, *options], *needs)

    return cached_folder(f"llama-cpp-{VERSION}/smollm2_F16", convert) / _MODEL_FILE


def gguf(file_type: str) -> Path:
    """SmolLM2 as F16, or as llama.cpp quantizes that by default to a type such as Q4_0."""

    def quantize(folder: Path) -> None:
        command = [sys.executable, "-c", _QUANTIZE, _converted(), folder / _MODEL_FILE, file_type]
        run_client("llama.cpp", command, *packages())

    if file_type == "F16":
        return _converted()
    return cached_folder(f"llama-cpp-{VERSION}/smollm2_{file_type}", quantize) / _MODEL_FILE


def story_tokens() -> list[int]:
    """Both runtimes read these, so neither one's tokenizer plays a part."""

    def tokenize(folder: Path) -> None:
        result = run_client("llama.cpp", [sys.executable, "-c", _TOKENIZE, _converted(), STORY], *packages())
        (folder / "tokens.json").write_text(result.stdout)

    return json.loads((cached_folder(f"llama-cpp-{VERSION}/story", tokenize) / "tokens.json").read_text())
