"""The first layer of a BERT model as one node: it looks up three embeddings, and normalizes their sum."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import INT8, INT32, INT64, UINT8
from pyort.ops.microsoft import MICROSOFT
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import add, converted, multiply, number, truth, where
from pyort.plan.lower.operators.gathering import taken
from pyort.plan.lower.operators.quantization import dequantize
from pyort.plan.lower.operators.reductions import reduced
from pyort.plan.lower.operators.statistics import standardized
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

_LONGEST_EXACT_COUNT = 1 << 24  # Up to here, float32 holds every whole number.


def refusing_negatives(plan: Builder, indices: Term) -> Term:
    """Gives indices for `taken` that don't count from the end. The definition names one that it refuses."""
    require_type((INT32, INT64), indices)
    is_negative = truth(plan, lib.OP_LESS, indices, number(plan, 0, indices.dtype))
    return where(plan, is_negative, number(plan, np.iinfo(indices.dtype).min, indices.dtype), indices)


def _first_segment(plan: Builder) -> Tensor:
    return plan.constant(np.zeros((1, 1), INT32))


def rows_at(plan: Builder, table: Term, indices: Term) -> Tensor:
    """Gathers rows of a table."""
    return taken(plan, table, refusing_negatives(plan, indices), 0)


def _position_rows(plan: Builder, table: Term, positions: Term | None) -> Tensor:
    """Gives the embeddings of the positions. By default those count from 0, and their rows are a view."""
    if positions:
        return rows_at(plan, table, positions)
    length = plan.shape[1]
    if length > table.shape[0]:
        raise Declined("it has more tokens than positions")
    return plan.tensor(table).sliced(0, 0, length)


def _token_counts(plan: Builder, mask: Term | None) -> Term | None:
    """Gives the output `mask_index`, which counts the ones in each row of the mask, if the node asks for it."""
    if not any(plan.node.outputs[1:2]):
        return None
    batches, length, _ = plan.shape
    if not mask:
        return number(plan, 0, INT32).broadcast_to((batches,))
    if length > _LONGEST_EXACT_COUNT:
        raise Declined("its kernel counts the tokens in float32")
    ones = apply(plan, lib.OP_COPY, truth(plan, lib.OP_EQUAL, mask, number(plan, 1, mask.dtype)))
    counts = plan.reshape(reduced(plan, ones, [1], lib.OP_ADD), (batches,))
    return converted(plan, counts, INT32)


def _normalized(plan: Builder, total: Term, gamma: Term, beta: Term, epsilon: float) -> Term:
    """Gives the layer normalization of the summed embeddings."""
    return add(plan, multiply(plan, standardized(plan, total, [2], epsilon), gamma), beta)


@lowering("EmbedLayerNormalization", domain=MICROSOFT, approximate=True)
def embed_layer_normalization(
    plan: Builder,
    words: Term,
    segments: Term | None,
    word_table: Term,
    position_table: Term,
    segment_table: Term | None,
    gamma: Term,
    beta: Term,
    mask: Term | None = None,
    positions: Term | None = None,
    *,
    epsilon: float,
    **_: Any,
) -> list[Term | None]:
    """Gives the normalized sum of the embeddings, the number of tokens in each sequence, and the sum itself."""
    require_float32(word_table, position_table, segment_table, gamma, beta)
    total = add(plan, rows_at(plan, word_table, words), _position_rows(plan, position_table, positions))
    total = plan.tensor(
        add(plan, total, segment_table and rows_at(plan, segment_table, segments or _first_segment(plan)))
    )
    return [_normalized(plan, total, gamma, beta, epsilon), _token_counts(plan, mask), total]


@lowering("QEmbedLayerNormalization", domain=MICROSOFT, cases="8 bits", approximate=True)
def quantized_embed_layer_normalization(
    plan: Builder,
    words: Term,
    segments: Term | None,
    word_table: Term,
    position_table: Term,
    segment_table: Term | None,
    gamma: Term,
    beta: Term,
    mask: Term | None,
    word_scale: Term,
    position_scale: Term,
    segment_scale: Term | None,
    gamma_scale: Term,
    beta_scale: Term,
    word_zero: Term,
    position_zero: Term,
    segment_zero: Term | None,
    gamma_zero: Term,
    beta_zero: Term,
    *,
    epsilon: float,
) -> list[Term | None]:
    """Dequantizes only the rows that it looks up, and then does as `embed_layer_normalization`."""

    def dequantized(x: Term, scale: Term, zero: Term | None) -> Term:
        require_type((UINT8, INT8), zero)
        return dequantize(plan, x, scale, zero, axis=0, block_size=0)

    total = dequantized(rows_at(plan, word_table, words), word_scale, word_zero)
    total = add(plan, total, dequantized(_position_rows(plan, position_table, None), position_scale, position_zero))
    if segment_table and segment_scale:
        segments = segments or _first_segment(plan)
        total = add(plan, total, dequantized(rows_at(plan, segment_table, segments), segment_scale, segment_zero))
    gamma, beta = dequantized(gamma, gamma_scale, gamma_zero), dequantized(beta, beta_scale, beta_zero)
    return [_normalized(plan, total, gamma, beta, epsilon), _token_counts(plan, mask)]
