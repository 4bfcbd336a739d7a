"""Operators that read at indices. Each describes its walk as a `Lookup`, and all share one kernel.

The operands stay in their layouts. So indices that are an Expand of a vector have a stride of 0, and move whole rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pyort.graph.dims import Shape, identical, minimum, typical_of
from pyort.kernels._native import lib
from pyort.memory.element_types import INT32, INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.rules import resolve_axis
from pyort.ops.standard.slicing import with_dim
from pyort.plan.ir.terms import Order, Tensor, Term, is_one, merged_axes
from pyort.plan.lower.builder import Builder, Deferred, all_axes
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import in_own_type, truth, where
from pyort.plan.lower.operators.ranges import counted, scalar
from pyort.plan.select.registry import ANY_NUMBER, Declined, lowering

_FEWEST_ROWS = 8  # A block of fewer rows costs more to start than to move.


class Lookup(NamedTuple):
    """Pairs each position of a grid with an element of a table, as `struct lookup` describes.

    The strides have an entry for each axis of the grid. `axes` are those of the table that a tuple of indices selects,
    and `order` is the one in which the grid is best walked.
    """

    table: Tensor
    indices: Tensor
    axes: Sequence[int]
    shape: Shape
    table_strides: Shape
    index_strides: Shape
    order: Order

    def argument(self, grid: Tensor, *, keeps_order: bool) -> dict[str, Any]:
        """Gives the `struct lookup` for the tensor that holds the grid."""
        if len(self.axes) > lib.MAX_AXES:
            raise Declined(f"its tuples have more than {lib.MAX_AXES} indices")
        merged = merged_axes(self.shape, self.order, self.index_strides, self.table_strides, grid.strides)
        sizes, index_strides, table_strides, grid_strides = merged
        if not keeps_order and len(sizes) > 2 and typical_of(sizes[1]) < min(_FEWEST_ROWS, typical_of(sizes[2])):
            for values in merged:
                values[1:3] = values[2], values[1]
        return {
            "indices": self.indices,
            "index_size": self.indices.dtype.itemsize,
            "depth": len(self.axes),
            "tuple_stride": self.indices.strides[-1] if len(self.axes) > 1 else 0,
            "lengths": [self.table.shape[axis] for axis in self.axes],
            "steps": [self.table.strides[axis] for axis in self.axes],
            "sizes": all_axes(sizes),
            "index_strides": index_strides,
            "table_strides": table_strides,
            "grid_strides": grid_strides,
        }


def _index_tensor(plan: Builder, indices: Term) -> Tensor:
    """Gives the indices in memory, in a type that the kernels take."""
    if indices.dtype not in (INT32, INT64):
        if indices.dtype.itemsize == 8:
            raise Declined("its kernel doesn't take indices of uint64")
        indices = apply(plan, lib.OP_COPY, indices, dtype=INT64, register_type=INT64)
    return plan.tensor(indices)


def lookup_of_slices(plan: Builder, table: Tensor, indices: Term, axis: int) -> Lookup:
    """As in Gather, the axes of the indices take the place of one of the table's. The grid keeps the table's order."""
    given = _index_tensor(plan, indices)

    def spliced(values: Shape, inserted: Shape) -> Shape:
        return (*values[:axis], *inserted, *values[axis + 1 :])

    added = given.ndim - 1
    groups = [range(axis, axis + given.ndim) if own == axis else [own + added * (own > axis)] for own in table.order]
    strides = spliced(table.strides, (0,) * given.ndim), spliced((0,) * table.ndim, given.strides)
    order = tuple(own for group in groups for own in group)
    return Lookup(table, given, [axis], spliced(table.shape, given.shape), *strides, order)


def lookup_of_elements(plan: Builder, table: Tensor, indices: Term, axis: int, order: Order) -> Lookup:
    """As in GatherElements, each index stands for its own position along one axis."""
    given = _index_tensor(plan, indices)
    return Lookup(table, given, [axis], given.shape, with_dim(table.strides, axis, 0), given.strides, order)


def lookup_of_tuples(plan: Builder, table: Tensor, indices: Term, batch_dims: int = 0) -> Lookup:
    """As in GatherND, the last axis of the indices holds tuples, which select along the axes after the batch's."""
    given = _index_tensor(plan, indices)
    rank, end = given.ndim - 1, batch_dims + plan.pinned(given.shape[-1])
    shape = (*given.shape[:-1], *table.shape[end:])
    table_strides = (*table.strides[:batch_dims], *(0,) * (rank - batch_dims), *table.strides[end:])
    index_strides = (*given.strides[:-1], *(0,) * (table.ndim - end))
    order = (*range(rank), *(axis - end + rank for axis in table.order if axis >= end))
    if end == batch_dims:  # An empty tuple adds nothing to the offset, and neither does an index of 0.
        given, index_strides, end = scalar(plan, 0), (0,) * len(shape), end + 1
    return Lookup(table, given, range(batch_dims, end), shape, table_strides, index_strides, order)


