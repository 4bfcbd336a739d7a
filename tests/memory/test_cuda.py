"""CUDA memory, against a double of the driver. Each test has its own process, since a driver is loaded for good."""

import os
import sys
from pathlib import Path

import pytest

import pyort as ort
from pyort.cli import config
from pyort.memory import cuda
from support.native import affine_model, compile_c, run_command

PROGRAMS = Path(__file__).parent / "programs"
START = """
import ctypes, numpy as np, pyort as ort, pytest
driver = ctypes.CDLL("libcuda.so.1")
live = lambda: [ctypes.c_int.in_dll(driver, f"live_{kind}_blocks").value for kind in ("pinned", "device")]
def register(name, device_id=0):
    info = ort.OrtMemoryInfo(name, ort.OrtAllocatorType.ORT_DEVICE_ALLOCATOR, device_id, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator_v2("CUDAExecutionProvider", info, {}, None)
    return info
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    return compile_c(PROGRAMS / "cuda_double.c", path, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")


def play(driver, *command, **variables):
    assert run_command(*command, env=os.environ | {"LD_LIBRARY_PATH": str(driver.parent)} | variables).stderr == ""


def test_from_c(driver, tmp_path):
    (tmp_path / "model.onnx").write_bytes(affine_model().SerializeToString())
    program = compile_c(PROGRAMS / "cuda_client.c", tmp_path / "client", driver, *config.linker_flags())
    play(driver, program, tmp_path / "model.onnx")


def test_from_python(driver):
    script = """
pinned, _ = register("CudaPinned"), register("Cuda")
x = np.arange(6, dtype=np.float32)
first = ort.OrtValue.ortvalue_from_numpy(x, "cuda")
second = ort.OrtValue.ortvalue_from_shape_and_type([6], np.float32, "cuda")
host = ort.OrtValue.ortvalue_from_shape_and_type([6], np.float32, memory_info=pinned)
assert live() == [1, 2] and first.data_ptr() >> 60 and first.device_name() == "cuda" and not second.numpy().any()
ort.copy_tensors([first, second], [second, host])
assert (host.numpy() == x).all()
del first, host
assert live() == [0, 1]
with pytest.raises(RuntimeError, match="out of memory"):
    ort.OrtValue.ortvalue_from_shape_and_type([1 << 30], np.uint8, "cuda")
with pytest.raises(RuntimeError, match="cuDeviceGet failed with error 101: invalid device"):
    register("Cuda", 2)
"""
    play(driver, sys.executable, "-c", START + script)


def test_a_driver_without_a_device_says_so(driver):
    script = 'with pytest.raises(RuntimeError, match="cuInit.*no CUDA-capable device"): register("Cuda")'
    play(driver, sys.executable, "-c", START + script, DOUBLE_HAS_NO_DEVICE="1")


def test_a_missing_driver_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(cuda, "_LIBRARY", str(tmp_path / "libcuda.so.1"))
    info = ort.OrtMemoryInfo("CudaPinned", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.CPU_OUTPUT)
    with pytest.raises(RuntimeError, match=r"needs NVIDIA's driver.*libcuda\.so\.1"):
        ort.create_and_register_allocator_v2("CUDAExecutionProvider", info, {}, None)
