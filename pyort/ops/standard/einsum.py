"""Einsum, as a series of matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TypeAlias

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape
from pyort.ops.operands import Array, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, broadcast_shapes, common_type, require_equal
from pyort.ops.standard.products import matmul
from pyort.ops.standard.reductions import sum_along

Labels: TypeAlias = list[str]  # one for each axis: a letter, or for an axis of the ellipsis its place from the end
_Term: TypeAlias = tuple[Array, Labels]
_ELLIPSIS = "..."


def _ellipsis_labels(count: int) -> Labels:
    return [str(place) for place in range(-count, 0)]


def _labels_of(term: str, ellipsis_rank: int) -> Labels:
    before, ellipsis, after = term.partition(_ELLIPSIS)
    if not all(letter.isascii() and letter.isalpha() for letter in before + after):
        raise InvalidArgument(f"expected letters and at most one '...' in each term of the equation, got {term!r}")
    return [*before, *_ellipsis_labels(ellipsis_rank if ellipsis else 0), *after]


def parse_equation(equation: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """The labels of each input's axes, and of the output's."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise InvalidArgument(f"the equation {equation!r} has {len(terms)} terms for {len(ranks)} inputs")
    unnamed = [rank - len(term.replace(_ELLIPSIS, "")) for term, rank in zip(terms, ranks, strict=True)]
    inputs = [_labels_of(term, count) for term, count in zip(terms, unnamed, strict=True)]
    if [len(labels) for labels in inputs] != list(ranks):
        raise InvalidArgument(f"the equation {equation!r} doesn't fit inputs of the ranks {list(ranks)}")
    if not arrow:
        right = _ELLIPSIS + "".join(sorted(item for item in set(left) if item.isalpha() and left.count(item) == 1))
    output = _labels_of(right, max(unnamed))
    if len(set(output)) != len(output) or not set(output) <= set().union(*inputs):
        raise InvalidArgument(f"expected each letter of the output once, and among the inputs, got {equation!r}")
    return inputs, output


def label_sizes(operands: Sequence[Operand], inputs: list[Labels]) -> dict[str, Dim]:
    sizes: dict[str, Dim] = {}
    for operand, labels in zip(operands, inputs, strict=True):
        for label, dim in zip(labels, operand.shape, strict=True):
            require_equal(operand.shape[labels.index(label)], dim, f"the sizes of one input's axes {label!r}")
            try:
                (sizes[label],) = broadcast_shapes((sizes.get(label, 1),), (dim,))
            except InvalidArgument:
                name = label if label.isalpha() else _ELLIPSIS
                raise InvalidArgument(f"the axes {name!r} have the sizes {sizes[label]} and {dim}") from None
    return sizes


def result_shape(*operands: Operand, equation: str) -> Shape:
    inputs, output = parse_equation(equation, [operand.ndim for operand in operands])
    sizes = label_sizes(operands, inputs)
    return tuple(sizes[label] for label in output)


def _distinct_axes(x: Array, labels: Labels) -> _Term:
    """Takes the diagonal where a label repeats, and drops the axes of size 1, since they may be broadcast."""
    x, labels = x.squeeze(), [label for label, size in zip(labels, x.shape, strict=True) if size != 1]
    sizes = dict(zip(labels, x.shape, strict=True))
    if len(sizes) < len(labels):
        positions = dict(zip(sizes, np.indices(list(sizes.values()), sparse=True), strict=True))
        x = x[tuple(positions[label] for label in labels)]
    return x, list(sizes)


def _keep_only(term: _Term, needed: set[str]) -> _Term:
    x, labels = term
    summed = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    if summed:
        x = sum_along(x, summed).squeeze(summed).astype(x.dtype)
    return x, [label for label in labels if label in needed]


def _grouped(term: _Term, *groups: Labels) -> Array:
    """The array with one axis for each group of labels."""
    x, labels = term
    ordered = x.transpose([labels.index(label) for group in groups for label in group])
    return ordered.reshape([prod(x.shape[labels.index(label)] for label in group) for group in groups])


def _contract(a: _Term, b: _Term, needed: set[str], sizes: dict[str, Dim]) -> _Term:
    a, b = _keep_only(a, needed.union(b[1])), _keep_only(b, needed.union(a[1]))
    batch = [label for label in a[1] if label in b[1] and label in needed]
    depth = [label for label in a[1] if label not in needed]
    rows, columns = [label for label in a[1] if label not in b[1]], [label for label in b[1] if label not in a[1]]
    left, right = _grouped(a, batch, rows, depth), _grouped(b, batch, depth, columns)
    labels = batch + rows + columns
    return (matmul(left, right) if depth else left * right).reshape([sizes[label] for label in labels]), labels


@op("Einsum", since=12, dtype=common_type, shape=result_shape, widen=True)
def einsum(first: Numeric, *others: Numeric, equation: str) -> Array:
    operands = (first, *others)
    inputs, output = parse_equation(equation, [operand.ndim for operand in operands])
    sizes = label_sizes(operands, inputs)
    result, *waiting = map(_distinct_axes, operands, inputs)
    while waiting:
        obey_termination()
        # Taking the closest relative next avoids outer products that a later step would only sum away.
        closest = max(range(len(waiting)), key=lambda index: len(set(waiting[index][1]) & set(result[1])))
        partner = waiting.pop(closest)
        result = _contract(result, partner, set(output).union(*(labels for _, labels in waiting)), sizes)
    result = _keep_only(result, set(output))
    return _grouped(result, *([label] if label in result[1] else [] for label in output))
