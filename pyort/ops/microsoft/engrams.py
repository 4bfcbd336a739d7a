"""Engram layers, which look hashed n-grams up in a table, and gate what they find into the model's streams."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, maximum
from pyort.memory.element_types import INT32
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.hybrid import captured_counts, sequence_bounds
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.activations import sigmoid
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.normalization import EPSILON, rms_normalization
from pyort.ops.standard.patterns import only_element

LEAST_AGREEMENT = 1e-6


def _gate_shape(key: Operand, query: Operand, value: Operand, *scales: Operand | None, **_: Any) -> Shape:
    require_rank(key, 4, "a key")
    require_shape(query, key.shape, "a query")
    require_shape(value, (*key.shape[:2], key.shape[3]), "a value")
    for scale in scales:
        require_shape(scale, key.shape[2:], "a scale")
    return key.shape


@op("EngramGate", domain=MICROSOFT, shape=_gate_shape, widen=True)
def engram_gate(
    key: Floating,
    query: Floating,
    value: Floating,
    key_scale: Floating,
    query_scale: Floating,
    result_scale: Floating | None = None,
    *,
    epsilon: float = EPSILON,
) -> tuple[Array, ...]:
    _gate_shape(key, query, value, key_scale, query_scale, result_scale)

    def normalized(x: Array, scale: Array) -> Array:
        return rms_normalization(x, np.ones(x.shape[-1], x.dtype), epsilon=epsilon) * scale

    agreement = (normalized(key, key_scale) * normalized(query, query_scale)).sum(3) / max(key.shape[3], 1) ** 0.5
    gate = sigmoid(np.sign(agreement) * np.sqrt(np.maximum(np.abs(agreement), LEAST_AGREEMENT)))
    y = gate[..., None] * value[:, :, None]
    return (y,) if result_scale is None else (y, normalized(y, result_scale))


def require_hash_tables(
    multipliers: Operand, sizes: Operand, offsets: Operand | None, longest: int, heads: int
) -> None:
    if longest < 2 or heads < 1 or multipliers.ndim != 1 or multipliers.shape[0] < longest:
        raise InvalidArgument("expected a max_ngram_size of 2 or more, as many multipliers, and at least one head")
    require_shape(sizes, ((longest - 1) * heads,), "vocab_sizes")
    require_shape(offsets, sizes.shape, "head_offsets")


class _Hasher(NamedTuple):
    """Hashes each n-gram of 2 to `len(multipliers)` tokens, once for each of its heads."""

    multipliers: Array
    sizes: Array  # It has a row of table sizes for each n.
    offsets: Array | int
    filler: int  # This token stands for what lies before the start, or before a boundary.
    resets_at_filler: bool

    @classmethod
    def of(
        cls, multipliers: Array, sizes: Array, offsets: Array | None, end: Array | None, **attributes: int
    ) -> _Hasher:
        longest, heads = attributes["max_ngram_size"], attributes["n_head_per_ngram"]
        require_hash_tables(multipliers, sizes, offsets, longest, heads)
        if (sizes <= 0).any():
            raise InvalidArgument(f"expected positive vocab_sizes, got {sizes.min()}")
        filler = attributes["pad_id"] if end is None else only_element(end, "eos_token_id")
        resets = bool(attributes["reset_on_eos"]) and end is not None
        return cls(multipliers[:longest], sizes.reshape(-1, heads), 0 if offsets is None else offsets, filler, resets)

    def history(self, past: Array | None, batch: int, dtype: Any) -> Array:
        shape = batch, len(self.sizes)
        require_shape(past, shape, "past_ids")
        return np.full(shape, self.filler).astype(dtype) if past is None else past

    def hashes(self, tokens: Array, segments: Array | None) -> Array:
        """Each row of tokens, and of their segments, starts with the history."""
        reach, length = len(self.sizes), tokens.shape[1] - len(self.sizes)
        mixed, is_cut = tokens[:, reach:] * self.multipliers[0], np.zeros((len(tokens), length), bool)
        parts = []
        for shift, sizes in enumerate(self.sizes, 1):
            earlier = slice(reach - shift, reach - shift + length)
            if self.resets_at_filler:
                is_cut |= tokens[:, earlier] == self.filler
            if segments is not None:
                is_cut |= segments[:, earlier] != segments[:, reach:]
            seen = np.where(is_cut, np.array(self.filler).astype(tokens.dtype), tokens[:, earlier])
            mixed = mixed ^ seen * self.multipliers[shift]
            parts.append(mixed[..., None] % sizes)
        return np.concatenate(parts, 2) + self.offsets


def _with_history(segments: Array, past: Array | None, reach: int) -> Array:
    """Without a past of its own, the history belongs to the first segment."""
    return np.concatenate([segments[:, :1].repeat(reach, 1) if past is None else past, segments], 1)


def _hash_shapes(
    ids: Operand, *_: Operand | None, max_ngram_size: int, n_head_per_ngram: int, **__: Any
) -> list[Shape]:
    require_rank(ids, 2, "input_ids")
    return [(*ids.shape, (max_ngram_size - 1) * n_head_per_ngram), (ids.shape[0], max_ngram_size - 1)]


@op("NGramHashMapping", domain=MICROSOFT, shape=_hash_shapes)
def hash_ngrams(
    ids: Integer,
    multipliers: Integer,
    sizes: Integer,
    past: Integer | None = None,
    offsets: Integer | None = None,
    end: Integer | None = None,
    segments: Integer | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    reset_on_eos: int = 0,
) -> tuple[Array, Array]:
    require_rank(ids, 2, "input_ids")
    require_shape(segments, ids.shape, "segment_ids")
    layout = {"max_ngram_size": max_ngram_size, "n_head_per_ngram": n_head_per_ngram}
    hasher = _Hasher.of(multipliers, sizes, offsets, end, **layout, pad_id=pad_id, reset_on_eos=reset_on_eos)
    tokens = np.concatenate([hasher.history(past, len(ids), ids.dtype), ids], 1)
    segments = None if segments is None or not ids.size else _with_history(segments, None, max_ngram_size - 1)
    return hasher.hashes(tokens, segments), tokens[:, ids.shape[1] :]


def _packed_hash_shapes(
    ids: Operand, multipliers: Operand, sizes: Operand, bounds: Operand, *_: Operand | None, **attributes: int
) -> list[Shape]:
    require_rank(ids, 1, "input_ids")
    require_rank(bounds, 1, "cumulative_sequence_length")
    require_rank(sizes, 1, "vocab_sizes")
    sequences, reach = maximum(bounds.shape[0] - 1, 0), max(attributes["max_ngram_size"] - 1, 0)
    updates = sequences, max(attributes["state_update_capacity"], 0), reach
    return [(*ids.shape, *sizes.shape), (sequences, reach), (sequences, reach), updates]


@op(
    "VarlenNGramHashMapping",
    domain=MICROSOFT,
    shape=_packed_hash_shapes,
    dtype=lambda ids, *_, **__: [ids.dtype, ids.dtype, INT32, ids.dtype],
)
def hash_packed_ngrams(
    ids: Integer,
    multipliers: Integer,
    sizes: Integer,
    bounds: Integer,
    past: Integer | None = None,
    offsets: Integer | None = None,
    end: Integer | None = None,
    segments: Integer | None = None,
    past_segments: Integer | None = None,
    capture_count: Integer | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    reset_on_eos: int = 0,
    state_update_capacity: int = 0,
) -> tuple[Array, ...]:
    """The sequences lie end to end, between the `bounds`."""
    require_rank(ids, 1, "input_ids")
    require_shape(segments, ids.shape, "segment_ids")
    layout = {"max_ngram_size": max_ngram_size, "n_head_per_ngram": n_head_per_ngram}
    hasher = _Hasher.of(multipliers, sizes, offsets, end, **layout, pad_id=pad_id, reset_on_eos=reset_on_eos)
    limits, reach = sequence_bounds(bounds, len(ids)), max_ngram_size - 1
    counts = captured_counts(capture_count, limits, state_update_capacity)
    present = hasher.history(past, len(counts), ids.dtype).copy()
    require_shape(past_segments, present.shape, "past_segment_ids")
    hashes, present_segments = np.empty((len(ids), sizes.size), ids.dtype), np.zeros(present.shape, INT32)
    updates = np.full((len(counts), state_update_capacity, reach), pad_id).astype(ids.dtype)
    for row, (start, stop) in enumerate(pairwise(limits)):
        tokens, own_segments = np.concatenate([present[row], ids[start:stop]]), None
        if segments is not None:
            earlier = None if past_segments is None else past_segments[row, None]
            own_segments = _with_history(segments[None, start:stop], earlier, reach)
            present_segments[row] = own_segments[0, -reach:]
        hashes[start:stop], present[row] = hasher.hashes(tokens[None], own_segments)[0], tokens[-reach:]
        updates[row, : counts[row]] = np.lib.stride_tricks.sliding_window_view(tokens, reach)[1 : counts[row] + 1]
    return hashes, present, present_segments, updates
