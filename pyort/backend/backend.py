"""The backend under the name and with the habits that it has in `onnxruntime.backend`."""

from __future__ import annotations

import os
from typing import Any

import onnx

from pyort.api.environment import get_available_providers
from pyort.api.options import SessionOptions
from pyort.api.session import InferenceSession
from pyort.backend.backend_rep import OnnxRuntimeBackendRep, refuse_keywords
from pyort.backend.standard import PyortBackend
from pyort.ops.registry import DOMAINS

__all__ = ["OnnxRuntimeBackend", "is_compatible", "prepare", "run", "run_model", "run_node", "supports_device"]

_WRITING_FILES = ("optimized_model_filepath", "enable_profiling", "profile_file_prefix")


class OnnxRuntimeBackend(PyortBackend):
    """A device of None is the CPU, and a model that is prepared already is taken as it is."""

    allowReleasedOpsetsOnly = os.environ.get("ALLOW_RELEASED_ONNX_OPSET_ONLY", "1") == "1"

    @classmethod
    def is_compatible(cls, model: Any, device: str | None = None, **kwargs: Any) -> bool:
        return cls.supports_device(device or "CPU")

    @classmethod
    def is_opset_supported(cls, model: onnx.ModelProto) -> tuple[bool, str]:
        """Tells whether pyort knows each opset of the model, and if not, which one is too new."""
        for opset in model.opset_import if cls.allowReleasedOpsetsOnly else ():
            if opset.domain in DOMAINS and opset.version > DOMAINS[opset.domain][0]:
                return False, f"opset {opset.version} of {opset.domain or 'ai.onnx'} is newer than pyort"
        return True, ""

    @classmethod
    def prepare(cls, model: Any, device: str | None = None, **kwargs: Any) -> OnnxRuntimeBackendRep:
        if isinstance(model, OnnxRuntimeBackendRep):
            return model
        if not isinstance(model, InferenceSession):
            refuse_keywords(kwargs, SessionOptions, _WRITING_FILES)
        excluded = os.environ.get("ORT_ONNX_BACKEND_EXCLUDE_PROVIDERS", "").split(",")
        kwargs.setdefault("providers", [name for name in get_available_providers() if name not in excluded])
        return OnnxRuntimeBackendRep(super().prepare(model, device or "CPU", **kwargs).session)


is_compatible = OnnxRuntimeBackend.is_compatible
prepare = OnnxRuntimeBackend.prepare
run = run_model = OnnxRuntimeBackend.run_model
run_node = OnnxRuntimeBackend.run_node
supports_device = OnnxRuntimeBackend.supports_device
