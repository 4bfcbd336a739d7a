"""Operators that write updates at indices into a copy of a tensor. They use the lookups of `gathering.py`."""

from __future__ import annotations

import math
from collections.abc import Callable

from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT8
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.rules import resolve_axis
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.fused import apply, is_always_empty, register_type_of
from pyort.plan.lower.operators.arithmetic import in_own_type, number, truth, where
from pyort.plan.lower.operators.gathering import (
    Gathered,
    Lookup,
    along_axis,
    lookup_of_elements,
    lookup_of_tuples,
    require_room,
    taken,
)
from pyort.plan.lower.operators.ranges import counted, scalar
from pyort.plan.select.registry import ANY_NUMBER, Declined, lowering, require_type

_OPERATIONS = {"none": lib.OP_COPY, "add": lib.OP_ADD, "mul": lib.OP_MUL, "min": lib.OP_MIN, "max": lib.OP_MAX}
_ON_TRUTH_VALUES = {lib.OP_ADD: lib.OP_MAX, lib.OP_MUL: lib.OP_MIN}
_LONGEST_NGRAM = 64  # Each of its tokens adds a comparison to the plan.
_CASES = f"{ANY_NUMBER}; means of up to 32 bits"


def scatter(plan: Builder, lookup: Lookup, updates: Term, operation: int = lib.OP_COPY) -> Tensor:
    """Combines the updates into the lookup's table, which must be a tensor that nothing else reads."""
    out, grid = lookup.table, plan.tensor(updates).broadcast_to(lookup.shape)
    if out.dtype == BOOL:
        operation = _ON_TRUTH_VALUES.get(operation, operation)
    if not is_always_empty(grid):
        plan.call(
            "scatter",
            updates=grid,
            out=out,
            item_size=out.dtype.itemsize,
            element=ELEMENTS[UINT8 if out.dtype == BOOL else out.dtype],
            operation=operation,
            lookup=lookup.argument(grid, keeps_order=True),
        )
    return out


def _own_copy(plan: Builder, data: Term) -> Tensor:
    """Gives the node's first input in memory that it may overwrite.

    Assignments to slices are exported as a chain of scatters. Each link that nothing else reads needs no copy.
    """
    node = plan.node
    source = node.inputs[0]
    is_dead = source in plan.deferrable and node.inputs.count(source) == 1
    if is_dead and isinstance(data, Tensor) and plan.shared.get(("scattered", source)) is data:
        out = data
    else:
        out = plan.write(data, plan.allocate(data.dtype, data.shape, data.order))
    plan.shared["scattered", node.outputs[0]] = out
    return out


def _means(plan: Builder, data: Term, updates: Term, lookup_in: Callable[[Tensor], Lookup]) -> Term:
    """Sums and counts in a type of 64 bits, in which no sum overflows. A mean of integers is rounded down."""
    if data.dtype.itemsize == 8 or data.dtype == BOOL:
        raise Declined("its kernel takes means of numbers of up to 32 bits")
    wide = FLOAT64 if data.dtype == FLOAT32 else INT64
    own, terms = (apply(plan, lib.OP_COPY, plan.tensor(x), dtype=wide, register_type=wide) for x in (data, updates))
    one = number(plan, 1, wide)
    sums, counts = (
        scatter(plan, lookup_in(plan.write(start, plan.allocate(wide, data.shape))), added, lib.OP_ADD)
        for start, added in ((own, terms), (one, one))
    )
    total = (
        sums if wide == FLOAT64 else in_own_type(plan, lib.OP_SUB, sums, in_own_type(plan, lib.OP_MOD, sums, counts))
    )
    means = in_own_type(plan, lib.OP_DIV, total, counts)
    return apply(plan, lib.OP_COPY, means, dtype=data.dtype, register_type=register_type_of(data.dtype))


def _updated(plan: Builder, data: Term, updates: Term, reduction: str, lookup_in: Callable[[Tensor], Lookup]) -> Term:
    """Gives the data with its updates. `lookup_in` gives the lookup for a table of the data's shape."""
    if reduction not in ("mean", *_OPERATIONS) or (reduction != "none" and data.dtype == FLOAT16):
        raise Declined(f"its kernel doesn't take the reduction {reduction!r} for this type")
    if reduction == "mean":
        return _means(plan, data, updates, lookup_in)
    return scatter(plan, lookup_in(_own_copy(plan, data)), updates, _OPERATIONS[reduction])


