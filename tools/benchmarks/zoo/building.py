"""Builds the models that the cache lacks, in a process that sees only the pinned packages."""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks.installs import python_packages
from benchmarks.language_models import torch_packages
from benchmarks.zoo.catalog import Model

_VARIABLES = {
    # With one thread and no GPU, the weights don't depend on the number of cores or on an accelerator.
    "OMP_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "KERAS_BACKEND": "tensorflow",
    # The libraries download the pretrained weights, and neither send nor fetch anything else.
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "USE_HUB_KERNELS": "0",
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    # They report nothing but errors.
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


def _packages() -> list[Path]:
    """The pinned packages come first, so they take the place of those that torch brings."""
    lines = Path(__file__).with_name("requirements.txt").read_text().splitlines()
    pins = [line for line in lines if not line.startswith("#")]
    return [python_packages(*pins), torch_packages()]


def build_missing(models: Iterable[Model]) -> None:
    """A model that can't be built stays missing, and the reason goes to stderr."""
    missing = [model.name for model in models if not model.is_built()]
    if not missing:
        return
    print(f"Building {len(missing)} of the zoo's models. The first build also installs its tools.", file=sys.stderr)
    try:
        run_recipe("", *missing, check=False)
    except subprocess.CalledProcessError:
        print("The zoo's tools, which are pinned for Python 3.11, could not be installed.", file=sys.stderr)


def run_recipe(module: str, *arguments: object, check: bool = True) -> None:
    """Runs a module of `recipes`, or with "" the package itself."""
    search_path = os.pathsep.join(map(str, [Path(__file__).parents[2], *_packages()]))
    # The option -S hides the packages of the project's own environment, which are not pinned.
    command = [sys.executable, "-S", "-m", f"benchmarks.zoo.recipes.{module}".rstrip("."), *map(str, arguments)]
    subprocess.run(command, env=os.environ | _VARIABLES | {"PYTHONPATH": search_path}, stdout=sys.stderr, check=check)