class Gathered(Deferred):
    """The elements that a lookup reads. A part of a Concat is gathered straight into its place."""

    def __init__(self, plan: Builder, lookup: Lookup) -> None:
        super().__init__(lookup.table.dtype, lookup.shape, lookup.order, plan.node)
        self.lookup = lookup

    def accepts(self, out: Tensor) -> bool:
        return out.is_dense([axis for axis in self.order if not is_one(self.shape[axis])][-1:])

    def write(self, plan: Builder, out: Tensor) -> None:
        lookup = self.lookup.argument(out, keeps_order=False)
        plan.call("gather", [self.node], table=self.lookup.table, out=out, item_size=out.dtype.itemsize, lookup=lookup)


def taken(plan: Builder, x: Term, indices: Term, axis: int) -> Tensor:
    """Gathers slices along an axis. The result keeps the input's order of axes."""
    return plan.tensor(Gathered(plan, lookup_of_slices(plan, plan.tensor(x), indices, axis)))


def require_room(x: Term, indices: Term) -> None:
    """No kernel is called for an empty tensor, so only the definition would check indices into one."""
    if not minimum(indices.size, 1) <= x.size:
        raise Declined("a tensor is empty")


@lowering("Gather", cases=ANY_NUMBER, takes_empty=True)
def gather(plan: Builder, x: Term, indices: Term, *, axis: int) -> Term:
    """Gives a view for one index that is known, and otherwise calls the kernel."""
    axis = resolve_axis(axis, x.ndim)
    size, constant = x.shape[axis], indices.constant
    if indices.known_content is not None and indices.size == 1:
        index = indices.item()
        if not -size <= index < size:
            raise Declined("its index is out of bounds")
        part = plan.tensor(x).sliced(axis, index + size if index < 0 else index, 1)
        strides = (*part.strides[:axis], *(0,) * indices.ndim, *part.strides[axis + 1 :])
        return part.view(plan.shape, strides)
    if constant is None or not -size <= int(constant.min(initial=0)) <= int(constant.max(initial=0)) < size:
        require_room(x, indices)
    return Gathered(plan, lookup_of_slices(plan, plan.tensor(x), indices, axis))


@lowering("GatherElements", cases=ANY_NUMBER, takes_empty=True)
def gather_elements(plan: Builder, x: Term, indices: Term, *, axis: int) -> Term:
    """The result takes the layout of the indices, or that of the input if they repeat."""
    table, given = plan.tensor(x), plan.tensor(indices)
    repeats = any(identical(step, 0) and not is_one(size) for size, step in zip(given.shape, given.strides))
    order = table.order if repeats else given.order
    return Gathered(plan, lookup_of_elements(plan, table, given, resolve_axis(axis, x.ndim), order))


@lowering("GatherND", domain=MICROSOFT, cases=ANY_NUMBER, takes_empty=True)
@lowering("GatherND", cases=ANY_NUMBER, takes_empty=True)
def gather_tuples(plan: Builder, x: Term, indices: Term, *, batch_dims: int) -> Term:
    require_room(x, indices)
    return Gathered(plan, lookup_of_tuples(plan, plan.tensor(x), indices, batch_dims))


def along_axis(plan: Builder, vector: Term, axis: int, rank: int) -> Tensor:
    """Reshapes a vector so that it broadcasts along one axis of a tensor of this rank."""
    return plan.reshape(vector, with_dim((1,) * rank, axis, vector.size))


@lowering("ReverseSequence", cases=ANY_NUMBER)
def reverse_sequence(plan: Builder, x: Term, sequence_lens: Term, *, batch_axis: int, time_axis: int) -> Term:
    """A length that is out of range gives an index that is, so the kernel refuses it."""
    table, longest = plan.tensor(x), scalar(plan, x.shape[time_axis])
    given = apply(plan, lib.OP_COPY, _index_tensor(plan, sequence_lens), dtype=INT64, register_type=INT64)
    is_negative = truth(plan, lib.OP_LESS, given, scalar(plan, 0))
    lasts = where(plan, is_negative, longest, in_own_type(plan, lib.OP_SUB, given, scalar(plan, 1)))
    lasts = along_axis(plan, lasts, batch_axis, x.ndim)
    times = along_axis(plan, counted(plan, INT64, x.shape[time_axis]), time_axis, x.ndim)
    sources = where(plan, truth(plan, lib.OP_LESS, lasts, times), times, in_own_type(plan, lib.OP_SUB, lasts, times))
    indices = plan.tensor(sources).broadcast_to(x.shape)
    return Gathered(plan, lookup_of_elements(plan, table, indices, time_axis, table.order))
