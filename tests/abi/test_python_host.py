"""The library in a process that already runs Python, called by an extension module."""

import sys

import pytest

from pyort.cli import config
from support.native import PROGRAMS, compile_c, run_command


@pytest.fixture(scope="module")
def play(tmp_path_factory, model_path):
    """Runs a script in which `free` calls the extension without the GIL, and `holding` with it."""
    path = tmp_path_factory.mktemp("c") / "extension.so"
    compile_c(PROGRAMS / "extension.c", path, "-shared", "-fPIC", *config.linker_flags())
    start = "import ctypes, os, sys\nfree, holding = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])\n"

    def play(script, *options):
        code = f"{start}model = os.fsencode(sys.argv[2])\n{script}"
        result = run_command(sys.executable, "-I", *options, "-c", code, path, model_path)
        assert result.stderr == ""
        return result.stdout

    return play


@pytest.mark.parametrize("caller", ["free", "holding"])
def test_with_and_without_the_gil(play, caller):
    assert play(f"{caller}.load(model); {caller}.run(); free.run_in_threads(); {caller}.unload()") == "released\n"


def test_the_c_face_imports_nothing_slow(play):
    """An interpreter that a C program embeds has no command line."""
    loaded = play("sys.orig_argv = []; free.load(model); free.run(); print(*sys.modules)").split()
    assert "pyort.abi.bridge" in loaded
    assert not {"pyort.api", "onnx", "ml_dtypes", "cffi", "pycparser", "onnxruntime"} & set(loaded)


def test_release_while_python_is_finalizing(play):
    script = """
class Holder:
    def __del__(self, unload=holding.unload, write=os.write, is_finalizing=sys.is_finalizing):
        write(1, b"finalizing\\n" if is_finalizing() else b"too early\\n")
        unload()
holder = Holder()
free.load(model)
"""
    assert play(script) == "finalizing\nreleased\n"


def test_calls_after_python_has_ended(play):
    message, released = play("free.load(model); free.unload_at_exit()").splitlines()
    assert "Python has ended" in message
    assert released == "released"


def test_a_pending_exception_survives_a_release(play):
    script = """
holding.load(model)
try:
    holding.fail_and_unload(ctypes.pythonapi.PyErr_SetNone, ctypes.py_object(KeyError))
except KeyError:
    print("raised", flush=True)
"""
    assert sorted(play(script).split()) == ["raised", "released"]


def test_fork_by_python(play):
    script = """
free.load(model)
free.run()
if (child := os.fork()) == 0:
    free.run_in_threads()
    os._exit(0)
print(os.waitpid(child, 0)[1])
"""
    assert play(script, "-W", "ignore::DeprecationWarning") == "0\n"


def test_a_python_that_cannot_import_pyort(play):
    message = play("free.refusal.restype = ctypes.c_char_p; print(free.refusal().decode())", "-S")
    assert "install pyort in that Python's environment" in message
    assert "No module named 'pyort'" in message


@pytest.mark.parametrize("first", ["", "free.load(model)"], ids=["before the start", "after it"])
def test_a_subinterpreter_is_refused_and_does_not_hang(play, first):
    script = f"""
import threading
interpreters = __import__("_xxsubinterpreters" if sys.version_info < (3, 13) else "_interpreters")
{first}
inner = f'''import ctypes, sys
holding = ctypes.PyDLL({{sys.argv[1]!r}})
holding.refusal.restype = ctypes.c_char_p
print(holding.refusal().decode(), flush=True)'''
other = interpreters.create()
interpreters.run_string(other, inner)
borrower = threading.Thread(target=interpreters.run_string, args=(other, inner))
borrower.start()
borrower.join()
free.load(model); holding.run(); free.run_in_threads()
interpreters.destroy(other)
"""
    assert play(script).count("subinterpreter") == 2


def test_handles_are_shared_when_the_library_came_first(play):
    script = """
free.load(model)
from pyort.abi import exchange, handles
(handle,) = handles.kinds["OrtSession"].objects
print(exchange.session_from_handle(handle).inputs[0].name)
"""
    assert play(script) == "x\n"
