"""The operators of language models with several residual streams, and of their memories of n-grams."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Shape
from pyort.kernels._native import lib
from pyort.memory.element_types import INT32, INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.branches import by_branch
from pyort.ops.microsoft.engrams import LEAST_AGREEMENT
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import add, affine, clamp, combine, in_own_type, multiply, number
from pyort.plan.lower.operators.reductions import reduced
from pyort.plan.lower.operators.statistics import standardized
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type


def _normalized(plan: Builder, x: Term, scale: Term | None, epsilon: float) -> Term:
    y = standardized(plan, x, [x.ndim - 1], epsilon, centers=False)
    return multiply(plan, y, scale) if scale else y


@lowering("BranchwiseRMSNorm", domain=MICROSOFT, approximate=True)
def branchwise_rms_norm(
    plan: Builder, streams: Term, scale: Term | None = None, *, num_branches: int, epsilon: float
) -> Term:
    require_float32(streams, scale)
    *_, branches, width = shape = by_branch(streams, num_branches)
    if scale and scale.shape != (width,):
        if scale.shape not in ((branches * width,), (branches, width)):
            raise Declined("its scale doesn't fit its branches")
        scale = plan.reshape(scale, (branches, width))
    return plan.reshape(_normalized(plan, plan.reshape(streams, shape), scale, epsilon), streams.shape)


def _gates(plan: Builder, gates: Term, shape: Shape) -> Tensor:
    """Shapes gates, which are given for each branch or for each element, to broadcast over the streams."""
    *leading, branches, width = shape
    if gates.shape in ((*leading, branches), (*leading, branches, 1)):
        return plan.reshape(gates, (*leading, branches, 1))
    if gates.shape not in (shape, (*leading, branches * width)):
        raise Declined("its gates don't fit its streams")
    return plan.reshape(gates, shape)


@lowering("HyperConnectionPreMix", domain=MICROSOFT, approximate=True)
def mix_before(plan: Builder, streams: Term, gates: Term, *, num_branches: int, reduction_scale: float) -> Term:
    require_float32(streams, gates)
    shape = by_branch(streams, num_branches)
    gated = multiply(plan, plan.reshape(streams, shape), _gates(plan, gates, shape))
    return affine(plan, plan.reshape(reduced(plan, gated, [len(shape) - 2], lib.OP_ADD), plan.shape), reduction_scale)


@lowering("EngramGate", domain=MICROSOFT, approximate=True)
def engram_gate(plan: Builder, key: Term, query: Term, value: Term, *scales: Term | None, epsilon: float) -> list[Term]:
    """The scales are those of the key, of the query and of the second result."""
    require_float32(key, query, value, *scales)
    key_scale, query_scale, result_scale = (*scales, None)[:3]
    keys = plan.tensor(_normalized(plan, key, key_scale, epsilon))
    total = reduced(plan, multiply(plan, _normalized(plan, query, query_scale, epsilon), keys), [3], lib.OP_ADD)
    agreement = combine(plan, lib.OP_DIV, total, number(plan, plan.pinned(key.shape[3]) ** 0.5))
    root = in_own_type(plan, lib.OP_SQRT, clamp(plan, in_own_type(plan, lib.OP_ABS, agreement), LEAST_AGREEMENT))
    gate = in_own_type(plan, lib.OP_SIGMOID, multiply(plan, in_own_type(plan, lib.OP_SIGN, agreement), root))
    y = plan.tensor(multiply(plan, gate, plan.reshape(value, (*key.shape[:2], 1, key.shape[3]))))
    return [y, _normalized(plan, y, result_scale, epsilon)] if result_scale else [y]


@lowering("NGramHashMapping", domain=MICROSOFT, cases="constant tables; no segments or token that ends a sequence")
def hash_ngrams(
    plan: Builder,
    ids: Term,
    multipliers: Term,
    sizes: Term,
    past: Term | None = None,
    offsets: Term | None = None,
    *boundaries: Term | None,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    **_: Any,
) -> list[Term]:
    require_type((INT32, INT64), ids)
    require_type((ids.dtype,), multipliers, sizes, past, offsets)
    (batch, length), reach, heads = ids.shape, max_ngram_size - 1, n_head_per_ngram
    factors, limits = multipliers.constant, sizes.constant
    if any(boundaries) or factors is None or limits is None or (limits <= 0).any():
        raise Declined("it has boundaries, or tables that are not valid constants")
    wanted = [(sizes, (reach * heads,)), (offsets, (reach * heads,)), (past, (batch, reach))]
    if reach < 1 or factors.ndim != 1 or len(factors) <= reach or any(x and x.shape != shape for x, shape in wanted):
        raise Declined("its inputs don't fit its attributes")
    tokens, out = plan.allocate(ids.dtype, (batch, reach + length)), plan.allocate(ids.dtype, plan.shape)
    plan.write(past or plan.constant(np.array(pad_id).astype(ids.dtype)), tokens.sliced(1, 0, reach))
    plan.write(ids, tokens.sliced(1, reach, length))

    def scaled(shift: int) -> Term:
        earlier = plan.reshape(tokens.sliced(1, reach - shift, length), (batch, length, 1))
        return multiply(plan, earlier, plan.constant(factors[shift, ...]))

    mixed = scaled(0)
    for index in range(reach):
        mixed = plan.tensor(in_own_type(plan, lib.OP_XOR, mixed, scaled(index + 1)))
        places = combine(plan, lib.OP_MOD, mixed, plan.constant(limits[index * heads : (index + 1) * heads]))
        own_offsets = offsets and plan.tensor(offsets).sliced(0, index * heads, heads)
        plan.write(add(plan, places, own_offsets), out.sliced(2, index * heads, heads))
    return [out, tokens.sliced(1, length, reach)]
