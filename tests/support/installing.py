"""Installs pyort outside the checkout, and tries the installation with a C program."""

import os
import shlex
import sys
from pathlib import Path

from support.native import PROGRAMS, affine_model, run_command

ROOT = Path(__file__).parents[2]
BASE_PYTHON = os.path.realpath(sys.executable)


def install_into_venv(folder, *requirement, python=BASE_PYTHON, options=()):
    run_command(python, "-m", "venv", "--without-pip", *options, folder)
    run_command(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", *requirement)
    return folder / "bin/pyort"


def assert_works(command, folder, env=None):
    flags = run_command(command, "config", "--cflags", "--libs", cwd=folder, env=env).stdout
    assert str(folder) in flags
    (folder / "model.onnx").write_bytes(affine_model().SerializeToString())
    run_command("cc", "-DLINKED", "-pthread", PROGRAMS / "host.c", *shlex.split(flags), "-lm", "-o", folder / "host")
    for scenario in ("guest", "threads", "fork_during_calls", "fork_during_start", "release_at_exit"):
        assert run_command(folder / "host", scenario, "model.onnx", cwd=folder, env={}).stderr == ""
