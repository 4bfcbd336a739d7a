"""Chooses the arithmetic of a float32 product from its constant factor, and gives the layout that it needs.

MatMul, Gemm and the convolutions share this choice. Their lowerings read it back from the packed weight.
"""

from __future__ import annotations

import numpy as np

from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT16, FLOAT32, INT64, Array
from pyort.plan.packing.bfloat16 import RoundedPanels
from pyort.plan.packing.layouts import Bfloat16Panels, Float16Panels, Layout, pointer_to, repays_pairing
from pyort.plan.target import Target

_LEAST_ROUNDED_SIDE = 32  # With less depth or fewer columns, rounding the input costs what the product saves.
_LEAST_NARROWED_SIZE = 1 << 16  # Weights with fewer elements stay in the cache, where widening them would only cost.
_BITS_THAT_HALVES_LACK = (1 << 13) - 1


def product_layout(target: Target, weight: Fact, plain: Layout, *, may_round: bool) -> Layout:
    """Chooses among the rounded, the paired and the plain product, and gives `plain` adapted to the choice.

    `may_round` tells whether the innermost run of the depth is even, so that two steps of it can share a word.
    """
    batches, depth, columns = plain.shape_of(weight.shape)
    is_roundable = may_round and batches == 1 and depth % 2 == 0 and min(depth, columns) >= _LEAST_ROUNDED_SIDE
    if target.rounds_products and is_roundable:
        return plain._replace(kind=RoundedPanels)
    is_paired = target.pairs_products and repays_pairing(batches, depth, columns)
    return narrowed_if_exact(target, weight, plain._replace(is_surveyed=is_paired))


def narrowed_if_exact(target: Target, weight: Fact, layout: Layout) -> Layout:
    """Gives the layout in bfloat16 or float16 if that loses no bit of the weight, and otherwise as it is.

    A model that was trained in half precision then takes half the bytes, and decoding is bound by those.
    """
    if weight.stored is None or weight.size < _LEAST_NARROWED_SIZE:
        return layout
    exact, columns = _exact_halves(target, weight.stored), layout.shape_of(weight.shape)[2]
    if exact >> lib.ELEMENT_BFLOAT16 & 1 and target.kernels.micro_kernels["bfloat16"].padded(columns) == columns:
        return layout._replace(kind=Bfloat16Panels)
    return layout._replace(kind=Float16Panels) if exact >> lib.ELEMENT_FLOAT16 & 1 else layout


def _exact_halves(target: Target, weight: Array) -> int:
    """Gives a bit for each `enum element` of 16 bits that holds the weight exactly."""
    if weight.dtype != FLOAT32:
        return 1 << (lib.ELEMENT_FLOAT16 if weight.dtype == FLOAT16 else lib.ELEMENT_BFLOAT16)
    if (weight.flat[:16].view(np.uint32) & _BITS_THAT_HALVES_LACK).any():
        return 0
    flat, exact = weight.ravel("K"), np.zeros(1, INT64)
    target.kernels.call("exact_halves", target.pool.pointer, x=pointer_to(flat), out=pointer_to(exact), count=flat.size)
    return exact.item()
