"""These slots bind inputs and outputs to a session, and run it on them."""

from __future__ import annotations

from pyort.abi import handles
from pyort.abi.allocators import allocated_bytes
from pyort.abi.library import ffi
from pyort.abi.slots import Address, Handle, OrtApi, Owned, Pointer, slot
from pyort.base.addresses import buffer_at
from pyort.memory.allocators import Allocator
from pyort.memory.devices import MemoryInfo
from pyort.memory.element_types import encode_text
from pyort.memory.values import Value
from pyort.runtime.bindings import Binding
from pyort.runtime.session import Session

_run_options = handles.kinds["OrtRunOptions"]


@slot(OrtApi)
def CreateIoBinding(session: Session) -> Owned[Binding]:
    return Binding(session)


@slot(OrtApi)
def BindInput(binding: Binding, name: str, value: Value) -> None:
    binding.bind_input(name, value)


@slot(OrtApi)
def BindOutput(binding: Binding, name: str, value: Value) -> None:
    binding.bind_output(name, value)


@slot(OrtApi)
def BindOutputToDevice(binding: Binding, name: str, info: MemoryInfo) -> None:
    binding.bind_output_to_device(name, info.device)


@slot(OrtApi)
def ClearBoundInputs(binding: Binding) -> None:
    binding.clear_inputs()


@slot(OrtApi)
def ClearBoundOutputs(binding: Binding) -> None:
    binding.clear_outputs()


@slot(OrtApi)
def SynchronizeBoundInputs(binding: Binding) -> None:
    binding.session.provisions.synchronize()


@slot(OrtApi)
def SynchronizeBoundOutputs(binding: Binding) -> None:
    binding.session.provisions.synchronize()


@slot(OrtApi)
def RunWithBinding(session: Session, options: Handle, binding: Binding) -> None:
    """Programs pass NULL for the options, although ONNX Runtime's header doesn't call them optional."""
    binding.run(session, _run_options.resolve(options, "RunWithBinding: `run_options`") if options else None)


def _array_of(numbers: list[int]) -> bytes:
    """Returns the bytes of a C array of pointer-sized numbers."""
    return ffi.buffer(ffi.new("uintptr_t[]", numbers))[:]


@slot(OrtApi)
def GetBoundOutputNames(binding: Binding, allocator: Allocator, lengths: Pointer) -> tuple[Address, int]:
    """The names come joined, with no NUL between them."""
    names = [encode_text(name) for name in binding.output_names()]
    lengths[0] = 0
    if not names:
        return 0, 0
    joined = allocated_bytes(allocator, b"".join(names) + b"\0")
    try:
        lengths[0] = allocated_bytes(allocator, _array_of([len(name) for name in names]))
    except BaseException:
        allocator.free(joined)
        raise
    return joined, len(names)


@slot(OrtApi)
def GetBoundOutputValues(binding: Binding, allocator: Allocator, output: Pointer) -> int:
    values = binding.output_values()
    output[0] = 0
    if values:
        empty = _array_of([0] * len(values))
        output[0] = allocated_bytes(allocator, empty)  # This comes first, so that a failure leaves no handle behind.
        buffer_at(output[0], len(empty))[:] = _array_of([handles.kinds["OrtValue"].own(value) for value in values])
    return len(values)
