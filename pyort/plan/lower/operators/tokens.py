"""Operators that look at n-grams of tokens."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Dim, minimum
from pyort.memory.element_types import INT32, INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.engrams import require_hash_tables
from pyort.ops.microsoft.hybrid import require_capture
from pyort.ops.standard.attention_core import require_shape
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.select.registry import Declined, lowering, require_type

_CASES = "int32, int64"


def _hashed(
    plan: Builder,
    sequences: Dim,
    items: dict[str, Any],
    markers: dict[str, Term | None],
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    reset_on_eos: int,
    state_update_capacity: int = 0,
) -> list[Tensor | None]:
    """Gives the hashes, the next call's past tokens and segments, and the captured ones.

    Both dicts hold the kernel's inputs: the `items` have the tokens' type, and the `markers` int32.
    """
    ids, end, reach = items["ids"], items["end"], max_ngram_size - 1
    require_type((INT32, INT64), ids)
    require_type((ids.dtype,), *items.values())
    require_type((INT32,), *markers.values())
    require_hash_tables(items["multipliers"], items["sizes"], items["offsets"], max_ngram_size, n_head_per_ngram)
    require_shape(markers["segments"], ids.shape, "segment_ids")
    for past in (items["past"], markers.get("past_segments")):
        require_shape(past, (sequences, reach), "a past")
    if end and end.size != 1:
        raise Declined("its end is not one token")
    results = {
        "out": plan.allocate(ids.dtype, plan.shape),
        "out_present": plan.allocate(ids.dtype, (sequences, reach)),
        "out_segments": plan.allocate(INT32, (sequences, reach)),
    }
    updates = plan.allocate(ids.dtype, (sequences, state_update_capacity, reach)) if state_update_capacity else None
    plan.call(
        "hash_ngrams",
        **{name: x and plan.dense(x) for name, x in (items | markers).items()},
        **results,
        out_updates=updates,
        item_size=ids.dtype.itemsize,
        tokens=ids.size,
        sequences=sequences,
        reach=reach,
        heads=n_head_per_ngram,
        pad=np.array(pad_id).astype(ids.dtype).item(),
        resets=bool(reset_on_eos and end),
        capacity=state_update_capacity,
    )
    return [*results.values(), updates]


@lowering("NGramHashMapping", domain=MICROSOFT, cases=_CASES)
def hash_ngrams(
    plan: Builder,
    ids: Term,
    multipliers: Term,
    sizes: Term,
    past: Term | None = None,
    offsets: Term | None = None,
    end: Term | None = None,
    segments: Term | None = None,
    **attributes: Any,
) -> list[Tensor | None]:
    items = {"ids": ids, "multipliers": multipliers, "sizes": sizes, "past": past, "offsets": offsets, "end": end}
    return _hashed(plan, ids.shape[0], items, {"segments": segments}, **attributes)[:2]


@lowering("VarlenNGramHashMapping", domain=MICROSOFT, cases=_CASES)
def hash_packed_ngrams(
    plan: Builder,
    ids: Term,
    multipliers: Term,
    sizes: Term,
    bounds: Term,
    past: Term | None = None,
    offsets: Term | None = None,
    end: Term | None = None,
    segments: Term | None = None,
    past_segments: Term | None = None,
    capture_count: Term | None = None,
    **attributes: Any,
) -> list[Tensor | None]:
    sequences = bounds.shape[0] - 1
    if not (sequences > 0 and ids.size > 0):
        raise Declined("a tensor is empty")
    require_capture(capture_count, sequences, attributes["state_update_capacity"])
    items = {"ids": ids, "multipliers": multipliers, "sizes": sizes, "past": past, "offsets": offsets, "end": end}
    markers = {"bounds": bounds, "segments": segments, "past_segments": past_segments, "capture_counts": capture_count}
    return _hashed(plan, sequences, items, markers, **attributes)


@lowering("BifurcationDetector", domain=MICROSOFT, cases="int64", counts=True)
def detect_bifurcation(
    plan: Builder,
    source: Term,
    current: Term,
    previous_match: Term,
    predicted: Term | None = None,
    *,
    min_ngram_size: int,
    max_ngram_size: int,
) -> list[Tensor]:
    """With predicted tokens, the kernel counts how many of them are accepted."""
    operands = {"source": source, "current": current, "start": previous_match, "predicted": predicted}
    require_type((INT64,), *operands.values())
    if previous_match.size != 1 or not all(x.size > 0 for x in operands.values() if x):
        raise Declined("a tensor is empty, or its previous match is not one number")
    added = predicted.size if predicted else 0
    tokens, count, match = (
        plan.allocate(INT64, shape) for shape in ((current.size + added,), (), previous_match.shape)
    )
    plan.call(
        "follow_source",
        **{name: x and plan.dense(x) for name, x in operands.items()},
        out=tokens,
        out_count=count,
        out_match=match,
        source_count=source.size,
        current_count=current.size,
        predicted_count=added,
        shortest=min_ngram_size,
        longest=max_ngram_size,
    )
    if predicted:
        tokens = tokens.sliced(0, 0, minimum(plan.read(count, never_negative=True), tokens.size))
    return [tokens, match]
