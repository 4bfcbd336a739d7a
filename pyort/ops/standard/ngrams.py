"""TfIdfVectorizer, which counts the n-grams of a vocabulary."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from functools import cached_property

import numpy as np

from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.graph.dims import Shape
from pyort.graph.ir import Value
from pyort.memory.element_types import FLOAT32, INT64, STRING
from pyort.ops.operands import Array
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type
from pyort.ops.standard.lookup import Encode, Lookup, column, positions_in_sorted, require_choice, the_one_of


class Vocabulary:
    """A tree of n-grams, stored by levels. A node's key combines its parent's number with its last token's."""

    def __init__(
        self,
        *,
        max_gram_length: int,
        max_skip_count: int,
        min_gram_length: int,
        mode: str,
        ngram_counts: tuple[int, ...],
        ngram_indexes: tuple[int, ...],
        pool_int64s: tuple[int, ...] | None = None,
        pool_strings: tuple[str, ...] | None = None,
        weights: tuple[float, ...] = (),
    ) -> None:
        require_choice("'mode'", mode, ("TF", "IDF", "TFIDF"))
        if not 1 <= min_gram_length <= max_gram_length or max_skip_count < 0:
            got = f"lengths from {min_gram_length} to {max_gram_length} and {max_skip_count} skips"
            raise InvalidGraph(f"expected rising lengths of 1 or more and 0 or more skips, got {got}")
        pool = the_one_of(pool_int64s=(pool_int64s, INT64), pool_strings=(pool_strings, STRING))
        self.tokens = Lookup(pool)
        self._columns = columns = column(ngram_indexes, INT64)
        self._starts, self._shortest, self._longest = ngram_counts, min_gram_length, max_gram_length
        count = sum(map(len, _grams_by_length(pool, ngram_counts)))
        if columns.size < count or columns.min(initial=0) < 0:
            raise InvalidGraph(f"expected {count} 'ngram_indexes', none negative, got {columns.size}")
        self.width = int(columns.max(initial=-1)) + 1
        self.longest_step = min(max_skip_count + 1, 1 << 62)
        self.is_binary = mode == "IDF"
        self.weights = _column_weights(weights, columns, self.width) if weights and mode != "TF" else None

    def coded(self, x: Value, encode: Encode) -> Vocabulary | None:
        if self.tokens.dtype != STRING:
            return None
        coded = copy(self)
        coded.tokens = Lookup(encode(self.tokens.array))
        return coded

    @cached_property
    def levels(self) -> list[tuple[Array, Array]]:
        """For each length: the sorted keys, and each one's output column or -1, with a last -1 for no key."""
        grams = _grams_by_length(self.tokens.positions(self.tokens.array), self._starts)[: self._longest]
        grams = grams[: max((table.shape[1] for table in grams if len(table)), default=0)]
        nodes, used, levels = np.zeros(sum(map(len, grams)), INT64), 0, []
        for depth, ending in enumerate(grams):
            tokens = np.concatenate([table[:, depth] for table in grams[depth:]])
            keys, nodes = np.unique(nodes * self.tokens.size + tokens, return_inverse=True)
            outputs = np.full(keys.size + 1, -1, INT64)
            if depth + 1 >= self._shortest:
                outputs[nodes[: len(ending)]] = self._columns[used : used + len(ending)]
            nodes, used = nodes[len(ending) :], used + len(ending)
            levels.append((keys, outputs))
        return levels

    def occurrences(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """The rows and output columns of the n-grams that are found."""
        tokens = self.tokens.positions(rows)
        first_rows, first_places = np.nonzero(tokens >= 0)
        for step in range(1, min(self.longest_step, rows.shape[1]) + 1):
            row, place, nodes = first_rows, first_places, np.zeros(first_rows.size, INT64)
            for depth, (keys, outputs) in enumerate(self.levels):
                token = tokens[row, place]
                nodes = np.where(token < 0, -1, positions_in_sorted(keys, nodes * self.tokens.size + token))
                if depth or step == 1:  # a lone token is the same whatever is skipped
                    columns = outputs[nodes]
                    yield row[columns >= 0], columns[columns >= 0]
                goes_on = (nodes >= 0) & (place + step < rows.shape[1])
                row, place, nodes = row[goes_on], place[goes_on] + step, nodes[goes_on]


def _grams_by_length(pool: Array, starts: tuple[int, ...]) -> list[Array]:
    grams = []
    for length, (start, stop) in enumerate(zip(starts, (*starts[1:], pool.size)), 1):
        if not 0 <= start <= stop <= pool.size or (stop - start) % length:
            raise InvalidGraph(
                f"'ngram_counts' doesn't divide a pool of {pool.size} into {length}-grams: {list(starts)}"
            )
        grams.append(pool[start:stop].reshape(-1, length))
    return grams


def _column_weights(weights: tuple[float, ...], columns: Array, width: int) -> Array:
    if len(weights) != columns.size:
        raise InvalidGraph(f"expected {columns.size} weights, one for each n-gram, got {len(weights)}")
    by_column = np.ones(width, FLOAT32)
    by_column[columns] = column(weights, FLOAT32)
    return by_column


def _counts_shape(x: Operand, *, vocabulary: Vocabulary) -> Shape:
    if x.ndim > 2:
        raise InvalidArgument(f"expected tokens of the shape [C] or [N, C], got {list(x.shape)}")
    return *x.shape[:-1], vocabulary.width


@op("TfIdfVectorizer", since=9, dtype=fixed_type(FLOAT32), shape=_counts_shape, prepare=Vocabulary)
def count_ngrams(x: Array, *, vocabulary: Vocabulary) -> Array:
    y = np.zeros(_counts_shape(x, vocabulary=vocabulary), FLOAT32)
    found = [row * vocabulary.width + columns for row, columns in vocabulary.occurrences(np.atleast_2d(x))]
    cells, counts = np.unique(np.concatenate([np.empty(0, INT64), *found]), return_counts=True)
    weights = 1 if vocabulary.weights is None else vocabulary.weights[cells % vocabulary.width]
    y.reshape(-1)[cells] = weights if vocabulary.is_binary else counts * weights
    return y
