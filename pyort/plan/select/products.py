"""Chooses the arithmetic of a float32 product from its constant factor, and gives the layout that it needs.

MatMul, Gemm and the convolutions share this choice. Their lowerings read it back from the packed weight.
"""

from __future__ import annotations

import numpy as np

from pyort.memory.element_types import Array
from pyort.plan.packing.bfloat16 import RoundedPanels
from pyort.plan.packing.layouts import Bfloat16Panels, Layout, repays_pairing
from pyort.plan.target import Target

_LEAST_ROUNDED_SIDE = 32  # With less depth or fewer columns, rounding the input costs what the product saves.
_LEAST_NARROWED_SIZE = 1 << 16  # Weights with fewer elements stay in the cache, where widening them would only cost.


def product_layout(target: Target, weight: Array, plain: Layout, *, may_round: bool) -> Layout:
    """Chooses among the rounded, the paired and the plain product, and gives `plain` adapted to the choice.

    `may_round` tells whether the innermost run of the depth is even, so that two steps of it can share a word.
    """
    batches, depth, columns = plain.shape_of(weight.shape)
    is_roundable = may_round and batches == 1 and depth % 2 == 0 and min(depth, columns) >= _LEAST_ROUNDED_SIDE
    if target.rounds_products and is_roundable:
        return plain._replace(kind=RoundedPanels)
    is_paired = target.pairs_products and repays_pairing(batches, depth, columns)
    return narrowed_if_exact(target, weight, plain._replace(is_surveyed=is_paired))


def narrowed_if_exact(target: Target, weight: Array, layout: Layout) -> Layout:
    """Gives the layout in bfloat16 if that loses no bit of the weight, and otherwise as it is.

    A model that was trained in bfloat16 then takes half the bytes, and decoding is bound by those.
    """
    if weight.size < _LEAST_NARROWED_SIZE or weight.flat[:16].view(np.uint16)[::2].any():
        return layout
    *_, columns = layout.shape_of(weight.shape)
    if columns % (2 * target.kernels.lanes) or np.bitwise_or.reduce(weight.view(np.uint32), None) & 0xFFFF:
        return layout
    return layout._replace(kind=Bfloat16Panels)
