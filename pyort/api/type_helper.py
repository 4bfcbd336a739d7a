"""Stands for `onnxruntime.transformers.io_binding_helper` where that is not installed.

optimum imports `TypeHelper` from there just to run a model.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.api.session import InferenceSession
from pyort.memory.element_types import STRING, DType, code_of, dtype_named


def _dtype(ort_type: str) -> DType:
    dtype = dtype_named(ort_type.removeprefix("tensor(").removesuffix(")"))
    if dtype is None:
        raise ValueError(f"{ort_type} is not the type of a tensor")
    return dtype


def _type_among(ports: list[Any], name: str, kind: str) -> str:
    types = {port.name: port.type for port in ports}
    if name not in types:
        raise ValueError(f"the model has no {kind} named {name!r}")
    return types[name]


class TypeHelper:
    """Converts among the names that ONNX, numpy and torch have for an element type."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_inputs(), name, "input")

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_outputs(), name, "output")

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return code_of(_dtype(ort_type))

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        dtype = _dtype(ort_type)
        return bool if dtype.kind == "b" else dtype.type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(_dtype(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        import torch

        dtype = np.dtype(numpy_type)
        if dtype == STRING or not hasattr(torch, dtype.name):
            raise ValueError(f"torch has no type for {dtype}")
        return getattr(torch, dtype.name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        dtype = np.dtype(str(torch_type).removeprefix("torch."))
        return bool if dtype.kind == "b" else dtype.type

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        ports = ort_session.get_inputs() + ort_session.get_outputs()
        return {port.name: TypeHelper.ort_type_to_onnx_type(port.type) for port in ports}

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        ports = ort_session.get_inputs() + ort_session.get_outputs()
        return {port.name: TypeHelper.ort_type_to_numpy_type(port.type) for port in ports}
