"""Knows the providers that other builds of ONNX Runtime have inside them.

pyort reaches such devices through plugins.
"""

from __future__ import annotations

KNOWN = (
    *("Tensorrt", "CUDA", "MIGraphX", "OpenVINO", "Dnnl", "VitisAI", "QNN", "Nnapi", "VSINPU", "Js", "CoreML", "Dml"),
    *("Rknpu", "WebNN", "WebGpu", "Xnnpack", "CANN", "Azure"),
)
_UNLISTED = ("snpe", "rocm", "nvtensorrtrtx")
_PLUGINS = {"openvino": "onnxruntime-ep-openvino", "webgpu": "onnxruntime-ep-webgpu"}


def is_known(name: str) -> bool:
    """Tells whether some build of ONNX Runtime has a provider of this name."""
    return name.removesuffix("ExecutionProvider").lower() in [*(known.lower() for known in KNOWN), *_UNLISTED]


def missing(name: str) -> str:
    """Says how to get a provider. Programs search this text for the words of a CPU build of ONNX Runtime."""
    name = name.removesuffix("ExecutionProvider")
    package = _PLUGINS.get(name.lower())
    plugin = package or f"its vendor's plugin, or for any GPU {_PLUGINS['webgpu']}"
    return (
        f"{name} execution provider is not enabled in this build. Install {plugin}, "
        "and register its library with RegisterExecutionProviderLibrary"
    )
