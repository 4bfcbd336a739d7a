"""A LoRA adapter is a set of named tensors that a run feeds in place of a model's overridable initializers."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from pyort.base.errors import Fail, InvalidArgument, OrtError
from pyort.base.files import replacing
from pyort.base.interrupts import pass_on_interrupt
from pyort.base.snapshots import Snapshot
from pyort.memory.allocators import KERNEL_ALIGNMENT, Allocator, default_allocator
from pyort.memory.element_types import UINT8
from pyort.memory.values import Tensor
from pyort.runtime.copies import copy_into, on_host
from pyort.runtime.environment import environment


class Adapter:
    """Loaded parameters are views of one block, which each of them keeps alive. Nothing points back here."""

    def __init__(self) -> None:
        self.adapter_version = 0
        self.model_version = 0
        # The dict is replaced and never changed, since a run on another thread may be reading it.
        self.parameters: dict[str, Tensor] = {}

    def load_file(self, path: str, device_allocator: Allocator | None = None) -> None:
        try:
            with open(path, "rb") as file:
                snapshot = Snapshot(file)
                snapshot.fetch(file)
        except (OSError, ValueError) as error:
            pass_on_interrupt(error)
            raise InvalidArgument(
                f"can't read the adapter {path!r}: {getattr(error, 'strerror', None) or error}"
            ) from None
        self._load(snapshot.data, device_allocator, f"the adapter {path!r}")

    def load_bytes(self, image: Any, device_allocator: Allocator | None = None) -> None:
        self._load(memoryview(image).cast("B"), device_allocator, "the adapter")

    def _load(self, image: memoryview, device_allocator: Allocator | None, role: str) -> None:
        """Copies the parameters out of a file's bytes, onto the device if an allocator is given.

        `role` names the adapter in errors. After a failure, the adapter is as it was.
        """
        from pyort.runtime.adapter_format import read_contents  # Only adapter files need the flatbuffers package.

        try:
            contents = read_contents(image)
        except OrtError as error:
            raise Fail(f"can't load {role}: {error}") from None
        rooms = [part.size + -part.size % KERNEL_ALIGNMENT for part in contents.parameters.values()]
        block = default_allocator.empty((sum(rooms),), UINT8)
        parameters = {}
        for (name, part), offset in zip(contents.parameters.items(), accumulate(rooms, initial=0)):
            room = block[offset : offset + part.size]
            room.data[:] = image[part.start : part.start + part.size]
            tensor = Tensor.from_buffer(room, part.shape, part.dtype, default_allocator.info)
            parameters[name] = (
                copy_into(device_allocator, tensor, environment.transfers) if device_allocator else tensor
            )
        self.adapter_version, self.model_version = contents.adapter_version, contents.model_version
        self.parameters = parameters

    def export(self, path: str) -> None:
        """Touches no file until the whole image is built, and then replaces `path` in one step."""
        from pyort.runtime.adapter_format import build_image

        parameters = {name: on_host(tensor) for name, tensor in self.parameters.items()}
        image = build_image(self.adapter_version, self.model_version, parameters)
        with replacing(path) as file:
            file.write(image)
