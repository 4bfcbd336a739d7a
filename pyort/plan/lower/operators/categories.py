"""Operators that look categories and n-grams up. Their strings have become codes while the model loaded."""

from __future__ import annotations

from copy import copy
from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import Dim
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, FLOAT64, INT32, INT64, Array
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder, Deferred
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.operators.arithmetic import NUMBER_CASES, converted
from pyort.plan.lower.operators.scores import ML
from pyort.plan.packing.layouts import Packed, Panels
from pyort.plan.packing.tables import HashTable, made_once, ngram_table, position_table
from pyort.plan.select.registry import Declined, lowering, require_type

_KEY_CASES = f"{NUMBER_CASES}, string"
_MOST_COLUMNS = 1 << 28  # The kernels number columns in 32 bits.
_MOST_GRAMS_PER_TOKEN = 256  # With more skips, the list of a row's n-grams would dwarf the row.


def _table(plan: Builder, table: HashTable) -> dict[str, Any]:
    return {"entries": plan.constant(table.entries), "shift": table.shift}


@made_once
def _default_first(translation: Any) -> Array:
    return np.roll(translation.values, 1)


@lowering("LabelEncoder", "CategoryMapper", domain=ML, cases=_KEY_CASES)
def translate(plan: Builder, x: Term, *, tables: Any) -> Tensor:
    translation = tables.for_input(x)
    require_type(tuple(ELEMENTS), translation.keys)
    dtype = FLOAT64 if np.result_type(x.dtype, translation.keys.dtype).kind == "f" else INT64
    out = plan.allocate(translation.values.dtype, x.shape)
    plan.call(
        "translate",
        x=plan.dense(converted(plan, x, dtype)),
        values=plan.constant(_default_first(translation)),
        table=_table(plan, position_table(translation.keys, dtype)),
        out=out,
        count=x.size,
        element=ELEMENTS[dtype],
        item_size=out.dtype.itemsize,
    )
    return out


class _Rows(Deferred):
    """Floats that a kernel writes as contiguous rows, one stride apart, so that they can go straight into a Concat."""

    def __init__(self, plan: Builder) -> None:
        super().__init__(FLOAT32, plan.shape, tuple(range(len(plan.shape))), plan.node)

    def row_stride(self, out: Tensor) -> Dim | None:
        return out.step_along(range(self.ndim - 1))

    def accepts(self, out: Tensor) -> bool:
        return out.is_dense([self.ndim - 1]) and self.row_stride(out) is not None


class _OneHotRows(_Rows):
    def __init__(self, plan: Builder, keys: Tensor, categories: Any) -> None:
        super().__init__(plan)
        self._keys, self._categories = keys, categories

    def write(self, plan: Builder, out: Tensor) -> None:
        plan.call(
            "mark_categories",
            [self.node],
            x=self._keys,
            table=_table(plan, position_table(self._categories.keys, INT64)),
            out=out,
            rows=self._keys.size,
            width=self.shape[-1],
            result_stride=self.row_stride(out),
            is_strict=not self._categories.allows_unknown,
        )


@lowering("OneHotEncoder", domain=ML, cases=_KEY_CASES)
@lowering("OneHotCodes", domain=INTERNAL_DOMAIN, reads=1)
def one_hot(plan: Builder, x: Term, *, categories: Any, **_: Any) -> Term:
    """A float is truncated. One that is not finite becomes the lowest int64, and so an unknown category."""
    categories.keys.check(x)
    if x.dtype.kind == "f" and np.iinfo(INT64).min in categories.keys.array:
        raise Declined("its kernel can't tell the lowest int64 from NaN")
    return _OneHotRows(plan, plan.dense(converted(plan, x, INT64)), categories)


