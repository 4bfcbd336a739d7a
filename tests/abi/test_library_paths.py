"""A program names a plugin by its bare file name."""

import shutil
import sys
from pathlib import Path

import pytest

from pyort.abi.library import library_path
from pyort.cli.config import include_path
from pyort.conformance.suite import Suite
from support.native import PROGRAMS, STRICT, compile_c, onnxruntime_library, run_command

SOURCE = """
#include "client.h"
int main(void) {
    OrtEnv* env;
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "", &env));
    check(api->RegisterExecutionProviderLibrary(env, "tests", "libplugin.so"));
    check(api->UnregisterExecutionProviderLibrary(env, "tests"));
    api->ReleaseEnv(env);
}
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """A program in bin/, with ONNX Runtime and a plugin in lib/."""
    folder = tmp_path_factory.mktemp("bundle")
    for name in ("bin", "lib"):
        (folder / name).mkdir()
    shutil.copy(Suite(folder, include_path(), STRICT).plugin, folder / "lib")
    (folder / "lib/libonnxruntime.so.1").symlink_to(onnxruntime_library())
    (folder / "app.c").write_text(SOURCE)
    linking = [f"-I{PROGRAMS}", onnxruntime_library(), "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib"]
    compile_c(folder / "app.c", folder / "bin/app", *linking)
    return folder


def test_on_onnxruntime_and_under_exec(bundle):
    run_command(bundle / "bin/app")
    assert run_command(sys.executable, "-m", "pyort", "exec", "--", bundle / "bin/app").stderr == ""


def test_beside_a_link_to_the_library(bundle, tmp_path):
    shutil.copy(bundle / "lib/libplugin.so", tmp_path)
    (tmp_path / "libonnxruntime.so.1").symlink_to(library_path())
    program = Path(shutil.copy(bundle / "bin/app", tmp_path.parent / f"{tmp_path.name}_app"))
    run_command(program, env={"LD_PRELOAD": str(tmp_path / "libonnxruntime.so.1")})
