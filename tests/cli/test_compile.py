import errno
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from pyort.cli import printing
from pyort.runtime.cache import writing
from support.caches import LAYER_FEEDS, Opened, assert_same_bits, layer
from support.models import assert_same, run_all, run_on_onnxruntime


def files():
    return sorted(os.listdir())


def test_it_writes_an_ordinary_model_and_its_cache(pyort, monkeypatch):
    monkeypatch.setattr(printing, "PROGRESS_DELAY", 0)
    Path("source").mkdir()
    onnx.save(layer(), "source/layer.onnx", save_as_external_data=True, location="weights")
    status, out, err = pyort("compile", "source/layer.onnx", "-o", "out.onnx", "--threads", "3")
    assert (status, err) == (0, "")
    assert re.fullmatch(r"out.onnx.pyort: [\d.]+ MB, with the weights and 6 plans for 1, 2, 3 threads\n", out)
    assert files() == ["affine.onnx", "out.onnx", "out.onnx.data", "out.onnx.pyort", "source"]
    session = Opened("out.onnx", intra_op_num_threads=2)
    assert_same_bits(session, "source/layer.onnx", LAYER_FEEDS, intra_op_num_threads=2)
    assert (session.is_cached, session.has_planned) == (True, False)
    assert_same(run_all(session, LAYER_FEEDS), run_on_onnxruntime(onnx.load("out.onnx"), LAYER_FEEDS), atol=1e-5)


@pytest.mark.parametrize("output", [(), ("-o", "./affine.onnx")])
def test_in_place_it_leaves_the_model_alone(pyort, output):
    before = os.stat("affine.onnx")
    assert pyort("compile", "affine.onnx", *output).status == 0
    assert (os.stat("affine.onnx").st_ino, os.stat("affine.onnx").st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert Opened("affine.onnx").is_cached


def test_it_never_overwrites_the_models_weights(pyort):
    onnx.save(layer(), "layer.onnx", save_as_external_data=True, location="out.onnx.data")
    pyort("compile", "layer.onnx", "-o", "out.onnx").assert_refused("keeps its weights there")
    assert files() == ["affine.onnx", "layer.onnx", "out.onnx.data"]


def test_inputs_that_cant_be_invented_can_be_given(pyort, model):
    path = model("g (float[N] x) => (float[?,7] y) <int64[2] shape = {-1, 7}> { y = Reshape(x, shape) }")
    status, out, err = pyort("compile", path, "--threads", "1")
    assert (status, out.endswith("with the weights\n"), "give one with --input" in err) == (0, True, True)
    assert pyort("compile", path, "--threads", "1", "--dim", "N=14").err == ""
    session = Opened(path)
    assert run_all(session, {"x": np.ones(21, "f")})[0].shape == (3, 7)
    assert not session.has_planned


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.onnx", "-o", "out.onnx"], "doesn't exist"),
        ([".", "-o", "out.onnx"], "not a regular file"),
        (["affine.onnx", "-o", "missing/out.onnx"], "folder doesn't exist"),
        (["affine.onnx", "-o", "."], "not a regular file"),
        (["affine.onnx", "-o", "out"], "needs an extension"),
        (["affine.onnx", "-o", "out.onnx", "--dim", "rows=2"], "no dimension named 'rows'"),
        (["affine.onnx", "-o", "out.onnx", "--shape", "x=2x5"], "invalid dimensions"),
        (["affine.onnx", "-o", "out.onnx", "--config", "pyort.bfloat16=yes"], "expected 0, 1 or always"),
        (["affine.onnx", "-o", "out.onnx", "--config", "ep.context_enable=1"], "there can be no cache"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(pyort, arguments, message):
    pyort("compile", *arguments).assert_refused(message)
    assert files() == ["affine.onnx"]


@pytest.mark.parametrize(("error", "status"), [(OSError(errno.ENOSPC, "No space left"), 1), (KeyboardInterrupt(), 130)])
def test_a_failure_while_writing_leaves_nothing(pyort, monkeypatch, error, status):
    def fail(file, *_):
        file.write(b"the beginning")
        raise error

    monkeypatch.setattr(writing, "write_cache_file", fail)
    outcome = pyort("compile", "affine.onnx", "-o", "out.onnx")
    assert (outcome.status, outcome.out, len(outcome.err.splitlines())) == (status, "", int(status == 1))
    assert files() == ["affine.onnx"]


def test_a_terminal_sees_progress(pyort, terminal):
    with terminal() as screen:
        assert pyort("compile", "affine.onnx").status == 0
    assert screen.startswith(b"pyort: ")
    assert b" s)\x1b[K\r" in screen
