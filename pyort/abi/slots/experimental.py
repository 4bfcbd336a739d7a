"""These slots are the functions of include/onnxruntime_experimental_c_api.inc."""

from __future__ import annotations

from pyort.abi.slots import Address, Experimental, Owned, slot
from pyort.memory.allocators import find_allocation
from pyort.runtime.session import Session


@slot(Experimental)
def OrtApi_ExperimentalApiTest_SinceV28() -> int:
    return 12345


@slot(Experimental)
def OrtApi_FindAllocation_SinceV32(address: Address) -> tuple[Address, int, int]:
    found = find_allocation(address)
    return (found.address, found.size, found.offset) if found else (0, 0, 0)


@slot(Experimental)
def OrtApi_SessionGetBufferPoolStats_SinceV32(session: Session) -> Owned[dict[str, str]]:
    return {name: str(figure) for name, figure in session.executor.captures.statistics().items()}
