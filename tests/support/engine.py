"""Runs models on the kernels with every buffer against a page that faults, and compares them with the definitions."""

import ctypes
import mmap
from contextlib import ExitStack, contextmanager
from math import prod
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from pyort.kernels._native import ffi
from pyort.kernels.binding import ISA_VARIABLE, supported_instruction_sets
from pyort.memory.allocators import Allocator
from pyort.plan.place import assembly
from pyort.plan.replay.workspace import Workspaces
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
    """Each intermediate tensor gets memory of its own, whose address is its offset in a workspace at NULL."""
    regions, share, allocate = [], assembly._share_regions, Allocator.empty_with_address

    def separate(plan, elsewhere):
        buffers = list(share(plan, elsewhere)[0])
        return {buffer: index for index, buffer in enumerate(buffers)}, [[buffer] for buffer in buffers]

    def addresses(sizes):
        regions.append([fenced((size,), np.uint8) for size in sizes])
        return [region.ctypes.data for region in regions[-1]] + [0]

    def empty(allocator, shape, dtype):
        if dtype.hasobject:
            return allocate(allocator, shape, dtype)
        array = fenced(shape, dtype)
        return array, array.ctypes.data

    with ExitStack() as stack:
        for owner, name, replacement in (
            (assembly, "_share_regions", separate),
            (assembly, "_offsets_of", addresses),
            (Allocator, "empty_with_address", empty),
            (Workspaces, "take", lambda *_: SimpleNamespace(pointer=ffi.NULL)),
        ):
            stack.enter_context(mock.patch.object(owner, name, replacement))
        yield


def profiled(session, feeds):
    timings = []
    return session.run(feeds, [port.name for port in session.outputs], None, timings), timings


def assert_native(model, *runs, rtol=1e-5, atol=1e-5, config=None):
    """No node is left to numpy, in any of the runs. Gives the last run's calls."""
    reference = open_reference(model)
    expected = [run_all(reference, feeds) for feeds in runs]
    with fenced_memory():
        session = open_session(model, threads=3, config=config)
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
