"""Keeps inputs and outputs attached to a session from run to run. `Binding` is the object behind `OrtIoBinding`."""

from __future__ import annotations

from typing import NamedTuple

from pyort.base.errors import InvalidArgument
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.devices import Device, MemoryInfo, describe_device
from pyort.memory.values import NoValue, Value
from pyort.runtime.run_options import RunOptions
from pyort.runtime.session import Session


class _Output(NamedTuple):
    value: Value | None  # It is the caller's buffer, or the last result.
    allocator: Allocator | None  # It is None for a caller's buffer, which is never replaced.


def _allocator_on(session: Session, device: Device) -> Allocator | None:
    """Finds an allocator for a device, or returns None.

    Python names a device without its alignment, and often without its vendor, so the match is loose.
    """
    for known, allocator in session.allocators.ordinary.items():
        loosely = known._replace(alignment=device.alignment, vendor=device.vendor and known.vendor)
        if loosely == device and known.alignment >= device.alignment:
            return session.allocators.find(device) or allocator
    return CpuAllocator(MemoryInfo(device=device)) if device._replace(alignment=0) == Device() else None


class Binding:
    """Keeps its session and its values alive. A binding serves one run at a time."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._inputs: dict[str, Value] = {}
        self._outputs: dict[str, _Output] = {}  # They are in the order in which the names were first bound.

    def bind_input(self, name: str, value: Value) -> None:
        """Attaches a value that each run reads anew, so later changes to its memory count."""
        self.session.feeds.require_input(name)
        self._inputs[name] = value

    def bind_output(self, name: str, value: Value) -> None:
        """Attaches a buffer that runs fill in place. An empty value has runs allocate the output on the CPU."""
        is_empty = isinstance(value, NoValue)
        self._outputs[name] = _Output(None, self.session.allocator) if is_empty else _Output(value, None)

    def bind_output_to_device(self, name: str, device: Device) -> None:
        """Has runs allocate the output on a device.

        Programs name the device of the provider that they wished for, so the CPU stands in for a missing one.
        """
        session = self.session
        allocator = _allocator_on(session, device)
        if allocator is None:
            allocator = session.allocator
            session.logger.warning(
                f"the session has no memory on {describe_device(device)}, so output {name!r} stays on the CPU"
            )
        self._outputs[name] = _Output(None, allocator)

    def clear_inputs(self) -> None:
        self._inputs = {}

    def clear_outputs(self) -> None:
        self._outputs = {}

    def output_names(self) -> list[str]:
        return list(self._outputs)

    def output_values(self) -> list[Value]:
        """Returns the outputs in the order of binding. One that is bound to a device is empty until a run."""
        return [output.value or NoValue() for output in self._outputs.values()]

    def run(self, session: Session, options: RunOptions | None) -> None:
        """Runs the session on what is bound.

        An output bound to a device is written over while its shape stays the same, as programs expect.
        """
        if session is not self.session:
            raise InvalidArgument("a binding must be run by the session that it was created for")
        names, outputs = list(self._outputs), list(self._outputs.values())
        homes = {place: output.allocator for place, output in enumerate(outputs) if output.allocator}
        results = session.run_values(self._inputs, names, options, [output.value for output in outputs], homes)
        for place, allocator in homes.items():
            self._outputs[names[place]] = _Output(results[place], allocator)
