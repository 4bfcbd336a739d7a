"""Owns a plugin's `OrtEpFactory`, which the factory that the core sees shares with every provider that it makes."""

from __future__ import annotations

from typing import Any

from pyort.abi import foreign, handles
from pyort.abi.foreign import Struct
from pyort.abi.library import raise_for_status
from pyort.memory.devices import MemoryInfo


class NativeFactory:
    """The plugin's `release` function is called when the last reference to this object is gone."""

    def __init__(self, address: int, release: Any) -> None:
        self.struct = Struct("OrtEpFactory", address)
        self._scope = scope = handles.Scope()  # The plugin may keep pointers to what is lent in this scope.
        foreign.on_release(self, _release_factory, release, address, scope)
        self.name = foreign.text_of(self.struct.call("GetName"))

    @property
    def has_streams(self) -> bool:
        return self.struct.call_or(False, "IsStreamAware")

    def info_handle(self, info: MemoryInfo) -> int:
        """Returns a handle for the info.

        It is the plugin's own where that is still live, since plugins compare them.
        """
        kind = handles.kinds["OrtMemoryInfo"]
        own = (handle for handle, known in list(kind.objects.items()) if known is info and handle not in kind.borrowed)
        return next(own, 0) or self._scope.lend("OrtMemoryInfo", info)


def _release_factory(release: Any, address: int, scope: handles.Scope) -> None:
    with scope:
        raise_for_status(foreign.call(release, address))
