"""The scripts of PYORT_WITH run as modules, from their source."""

import py_compile
import sys

import pytest

from pyort.base.errors import Fail
from pyort.runtime import extensions


@pytest.fixture
def script(tmp_path, monkeypatch):
    path = tmp_path / "extension_script.py"
    monkeypatch.setenv(extensions.VARIABLE, str(path))
    monkeypatch.setattr(extensions, "_outcomes", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield path
    sys.modules.pop(path.stem, None)


def test_a_script_runs_once_and_leaves_no_bytecode(script):
    script.write_text("runs = globals().get('runs', 0) + 1")
    extensions.load_extensions()
    extensions.load_extensions()
    assert (sys.modules[script.stem].runs, sys.modules[script.stem].__file__) == (1, str(script))
    assert list(script.parent.iterdir()) == [script]


def test_stale_bytecode_is_ignored(script):
    script.write_text("answer = 1")
    py_compile.compile(script, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    script.write_text("answer = 2")
    extensions.load_extensions()
    assert sys.modules[script.stem].answer == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n1 / 0", r"line 2(?s:.*)ZeroDivisionError"),
        ("raise SystemExit(3)", r"line 1(?s:.*)SystemExit: 3"),
        ("def", r"line 1(?s:.*)SyntaxError"),
        (None, "FileNotFoundError"),
    ],
)
def test_a_failure_shows_only_the_scripts_own_frames_at_every_load(script, source, message):
    if source:
        script.write_text(source)
    for _ in range(2):
        with pytest.raises(Fail, match=message) as raised:
            extensions.load_extensions()
        assert str(raised.value).count('File "') == str(raised.value).count(f'File "{script}"')
