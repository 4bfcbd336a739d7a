"""Where a model and its external data may lie."""

import os
import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

import pyort
from pyort.base.errors import Fail, InvalidArgument, InvalidGraph, NoSuchFile
from pyort.graph.files import EXTERNAL_FOLDER_KEY
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session
from support.models import assert_same, make_model, node_model, run_all

WEIGHT = np.array([1, 2, 3], np.float32)
FEEDS = {"x0": np.full(3, 10, np.float32)}
DIGESTS = "ab" * 32, "cd" * 20


def external_tensor(name, shape, location, **entries):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def model_bytes(location="weights.bin", **entries):
    model, _ = node_model("Add", [WEIGHT, WEIGHT], constant=[1])
    model.graph.initializer[0].CopyFrom(external_tensor("x1", [3], location, **entries))
    return model.SerializeToString()


def lay_out(root, entries):
    """Bytes make a file, and text a symbolic link."""
    for name, content in entries.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (root / name).symlink_to(content)
        else:
            (root / name).write_bytes(content)


def assert_runs(source, options=None):
    assert_same(run_all(Session(source, options), FEEDS), [WEIGHT + 10])


def cache_layout(model, data):
    return {"m/model.onnx": f"../{model}", "m/weights.bin": f"../{data}", model: MODEL, data: DATA}


MODEL, DATA = model_bytes(), WEIGHT.tobytes()
ALLOWED = {
    "beside": {"m/model.onnx": MODEL, "m/weights.bin": DATA},
    "below": {"m/model.onnx": model_bytes("./a/../a/b..c"), "m/a/b..c": DATA},
    "at an odd offset": {"m/model.onnx": model_bytes(offset=3, length=12), "m/weights.bin": b"pad" + DATA + b"pad"},
    "a link within the folder": {"m/model.onnx": MODEL, "m/weights.bin": "a/real", "m/a/real": DATA},
    "a linked folder": {"real/model.onnx": MODEL, "real/weights.bin": DATA, "m": "real"},
    "beside a link to the model": {"real/x": MODEL, "m/model.onnx": "../real/x", "m/weights.bin": DATA},
    "beside the real model": cache_layout("store/x", "store/y"),
    "a download cache": cache_layout(f"blobs/{DIGESTS[0]}", f"blobs/{DIGESTS[1]}"),
    "a sharded cache": cache_layout(f"blobs/ab/{DIGESTS[0]}", f"blobs/cd/{DIGESTS[1]}"),
}
LINKED_OUT = {
    "an ordinary model": {"m/model.onnx": MODEL, "m/weights.bin": "../secret", "secret": DATA},
    "a folder of a longer name": {"m/model.onnx": MODEL, "m/weights.bin": "../m2/w", "m2/w": DATA},
    "through a linked folder": {"m/model.onnx": model_bytes("a/w"), "m/a": "../other", "other/w": DATA},
    "only the data in a store": {
        "m/model.onnx": MODEL,
        "m/weights.bin": f"../blobs/{DIGESTS[1]}",
        f"blobs/{DIGESTS[1]}": DATA,
    },
    "two stores": cache_layout(f"a/blobs/{DIGESTS[0]}", f"b/blobs/{DIGESTS[1]}"),
    "not a digest": cache_layout(f"blobs/ab/{DIGESTS[0]}", "blobs/cd/secret"),
    "not called blobs": cache_layout(f"store/ab/{DIGESTS[0]}", f"store/cd/{DIGESTS[1]}"),
}


@pytest.mark.parametrize("layout", ALLOWED)
def test_data_is_found_from_any_current_folder(tmp_path, monkeypatch, layout):
    lay_out(tmp_path, ALLOWED[layout] | {"weights.bin": bytes(12)})
    for folder, path in [("", "m/model.onnx"), ("", tmp_path / "m/model.onnx"), ("m", "model.onnx")]:
        monkeypatch.chdir(tmp_path / folder)
        assert_runs(str(path))


@pytest.mark.parametrize("layout", LINKED_OUT)
def test_a_link_out_of_the_folder_is_refused(tmp_path, layout):
    lay_out(tmp_path, LINKED_OUT[layout])
    with pytest.raises(Fail, match=r"is a link to .*, outside the model's folder"):
        Session(str(tmp_path / "m/model.onnx"))


@pytest.mark.parametrize("location", ["../secret", "a/../../secret", "{root}/secret", "{root}/m/w", "", "w\0"])
def test_a_location_must_stay_inside(tmp_path, location):
    lay_out(tmp_path, {"m/model.onnx": model_bytes(location.format(root=tmp_path)), "secret": DATA, "m/w": DATA})
    with pytest.raises(Fail, match=r"tensor 'x1'.* must be a relative path inside the model's folder"):
        Session(str(tmp_path / "m/model.onnx"))


