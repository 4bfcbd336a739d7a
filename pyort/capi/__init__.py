"""The path under which programs written for `onnxruntime` import its exception classes."""

from pyort.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