class NgramRows(_Rows):
    """The counts of n-grams. They stay sparse through a scale for each column, a norm and a product with a matrix.

    Those must leave zeros as they are, so their numbers are finite.
    """

    def __init__(self, plan: Builder, tokens: Tensor, vocabulary: Any) -> None:
        super().__init__(plan)
        self._tokens, self._vocabulary, self._nodes = tokens, vocabulary, [plan.node]
        self._steps: dict[str, Any] = {}
        self.is_sparse = vocabulary.weights is None or _is_tame(vocabulary.weights)

    def _followed_by(self, plan: Builder, **step: Any) -> NgramRows:
        following = copy(self)
        following.result, following._steps, following._nodes = None, self._steps | step, [*self._nodes, plan.node]
        return following

    def scaled(self, plan: Builder, factor: Term) -> Term | None:
        scales, width = factor.constant, self._vocabulary.width
        if scales is None or self._steps or scales.ndim > self.ndim or scales.shape[-1:] != (width,):
            return None
        is_taken = self.is_sparse and scales.size == width and _is_tame(scales) and not np.signbit(scales).any()
        return self._followed_by(plan, scales=plan.dense(factor)) if is_taken else None

    def normalized(self, plan: Builder, norm: int) -> Term | None:
        is_taken = self.is_sparse and norm != lib.NORM_MAX and "norm" not in self._steps
        return self._followed_by(plan, norm=norm) if is_taken else None

    def times(self, plan: Builder, matrix: Term) -> Term | None:
        if not self.is_sparse or matrix.ndim != 2:
            return None
        if isinstance(matrix, Panels) and matrix.is_exact and "rows" not in matrix.derived:
            matrix.derived["rows"] = np.ascontiguousarray(matrix.matrices()[0])
        weights = matrix.derived.get("rows") if isinstance(matrix, Packed) else matrix.constant
        if weights is None or not _is_tame(weights):
            return None
        out = plan.allocate(FLOAT32, (*self.shape[:-1], weights.shape[1]))
        self._followed_by(plan, matrix=plan.constant(weights), targets=weights.shape[1]).write(plan, out)
        return out

    def write(self, plan: Builder, out: Tensor) -> None:
        vocabulary, (table, columns) = self._vocabulary, ngram_table(self._vocabulary)
        length = prod(self._tokens.shape[-1:])
        most_grams = length * _grams_per_token(vocabulary)
        plan.call(
            "count_ngrams",
            self._nodes,
            x=self._tokens,
            table=_table(plan, table),
            columns=plan.constant(columns),
            weights=None if vocabulary.weights is None else plan.constant(vocabulary.weights),
            out=out,
            scratch=plan.allocate(INT32, (plan.threads, vocabulary.width + 2 * most_grams)),
            rows=prod(self.shape[:-1]),
            length=length,
            width=vocabulary.width,
            result_stride=self.row_stride(out),
            longest_gram=len(vocabulary.levels),
            longest_step=vocabulary.longest_step,
            most_grams=most_grams,
            is_binary=vocabulary.is_binary,
            **self._steps,
        )


def _grams_per_token(vocabulary: Any) -> int:
    """Gives the most n-grams that can start at one token."""
    return 1 + max(len(vocabulary.levels) - 1, 0) * vocabulary.longest_step


def _is_tame(numbers: Array) -> bool:
    """Tells whether no product of a count and two such numbers is infinite or NaN."""
    return bool(numbers.min(initial=0) > -(2.0**40) and numbers.max(initial=0) < 2.0**40)


@lowering("TfIdfVectorizer", cases="int32, int64, string", takes_empty=True)
def count_ngrams(plan: Builder, x: Term, *, vocabulary: Any) -> Term:
    vocabulary.tokens.check(x)
    require_type((INT32, INT64), x)
    if vocabulary.width > _MOST_COLUMNS or _grams_per_token(vocabulary) > _MOST_GRAMS_PER_TOKEN:
        raise Declined(f"it has over {_MOST_COLUMNS} columns, or over {_MOST_GRAMS_PER_TOKEN} n-grams for each token")
    return NgramRows(plan, plan.dense(converted(plan, x, INT64)), vocabulary)
