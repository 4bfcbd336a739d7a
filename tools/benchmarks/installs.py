"""Installs real clients of ONNX Runtime into the models' cache, where they stay out of any environment."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.models import cache_folder

RUNTIMES = ("pyort", "onnxruntime")
_LONGEST_NAME = 120


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder appears whole or not at all."""
    folder = cache_folder() / name
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch) / folder.name
            draft.mkdir()
            fill(draft)
            if not folder.exists():  # or else another process was quicker
                draft.rename(folder)
    return folder


def python_packages(*requirements: str, with_dependencies: bool = False) -> Path:
    """A folder for PYTHONPATH, with the packages' commands in bin/."""

    def install(folder: Path) -> None:
        options = ["--quiet", "--no-compile", "--target", folder, *([] if with_dependencies else ["--no-deps"])]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *requirements], check=True, stdout=sys.stderr)

    return cached_folder(_folder_name(sys.implementation.cache_tag, *requirements), install)


def npm_package(requirement: str) -> Path:
    """A folder for NODE_PATH. Install scripts don't run: that of onnxruntime-node only fetches CUDA libraries."""

    def install(folder: Path) -> None:
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error", "--prefix", folder]
        subprocess.run(["npm", "install", *options, requirement], check=True, stdout=sys.stderr)

    return cached_folder(_folder_name("npm", requirement), install) / "node_modules"


def conda_packages(*requirements: str) -> Path:
    """A conda prefix. It is made where it stays, since its files name their own paths."""
    prefix = cache_folder() / _folder_name("conda", *requirements)
    if not (prefix / "complete").exists():
        options = ["--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", *options, *requirements], check=True, stdout=sys.stderr)
        (prefix / "complete").touch()
    return prefix


def _folder_name(*words: str) -> str:
    name = re.sub(r"[^\w.]+", "-", " ".join(words))
    return name if len(name) <= _LONGEST_NAME else f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def run_client(
    runtime: str, command: Sequence[object], *python_path: Path, **variables: object
) -> subprocess.CompletedProcess[str]:
    """Runs a command under `pyort exec`, or as it is, on the ONNX Runtime that it brings or finds."""
    prefix = [sys.executable, "-m", "pyort", "exec", "--"] if runtime == "pyort" else []
    variables |= {"ORT_DISABLE_TELEMETRY": 1, "PYTHONPATH": os.pathsep.join(map(str, python_path))}
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run([*prefix, *map(str, command)], env=environment, capture_output=True, errors="replace")
    if result.returncode:
        raise RuntimeError(f"{command[0]} ended with status {result.returncode} on {runtime}:\n{result.stderr}")
    return result
