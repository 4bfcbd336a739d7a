"""`pyort exec` on programs that were built for another ONNX Runtime, and its diagnostics."""

import re
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from pyort.abi.library import library_path
from support.models import node_model
from support.native import compile_c, onnxruntime_library, run_command

PYORT = [sys.executable, "-m", "pyort"]
SOURCE = r"""
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
static const OrtApi* api;
#define OK(call) for (OrtStatus* status = api->call; status;) return puts(api->GetErrorMessage(status)), 1
static OrtValue* make_value(void) {
    OrtAllocator* allocator;
    OrtValue* value;
    return api->GetAllocatorWithDefaultOptions(&allocator) ||
           api->CreateTensorAsOrtValue(allocator, (int64_t[]){2, 3}, 2, 1, &value) ? NULL : value;
}
static void drop_value(OrtValue* value) { api->ReleaseValue(value); }
int main(int, char** argv) {
#ifdef LINKED
    api = OrtGetApiBase()->GetApi(20);
#else
    api = ((const OrtApiBase* (*)(void))dlsym(dlopen(REAL, RTLD_NOW), "OrtGetApiBase"))()->GetApi(20);
#endif
    OrtValue *x = make_value(), *y = NULL;
    puts(api->GetBuildInfoString());
    if (!strcmp(argv[1], "leak")) return !api->CreateStatus(ORT_FAIL, "");
    if (!strcmp(argv[1], "twice")) drop_value(x);
    if (strchr(argv[1], '/')) {
        OrtEnv* env;
        OrtSession* session;
        float* data;
        OK(CreateEnv(ORT_LOGGING_LEVEL_WARNING, "", &env));
        OK(CreateSession(env, argv[1], NULL, &session));
        OK(Run(session, NULL, (const char*[]){"x0"}, (const OrtValue*[]){x}, 1, (const char*[]){"y0"}, 1, &y));
        OK(GetTensorMutableData(y, (void**)&data));
        printf("%g\n", *data);
    }
    api->ReleaseValue(x);
}
"""
OPERATORS = """
import numpy as np, pyort
@pyort.custom_op("tests")
def Answer(x):
    answer = 41
    breakpoint()
    return np.float32([answer + 1])
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder, real = tmp_path_factory.mktemp("exec"), onnxruntime_library()
    (folder / "app.c").write_text(SOURCE)
    (folder / "libonnxruntime.so.1").symlink_to(real)
    linking = ["-DLINKED", real, "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]
    return {
        "bundled": compile_c(folder / "app.c", folder / "bundled", "-g", *linking),
        "opened": compile_c(folder / "app.c", folder / "opened", "-g", f'-DREAL="{real}"', "-ldl"),
    }


def executed(*arguments, **options):
    return subprocess.run([*PYORT, "exec", *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.mark.parametrize("kind", ["bundled", "opened"])
def test_a_program_gets_pyort_in_place_of_its_own_library(programs, kind):
    assert "pyort" not in run_command(programs[kind], "clean").stdout
    result = executed("--", programs[kind], "clean")
    assert (result.returncode, "pyort" in result.stdout, result.stderr) == (0, True, "")


def test_a_library_may_need_static_thread_local_storage_as_jemalloc_does(tmp_path):
    (tmp_path / "heap.c").write_text("__thread char cache[8000]; char* own_cache(void) { return cache; }")
    (tmp_path / "app.c").write_text("char* own_cache(void); int main(void) { return own_cache()[7999]; }")
    heap = compile_c(tmp_path / "heap.c", tmp_path / "libheap.so", "-shared", "-fPIC", "-ftls-model=initial-exec")
    assert executed("--", compile_c(tmp_path / "app.c", tmp_path / "app", heap)).returncode == 0


def test_a_script_that_imports_onnxruntime_gets_pyort():
    script = """if True:
        import onnxruntime, pyort, importlib.metadata
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        assert onnxruntime.InferenceSession is pyort.InferenceSession and Fail.__module__.startswith("pyort")
        print(importlib.metadata.version("onnxruntime"))"""
    result = executed("--", sys.executable, "-c", script)
    assert (result.stdout, result.stderr) == ("1.32.0\n", "")


def test_the_status_and_signals_pass_and_an_unused_pyort_is_noted():
    result = executed("--", "sh", "-c", "exit 7")
    assert (result.returncode, "never used pyort" in result.stderr) == (7, True)
    assert executed("--", "sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1
    assert executed("--", "/absent").returncode == 127
    command = [*PYORT, "exec", "--", "sh", "-c", "trap 'exit 3' TERM; echo ready; while :; do sleep 0.05; done"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 3


def test_a_python_operator_serves_a_c_program_and_can_be_debugged(programs, tmp_path):
    model, _ = node_model("Answer", [np.zeros((2, 3), np.float32)], domain="tests")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "my ops.py").write_text(OPERATORS)
    command = ["--with", tmp_path / "my ops.py", "--", programs["bundled"], tmp_path / "m.onnx"]
    result = executed(*command, input="p answer * 100\nc\n")
    assert re.search(r"\(Pdb\) 4100\n.*42\n$", result.stdout, re.DOTALL), result
    (tmp_path / "my ops.py").write_text("\nimport absent")
    assert re.search(r"my ops.py.*line 2.*No module named 'absent'", executed(*command).stdout, re.DOTALL)


def test_the_trace_shows_arguments_results_and_errors(programs):
    trace = executed("--trace", "--", programs["bundled"], "/absent\n.onnx").stderr
    assert re.search(r"CreateTensorAsOrtValue\(.*shape=\[2, 3\].*DATA_TYPE_FLOAT\) -> out=0x\w+<tensor.* us]", trace)
    assert re.search(r"CreateSession\(.*'/absent\\n.onnx'.* -> ORT_NO_SUCHFILE: ", trace)


def test_the_check_says_where_a_handle_was_created_and_released(programs):
    clean, leak, twice = (
        executed("--check-status", 9, "--", programs["bundled"], how) for how in ("clean", "leak", "twice")
    )
    assert (clean.returncode, leak.returncode, twice.returncode) == (0, 9, 9)
    assert re.search(r"leaked 1 OrtValue\n.*created at:\n.*make_value .*app.c:\d+", leak.stderr)
    assert "leaked 1 OrtStatus" in leak.stderr
    assert re.search(
        r"created at:\n.*make_value(.*\n)+.*released at:\n.*drop_value(.*\n)+.*used at:\n.*main", twice.stderr
    )
    assert executed("--check", "--", programs["bundled"], "leak").returncode == 0


def test_the_doctor_passes_a_sound_set_up_and_diagnoses_a_broken_one(monkeypatch):
    assert library_path() in run_command(*PYORT, "doctor").stdout
    monkeypatch.setenv("PYORT_PYTHON", "/absent/python")
    monkeypatch.setenv("PYORT_ISA", "mmx")
    result = subprocess.run([*PYORT, "doctor"], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.search(r"instruction set +PROBLEM: .*mmx(.*\n)+a C program +PROBLEM: .*/absent/python", result.stdout)


def test_the_conformance_report_keeps_pyorts_promises_apart(tmp_path):
    command = [*PYORT, "conformance", "--family", "sparse", "--family", "status", "--junit", tmp_path / "r.xml"]
    assert re.search(r"sparse +3/3 +1/1\n", run_command(*command, library_path()).stdout)
    report = run_command(*command, onnxruntime_library()).stdout
    assert re.search(r"sparse +3/3 +0/1, 1 \w+\n(.*\n)+What only pyort promises, and this library fails", report)
    suites = {suite.get("name"): suite for suite in ElementTree.parse(tmp_path / "r.xml").getroot()}
    assert (suites["abi.sparse"].get("tests"), suites["abi.sparse"].get("failures")) == ("3", "0")
    assert len(suites["pyort.sparse"].find("testcase")) == 1
    result = subprocess.run([*command, Path(__file__)], capture_output=True, text=True)
    assert (result.returncode, "not a library" in result.stderr) == (1, True)
