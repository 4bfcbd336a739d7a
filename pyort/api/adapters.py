"""`LoraAdapter` gives a run its adapter, and `AdapterFormat` reads and writes adapter files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from operator import index
from typing import Any

from pyort.api.errors import runtime_errors
from pyort.api.settings import as_text
from pyort.api.values import OrtValue, core_value
from pyort.memory.values import Tensor
from pyort.runtime.adapters import Adapter

Path = str | os.PathLike[Any]


@runtime_errors()
def _load(adapter: Adapter, source: Path | bytes) -> None:
    if isinstance(source, (bytes, bytearray, memoryview)):
        adapter.load_bytes(source)
    else:
        adapter.load_file(os.fsdecode(source))


class LoraAdapter:
    """Parameters for `RunOptions.add_active_adapter`. It has none until it is loaded."""

    def __init__(self) -> None:
        self._adapter = Adapter()

    def Load(self, source: Path | bytes, /) -> None:
        """Loads the parameters from a path or from a file's content. If that fails, the adapter stays as it was."""
        _load(self._adapter, source)


class AdapterFormat:
    """Reads and writes `.onnx_adapter` files."""

    def __init__(self, adapter: Adapter | None = None) -> None:
        if adapter is not None and not isinstance(adapter, Adapter):
            raise TypeError("AdapterFormat() takes no argument; to read a file, use AdapterFormat.read_adapter")
        self._adapter = adapter or Adapter()

    @staticmethod
    def read_adapter(file_path: Path | bytes) -> AdapterFormat:
        """Reads an adapter from a path or from a file's content."""
        adapter = Adapter()
        _load(adapter, file_path)
        return AdapterFormat(adapter)

    @runtime_errors()
    def export_adapter(self, file_path: Path) -> None:
        """Writes the adapter to a file. If it fails, no new file is left, and a file that was there is unchanged."""
        self._adapter.export(os.fsdecode(file_path))

    def get_format_version(self) -> int:
        from pyort.runtime.adapter_format import FORMAT_VERSION

        return FORMAT_VERSION

    def get_adapter_version(self) -> int:
        return self._adapter.adapter_version

    def set_adapter_version(self, adapter_version: int) -> None:
        self._adapter.adapter_version = _version(adapter_version)

    def get_model_version(self) -> int:
        return self._adapter.model_version

    def set_model_version(self, model_version: int) -> None:
        self._adapter.model_version = _version(model_version)

    def get_parameters(self) -> dict[str, OrtValue]:
        """Returns the parameters without copying.

        Each value, and any array taken from it, keeps the adapter's memory alive.
        """
        return {name: OrtValue(tensor) for name, tensor in self._adapter.parameters.items()}

    def set_parameters(self, params: Mapping[str, OrtValue]) -> None:
        """Replaces all parameters. Their memory is shared, and read by `export_adapter`."""
        tensors = {}
        for name, value in params.items():
            tensor = core_value(value, f"the parameter {as_text(name)!r}")
            if not isinstance(tensor, Tensor):
                raise RuntimeError(f"the parameter {name!r} must be a tensor, and is {value.data_type()}")
            tensors[name] = tensor
        self._adapter.parameters = tensors

    # The class of `onnxruntime`'s extension module has these in place of the methods.
    format_version = property(get_format_version)
    adapter_version = property(get_adapter_version, set_adapter_version)
    model_version = property(get_model_version, set_model_version)
    parameters = property(get_parameters, set_parameters)


def _version(number: int) -> int:
    """Returns the number as an `int`, or raises if it doesn't fit 32 bits."""
    if not -(1 << 31) <= index(number) < 1 << 31:
        raise TypeError(f"a version is an integer of 32 bits, and {number} is out of range")
    return index(number)
