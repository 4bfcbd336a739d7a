"""Keeps quantized tables of embeddings small, so that a run dequantizes only the rows that it looks up."""

from __future__ import annotations

import numpy as np

from pyort.graph.ir import Node, Value
from pyort.memory.element_types import FLOAT32, INT64, Array, bits_of, code_of, is_integer
from pyort.ops.microsoft import MICROSOFT
from pyort.optimize.matcher import Input, Op, Unsuited, computed, rewrite
from pyort.optimize.quantized.forms import STANDARD, Dequantized, Quantized, in_bytes, is_signed
from pyort.optimize.quantized.weight_only import packed_columns


@rewrite(Op("Gather", Dequantized("table"), Input("indices"), name="gather"), dtype=FLOAT32)
def quantized_embedding(table: Quantized, indices: Value, gather: Node) -> Node | Unsuited:
    """Gathers the steps and the parameters of rows, and dequantizes only those."""
    steps, size = table.steps.constant, table.block_size
    if steps is None or steps.ndim != 2 or bits_of(steps.dtype) > 8 or gather.attributes["axis"] not in (0, -2):
        return Unsuited("it doesn't take rows of a constant matrix of at most 8 bits")
    if size and (table.axis == 0 or steps.shape[1] % size or indices.fact.known_shape is None):
        return Unsuited("its rows are not whole blocks, or its indices have no known rank")
    table = in_bytes(table)

    def real_rows(array: Array) -> Value:
        """Gives what the steps, the scales or the zero points hold for the gathered rows."""
        if not array.ndim or (array.ndim == 1 and table.axis == 1):
            return Value(table.steps.name, array.astype(FLOAT32))
        shape = (len(steps), steps.shape[1] // size, -1) if size else (len(steps), -1)
        source = Value(table.steps.name, array if array.shape == steps.shape and not size else array.reshape(shape))
        rows = computed(Node("Gather", [source, indices], [], name=gather.name, **STANDARD))
        return computed(Node("Cast", [rows], [], {"to": code_of(FLOAT32)}, **STANDARD))

    rows = real_rows(table.steps.fact.content)
    if table.zero.any():
        rows = computed(Node("Sub", [rows, real_rows(table.zero)], [], **STANDARD))
    scaled = Node("Mul", [rows, real_rows(table.scale)], [], **STANDARD)
    if not size:
        return scaled
    shape = Value("shape", np.array([0] * indices.fact.ndim + [steps.shape[1]], INT64))
    return Node("Reshape", [computed(scaled), shape], [], **STANDARD)


@rewrite(Op("GatherBlockQuantized", domain=MICROSOFT, name="gather"))
def packed_embedding(gather: Node) -> Node | Unsuited:
    """Packs a table of int4 or uint4 into uint8, which the kernel takes and which is half the size in memory."""
    table, indices, scales, *given = gather.reads()
    steps, zeros = table.constant, given[0].constant if given else None
    if steps is None or not is_integer(steps.dtype) or bits_of(steps.dtype) != 4:
        return Unsuited("its table is not a constant of int4 or uint4")
    is_regular = steps.size and steps.shape[-1] % 2 == 0 and gather.writes()[0].fact.known_dtype is not None
    if not is_regular or scales.constant is None or (given and (zeros is None or zeros.dtype != steps.dtype)):
        return Unsuited("its rows are not whole bytes, or its parameters are not constants")
    if zeros is None and not is_signed(steps):  # In uint8 the default is the middle of the range.
        zeros = np.zeros(scales.constant.shape, steps.dtype)
    inputs = [Value(table.name, _packed_rows(steps)), indices, scales]
    inputs += [] if zeros is None else [Value(f"{table.name}_zeros", _packed_rows(zeros))]
    return Node(gather.op_type, inputs, [], gather.attributes | {"bits": 4}, domain=MICROSOFT)


def _packed_rows(array: Array) -> Array:
    rows = array.reshape(-1, array.shape[-1])
    return packed_columns(rows.T, -(-rows.shape[1] // 2)).reshape(*array.shape[:-1], -1)


TABLES = (quantized_embedding, packed_embedding)
