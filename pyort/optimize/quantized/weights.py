"""Brings quantized constants to the products that read them, without making floats of them."""

from __future__ import annotations

from math import prod

from pyort.graph.ir import Graph, Node, Value
from pyort.memory.element_types import Array
from pyort.ops.standard.reshaping import permutation
from pyort.optimize.quantized.forms import Quantized, form_behind, is_standard
from pyort.optimize.quantized.movers import RESHAPING


def rearranged_weight(node: Node) -> Quantized | None:
    """Gives the result of a node that transposes or reshapes a quantized constant, as another such constant."""
    form = form_behind(node.inputs[0]) if is_standard(node, "Transpose", "Cast", *RESHAPING) else None
    if form is None or (steps := form.steps.constant) is None or not steps.size or not node.writes():
        return None
    result = node.writes()[0].fact
    if result.known_shape is None or not all(isinstance(dim, int) for dim in result.shape):
        return None
    if node.op_type == "Transpose":
        return _transposed(form, steps, permutation(steps.ndim, node.attributes["perm"]))
    return _reshaped(form, steps, result.shape) if result.dtype == form.scale.dtype else None


def _transposed(form: Quantized, steps: Array, axes: tuple[int, ...]) -> Quantized:
    scale, zero = (x.transpose(axes) if x.ndim > 1 else x for x in (form.scale, form.zero))
    axis = axes.index(form.axis) if scale.ndim else 0
    return Quantized(Value(form.steps.name, steps.transpose(axes)), scale, zero, axis, form.block_size)


def _reshaped(form: Quantized, steps: Array, shape: tuple[int, ...]) -> Quantized | None:
    """Gives None if the elements that share a scale are no slices or blocks of the new shape."""
    reshaped = form._replace(steps=Value(form.steps.name, steps.reshape(shape)))
    if not form.scale.ndim or shape == steps.shape:
        return reshaped
    before, run = prod(steps.shape[: form.axis]), steps.size // form.scale.size
    if form.block_size:
        is_in_runs = form.axis == steps.ndim - 1 and steps.shape[-1] % run == 0 and run == form.block_size
    else:
        is_in_runs = before == 1
        for axis, size in enumerate(shape):
            if size == form.scale.size and prod(shape[:axis]) == before:
                return reshaped._replace(axis=axis)
    # Exporters write blocks as the rows of a taller matrix, which they reshape after dequantizing.
    if not is_in_runs or shape[-1] % run:
        return None
    scale, zero = (x.reshape(*shape[:-1], -1) if x.ndim else x for x in (form.scale, form.zero))
    return Quantized(reshaped.steps, scale, zero, len(shape) - 1, run)


def dequantize_inside(owner: Node, subgraph: Graph) -> None:
    """Gives a subgraph its own DequantizeLinear for each quantized constant that it takes from outside."""
    entered = []
    for inner, outer in subgraph.captures.items():
        form = form_behind(outer)
        if form and form.steps.constant is not None and inner not in subgraph.outputs:
            own = form._replace(steps=Value(form.steps.name, form.steps.constant))
            subgraph.add(own.dequantizer(inner, ""))
            entered.append(inner)
    if entered:
        released = {subgraph.captures.pop(inner) for inner in entered}
        for outer in released.difference(owner.reads()):
            outer.readers.pop(owner, None)
        subgraph.sort()
