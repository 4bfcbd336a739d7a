"""A stream is a device's queue of work. It is the object behind `OrtSyncStream`."""

from __future__ import annotations

from collections.abc import Mapping

from pyort.memory.devices import Device


class SyncStream:
    """A device's queue of work. A provider subclasses it, and its data transfer gets it with each copy."""

    handle = 0  # This is the driver's own name for the queue, such as a `CUstream`.
    device: Device | None = None  # It is None for a stream that serves any device.

    def synchronize(self) -> None:
        """Returns when all the work that was queued is done."""
        raise NotImplementedError

    def on_run_end(self) -> None:
        """Ends each run that used the stream."""


class StreamSource:
    """A second base class for the factory of a provider whose devices have streams."""

    def create_stream(self, device: Device, options: Mapping[str, str]) -> SyncStream:
        raise NotImplementedError
