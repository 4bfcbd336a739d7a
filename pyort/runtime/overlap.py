"""Finds the supplied outputs that kernels must not write while a run goes on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from operator import itemgetter

import numpy as np

from pyort.base.addresses import address_of
from pyort.memory.element_types import Array
from pyort.memory.values import Data, Tensor


def sharing_memory(outputs: Mapping[int, Tensor], inputs: Iterable[Data]) -> set[int]:
    """The places of the outputs that overlap an input or each other. Every array comes from a `Tensor`."""
    arrays: list[tuple[int | None, Array]] = [(place, tensor.storage) for place, tensor in outputs.items()]
    for data in inputs:
        if isinstance(data, np.ndarray):
            arrays.append((None, data))
        elif isinstance(data, list):
            arrays += [(None, item) for item in data if isinstance(item, np.ndarray)]
    spans = [(address_of(array), array.nbytes, place) for place, array in arrays if array.size]
    shared: set[int | None] = set()
    reach, reacher = 0, None
    for start, size, place in sorted(spans, key=itemgetter(0)):
        if start < reach:
            shared |= {place, reacher}
        if start + size > reach:
            reach, reacher = start + size, place
    return {place for place in shared if place is not None}
