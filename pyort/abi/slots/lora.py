"""These slots load LoRA adapters, and make them active in a run's options."""

from __future__ import annotations

from pyort.abi.slots import Address, OrtApi, Owned, slot
from pyort.base.addresses import buffer_at
from pyort.base.errors import Fail, InvalidArgument
from pyort.memory.allocators import MAX_ALLOCATION, Allocator
from pyort.memory.devices import CPU
from pyort.runtime.adapters import Adapter
from pyort.runtime.run_options import RunOptions


def _of_a_device(allocator: Allocator | None) -> Allocator | None:
    """Returns the allocator, or raises if it gives CPU memory."""
    if allocator is not None and allocator.info.device.type == CPU:
        raise Fail("an adapter's allocator must be that of a device; pass NULL to keep the parameters on the CPU")
    return allocator


@slot(OrtApi)
def CreateLoraAdapter(path: str, allocator: Allocator | None) -> Owned[Adapter]:
    adapter = Adapter()
    adapter.load_file(path, _of_a_device(allocator))
    return adapter


@slot(OrtApi)
def CreateLoraAdapterFromArray(image: Address, size: int, allocator: Allocator | None) -> Owned[Adapter]:
    if size > MAX_ALLOCATION:
        raise InvalidArgument(f"an adapter can't have {size} bytes")
    adapter = Adapter()
    adapter.load_bytes(buffer_at(image, size) if size else b"", _of_a_device(allocator))
    return adapter


@slot(OrtApi)
def RunOptionsAddActiveLoraAdapter(options: RunOptions, adapter: Adapter) -> None:
    options.activate(adapter)
