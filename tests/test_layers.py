"""Imports point one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pyort"
# Each may import only those after it. `capi` holds the exceptions that `api` raises, and repeats its names.
LAYERS = [
    "cli",
    "conformance",
    "backend",
    "ep",
    "api",
    "capi",
    "abi",
    "runtime",
    "providers",
    "plan",
    "optimize",
    "ops",
    "kernels",
]
LAYERS += ["graph", "memory", "base"]


def imported_by(layer):
    for path in PACKAGE.glob(f"{layer}/**/*.py") if (PACKAGE / layer).is_dir() else [PACKAGE / f"{layer}.py"]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS) - {"backend", "ep"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_nothing_above_it_and_no_other_runtime(layer):
    forbidden = ["onnxruntime.", "onnx.reference.", *(f"pyort.{above}." for above in LAYERS[: LAYERS.index(layer)])]
    assert [name for name in imported_by(layer) if f"{name}.".startswith(tuple(forbidden))] == []