@pytest.mark.parametrize(
    ("entries", "data", "error", "message"),
    [
        ({}, None, NoSuchFile, r"weights.bin'.*doesn't exist"),
        ({}, DATA[:-1], Fail, "'weights.bin' has 11 bytes, too few for 12 at offset 0"),
        ({}, b"", Fail, "'weights.bin' has 0 bytes"),
        ({"offset": 2**70}, DATA, Fail, f"too few for 12 at offset {2**70}"),
        ({"offset": -12}, DATA, Fail, "at offset -12"),
        ({"offset": "x"}, DATA, InvalidGraph, "must be integers"),
        ({"length": 8}, DATA, InvalidGraph, "needs 12 bytes, and its external data has the length 8"),
    ],
)
def test_data_that_does_not_fit(tmp_path, entries, data, error, message):
    lay_out(tmp_path, {"model.onnx": model_bytes(**entries)} | ({} if data is None else {"weights.bin": data}))
    with pytest.raises(error, match=f"tensor 'x1'.*{message}"):
        Session(str(tmp_path / "model.onnx"))


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_data_must_be_a_regular_file(tmp_path, make):
    lay_out(tmp_path, {"model.onnx": MODEL})
    make(tmp_path / "weights.bin")
    with pytest.raises(Fail, match="is not a regular file"):
        Session(str(tmp_path / "model.onnx"))


def test_a_model_that_cannot_be_opened(tmp_path):
    with pytest.raises(NoSuchFile, match=r"absent\.onnx'.*doesn't exist"):
        Session(str(tmp_path / "absent.onnx"))
    with pytest.raises(Fail, match="can't be read"):
        Session(str(tmp_path))
    with pytest.raises(InvalidArgument, match="invalid path"):
        Session("a\0b")


def test_a_model_given_as_bytes(tmp_path, monkeypatch):
    lay_out(tmp_path, {"weights.bin": DATA})
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidArgument, match=f"'weights.bin'.*{EXTERNAL_FOLDER_KEY}.*FromFilesInMemory"):
        Session(MODEL)
    by_folder, by_buffer = SessionOptions(), SessionOptions()
    by_folder.add_config_entry(EXTERNAL_FOLDER_KEY, str(tmp_path))
    by_buffer.external_files["./weights.bin"] = DATA
    assert_runs(MODEL, by_folder)
    assert_runs(MODEL, by_buffer)


def test_a_constant_node_may_have_external_data(tmp_path):
    constant = helper.make_node("Constant", [], ["w"], value=external_tensor("", [3], "w"))
    model = make_model([constant, helper.make_node("Add", ["x0", "w"], ["y"])], FEEDS, ["y"])
    lay_out(tmp_path, {"model.onnx": model.SerializeToString(), "w": DATA})
    assert_runs(str(tmp_path / "model.onnx"))


ODD_FOLDER = os.fsdecode("a b é 模型 ".encode() + b"\xff\xfe")
ODD_PATH_PROGRAM = """
import os, numpy, pyort
folder = os.listdir()[0]
print(pyort.InferenceSession(folder + "/model.onnx").run(None, {"x0": numpy.zeros(3, "f")})[0])
"""


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_odd_paths_load_in_any_locale(tmp_path, locale):
    lay_out(
        tmp_path / ODD_FOLDER, {"model.onnx": model_bytes("poids é.bin"), os.fsdecode("poids é.bin".encode()): DATA}
    )
    environment = os.environ | {"LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", ODD_PATH_PROGRAM]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == "[1. 2. 3.]\n"


@pytest.mark.parametrize("name", ["absent.onnx", "model.onnx"])
def test_errors_can_show_odd_paths(tmp_path, name):
    lay_out(tmp_path / ODD_FOLDER, {"model.onnx": MODEL})
    with pytest.raises(Exception, match="doesn't exist") as caught:
        pyort.InferenceSession(tmp_path / ODD_FOLDER / name)
    assert "a b é 模型 ".encode() in str(caught.value).encode()


@pytest.mark.parametrize("padding", [0, 1 << 20], ids=["read", "mapped"])
def test_files_may_be_overwritten_once_loaded(tmp_path, padding):
    lay_out(tmp_path, {"model.onnx": MODEL, "weights.bin": DATA + bytes(padding)})
    session = Session(str(tmp_path / "model.onnx"))
    with open(tmp_path / "weights.bin", "r+b") as file:
        file.write(bytes(len(DATA)))
    assert_same(run_all(session, FEEDS), [WEIGHT + 10])


@pytest.mark.real
def test_a_weight_over_2_gb_at_an_offset_past_4_gb(tmp_path):
    rows, offset = 2**29 // 3 + 5, 2**32 + 4096
    with open(tmp_path / "table", "wb") as file:  # sparse: only the first and last rows take space
        for row in (0, rows - 1):
            file.seek(offset + row * WEIGHT.nbytes)
            file.write((WEIGHT + bool(row)).tobytes())
    feeds = {"indices": np.array([0, rows // 2, rows - 1])}
    model = make_model([helper.make_node("Gather", ["table", "indices"], ["y"])], feeds, ["y"])
    model.graph.initializer.append(external_tensor("table", [rows, 3], "table", offset=offset, length=rows * 12))
    lay_out(tmp_path, {"model.onnx": model.SerializeToString()})
    session = pyort.InferenceSession(tmp_path / "model.onnx")
    assert_same(session.run(None, feeds), [np.stack([WEIGHT, WEIGHT * 0, WEIGHT + 1])])
