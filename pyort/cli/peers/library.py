"""Runs a model on any libonnxruntime.so, through the C API. It lives in a worker, whose end releases the session."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from pyort.abi._declarations import ENUMS
from pyort.abi.library import ffi
from pyort.base.errors import Fail
from pyort.cli.peers.jobs import Job, Runtime
from pyort.memory.devices import CPU_MEMORY
from pyort.memory.element_types import (
    FLOAT32,
    INT64,
    STRING,
    Array,
    code_of,
    decode_text,
    dtype_of,
    encode_text,
    packed_size,
)
from pyort.memory.values import Data, Tensor

_API_VERSION = 14  # It is the oldest that has every slot used here.
_FATAL = 4
_TENSOR, _SEQUENCE, _MAP = (ENUMS["ONNXType"][f"ONNX_TYPE_{name}"] for name in ("TENSOR", "SEQUENCE", "MAP"))


def _c_strings(texts: Any) -> list[Any]:
    return [ffi.new("char[]", encode_text(text)) for text in texts]


def open_library(path: str) -> tuple[str, Any]:
    """Returns the library's version and its `OrtApi`."""
    try:
        get_api_base = ctypes.CDLL(path).OrtGetApiBase
    except (OSError, AttributeError) as error:
        raise Fail(f"{path!r} is not a library with ONNX Runtime's ABI: {error}") from None
    get_api_base.restype = ctypes.c_void_p
    base = ffi.cast("OrtApiBase*", get_api_base())
    version, api = decode_text(ffi.string(base.GetVersionString())), base.GetApi(_API_VERSION)
    if not api:
        raise Fail(f"{path!r} is release {version}, and this needs 1.{_API_VERSION} or later")
    return version, api


class LibrarySession:
    """A session of the library. Handles are integers."""

    def __init__(self, runtime: Runtime, job: Job) -> None:
        self.version, self._api = open_library(runtime.path)
        self._allocator = self._get("GetAllocatorWithDefaultOptions")
        env, options = self._get("CreateEnv", _FATAL, b"pyort"), self._get("CreateSessionOptions")
        self._call("SetIntraOpNumThreads", options, job.threads)
        self._call("SetSessionGraphOptimizationLevel", options, job.optimization_level)
        for entry in job.config.items():
            self._call("AddSessionConfigEntry", options, *map(encode_text, entry))
        for library in job.operator_libraries:
            self._call("RegisterCustomOpsLibrary_V2", options, os.fsencode(library))
        if isinstance(job.model, str):
            self._session = self._get("CreateSession", env, os.fsencode(job.model), options)
        else:
            self._model = np.frombuffer(job.model, np.uint8)
            self._session = self._get("CreateSessionFromArray", env, self._model.ctypes.data, len(job.model), options)

    def run(self, feeds: dict[str, Data], names: list[str]) -> list[Data]:
        return self._runner(feeds, names, self._read)()

    def prepared(self, feeds: dict[str, Data], names: list[str]) -> Callable[[], object]:
        """Returns a run that converts no data, to be timed."""
        return self._runner(feeds, names, self._api.ReleaseValue)

    def _runner(
        self, feeds: dict[str, Data], names: list[str], take: Callable[[int], Data]
    ) -> Callable[[], list[Data]]:
        """Returns a function that runs the model, and gives each output's handle to `take`."""
        given = {name: data for name, data in feeds.items() if data is not None}
        values = [ffi.gc(ffi.cast("void*", self._value_of(data)), self._release) for data in given.values()]
        input_names, output_names = _c_strings(given), _c_strings(names)

        def run() -> list[Data]:
            inputs, outputs = [int(ffi.cast("uintptr_t", x)) for x in values], ffi.new("uintptr_t[]", len(names))
            self._call("Run", self._session, 0, input_names, inputs, len(inputs), output_names, len(names), outputs)
            return list(map(take, outputs))

        return run

    def _release(self, pointer: Any) -> None:
        self._api.ReleaseValue(int(ffi.cast("uintptr_t", pointer)))

    def _call(self, slot: str, *arguments: Any) -> None:
        if status := getattr(self._api, slot)(*arguments):
            message = decode_text(ffi.string(self._api.GetErrorMessage(status)))
            self._api.ReleaseStatus(status)
            raise Fail(message)

    def _get(self, slot: str, *arguments: Any) -> Any:
        """Returns what the slot writes to its last parameter."""
        out = ffi.new(ffi.typeof(getattr(self._api, slot)).args[-1])
        self._call(slot, *arguments, out)
        return out[0]

    def _value_of(self, data: Data) -> int:
        if isinstance(data, np.ndarray):
            return self._tensor_of(data)
        kind = _MAP if isinstance(data, dict) else _SEQUENCE
        parts = [self._value_of(part) for part in (map(_column, (data, data.values())) if kind == _MAP else data)]
        value = self._get("CreateValue", parts, len(parts), kind)
        for part in parts:
            self._api.ReleaseValue(part)
        return value

    def _tensor_of(self, array: Array) -> int:
        value = self._get(
            "CreateTensorAsOrtValue", self._allocator, list(array.shape), array.ndim, code_of(array.dtype)
        )
        if array.dtype == STRING:
            self._call("FillStringTensor", value, _c_strings(array.flat), array.size)
        elif array.size:
            source = Tensor.from_array(array)
            ctypes.memmove(self._get("GetTensorMutableData", value), source.address, source.size_in_bytes)
        return value

    def _read(self, value: int) -> Data:
        """Copies a value into plain data, and releases it."""
        try:
            if not value or not self._get("HasValue", value):
                return None
            kind = self._get("GetValueType", value)
            if kind == _TENSOR:
                return self._read_tensor(value)
            count = self._get("GetValueCount", value)
            parts = [self._read(self._get("GetValue", value, index, self._allocator)) for index in range(count)]
            return dict(zip(parts[0].tolist(), parts[1].tolist())) if kind == _MAP else parts
        finally:
            self._api.ReleaseValue(value)

    def _read_tensor(self, value: int) -> Array:
        info = self._get("GetTensorTypeAndShape", value)
        dtype = dtype_of(self._get("GetTensorElementType", info))
        sizes = ffi.new("int64_t[]", self._get("GetDimensionsCount", info))
        self._call("GetDimensions", info, sizes, len(sizes))
        self._api.ReleaseTensorTypeAndShapeInfo(info)
        shape = tuple(sizes)
        if dtype == STRING:
            return np.array([self._read_string(value, index) for index in range(prod(shape))], STRING).reshape(shape)
        address, size = self._get("GetTensorMutableData", value), packed_size(prod(shape), dtype)
        return Tensor.from_address(address, size, shape, dtype, CPU_MEMORY).data().copy()

    def _read_string(self, value: int, index: int) -> str:
        size = self._get("GetStringTensorElementLength", value, index)
        text = np.empty(size + 1, np.uint8)
        self._call("GetStringTensorElement", value, size, index, text.ctypes.data)
        return decode_text(text[:size].tobytes())


def _column(items: Any) -> Array:
    """Makes a tensor of a map's keys or values."""
    kinds = set(map(type, items))
    return np.array(list(items), STRING if str in kinds else FLOAT32 if float in kinds else INT64)
