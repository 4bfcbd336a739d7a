"""Helpers around a decoder: banning repeats, following a source, and aligning tokens with time."""

from __future__ import annotations

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.memory.element_types import INT32
from pyort.ops.generation.constraints import repeating_tokens
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, require_rank, type_of_input
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.patterns import only_element


def _scores_shape(tokens: Operand, scores: Operand, *, ngram_size: int) -> Shape:
    if ngram_size < 1:
        raise InvalidArgument(f"expected an 'ngram_size' of 1 or more, got {ngram_size}")
    require_rank(tokens, 2, "input_ids")
    require_shape(scores, (tokens.shape[0], None), "scores")
    return scores.shape


@op("NGramRepeatBlock", domain=MICROSOFT, shape=_scores_shape, dtype=type_of_input("scores"))
def block_repeats(tokens: Integer, scores: Floating, *, ngram_size: int) -> Array:
    vocabulary = _scores_shape(tokens, scores, ngram_size=ngram_size)[1]
    if tokens.shape[1] < ngram_size:
        return scores
    rows, banned = repeating_tokens(tokens, ngram_size)
    if ((banned < 0) | (banned >= vocabulary)).any():
        raise InvalidArgument(f"expected tokens from 0 to {vocabulary - 1}, got {banned.min()} to {banned.max()}")
    y = scores.copy()
    y[rows, banned] = -np.inf
    return y


def _bifurcation_shapes(
    source: Operand,
    current: Operand,
    previous_match: Operand,
    predicted: Operand | None = None,
    *,
    min_ngram_size: int,
    max_ngram_size: int,
) -> list[Shape | None]:
    if not 0 < min_ngram_size <= max_ngram_size:
        raise InvalidArgument(f"expected rising positive n-gram sizes, got {min_ngram_size} and {max_ngram_size}")
    require_rank(source, 1, "src_tokens")
    require_rank(current, 1, "cur_tokens")
    require_shape(predicted, (None,), "pred_tokens")
    return [current.shape if predicted is None else None, previous_match.shape]


@op("BifurcationDetector", domain=MICROSOFT, shape=_bifurcation_shapes)
def detect_bifurcation(
    source: Integer,
    current: Integer,
    previous_match: Integer,
    predicted: Integer | None = None,
    *,
    min_ngram_size: int = 1,
    max_ngram_size: int = 3,
) -> tuple[Array, Array]:
    """Accepts the predicted tokens up to the first that leaves the source, and finds where the source goes on."""
    sizes = {"min_ngram_size": min_ngram_size, "max_ngram_size": max_ngram_size}
    _bifurcation_shapes(source, current, previous_match, predicted, **sizes)
    start = only_element(previous_match, "prev_suffix_match_idx")
    if predicted is not None:
        if not 0 <= start <= len(source):
            raise InvalidArgument(f"expected a prev_suffix_match_idx from 0 to {len(source)}, got {start}")
        require_shape(predicted, (len(source) + 1 - start,), "pred_tokens")
        agreed = np.logical_and.accumulate(predicted[:-1] == source[start:]).sum()
        current = np.concatenate([current, predicted[: agreed + 1]])
    match = -1
    for size in range(min_ngram_size, min(max_ngram_size, len(current), len(source)) + 1):
        grams = np.lib.stride_tricks.sliding_window_view(source, size)
        places = np.flatnonzero((grams == current[-size:]).all(1))
        if not places.size:
            break
        match = places[0] + size if places.size == 1 else -1
        if match == len(source):
            break
    return current, np.full(previous_match.shape, match, source.dtype)


@op("DynamicTimeWarping", domain=MICROSOFT, dtype=fixed_type(INT32))
def cheapest_path(costs: Floating) -> Array:
    """As in Whisper, a step goes back along the row unless one of the other two is strictly the cheapest."""
    if costs.shape[:-2] not in ((), (1,)) or costs.ndim < 2 or not costs.size:
        raise InvalidArgument(f"expected costs of the shape [M, N] or [1, M, N], not empty, got {list(costs.shape)}")
    costs = costs.reshape(costs.shape[-2:])
    height, width = costs.shape
    totals = np.full((height + 1, width + 1), np.inf, costs.dtype)
    totals[0, 0] = 0
    moves = np.empty((height, width), np.int8)
    for diagonal in range(height + width - 1):  # its cells don't depend on one another
        obey_termination()
        rows = np.arange(max(diagonal - width + 1, 0), min(diagonal + 1, height))
        columns = diagonal - rows
        both, up, left = totals[rows, columns], totals[rows, columns + 1], totals[rows + 1, columns]
        moves[rows, columns] = move = np.where(
            (both < up) & (both < left), 0, np.where((up < both) & (up < left), 1, 2)
        )
        totals[rows + 1, columns + 1] = costs[rows, columns] + np.choose(move, (both, up, left))
    moves[0, :], moves[:, 0] = 2, 1
    path = [(height - 1, width - 1)]
    while any(path[-1]):
        row, column = path[-1]
        path.append(((row - 1, column - 1), (row - 1, column), (row, column - 1))[moves[row, column]])
    return np.array(path[::-1], INT32).T
