"""These slots load, describe and run sessions."""

from __future__ import annotations

from typing import Any

from pyort.abi import handles
from pyort.abi.allocators import allocated_text
from pyort.abi.library import ffi
from pyort.abi.slots import Address, OrtApi, Owned, Pointer, slot
from pyort.abi.types import TypeInfo
from pyort.base.addresses import buffer_at
from pyort.base.errors import Fail, InvalidArgument
from pyort.graph.ir import Port
from pyort.memory.allocators import MAX_ALLOCATION, Allocator
from pyort.memory.values import Value
from pyort.runtime.environment import Environment
from pyort.runtime.options import SessionOptions
from pyort.runtime.run_options import RunOptions
from pyort.runtime.session import Session

_values = handles.kinds["OrtValue"]


def model_bytes(model: Address, size: int) -> Any:
    """Returns a view of a model in the caller's memory."""
    if size > MAX_ALLOCATION:
        raise InvalidArgument(f"a model can't have {size} bytes")
    return buffer_at(model, size) if size else b""


@slot(OrtApi)
def CreateSession(env: Environment, path: str, options: SessionOptions | None) -> Owned[Session]:
    return Session(path, options)


@slot(OrtApi)
def CreateSessionFromArray(
    env: Environment, model: Address, size: int, options: SessionOptions | None
) -> Owned[Session]:
    return Session(model_bytes(model, size), options)


@slot(OrtApi)
def Run(
    session: Session,
    options: RunOptions | None,
    input_names: tuple[str, ...],
    inputs: tuple[Value, ...],
    output_names: tuple[str, ...],
    outputs: Pointer,
) -> None:
    wants_one = len(output_names) == 1 and not outputs[0]  # The commonest call needs no loop.
    if wants_one and (results := session.run_tensors(zip(input_names, inputs), output_names, options)):
        outputs[0] = _values.own(results[0])
        return
    given = ffi.unpack(outputs, len(output_names)) if output_names else []
    supplied = [
        _values.resolve(handle, f"Run: the value for output {name!r}") if handle else None
        for name, handle in (zip(output_names, given) if any(given) else ())
    ]
    for place, result in enumerate(session.run_values(dict(zip(input_names, inputs)), output_names, options, supplied)):
        if not given[place]:
            outputs[place] = _values.own(result)


def _port(ports: list[Port], index: int, role: str) -> Port:
    if index >= len(ports):
        raise Fail(f"index {index} is out of range: the model's number of {role} is {len(ports)}")
    return ports[index]


@slot(OrtApi)
def SessionGetInputCount(session: Session) -> int:
    return len(session.inputs)


@slot(OrtApi)
def SessionGetInputName(session: Session, index: int, allocator: Allocator) -> Address:
    return allocated_text(allocator, _port(session.inputs, index, "inputs").name)


@slot(OrtApi)
def SessionGetInputTypeInfo(session: Session, index: int) -> Owned[TypeInfo]:
    return TypeInfo(_port(session.inputs, index, "inputs").type)


@slot(OrtApi)
def SessionGetOutputCount(session: Session) -> int:
    return len(session.outputs)


@slot(OrtApi)
def SessionGetOutputName(session: Session, index: int, allocator: Allocator) -> Address:
    return allocated_text(allocator, _port(session.outputs, index, "outputs").name)


@slot(OrtApi)
def SessionGetOutputTypeInfo(session: Session, index: int) -> Owned[TypeInfo]:
    return TypeInfo(_port(session.outputs, index, "outputs").type)


@slot(OrtApi)
def SessionGetOverridableInitializerCount(session: Session) -> int:
    return len(session.overridable_initializers)


@slot(OrtApi)
def SessionGetOverridableInitializerName(session: Session, index: int, allocator: Allocator) -> Address:
    return allocated_text(allocator, _port(session.overridable_initializers, index, "overridable initializers").name)


@slot(OrtApi)
def SessionGetOverridableInitializerTypeInfo(session: Session, index: int) -> Owned[TypeInfo]:
    return TypeInfo(_port(session.overridable_initializers, index, "overridable initializers").type)
