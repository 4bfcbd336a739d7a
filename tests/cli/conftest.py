import os
import pty
import sys
from contextlib import contextmanager
from typing import NamedTuple

import onnx
import pytest

from pyort.cli import main, printing
from support.native import affine_model


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def assert_refused(self, message, status=1):
        """One line says why, and nothing else is wrong."""
        *notes, last = self.err.splitlines()
        assert (self.status, self.out) == (status, "")
        assert last.startswith("pyort: error: ")
        assert message in last
        assert all(note.startswith("pyort: invented") for note in notes)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder. It holds affine.onnx: y = 2x + 1, for x of shape [batch, 4]."""
    monkeypatch.chdir(tmp_path)
    onnx.save(affine_model(), "affine.onnx")
    return tmp_path


@pytest.fixture
def pyort(capsys):
    def run(*argv):
        try:
            status = main(argv)
        except SystemExit as end:
            status = end.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def terminal(monkeypatch):
    """Makes stderr a terminal for a block, after which the bytes that it gives hold what was shown."""

    @contextmanager
    def watch():
        screen, device = pty.openpty()
        shown = bytearray()
        with open(device, "w") as stderr, monkeypatch.context() as patch:
            patch.setattr(printing, "PROGRESS_DELAY", 0)
            patch.setattr(sys, "stderr", stderr)
            yield shown
            print(file=stderr, flush=True)
            shown += os.read(screen, 1 << 16)
        os.close(screen)

    return watch


@pytest.fixture
def model():
    """Saves a graph written in ONNX's text syntax, and gives the file's name."""

    def save(graph):
        header = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>'
        onnx.save(onnx.parser.parse_model(header + graph), "model.onnx")
        return "model.onnx"

    return save