@lowering("ScatterElements", "Scatter", cases=_CASES, approximate=True, takes_empty=True)
def scatter_elements(plan: Builder, data: Term, indices: Term, updates: Term, *, axis: int, reduction: str) -> Term:
    """Only updates along `axis` can meet, so the grid may be walked in the order in which they lie."""
    require_room(data, indices)
    given, grid, axis = plan.tensor(indices), plan.tensor(updates), resolve_axis(axis, data.ndim)
    return _updated(plan, data, grid, reduction, lambda out: lookup_of_elements(plan, out, given, axis, grid.order))


@lowering("ScatterND", cases=_CASES, approximate=True, takes_empty=True)
def scatter_tuples(plan: Builder, data: Term, indices: Term, updates: Term, *, reduction: str) -> Term:
    require_room(data, indices)
    given, grid = plan.tensor(indices), plan.tensor(updates)
    return _updated(plan, data, grid, reduction, lambda out: lookup_of_tuples(plan, out, given))


@lowering("TensorScatter", cases=ANY_NUMBER, updates={0: "past_cache"})
def update_cache(
    plan: Builder, past_cache: Term, update: Term, write_indices: Term | None = None, *, axis: int, mode: str
) -> Tensor:
    """The positions are checked before anything is written, since the result may be the caller's own cache."""
    require_type((INT32, INT64), write_indices)
    axis, rank, grid = resolve_axis(axis, update.ndim), update.ndim, plan.tensor(update)
    capacity = scalar(plan, past_cache.shape[axis])
    places: Term = along_axis(plan, counted(plan, INT64, update.shape[axis]), axis, rank)
    if write_indices:
        starts: Term = apply(
            plan, lib.OP_COPY, along_axis(plan, write_indices, 0, rank), dtype=INT64, register_type=INT64
        )
        if mode == "circular":
            places = in_own_type(plan, lib.OP_ADD, in_own_type(plan, lib.OP_MOD, starts, capacity), places)
            places = in_own_type(plan, lib.OP_MOD, places, capacity)
        else:
            starts = where(plan, truth(plan, lib.OP_LESS, starts, scalar(plan, 0)), capacity, starts)
            places = plan.tensor(in_own_type(plan, lib.OP_ADD, starts, places))
            taken(plan, scalar(plan, 0).broadcast_to((past_cache.shape[axis],)), places, 0)
    indices = plan.tensor(places).broadcast_to(update.shape)
    return scatter(plan, lookup_of_elements(plan, _own_copy(plan, past_cache), indices, axis, grid.order), grid)


@lowering("NGramRepeatBlock", domain=MICROSOFT, cases="float, double", takes_empty=True)
def block_repeats(plan: Builder, tokens: Term, scores: Term, *, ngram_size: int) -> Term:
    """Marks the tokens that would repeat an n-gram. Then each n-gram writes what its last token's score must be."""
    require_type((INT64,), tokens)
    count = tokens.shape[1] - ngram_size + 1
    if count < 1:
        return scores
    if ngram_size > _LONGEST_NGRAM or scores.shape[1] < 1:
        raise Declined(f"its kernel takes n-grams of up to {_LONGEST_NGRAM} tokens, and some scores")
    history, zero = plan.tensor(tokens), scalar(plan, 0)
    lasts = history.sliced(1, ngram_size - 1, count)
    repeats: Term = number(plan, 1, BOOL).broadcast_to(lasts.shape)
    for at in range(ngram_size - 1):
        agrees = truth(plan, lib.OP_EQUAL, history.sliced(1, at, count), history.sliced(1, count + at, 1))
        repeats = truth(plan, lib.OP_AND, agrees, repeats)
    repeats = plan.tensor(repeats)
    checked = where(plan, truth(plan, lib.OP_LESS, lasts, zero), scalar(plan, scores.shape[1]), lasts)
    places = plan.tensor(where(plan, repeats, checked, zero))
    marks, out = (
        plan.write(number(plan, 0, BOOL), plan.allocate(BOOL, scores.shape)),
        plan.write(scores, plan.allocate(scores.dtype, scores.shape)),
    )
    in_marks, in_scores = (lookup_of_elements(plan, table, places, 1, (0, 1)) for table in (marks, out))
    scatter(plan, in_marks, repeats, lib.OP_MAX)
    is_banned, old = (plan.tensor(Gathered(plan, lookup)) for lookup in (in_marks, in_scores))
    return scatter(plan, in_scores, where(plan, is_banned, number(plan, -math.inf, scores.dtype), old))
