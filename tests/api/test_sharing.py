import ctypes
import gc
import os
import re
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_int64, c_void_p
from pathlib import Path

import numpy as np
import pytest

import pyort as ort
from pyort.base.logging import default_logger
from pyort.cli import config
from support.native import PROGRAMS, affine_model, compile_c, run_command

SIGNATURES = {
    "api_base": (c_void_p,),
    "load": (c_void_p, c_char_p),
    "predict": (c_void_p, c_void_p, c_void_p, c_void_p),
    "data_of": (c_void_p, c_void_p),
    "own_tensor": (c_void_p,),
    "allocated_tensor": (c_void_p, c_int64),
    "statistic": (c_int64, c_void_p, c_char_p),
    "release_session": (None, c_void_p),
    "release_value": (None, c_void_p),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    source, output = Path(__file__).with_name("sharing_client.c"), tmp_path_factory.mktemp("client") / "client.so"
    library = ctypes.CDLL(compile_c(source, output, "-shared", "-fPIC", f"-I{PROGRAMS}", *config.linker_flags()))
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


@pytest.fixture
def model_path(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(affine_model().SerializeToString())
    return path


def handle_on(array):
    return ort.to_c_handle(ort.OrtValue.ortvalue_from_numpy(array))


def assert_one_set_of_statistics(client, c_session, session):
    figures = ort.get_allocator_statistics(session)
    assert figures == {name: client.statistic(c_session, name.encode()) for name in figures}
    return figures


def test_c_uses_what_python_made(client, model_path):
    session, x = ort.InferenceSession(model_path), np.ones((1000, 4), np.float32)
    c_session, c_x = ort.to_c_handle(session), handle_on(x)
    assert client.data_of(c_x) == x.ctypes.data

    c_y = client.predict(c_session, c_x, None)
    y = ort.value_from_c_handle(c_y).numpy()
    assert y.ctypes.data == client.data_of(c_y)
    with_output = assert_one_set_of_statistics(client, c_session, session)["InUse"]
    client.release_value(c_y)
    np.testing.assert_array_equal(y, 3)
    assert client.statistic(c_session, b"InUse") == with_output
    del y
    assert assert_one_set_of_statistics(client, c_session, session)["InUse"] <= with_output - x.nbytes


def test_c_fills_an_array_in_place(client, model_path):
    x, y = np.ones((1, 4), np.float32), np.zeros((1, 4), np.float32)
    handles = ort.to_c_handle(ort.InferenceSession(model_path)), handle_on(x), handle_on(y)
    x[0, 0] = 10
    client.predict(*handles)
    assert y.tolist() == [[21, 3, 3, 3]]


def test_python_uses_what_c_made(client, model_path):
    c_session, c_x = client.load(os.fsencode(model_path)), client.own_tensor()
    session, x = ort.session_from_c_handle(c_session), ort.value_from_c_handle(c_x)
    assert x.data_ptr() == x.numpy().ctypes.data == client.data_of(c_x)
    assert [(port.name, port.shape) for port in session.get_inputs()] == [("x", ["batch", 4])]

    before = client.statistic(c_session, b"NumAllocs")
    (y,) = session.run_with_ort_values(None, {"x": x})
    assert y.numpy().tolist() == [[1, 3, 5, 7]]
    assert client.data_of(ort.to_c_handle(y)) == y.data_ptr()
    assert assert_one_set_of_statistics(client, c_session, session)["NumAllocs"] > before

    client.release_session(c_session)
    assert session.run(None, {"x": y.numpy()})[0].tolist() == [[3, 7, 11, 15]]


def test_cs_memory_is_freed_after_its_last_user(client):
    frees, handle = ctypes.c_int.in_dll(client, "frees"), client.own_tensor()
    gc.collect()
    before = frees.value
    row = ort.value_from_c_handle(handle).numpy()[0]
    client.release_value(handle)
    assert (row.tolist(), frees.value) == ([0, 1, 2, 3], before)
    del row
    assert frees.value == before + 1


def test_the_default_allocator_is_shared(client):
    gc.collect()
    before = ort.get_allocator_statistics()["InUse"]
    handle = client.allocated_tensor(100_000)
    assert assert_one_set_of_statistics(client, None, None)["InUse"] >= before + 100_000
    ort.release_c_handle(handle)
    assert client.statistic(None, b"InUse") == before


@pytest.mark.parametrize("by_c", [True, False])
def test_a_handle_keeps_its_array_until_it_is_released(client, by_c):
    array = np.arange(4.0)
    handle, reference = handle_on(array), weakref.ref(array)
    del array
    gc.collect()
    assert reference() is not None
    (client.release_value if by_c else ort.release_c_handle)(handle)
    assert reference() is None


def test_both_sides_run_one_session_at_once(client, model_path):
    session = ort.InferenceSession(model_path)
    c_session = ort.to_c_handle(session)

    def run(number):
        x, y = np.full((number + 1, 4), number, np.float32), np.zeros((number + 1, 4), np.float32)
        if number % 2:
            return session.run(None, {"x": x})[0]
        client.predict(c_session, handle_on(x), handle_on(y))
        return y

    with ThreadPoolExecutor(4) as pool:
        for number, y in enumerate(pool.map(run, range(100))):
            np.testing.assert_array_equal(y, 2 * number + 1)


def test_the_library_is_the_one_that_c_links(client):
    assert ort.get_c_api_base() == client.api_base()
    get_api_base = ctypes.CDLL(ort.get_library_path()).OrtGetApiBase
    get_api_base.restype = c_void_p
    assert get_api_base() == client.api_base()


def test_mistakes_are_named(monkeypatch):
    log = []
    monkeypatch.setattr(default_logger, "sink", lambda *line: log.append(line[-1]))
    handle = handle_on(np.zeros(1))
    with pytest.raises(RuntimeError, match="must be a live OrtSession, but it is an OrtValue"):
        ort.session_from_c_handle(handle)
    for nothing in (0, None):  # ctypes gives None for NULL
        with pytest.raises(RuntimeError, match="NULL"):
            ort.value_from_c_handle(nothing)
        ort.release_c_handle(nothing)
    with pytest.raises(TypeError, match="an InferenceSession or an OrtValue, and got ndarray"):
        ort.to_c_handle(np.zeros(1))
    with pytest.raises(TypeError, match="integer"):
        ort.value_from_c_handle("handle")
    ort.release_c_handle(handle)
    assert log == []
    ort.release_c_handle(handle)
    assert len(log) == 1
    with pytest.raises(RuntimeError, match="already released"):
        ort.value_from_c_handle(handle)


def test_the_example_in_the_docs(model_path):
    page = (Path(__file__).parents[2] / "docs" / "sharing.md").read_text()
    blocks, folder = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)), model_path.parent
    (folder / "plugin.c").write_text(blocks["c"])
    (folder / "main.py").write_text(blocks["python"])
    env = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    assert run_command("sh", "-ec", blocks["sh"], cwd=folder, env=env).stdout == blocks["text"]
