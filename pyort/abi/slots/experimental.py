"""The functions of include/onnxruntime_experimental_c_api.inc."""

from __future__ import annotations

from pyort.abi.slots import Experimental, slot


@slot(Experimental)
def OrtApi_ExperimentalApiTest_SinceV28() -> int:
    return 12345
