"""Runs models on the kernels with every buffer against a page that faults, and compares them with the definitions."""

import ctypes
import mmap
from contextlib import contextmanager
from math import prod
from unittest import mock

import numpy as np
import pytest

from pyort.graph.ir import Value
from pyort.kernels.binding import ISA_VARIABLE, supported_instruction_sets
from pyort.memory import arena
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import UINT8
from pyort.plan import planner
from pyort.plan.ir import verifier
from pyort.plan.ir.instructions import Allocate, Purpose
from pyort.plan.ir.terms import Tensor
from pyort.plan.ir.verifier import verify
from pyort.plan.place.regions import placed
from support.models import assert_same, make_model, node_model, open_reference, open_session, run_all, tensor_info

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


@pytest.fixture(params=supported_instruction_sets(), autouse=True)
def instruction_set(request, monkeypatch):
    """Importing it runs a folder's tests once for each build of the kernels."""
    monkeypatch.setenv(ISA_VARIABLE, request.param)
    return request.param


def normal(*shape, scale=1.0):
    return np.asarray(np.random.default_rng([len(shape), *shape]).standard_normal(shape) * scale, np.float32)


def whole(dtype, *shape, within=None):
    low, high = within or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.random.default_rng([1, *shape]).integers(low, high, shape, dtype, endpoint=True)


def int64(*values):
    return np.array(values, np.int64)


def fenced(shape, dtype):
    """Its last byte is the last that can be touched. It starts as NaN, so that reading what was never written shows."""
    size = prod(shape) * np.dtype(dtype).itemsize
    usable = size + -size % mmap.PAGESIZE + mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    pages[:usable] = 0xFF
    assert _protect(pages.ctypes.data + usable, mmap.PAGESIZE, 0) == 0
    return np.ndarray(shape, dtype, pages, usable - size)


def fenced_copy(array):
    if not isinstance(array, np.ndarray) or array.dtype.hasobject or not array.flags.c_contiguous:
        return array
    copy = fenced(array.shape, array.dtype)
    copy[...] = array
    return copy


@contextmanager
def fenced_memory():
    """Each intermediate tensor is allocated by itself, in place of a region of the workspace."""
    allocate = Allocator.empty

    def separated(plan):
        buffers = [buffer for region in placed(plan).regions for buffer in region]
        own = [Allocate(Value(), Tensor(x, UINT8, (x.size,)), Purpose.OTHER_MEMORY) for x in buffers]
        body = [x._replace(purpose=Purpose.OTHER_MEMORY) if type(x) is Allocate else x for x in plan.body]
        verify(placed(plan))
        return plan._replace(body=[*own, *body])

    def empty(allocator, shape, dtype):
        return allocate(allocator, shape, dtype) if dtype.hasobject else fenced(shape, dtype)

    def without_recycling(new_array, _):
        """A recycled block may be larger than its array, which would then not end at the fence."""
        return mock.Mock(empty=new_array, result=new_array, reuses=lambda: 0)

    with (
        mock.patch.object(planner, "placed", separated),
        mock.patch.object(verifier, "verify"),  # The plan has been verified as the planner made it.
        mock.patch.object(Allocator, "empty", empty),
        mock.patch.object(arena, "Recycler", without_recycling),
    ):
        yield


@contextmanager
def counted_plans():
    """Gives a list, to which each site is added whenever a plan is made for it."""
    sites, variant_for = [], planner.Planner.variant_for

    def counted(self, site, request):
        sites.append(site)
        return variant_for(self, site, request)

    with mock.patch.object(planner.Planner, "variant_for", counted):
        yield sites


def profiled(session, feeds):
    timings = []
    return session.run(feeds, [port.name for port in session.outputs], None, timings), timings


def assert_native(model, *runs, rtol=1e-5, atol=1e-5, config=None):
    """No node is left to numpy, in any of the runs. Gives the last run's calls."""
    reference = open_reference(model)
    expected = [run_all(reference, feeds) for feeds in runs]
    with fenced_memory():
        # The tests have fewer cores than threads, so spinning would only take time from the others.
        session = open_session(model, threads=3, config={"session.intra_op.allow_spinning": "0"} | (config or {}))
        for feeds, wanted in zip(runs, expected):
            actual, timings = profiled(session, {name: fenced_copy(data) for name, data in feeds.items()})
            assert [(timing.op_type, timing.fallback) for timing in timings if timing.fallback] == []
            assert_same(actual, wanted, rtol, atol)
    return [timing.op_type for timing in timings]


def assert_native_node(op_type, *inputs, rtol=1e-5, atol=1e-5, **arguments):
    return assert_native(*node_model(op_type, inputs, **arguments), rtol=rtol, atol=atol)


def dynamic_model(nodes, feeds, outputs, constants=None, **arguments):
    """Every dimension of its inputs is free."""
    inputs = [tensor_info(name, array.dtype, [None] * array.ndim) for name, array in feeds.items()]
    return make_model(nodes, inputs, outputs, constants, **arguments)
