"""Says what a figure rests on: the processor, the kernels, the threads and the shortcuts of arithmetic."""

import textwrap
from collections.abc import Mapping
from importlib.metadata import version

import onnx

import pyort
from benchmarks import processor
from benchmarks.racing import THREADS
from pyort.kernels.binding import chosen_kernels

_EMPTY_MODEL = '<ir_version: 10, opset_import: ["": 21]> empty (float x) => (float y) { y = Identity(x) }'


def shortcuts(config: Mapping[str, str]) -> dict[str, bool]:
    """Which are on in a session with these config entries. A session is asked, since defaults vary by processor."""
    options = pyort.SessionOptions()
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    session = pyort.InferenceSession(onnx.parser.parse_model(_EMPTY_MODEL).SerializeToString(), options)
    target = session._session.provider.target
    return {
        "Winograd's method": target.winograd,
        "paired products": target.pairs_products,
        "bfloat16": target.rounds_products,
    }


def describe(config: Mapping[str, str], peer: str = "") -> str:
    """A paragraph to stand beside a table. Unless a `peer` is named, it is ONNX Runtime."""
    peer = peer or f"ONNX Runtime {version('onnxruntime')}"
    states = ", ".join(f"{name} {'on' if is_on else 'off'}" for name, is_on in shortcuts(config).items())
    entries = ", ".join(f"`{key}={value}`" for key, value in config.items()) or "default settings"
    return textwrap.fill(
        f"Measured against {peer} on {THREADS} threads of {processor.name()}, "
        f"with the `{chosen_kernels().name}` kernels and {entries}: {states}.",
        width=120,
        break_on_hyphens=False,
    )
