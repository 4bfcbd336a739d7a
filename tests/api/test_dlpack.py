import ctypes
import sys
import weakref
from ctypes import c_char_p, c_void_p, py_object
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

from pyort import OrtValue
from pyort.memory.element_types import dtype_of
from support.models import assert_same
from support.native import compile_c, run_command

X = np.arange(6, dtype=np.float32).reshape(2, 3)
NAME, USED_NAME = b"dltensor", b"used_dltensor"


class Producer:
    """Hides what kind of object it wraps."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_memory_is_shared_both_ways(ort):
    x = X.copy()
    for source in (x, Producer(x), x.__dlpack__()):
        value = ort.OrtValue.from_dlpack(source)
        assert value.__dlpack_device__() == (1, 0)
        assert value.data_ptr() == np.from_dlpack(value).ctypes.data == x.ctypes.data
        value.update_inplace(x + 1)
    assert_same(x, X + 3)


def test_a_capsule_is_consumed_once(ort):
    capsule = X.__dlpack__()
    ort.OrtValue.from_dlpack(capsule)
    for refused in (capsule, 3):
        with pytest.raises(TypeError, match="capsule"):
            ort.OrtValue.from_dlpack(refused)


@pytest.mark.parametrize("code", [code for code in range(1, 29) if code != 8])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 3)], ids=str)
def test_every_type(code, shape):
    x = np.resize([1, 1, 0, 1], shape).astype(np.float32).astype(dtype_of(code))
    value = OrtValue.ortvalue_from_numpy(x)
    travelled = [OrtValue.from_dlpack(value)]
    if code not in (14, 15, 27, 28):  # which ONNX Runtime lacks
        theirs = onnxruntime.OrtValue.from_dlpack(value)
        assert (theirs.data_type(), theirs.shape()) == (value.data_type(), list(shape))
        travelled.append(OrtValue.from_dlpack(theirs))
    for back in travelled:
        assert (back.data_type(), back.shape(), back.data_ptr()) == (value.data_type(), list(shape), value.data_ptr())
        assert back.numpy().tobytes() == x.tobytes()


def test_an_array_of_ml_dtypes():
    assert OrtValue.from_dlpack(X.astype(ml_dtypes.bfloat16)).data_type() == "tensor(bfloat16)"


@pytest.mark.parametrize("x", [X.T, X[::-1, ::2], np.broadcast_to(X[1], (2, 3))])
def test_other_layouts_are_copied(x):
    assert_same(OrtValue.from_dlpack(Producer(x)).numpy(), x)


def test_read_only_stays_read_only():
    value = OrtValue.from_dlpack(Producer(np.frombuffer(b"abcd", np.uint8)))
    assert not value.numpy().flags.writeable
    assert not np.from_dlpack(value).flags.writeable
    with pytest.raises(BufferError):
        value.__dlpack__()  # the old kind of capsule can't say so


def test_each_side_keeps_the_memory_alive():
    x = X.copy()
    alive = weakref.ref(x)
    view = np.from_dlpack(OrtValue.from_dlpack(Producer(x)))[1]
    unused = OrtValue.from_dlpack(x).__dlpack__()
    del x
    assert view.tolist() == [3, 4, 5]
    del view
    assert alive() is not None
    del unused
    assert alive() is None


def test_copies_devices_and_strings(device):
    assert not np.shares_memory(np.from_dlpack(OrtValue.ortvalue_from_numpy(X), copy=True), X)
    value = OrtValue(device.tensor(X))
    back = OrtValue.from_dlpack(value)
    assert (back.__dlpack_device__(), back.data_ptr()) == ((10, 3), value.data_ptr())
    assert_same([back.numpy(), np.from_dlpack(value, device="cpu")], [X, X])
    with pytest.raises(BufferError, match="only to the CPU"):
        np.from_dlpack(value, device="cpu", copy=False)
    with pytest.raises(BufferError, match="strings"):
        OrtValue.ortvalue_from_numpy(np.array(["a"])).__dlpack__()


def python_function(name, *types):
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    source, output = Path(__file__).parent / "programs/dlpack_peer.c", tmp_path_factory.mktemp("c") / "peer.so"
    peer = ctypes.CDLL(compile_c(source, output, "-shared", "-fPIC"))
    peer.produce.restype, peer.consume.restype, peer.consume.argtypes = c_void_p, ctypes.c_float, [c_void_p]
    return peer


def test_a_producer_in_c(peer):
    capsule_of = python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
    deletions = ctypes.c_int.in_dll(peer, "deletions")
    with pytest.raises(RuntimeError, match="4 lanes"):
        OrtValue.from_dlpack(capsule_of(peer.produce(4), NAME, None))
    row = OrtValue.from_dlpack(capsule_of(peer.produce(1), NAME, None)).numpy()[1]
    assert (row.tolist(), deletions.value) == ([4, 5, 6], 0)
    del row
    assert deletions.value == 1


def test_a_consumer_in_c(peer):
    x = X.copy()
    alive, capsule = weakref.ref(x), OrtValue.ortvalue_from_numpy(x).__dlpack__()
    managed = python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)(capsule, NAME)
    python_function("PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)(capsule, USED_NAME)
    del x, capsule
    assert alive() is not None
    assert peer.consume(managed) == X.sum()
    assert alive() is None


def test_tensors_that_are_alive_at_exit():
    script = """
import sys, numpy, pyort
sys.capsule = numpy.ones(2).__dlpack__()
sys.value = pyort.OrtValue.from_dlpack(sys.capsule)
sys.kept = sys.value.__dlpack__(), numpy.from_dlpack(sys.value)
"""
    assert run_command(sys.executable, "-X", "dev", "-c", script).stderr == ""
