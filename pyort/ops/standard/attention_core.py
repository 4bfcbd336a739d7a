"""What all the attention operators share. Heads are laid out as [batch, head, position, channel]."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, surely
from pyort.memory.element_types import Array, DType
from pyort.ops.rules import Operand, require_equal, require_rank
from pyort.ops.standard.elementwise import require_broadcasts_to
from pyort.ops.standard.products import masked_product

# The steps after which an operator may ask to see the scores.
SCALED, CAPPED, MASKED, NORMALIZED = range(4)
_SCORES_AT_ONCE = 2**24  # a long prompt is taken a few queries at a time, which keeps memory linear in its length


def require_shape(x: Operand | None, expected: Shape, what: str) -> None:
    """An optional input passes if it is absent. None in `expected` stands for any size."""
    if x is not None and (
        x.ndim != len(expected)
        or any(want is not None and surely(lambda: got != want) for got, want in zip(x.shape, expected, strict=True))
    ):
        wanted = ", ".join("any" if dim is None else str(dim) for dim in expected)
        raise InvalidArgument(f"expected {what} of shape [{wanted}], got {list(x.shape)}")


def require_broadcast(x: Operand | None, target: Shape, what: str) -> None:
    if x is not None:
        require_broadcasts_to(x.shape, target, what)


def require_both_or_neither(a: Operand | None, b: Operand | None, what: str) -> None:
    if (a is None) != (b is None):
        raise InvalidArgument(f"expected {what} together, got only one of them")


def head_size(width: Dim, heads: int | None, what: str) -> Dim:
    if heads is None or surely(lambda: heads <= 0):
        raise InvalidArgument(f"expected a positive number of heads for {what}, got {heads}")
    if surely(lambda: width % heads != 0):
        raise InvalidArgument(f"the width of {what}, {width}, doesn't divide into {heads} heads")
    return width // heads


def shape_by_heads(x: Operand, heads: int | None, what: str) -> Shape:
    """The shape that `split_heads` gives."""
    if x.ndim == 4:
        return x.shape
    require_rank(x, 3, what)
    return x.shape[0], heads, x.shape[1], head_size(x.shape[2], heads, what)


def split_heads(x: Array, heads: int | None) -> Array:
    """From [batch, position, heads * channels]. An input that has its heads already is left as it is."""
    if x.ndim == 4:
        return x
    batch, count, length, channels = shape_by_heads(x, heads, "the input")
    return x.reshape(batch, length, count, channels).swapaxes(1, 2)


def merge_heads(x: Array) -> Array:
    batch, heads, length, channels = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * channels)


def attended_shape(query: Shape, key: Shape, value: Shape) -> Shape:
    """Checks that the three fit each other, and gives the shape of the result."""
    batch = require_equal(query[0], key[0], "the batch sizes of query and key")
    batch = require_equal(batch, value[0], "the batch sizes of query and value")
    require_equal(query[3], key[3], "the head sizes of query and key")
    require_equal(key[1], value[1], "the head counts of key and value")
    require_equal(key[2], value[2], "the lengths of key and value")
    if surely(lambda: key[1] == 0 or query[1] % key[1] != 0):
        raise InvalidArgument(f"expected query heads in a multiple of the {key[1]} key heads, got {query[1]}")
    return batch, query[1], query[2], value[3]


def grouped_product(a: Array, b: Array) -> Array:
    """a @ b, where each head of b serves a run of neighbouring heads of a."""
    batch, heads, rows, depth = a.shape
    groups = b.shape[1]
    return (a.reshape(batch, groups, heads // groups * rows, depth) @ b).reshape(batch, heads, rows, b.shape[3])


def scaled_scores(query: Array, key: Array, scale: float | None) -> Array:
    factor = max(query.shape[3], 1) ** -0.5 if scale is None else scale
    return grouped_product(query * query.dtype.type(factor), key.swapaxes(2, 3))


def normalize_scores(scores: Array, sink: Array | None = None) -> Array:
    """Softmax that gives zeros for a query that sees no key. A sink is one more score, whose weight is dropped."""
    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    peak = np.where(peak == -np.inf, 0, peak) if sink is None else np.maximum(peak, sink)
    weights = np.exp(scores - peak)
    total = weights.sum(-1, keepdims=True)
    if sink is not None:
        total += np.exp(sink - peak)
    weights /= np.where(total == 0, 1, total)
    return weights


def window(positions: Array, key_count: int, before: int | None, after: int | None) -> Array:
    """Which keys each query sees: those from `before` its position to `after` it, where None is no limit."""
    keys, positions = np.arange(key_count), positions[..., None]
    visible = np.ones((*positions.shape[:-1], key_count), bool)
    if before is not None:
        visible &= positions - keys <= before
    if after is not None:
        visible &= keys - positions <= after
    return visible


def attend(
    query: Array,
    key: Array,
    value: Array,
    *,
    scale: float | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    visible: Array | None = None,
    sink: Array | None = None,
    softmax_type: DType | None = None,
    keep: int | None = None,
) -> tuple[Array, Any]:
    """The weighted values, and the scores as they were after the step `keep`, if one is named.

    `bias`, `visible` and `sink` broadcast to the scores, which are [batch, head, query, key].
    """

    def attend_rows(rows: slice) -> tuple[Array, Array | None]:
        def part(x: Array) -> Array:
            return x[..., rows, :] if x.ndim > 1 and x.shape[-2] != 1 else x

        scores = scaled_scores(query[:, :, rows], key, scale)
        kept = scores if keep == SCALED else None
        if softcap:
            scores = np.tanh(scores / softcap) * softcap
        kept = scores if keep == CAPPED else kept
        if bias is not None:
            scores = scores + part(bias).astype(scores.dtype, copy=False)
        if visible is not None:
            scores = np.where(part(visible), scores, -np.inf)
        kept = scores if keep == MASKED else kept
        if softmax_type is not None and softmax_type.itemsize > scores.itemsize:
            scores = scores.astype(softmax_type)
        weights = normalize_scores(scores, sink)
        kept, weights = weights if keep == NORMALIZED else kept, weights.astype(value.dtype, copy=False)
        if visible is None:
            return grouped_product(weights, value), kept
        return masked_product(weights, value, part(visible), grouped_product), kept

    batch, heads, length, _ = query.shape
    step = max(_SCORES_AT_ONCE // max(batch * heads * key.shape[2], 1), 1)
    if keep is not None or step >= length:
        return attend_rows(slice(None))
    return np.concatenate([attend_rows(slice(start, start + step))[0] for start in range(0, length, step)], 2), None
