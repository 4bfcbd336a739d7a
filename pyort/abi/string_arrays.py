"""Shows a string tensor to a caller as ONNX Runtime holds one: an array of C++'s `std::string`."""

from __future__ import annotations

from collections.abc import Iterable

from pyort.abi.library import ffi, lib
from pyort.base.addresses import address_of_pointer
from pyort.memory.element_types import Array, decode_text, encode_text
from pyort.memory.values import Tensor


class MirroredStrings(Tensor):
    """What a tensor becomes once a caller has an address in it. Other tensors pay nothing.

    The caller may write a C++ string at any time without telling us, so each use of an element first compares the two
    copies with what they last agreed on, and the one that has changed wins.
    """

    @classmethod
    def of(cls, tensor: Tensor) -> MirroredStrings:
        """Gives a string tensor its C++ strings, unless it has them. They are filled by `synchronized`."""
        if not isinstance(tensor, cls):
            strings = lib.strings_new(tensor.storage.size)
            if not strings:
                raise MemoryError
            vars(tensor).update(_strings=ffi.gc(strings, lib.strings_delete), _agreed=[""] * tensor.storage.size)
            tensor.__class__ = cls
        assert isinstance(tensor, cls)
        return tensor

    _strings: object
    _agreed: list[str]

    @property
    def storage(self) -> Array:  # type: ignore[override]
        return self.synchronized()

    def assign(self, array: Array) -> None:
        super().assign(array)
        self.synchronized()

    def synchronized(self, indices: Iterable[int] | None = None) -> Array:
        """Makes the two copies of these elements equal, or of all for None, and returns the storage."""
        storage = vars(self)["storage"]
        ours, agreed = storage.reshape(-1), self._agreed
        for index in range(len(agreed)) if indices is None else indices:
            held = lib.strings_get(self._strings, index)
            theirs = ffi.unpack(held.data, held.size)
            if theirs != encode_text(agreed[index]):
                ours[index] = agreed[index] = decode_text(theirs)
            elif ours[index] != agreed[index]:
                content = encode_text(ours[index])
                if not lib.strings_set(self._strings, index, content, len(content)):
                    raise MemoryError
                agreed[index] = ours[index]
        return storage

    def array_address(self) -> int:
        """Returns the address of the first `std::string`, or 0 if the tensor is empty."""
        return address_of_pointer(self._strings) if self.synchronized().size else 0

    def element_address(self, index: int) -> int:
        """Returns the address of one element's bytes."""
        self.synchronized([index])
        return address_of_pointer(lib.strings_get(self._strings, index).data)
