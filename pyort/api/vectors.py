"""`OrtValueVector` is a low-level class of the `onnxruntime` package that libraries use to save a few conversions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyort.api.devices import OrtDevice, device_name
from pyort.api.errors import runtime_errors
from pyort.api.values import OrtValue, tensor_at
from pyort.memory.devices import MemoryInfo


class OrtValueVector(list[OrtValue]):
    """A list of `OrtValue`s, with the methods of the C++ vector that `onnxruntime` has."""

    def push_back(self, value: Any, is_bool_tensor: bool = False) -> None:
        """Appends an `OrtValue` or a DLPack capsule."""
        self.append(value if isinstance(value, OrtValue) else OrtValue.from_dlpack(value))

    def reserve(self, count: int) -> None:
        """Has no effect: a list grows by itself."""

    def shrink_to_fit(self) -> None:
        """Has no effect: a list shrinks by itself."""

    def push_back_batch(
        self,
        tensors: Sequence[Any],
        addresses: Sequence[int],
        element_types: Sequence[Any],
        shapes: Sequence[Sequence[int]],
        devices: Sequence[OrtDevice],
    ) -> None:
        """Appends a value for the memory of each tensor of another library. The caller keeps those alive."""
        for _, address, element_type, shape, device in zip(
            tensors, addresses, element_types, shapes, devices, strict=True
        ):
            info = MemoryInfo(device_name(device._device), device._device)
            with runtime_errors():
                self.append(OrtValue(tensor_at(address, info, element_type, shape)))

    def element_type_at(self, index: int) -> int:
        return self[index].element_type()

    def dlpack_at(self, index: int) -> Any:
        return self[index].__dlpack__()

    def to_dlpacks(self, to_tensor: Any) -> list[Any]:
        """Exports each value as a DLPack capsule, and passes that through `to_tensor` if it is given."""
        return [to_tensor(value.__dlpack__()) if to_tensor else value.__dlpack__() for value in self]
