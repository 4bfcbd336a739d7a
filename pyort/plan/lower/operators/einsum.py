"""Einsum, as views, reductions and products of two operands at a time."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from copy import copy
from math import prod
from typing import NamedTuple

from pyort.graph.dims import Dim
from pyort.graph.facts import Fact
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT64, Array
from pyort.ops.standard.einsum import Labels, label_sizes, parse_equation
from pyort.plan.ir.terms import Term, is_one
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import FLOATS, INTEGERS, NUMBER_CASES, multiply
from pyort.plan.lower.operators.products import multiplied
from pyort.plan.lower.operators.reductions import reduced
from pyort.plan.packing.layouts import Float64Panels, Layout, Packed, Panels
from pyort.plan.select.products import product_layout
from pyort.plan.select.registry import Choice, lowering, require_type
from pyort.plan.target import Target


class _Operand(NamedTuple):
    """A term with one axis for each of its labels, which are distinct."""

    term: Term
    labels: Labels


class _Roles(NamedTuple):
    """The labels of a product of two operands, by what they are to a batch of matrices."""

    batch: Labels
    rows: Labels
    depth: Labels
    columns: Labels


def _roles(left: Labels, right: Labels, needed: Collection[str]) -> _Roles:
    shared = [label for label in left if label in right]
    return _Roles(
        [label for label in shared if label in needed],
        [label for label in left if label not in right],
        [label for label in shared if label not in needed],
        [label for label in right if label not in left],
    )


class _Contraction:
    """Combines the operands of one node. `sizes` has the size of each label."""

    def __init__(self, plan: Builder, sizes: dict[str, Dim]) -> None:
        self._plan, self._sizes = plan, sizes

    def _shape(self, *groups: Labels) -> tuple[Dim, ...]:
        return tuple(prod(self._sizes[label] for label in group) for group in groups)

    def operand(self, term: Term, labels: Labels) -> _Operand:
        """Takes the diagonal where a label repeats, and drops the axes that are broadcast."""
        kept = [axis for axis, label in enumerate(labels) if term.shape[axis] == self._sizes[label]]
        if len(set(labels)) == len(labels) == len(kept):
            return _Operand(term, labels)
        x = self._plan.tensor(term)
        strides: dict[str, Dim] = {labels[axis]: 0 for axis in kept}
        for axis in kept:
            strides[labels[axis]] += x.strides[axis]
        return _Operand(x.view([self._sizes[label] for label in strides], [*strides.values()]), [*strides])

    def arranged(self, x: _Operand, labels: Labels) -> Term:
        """Gives the term with its axes in this order, and repeated along the labels that it lacks."""
        if x.labels == labels:
            return x.term
        tensor = self._plan.tensor(x.term)
        strides = [tensor.strides[x.labels.index(label)] if label in x.labels else 0 for label in labels]
        return tensor.view([self._sizes[label] for label in labels], strides)

    def _grouped(self, x: _Operand, *groups: Labels) -> Term:
        """Gives the term with one axis for each group of labels."""
        term = self.arranged(x, [label for group in groups for label in group])
        return term if all(len(group) == 1 for group in groups) else self._plan.reshape(term, self._shape(*groups))

    def summed(self, x: _Operand, needed: Collection[str]) -> _Operand:
        """Sums over the labels that are not needed."""
        axes = [axis for axis, label in enumerate(x.labels) if label not in needed]
        if not axes:
            return x
        is_trivial = all(is_one(x.term.shape[axis]) for axis in axes)
        total = self._plan.tensor(x.term) if is_trivial else reduced(self._plan, x.term, axes, lib.OP_ADD)
        kept = [axis for axis in range(total.ndim) if axis not in axes]
        return _Operand(total.permuted(kept), [x.labels[axis] for axis in kept])

    def product(self, a: _Operand, b: _Operand, needed: Labels) -> _Operand:
        """Multiplies two operands, and keeps the `needed` labels, in that order where it costs nothing."""
        a, b = self.summed(a, [*needed, *b.labels]), self.summed(b, [*needed, *a.labels])
        kept = [label for label in needed if label in a.labels or label in b.labels]
        if kept and kept[-1] not in b.labels:  # The second factor's own labels end up innermost.
            a, b = b, a
        roles = _roles([a.labels[axis] for axis in a.term.order], b.labels, needed)
        if roles.depth and (roles.rows or roles.columns) and (not roles.batch or (roles.rows and roles.columns)):
            batch, rows, columns = ([label for label in kept if label in own] for own in (*roles[:2], roles.columns))
            matrices = self._grouped(b, *([label] for label in batch), roles.depth, columns)
            return self.times_matrices(a, matrices, _Roles(batch, rows, roles.depth, columns))
        larger = a if len(a.labels) >= len(b.labels) else b
        labels = [larger.labels[axis] for axis in larger.term.order] if roles.depth else kept
        return self.summed(_Operand(multiply(self._plan, *(self.arranged(x, labels) for x in (a, b))), labels), needed)

    def times_matrices(self, a: _Operand, matrices: Term, roles: _Roles) -> _Operand:
        """`matrices` has an axis for each label of the batch, one for the depth and one for the columns."""
        batch, rows, depth, columns = roles
        outer = [*([label] for label in batch), rows] if batch else [[label] for label in rows]
        y, labels = multiplied(self._plan, self._grouped(a, *outer, depth), matrices), [*batch, *rows, *columns]
        if any(len(group) != 1 for group in (*outer, columns)):
            y = self._plan.reshape(y, tuple(self._sizes[label] for label in labels))
        return _Operand(y, labels)


@lowering("Einsum", cases=NUMBER_CASES, approximate=True)
def einsum(plan: Builder, *terms: Term, equation: str) -> Term:
    require_type((*FLOATS, *INTEGERS), *terms)
    inputs, output = parse_equation(equation, [term.ndim for term in terms])
    contraction = _Contraction(plan, label_sizes(terms, inputs))
    result, *waiting = map(contraction.operand, terms, inputs)
    while waiting:
        # Taking the closest relative next avoids outer products that a later step would only sum away.
        closest = max(range(len(waiting)), key=lambda index: len(set(waiting[index].labels) & set(result.labels)))
        partner = waiting.pop(closest)
        needed = dict.fromkeys([*output, *(label for other in waiting for label in other.labels)])
        result = contraction.product(result, partner, [*needed])
    return contraction.arranged(contraction.summed(result, output), output)


def _as_matrices(weight: Array, *groups: Sequence[int]) -> Array:
    """Arranges a weight whose batches, depth and columns are these groups of its axes."""
    ordered = weight.transpose([axis for group in groups for axis in group])
    return ordered.reshape([prod(weight.shape[axis] for axis in group) for group in groups])


def _weight_roles(x: Fact, weight: Fact, equation: str) -> tuple[list[Labels], Labels, _Roles]:
    inputs, output = parse_equation(equation, [x.ndim, weight.ndim])
    roles = _roles(inputs[0], inputs[1], output)
    in_order = ([label for label in output if label in own] for own in (roles.rows, roles.columns))
    return inputs, output, roles._replace(**dict(zip(("rows", "columns"), in_order)))


def _select_packing(target: Target, x: Fact, weight: Fact, *, equation: str) -> Choice | None:
    """Packs a weight that is a batch of matrices as it stands: without a diagonal, a sum or an axis to broadcast."""
    (_, labels), _, roles = _weight_roles(x, weight, equation)
    groups = [tuple(map(labels.index, group)) for group in (roles.batch, roles.depth, roles.columns)]
    if weight.dtype not in FLOATS or sorted(axis for group in groups for axis in group) != [*range(weight.ndim)]:
        return None
    if not roles.depth or not roles.columns or any(weight.shape[axis] == 1 for axis in (*groups[0], *groups[1])):
        return None
    plain = Layout(Float64Panels if weight.dtype == FLOAT64 else Panels, _as_matrices, tuple(groups))
    return Choice(
        {"weight": plain if weight.dtype == FLOAT64 else product_layout(target, weight, plain, may_round=True)}
    )


@lowering("WeightedEinsum", domain=INTERNAL_DOMAIN, cases=NUMBER_CASES, approximate=True, select=_select_packing)
def weighted_einsum(plan: Builder, x: Term, weight: Term, *, equation: str) -> Term:
    if not isinstance(weight, Packed):
        return einsum(plan, x, weight, equation=equation)
    inputs, output, roles = _weight_roles(x, weight, equation)
    sizes = label_sizes([x, weight], inputs)
    contraction, matrices = _Contraction(plan, sizes), copy(weight)
    matrices.known_shape = (*(sizes[label] for label in roles.batch), weight.depth, weight.columns)
    rows = contraction.summed(contraction.operand(x, inputs[0]), [*output, *inputs[1]])
    return contraction.arranged(contraction.times_matrices(rows, matrices, roles), output)
