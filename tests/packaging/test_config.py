"""The three ways in which another build finds the installed library."""

import argparse
import os
import shlex
import shutil
import sys

import pytest

from pyort.cli import config
from support.native import PROGRAMS, run_command

SOURCE = PROGRAMS / "experimental.c"


@pytest.fixture
def ask(capfd):
    def ask(*options):
        parser = argparse.ArgumentParser()
        config.add_parser(parser.add_subparsers())
        arguments = parser.parse_args(["config", *options])
        assert arguments.handler(arguments) == 0
        return capfd.readouterr().out.removesuffix("\n")

    return ask


def builds_and_runs(folder, flags):
    run_command("cc", SOURCE, *shlex.split(flags), "-o", folder / "program")
    return run_command(folder / "program", env={}).stdout == "12345\n"


def test_flags(ask, tmp_path):
    assert builds_and_runs(tmp_path, ask("--cflags", "--libs"))


def test_paths(ask):
    assert os.path.basename(ask("--lib")) == "libonnxruntime.so"
    assert os.path.isfile(ask("--lib"))
    assert os.path.isfile(os.path.join(ask("--include"), "onnxruntime_c_api.h"))
    assert ask("--lib") in ask()


def test_flags_for_an_awkward_folder(ask, monkeypatch):
    monkeypatch.setattr(config, "installed_path", lambda part: f"/a b,$c/{part}")
    expected = ["-I/a b,$c/include", "-L/a b,$c/lib", "-Xlinker", "-rpath=/a b,$c/lib", "-lonnxruntime"]
    assert shlex.split(ask("--cflags", "--libs")) == expected


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_pkg_config(ask, tmp_path):
    env = os.environ | {"PKG_CONFIG_PATH": ask("--pkg-config-dir")}
    flags = run_command("pkg-config", "--cflags", "--libs", "libonnxruntime >= 1.32", env=env).stdout
    assert builds_and_runs(tmp_path, flags)


def test_cmake(ask, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(program C)
        find_package(onnxruntime 1.24 REQUIRED)
        add_executable(program "{SOURCE}")
        target_link_libraries(program onnxruntime::onnxruntime)
    """)
    env = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    run_command("cmake", "-GNinja", f"-Donnxruntime_DIR={ask('--cmake-dir')}", ".", cwd=tmp_path, env=env)
    run_command("cmake", "--build", ".", cwd=tmp_path, env=env)
    assert run_command(tmp_path / "program", env={}).stdout == "12345\n"
