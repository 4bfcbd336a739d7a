"""The C++ headers as programs meet them: found, free of warnings, and with each of their macros."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import onnx
import pytest

from pyort.abi.library import library_path
from pyort.cli import config
from support.native import STRICT, affine_model, compile_c, run_command

INCLUDE = Path(config.include_path())
EXAMPLES = re.findall(r"```cpp\n(.*?)```", (Path(__file__).parents[2] / "docs/cxx-api.md").read_text(), re.DOTALL)
UNLINKED = """
#include <dlfcn.h>
#include <onnxruntime/onnxruntime_error_code.h>
#include <onnxruntime/onnxruntime_experimental_cxx_api.h>
int main(int, char** argv) {
    auto get_base = reinterpret_cast<const OrtApiBase* (*)()>(dlsym(dlopen(argv[1], RTLD_NOW), "OrtGetApiBase"));
    Ort::InitApi(get_base()->GetApi(ORT_API_VERSION));
    if (!Ort::Experimental::Get_OrtApi_ExperimentalApiTest_SinceV28_FnOrThrow(&Ort::GetApi())) return 1;
    Ort::ThrowOnError(Ort::Status("the reason", ORT_FAIL));
}
"""
CALLBACKS = """
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>
static OrtStatus* Read(void*, const char*, OrtAllocator*, void**, size_t*) { return nullptr; }
int main(int count, char** argv) {
    auto get_base = reinterpret_cast<const OrtApiBase* (*)()>(dlsym(dlopen(argv[1], RTLD_NOW), "OrtGetApiBase"));
    Ort::InitApi(get_base()->GetApi(ORT_API_VERSION));
    Ort::SessionOptions options;
    options.SetEpContextDataReadFunc(Read, &count);
    Ort::EpContextConfig before{options};
    options.ClearEpContextDataReadFunc();
    OrtReadNamedBufferFunc read;
    void* state;
    before.GetReadFunc(read, state);
    if (read != Read || state != &count) return 1;
    Ort::EpContextConfig{options}.GetReadFunc(read, state);
    return read || state;
}
"""


def test_the_example_in_the_docs_builds_with_pkg_config(tmp_path):
    (tmp_path / "app.cc").write_text(EXAMPLES[0])
    onnx.save(affine_model(), tmp_path / "model.onnx")
    env = os.environ | {"PKG_CONFIG_PATH": config.pkg_config_path()}
    flags = shlex.split(run_command("pkg-config", "--cflags", "--libs", "libonnxruntime", env=env).stdout)
    run_command("c++", "-std=c++17", "-pedantic", *STRICT, "app.cc", *flags, "-o", "app", cwd=tmp_path)
    assert run_command(tmp_path / "app", tmp_path / "model.onnx", env={}).stdout == "3\n"
    failed = subprocess.run([tmp_path / "app", "absent.onnx"], capture_output=True, text=True)
    assert (failed.returncode, "absent.onnx" in failed.stderr) == (1, True)


@pytest.mark.real
def test_a_plugins_copy_of_the_callbacks_outlives_a_change(tmp_path):
    (tmp_path / "app.cc").write_text(CALLBACKS)
    flags = ["-std=c++14", "-DORT_API_MANUAL_INIT", "-ldl"]
    run_command(compile_c(tmp_path / "app.cc", tmp_path / "app", *flags, compiler="c++"), library_path())


def test_every_member_of_every_view_compiles(tmp_path):
    """A template's members are checked only where they are used, so this instantiates each class whole."""
    text = "".join(path.read_text() for path in (INCLUDE / "onnxruntime_cxx_api").iterdir())
    views = re.findall(r"using \w+ =\s+(detail::\w+<detail::.*>);", text)
    assert len(views) > 30
    wholes = "".join(f"template struct {view};\n" for view in views)
    (tmp_path / "all.cc").write_text(f"{EXAMPLES[1]}\nnamespace Ort {{\n{wholes}}}\n")
    warnings = [*STRICT, "-pedantic", "-Wshadow", "-Wconversion", "-Wold-style-cast"]
    run_command("c++", "-std=c++20", *warnings, "-fsyntax-only", f"-I{INCLUDE}", tmp_path / "all.cc")


def test_a_program_without_exceptions_that_does_not_link_the_library(tmp_path):
    (tmp_path / "app.cc").write_text(UNLINKED)
    flags = ["-std=c++14", "-fno-exceptions", "-DORT_NO_EXCEPTIONS", "-DORT_API_MANUAL_INIT", "-ldl"]
    program = compile_c(tmp_path / "app.cc", tmp_path / "app", *flags, compiler="c++")
    result = subprocess.run([program, library_path()], capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (-signal.SIGABRT, "the reason\n")


def test_the_paths_of_distributions_and_conda_lead_to_the_same_headers():
    names = [path.name for path in INCLUDE.glob("*.h")]
    paths = [
        f"{folder}/{name}" for folder in ("onnxruntime", "onnxruntime/core/session", "core/session") for name in names
    ]
    for path in [INCLUDE / each for each in (*paths, "core/providers/cpu/cpu_provider_factory.h")]:
        assert (path.parent / path.read_text().split('"')[1]).samefile(INCLUDE / path.name)
    assert "onnxruntime_lite_custom_op.h" in names
