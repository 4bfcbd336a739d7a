"""`OrtValueVector` is a low-level class of the `onnxruntime` package that libraries use to save a few conversions."""

from __future__ import annotations

from typing import Any

from pyort.api.values import OrtValue


class OrtValueVector(list[OrtValue]):
    """A list of `OrtValue`s, with the methods of the C++ vector that `onnxruntime` has."""

    def push_back(self, value: Any, is_bool_tensor: bool = False) -> None:
        """Appends an `OrtValue` or a DLPack capsule."""
        self.append(value if isinstance(value, OrtValue) else OrtValue.from_dlpack(value))

    def reserve(self, count: int) -> None:
        """Has no effect: a list grows by itself."""

    def element_type_at(self, index: int) -> int:
        return self[index].element_type()

    def dlpack_at(self, index: int) -> Any:
        return self[index].__dlpack__()

    def to_dlpacks(self, to_tensor: Any) -> list[Any]:
        """Exports each value as a DLPack capsule, and passes that through `to_tensor` if it is given."""
        return [to_tensor(value.__dlpack__()) if to_tensor else value.__dlpack__() for value in self]
