"""Repacks the weight of a `MatMulFpQ4`, so that the matrix engine's product of blocks takes it."""

from __future__ import annotations

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.ir import Node, Value
from pyort.memory.element_types import FLOAT32
from pyort.ops.microsoft import MICROSOFT
from pyort.optimize.matcher import Input, Op, Unsuited, rewrite


@rewrite(Op("MatMulFpQ4", Input("a"), Input("b"), Input("b_shape"), domain=MICROSOFT, name="product"), dtype=FLOAT32)
def product_of_four_bits(a: Value, b: Value, b_shape: Value, product: Node) -> Node | Unsuited:
    """Gives a `MatMulNBits`, whose scales and zero points lie apart, and whose bytes hold neighbouring codes."""
    from pyort.ops.microsoft.byte_blocks import four_bit_blocks  # Other models load without it.

    if b.constant is None or b_shape.constant is None or not b.constant.size:
        return Unsuited("its weight is not a constant, or is empty")
    try:
        codes, scales, zeros = four_bit_blocks(b.constant, b_shape.constant, **product.attributes)
    except InvalidArgument as error:
        return Unsuited(str(error))
    if zeros.max() > 15:
        return Unsuited("a zero point has more than four bits")
    even_zeros = np.pad(zeros, [(0, 0), (0, zeros.shape[1] % 2)])
    packed_codes, packed_zeros = (x[..., ::2] | x[..., 1::2] << 4 for x in (codes, even_zeros))
    parts = {"codes": packed_codes, "scales": scales.copy(), "zeros": packed_zeros}
    depth, columns = b_shape.constant.tolist()
    attributes = {"K": depth, "N": columns, "block_size": codes.shape[2]}
    weights = [Value(f"{b.name}_{name}", part) for name, part in parts.items()]
    return Node("MatMulNBits", [a, *weights], [], attributes, domain=MICROSOFT, version=1)
