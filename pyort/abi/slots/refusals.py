"""Knows which slots always fail, and why. This is no family."""

from __future__ import annotations

import re

from pyort.base.errors import Fail, InvalidArgument, NotImplementedFeature, OrtError
from pyort.providers import vendors

# By slot. A table in docs/c-api.md is made from this.
UNIMPLEMENTED = {
    "OrtApi.SetPerSessionThreadPoolCallbacks": "the pool queues no work items that could be reported: its threads "
    "share a run's kernels directly",
}
_VENDOR = re.compile(r"CUDA|ROCM|OpenVINO|TensorRT|MIGraphX|CANN|Dnnl|VitisAI|(?<=Current)Gpu")


def is_vendors(name: str) -> bool:
    """Tells whether the slot belongs to a provider that only other builds of ONNX Runtime have."""
    return name == "OrtApi.GetExecutionProviderApi" or bool(_VENDOR.search(name))


def refusal(name: str) -> OrtError:
    """Makes the error of a slot that always fails.

    A vendor's slot gives the code that a CPU build of ONNX Runtime gives.
    """
    if vendor := _VENDOR.search(name):
        return Fail(vendors.missing("CUDA" if vendor[0] == "Gpu" else vendor[0]))
    if is_vendors(name):
        return InvalidArgument("Specified provider is not supported: only DirectML has such a table")
    return NotImplementedFeature(f"{name} is not implemented in pyort: {UNIMPLEMENTED[name]}")
