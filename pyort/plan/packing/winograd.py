"""The weights of convolutions for the kernels `winograd` and `line_winograd`, and the factors that transform them."""

from __future__ import annotations

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pyort.base.addresses import address_of
from pyort.graph.facts import Fact
from pyort.kernels._native import ffi
from pyort.kernels.binding import Kernels
from pyort.memory.element_types import FLOAT32, Array
from pyort.plan.packing.layouts import Layout, Panels

_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}  # They must agree with kernels/simd/winograd.c.


@cache
def line_evaluation(size: int) -> Array:
    """Gives the matrix that takes 3 taps to `size` + 2 points."""
    points = _POINTS[size]
    rows = [
        np.array([1, p, p * p]) / (prod(p - q for q in points if q != p) * (1 if p or size == 4 else -1))
        for p in points
    ]
    return np.array([*rows, (0, 0, 1)], FLOAT32)


def by_filters(weight: Array, group: int) -> Array:
    """Gives the direct product's matrix for each group. Its depth goes by tap and channel, and a column is a filter."""
    return weight.transpose(0, *range(2, weight.ndim), 1).reshape(group, len(weight) // group, -1).swapaxes(1, 2)


def by_taps(weight: Array, size: int) -> Array:
    """Gives the direct product's matrix. The tile size only tells layouts apart."""
    return by_filters(weight, 1)


class Survey(NamedTuple):
    """What the kernel `winograd_survey` says of some weights."""

    rows: Array

    @staticmethod
    def size_in_floats(kernels: Kernels, channels: int) -> int:
        return 3 * kernels.whole_vectors(channels)

    @property
    def suits(self) -> bool:
        """Whether the method keeps the rules of numerics with these weights."""
        return bool(self.rows.reshape(3, -1)[2, 0])

    def take(self, direct: Panels, channels: int) -> None:
        """Fills the survey from the direct product's panels."""
        sizes = {"taps": direct.depth // channels, "channels": channels, "columns": direct.columns}
        addresses = {"panels": address_of(direct.storage), "out": address_of(self.rows)}
        direct.kernels.call("winograd_survey", ffi.NULL, element=direct.element, **addresses, **sizes)


class WinogradPanels(Panels):
    """The direct product's panels, and then their survey."""

    is_known_finite = False  # Their storage has no word for it.

    def __init__(self, weight: Fact, layout: Layout, kernels: Kernels) -> None:
        super().__init__(weight, layout, kernels)
        self.channels = int(weight.shape[1])

    @property
    def tile_size(self) -> int:
        return self.layout.parameters[0]

    @property
    def size_in_bytes(self) -> int:
        return self.survey_offset + Survey.size_in_floats(self.kernels, self.channels) * FLOAT32.itemsize

    @property
    def survey(self) -> Survey:
        return Survey(self.storage[self.survey_offset :].view(FLOAT32))

    def fill(self, weight: Array, pool: Any) -> None:
        weight = np.ascontiguousarray(weight, FLOAT32)
        addresses = {"x": address_of(weight), "out": address_of(self.storage)}
        self.kernels.call("winograd_pack", pool, **addresses, channels=self.channels, columns=self.columns)
        self.survey.take(self, self.channels)


class Threes:
    """How `line_winograd` cuts a kernel's rows into runs of three taps.

    The point 0 sees only the first tap of a three, and infinity only the last. So a short three saves one of those
    points, and a lone tap, put in the middle, saves both.
    """

    def __init__(self, weight: Fact) -> None:
        self.channels, self.y_taps, self.x_taps = map(
            int, (weight.shape[1], prod(weight.shape[2:-1]), weight.shape[-1])
        )
        self.count, rest = -(-self.x_taps // 3), self.x_taps % 3
        self.last_start = 3 * (self.count - 1) - (rest == 1)
        used = [self.count - (rest == 1), *[self.count] * 4, self.count - (rest != 0)]
        self.depths = [count * self.y_taps * self.channels for count in used]

    def survey_of(self, direct: Panels) -> Survey:
        """Judges the weights once for all the plans of a session."""
        if Survey not in direct.derived:
            survey = Survey(np.empty(Survey.size_in_floats(direct.kernels, self.channels), FLOAT32))
            survey.take(direct, self.channels)
            direct.derived[Survey] = survey
        return direct.derived[Survey]
