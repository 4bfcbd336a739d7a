"""Panels of 8-bit weights, and the arguments by which `integer_pack` makes them."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Shape
from pyort.kernels._native import lib
from pyort.kernels.binding import Kernels
from pyort.memory.element_types import FLOAT32, INT32, UINT8, Array, DType
from pyort.plan.ir.terms import Tensor
from pyort.plan.packing.layouts import Packed, pointer_to


class IntegerStorage:
    """Where the parts of packed matrices of bytes lie: the panels, then each column's sum, and then any schedules.

    The depth is `runs` runs of equal length. uint8 is stored less 128.
    """

    def __init__(self, kernels: Kernels, dtype: DType, shape: Shape, runs: int = 1) -> None:
        self.micro_kernel = kernel = kernels.micro_kernels["int8"]
        self.batches, depth, self.columns = shape
        self.runs, self.run_depth = runs, depth // runs
        self.flips = 0x80 * (dtype == UINT8)
        self.steps = (self.run_depth + kernel.step_depth - 1) // kernel.step_depth
        self.vectors = self.batches * ((self.columns + kernels.lanes - 1) // kernels.lanes)
        self.sums_offset = self.vectors * kernels.lanes * runs * self.steps * kernel.step_depth
        self.schedules_offset = self.sums_offset + self.vectors * kernels.lanes * INT32.itemsize
        schedules = self.vectors * (kernels.lanes + runs * (lib.SCHEDULE_LISTS + self.steps))
        self.size: Dim = self.schedules_offset + (schedules * INT32.itemsize if kernel.has_schedules else 0)

    def packing_arguments(self, strides: Shape) -> dict[str, Any]:
        """Gives all that `integer_pack` takes but the addresses, for matrices with these strides."""
        sizes = {"batches": self.batches, "runs": self.runs, "depth": self.run_depth, "columns": self.columns}
        steps = dict(zip(("batch_stride", "depth_stride", "column_stride"), strides))
        return sizes | steps | {"flips": self.flips, "step_depth": self.micro_kernel.step_depth}

    def parts_of(self, storage: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Gives the panels, the sums and the schedules, as views of the storage's bytes."""
        sums = storage.sliced(0, self.sums_offset, self.schedules_offset - self.sums_offset)
        schedules = storage.sliced(0, self.schedules_offset, self.size - self.schedules_offset)
        return storage.sliced(0, 0, self.sums_offset), sums, schedules if self.micro_kernel.has_schedules else None


class IntegerPanels(Packed):
    """Constant matrices of 8 bits. Their lowest and highest weight, counting 0, follow as floats, then `reach`."""

    format = "int8"

    @property
    def parts(self) -> IntegerStorage:
        return IntegerStorage(self.kernels, self.dtype, (self.batches, self.depth, self.columns), self.layout.runs)

    @property
    def size_in_bytes(self) -> int:
        return int(self.parts.size) + 2 * FLOAT32.itemsize + INT32.itemsize

    @property
    def reach(self) -> Array:
        """The most that the weights of one sign add up to in a column. Only panels with schedules have it."""
        return self.storage[-INT32.itemsize :].view(INT32)

    def range_tensor(self) -> Tensor:
        return self.tensor().sliced(0, self.parts.size, 2 * FLOAT32.itemsize)

    def fill(self, weight: Array, pool: Any) -> None:
        matrices, parts, start = self.layout.matrices_of(weight), self.parts, pointer_to(self.storage)
        self.storage[parts.size :] = 0
        self.kernels.call(
            "integer_pack",
            pool,
            x=pointer_to(matrices),
            out=start,
            out_sums=start + parts.sums_offset,
            out_schedules=start + parts.schedules_offset if parts.micro_kernel.has_schedules else None,
            out_reach=pointer_to(self.reach) if parts.micro_kernel.has_schedules else None,
            **parts.packing_arguments(matrices.strides),
        )
        if parts.micro_kernel.has_schedules:
            panels = self.storage[: parts.sums_offset].view(np.int8)
            self.storage[parts.size :].view(FLOAT32)[:2] = panels.min(initial=0), panels.max(initial=0)

    def matrices(self) -> Array:
        parts, step = self.parts, self.micro_kernel.step_depth
        words = self._unpanelled(self.storage[: parts.sums_offset].view(f"u{step}"), parts.runs * int(parts.steps))
        by_run = words.swapaxes(1, 2).copy().view(UINT8).reshape(self.batches, self.columns, parts.runs, -1)
        matrices = by_run[..., : parts.run_depth].reshape(self.batches, self.columns, -1).swapaxes(1, 2)
        return (matrices ^ parts.flips).view(self.dtype)
