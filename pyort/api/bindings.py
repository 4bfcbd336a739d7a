"""`IOBinding` and its low-level form `SessionIOBinding` attach values to a session. `copy_tensors` copies them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyort.api.devices import OrtDevice, OrtSyncStream, allocator_named, device_name, named_device
from pyort.api.errors import runtime_errors
from pyort.api.feeds import plain_feeds
from pyort.api.loading import LoadedModel
from pyort.api.settings import as_text
from pyort.api.values import OrtValue, core_value, tensor_at
from pyort.api.vectors import OrtValueVector
from pyort.memory.allocators import default_allocator
from pyort.memory.devices import MemoryInfo
from pyort.memory.values import Tensor
from pyort.runtime import copies
from pyort.runtime.bindings import Binding
from pyort.runtime.environment import environment
from pyort.runtime.results import as_value, detach


class IOBinding:
    """Inputs and outputs that stay attached from one `run_with_iobinding` to the next."""

    def __init__(self, session: LoadedModel) -> None:
        self._binding = Binding(session._session)
        self._input_types = session._input_types

    @property
    def _iobinding(self) -> SessionIOBinding:
        """The same binding, in its low-level form."""
        twin = SessionIOBinding.__new__(SessionIOBinding)
        vars(twin).update(vars(self))
        return twin

    @runtime_errors()
    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Takes whatever `run` takes. Shares the memory of a contiguous array of numbers."""
        if isinstance(arr_on_cpu, OrtValue):
            self.bind_ortvalue_input(name, arr_on_cpu)
            return
        self._binding.session.feeds.require_input(name)
        data = plain_feeds({name: arr_on_cpu}, self._input_types).get(name)
        data = data.view() if isinstance(data, np.ndarray) else data  # The caller may set the array's shape.
        self._binding.bind_input(name, as_value(data, self._input_types[name], default_allocator))

    @runtime_errors()
    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """Binds contiguous memory by its address. The caller keeps it alive."""
        self._binding.bind_input(name, tensor_at(buffer_ptr, self._memory(device_type, device_id), element_type, shape))

    @runtime_errors()
    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._binding.bind_input(name, core_value(ortvalue, f"input {name!r}"))

    @runtime_errors()
    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Binds an output to memory at an address, or to a device.

        Without `buffer_ptr`, runs allocate the output on the device, whatever `element_type` and `shape` say.
        """
        if buffer_ptr is None:
            self._binding.bind_output_to_device(as_text(name), self._memory(device_type, device_id).device)
        elif element_type is None or shape is None:
            raise ValueError("`element_type` and `shape` are to be provided with `buffer_ptr`")
        else:
            tensor = tensor_at(buffer_ptr, self._memory(device_type, device_id), element_type, shape)
            self._binding.bind_output(as_text(name), tensor)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._binding.bind_output(as_text(name), core_value(ortvalue, f"output {name!r}"))

    def get_outputs(self) -> list[OrtValue]:
        """Returns the bound values themselves, in the order of binding. The next run may write over them."""
        return [OrtValue(value) for value in self._binding.output_values()]

    def get_outputs_as_ortvaluevector(self) -> OrtValueVector:
        return OrtValueVector(self.get_outputs())

    @runtime_errors()
    def copy_outputs_to_cpu(self) -> list[Any]:
        """Returns copies, in the form that `run` returns. An output that has not been computed is None."""
        values = self._binding.output_values()
        transfers, allocator = self._binding.session.provisions.transfers, self._binding.session.allocator
        return [
            copies.copy_into(allocator, value, transfers).data()
            if isinstance(value, Tensor)
            else detach(value.data(), allocator, {})
            for value in values
        ]

    def clear_binding_inputs(self) -> None:
        self._binding.clear_inputs()

    def clear_binding_outputs(self) -> None:
        self._binding.clear_outputs()

    def synchronize_inputs(self) -> None:
        """Waits until the devices of all the session's providers have finished their work."""
        with runtime_errors():
            self._binding.session.provisions.synchronize()

    def synchronize_outputs(self) -> None:
        self.synchronize_inputs()

    def _memory(self, device_type: str, device_id: int) -> MemoryInfo:
        """Finds the memory that a device's name stands for.

        A name leaves out the alignment and often the vendor, which an allocator on that device can tell.
        """
        allocators = [*self._binding.session.allocators.ordinary.values(), *environment.allocators.writable()]
        try:
            return allocator_named(allocators, device_type, device_id, -1).info
        except RuntimeError:
            return MemoryInfo(device_type, named_device(device_type, device_id, -1))


class SessionIOBinding(IOBinding):
    """An `IOBinding` that takes an `OrtDevice` in place of a device's name and id."""

    def bind_input(self, name: str, source: Any, *rest: Any) -> None:
        if isinstance(source, OrtDevice):
            super().bind_input(name, device_name(source._device), source.device_id(), *rest)
        else:
            self.bind_cpu_input(name, source)

    def bind_output(self, name: str, device: OrtDevice, *rest: Any) -> None:  # type: ignore[override]
        super().bind_output(name, device_name(device._device), device.device_id(), *rest)

    def get_outputs(self) -> OrtValueVector:
        return OrtValueVector(super().get_outputs())


@runtime_errors()
def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: OrtSyncStream | None = None) -> None:
    """Copies each source into the destination in the same place, which has the same type and as many elements."""
    if stream is not None and not isinstance(stream, OrtSyncStream):
        raise TypeError(f"stream must be an OrtSyncStream or None, not {type(stream).__name__}")
    sources = [core_value(value, "a source") for value in src]
    destinations = [core_value(value, "a destination") for value in dst]
    copies.copy_tensors(sources, destinations, stream._stream if stream else None)
