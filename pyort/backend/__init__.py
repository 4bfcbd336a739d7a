"""The standard `onnx.backend` interface. The package itself can be passed wherever a backend is expected."""

from pyort.backend.standard import PyortBackend, PyortBackendRep, for_provider

__all__ = [
    "PyortBackend",
    "PyortBackendRep",
    "for_provider",
    "is_compatible",
    "prepare",
    "run",
    "run_model",
    "run_node",
    "supports_device",
]

is_compatible = PyortBackend.is_compatible
prepare = PyortBackend.prepare
run = run_model = PyortBackend.run_model
run_node = PyortBackend.run_node
supports_device = PyortBackend.supports_device
