"""Tests the operators that rank elements or keep a running total."""

from itertools import product

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import OrtError
from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal, whole
from support.models import run_node

TYPES = [np.int8, np.uint16, np.uint64, np.float32, np.float64]
EXACT = {"rtol": 0, "atol": 0}


def hard_rows(dtype, length):
    """Rows that are random, sorted both ways, tied, periodic, and all at either end of the type's range."""
    if np.dtype(dtype).kind == "f":
        random, ends = normal(length).astype(dtype), [-np.inf, np.inf, np.nan, -np.nan, 0.0, -0.0]
    else:
        random, ends = whole(dtype, length), [np.iinfo(dtype).min, np.iinfo(dtype).max]
    ends, ascending = np.array(ends, dtype), np.sort(random)
    periodic = np.where(np.arange(length) % 16 == 3, ascending, ascending[0])
    mixed = ends[whole(np.int8, length, within=(0, len(ends) - 1))]
    rows = [random, ascending, ascending[::-1], periodic, mixed, np.where(normal(length) > 2, mixed, random)]
    return np.stack([*rows, *(np.full(length, end) for end in ends[:3]), np.resize(ends[-2:], length)])


def assert_nodes(nodes, runs, constants=None, opset=21):
    outputs = [name for node in nodes for name in node.output]
    assert_native(dynamic_model(nodes, runs[0], outputs, constants, opset=opset), *runs, **EXACT)


@pytest.mark.parametrize("dtype", TYPES)
def test_top_k(dtype):
    nodes = [make_node("TopK", ["x", "k"], [f"y{largest}", f"i{largest}"], largest=largest) for largest in (0, 1)]
    sizes = [(9, 2), (9, 0), (70, 1), (70, 5), (300, 300), (2111, 7), (2111, 130)]
    assert_nodes(nodes, [{"x": hard_rows(dtype, length), "k": int64(k)} for length, k in sizes])


@pytest.mark.parametrize(("k", "axis"), [(1, 0), (1, 2), (4, 1)])
def test_top_k_along_any_axis(k, axis):
    x = hard_rows(np.float32, 60).reshape(10, 6, 10)
    for largest in (0, 1):
        assert_native_node("TopK", x, int64(k), axis=axis, largest=largest, outputs=2, constant=[1], **EXACT)


@pytest.mark.parametrize("dtype", TYPES)
def test_positions_of_extremes(dtype):
    settings = product(("ArgMax", "ArgMin"), (0, 1))
    nodes = [make_node(name, ["x"], [f"{name}{last}"], axis=1, select_last_index=last) for name, last in settings]
    lines = [hard_rows(dtype, length)[:, :, None] for length in (3, 37, 4201)]
    arrays = [*lines, *(x.T.copy() for x in lines[:2]), *(x.repeat(3, 2) for x in lines[:2]), lines[0][:0]]
    arrays += [hard_rows(dtype, length)[:, :, None] for length in (4, 8, 9, 16, 21)]
    assert_nodes(nodes, [{"x": x} for x in (*arrays, hard_rows(dtype, 1300)[None])])


@pytest.mark.parametrize(("opset", "axis"), [(11, 1), (13, 0), (13, 2)])
def test_hardmax(opset, axis):
    assert_native_node("Hardmax", hard_rows(np.float32, 60).reshape(10, 6, 10), axis=axis, opset=opset, **EXACT)


@pytest.mark.parametrize("dtype", [np.bool_, np.int64, np.float32])
def test_unique(dtype):
    settings = enumerate(product((0, 1), ({}, {"axis": 0}, {"axis": 1})))
    nodes = [make_node("Unique", ["x"], [f"{n}{y}" for y in "yfic"], sorted=s, **axis) for n, (s, axis) in settings]
    rows = normal(9, 250) > 0 if dtype is np.bool_ else hard_rows(dtype, 250)
    arrays = [rows[:, :7].copy(), np.concatenate([rows, rows[::2]]), rows[:1, :1].copy(), rows[:0], rows[:, :0]]
    assert_nodes(nodes, [{"x": x} for x in arrays])


def test_distinct_rows_of_no_columns():
    assert_native_node("Unique", normal(5, 0), axis=0, outputs=4)


@pytest.mark.parametrize("highest", [50, 9000])
def test_unique_in_order(highest):
    assert_native_node("Unique", whole(np.int32, 9000, within=(0, highest)), domain="com.microsoft", outputs=3)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_compress(axis):
    nodes = [make_node("Compress", ["x", "keeps"], ["y"], **({} if axis is None else {"axis": axis}))]
    conditions = [normal(70) > 0, normal(70) > 9, normal(5) > -9, normal(9000) > 0, normal(0) > 0]
    assert_nodes(nodes, [{"x": normal(70, 70), "keeps": keeps} for keeps in conditions])


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float32, np.float64])
def test_running_totals_have_the_bits_of_the_definition(dtype):
    settings = enumerate(product(("CumSum", "CumProd"), (0, 1), (0, 1)))
    nodes = [make_node(name, ["x", "axis"], [f"y{n}"], exclusive=e, reverse=r) for n, (name, e, r) in settings]
    shapes = [(7, 30, 1), (2, 30, 3), (6, 1, 2), (2, 9, 4), (1, 9, 10), (2, 9, 21), (1, 7, 2100), (1, 0, 3)]
    arrays = [(1 + normal(*shape) / 9).astype(dtype) if dtype(0.5) else whole(dtype, *shape) for shape in shapes]
    assert_nodes(nodes, [{"x": x} for x in arrays], {"axis": np.int64(-2)}, opset=26)


def test_the_axis_of_a_running_total_may_be_fed():
    nodes = [make_node("CumSum", ["x", "axis"], ["y"])]
    assert_nodes(nodes, [{"x": normal(4, 5), "axis": np.array(axis)} for axis in (0, 1, -2)])
    with pytest.raises(OrtError, match="axis"):
        run_node("CumSum", normal(4, 5), np.array(2))
