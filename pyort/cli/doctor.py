"""`pyort doctor` shows the set-up, tries each part of it, and says how to mend what is broken."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from pyort.base import ORT_VERSION
from pyort.base.errors import Fail
from pyort.base.logging import printable

_VARIABLES = ("PYORT_ISA", "PYORT_PYTHON", "PYORT_WITH", "PYORT_TRACE", "LD_PRELOAD", "LD_AUDIT")
_REINSTALL = "install pyort again"


def add_parser(subparsers: Any) -> None:
    description = "Shows the library, interpreter, instruction set and threads, and diagnoses a broken set-up."
    subparsers.add_parser("doctor", help="check the installation", description=description).set_defaults(
        handler=_examine
    )


def _installed(*parts: str) -> str:
    """Returns the path of a file that the build made, or raises if it is missing."""
    from pyort.abi.library import installed_path

    path = installed_path("lib", *parts)
    if not os.path.exists(path):
        raise Fail(f"{path} is missing; {_REINSTALL}")
    return path


def _version() -> str:
    from importlib import metadata

    return f"{metadata.version('pyort')}, as ONNX Runtime {ORT_VERSION}"


def _packages() -> str:
    from importlib import import_module

    return ", ".join(f"{name} {import_module(name).__version__}" for name in ("numpy", "cffi", "onnx", "flatbuffers"))


def _instruction_set() -> str:
    from pyort.kernels.binding import chosen_kernels, supported_instruction_sets

    return f"{chosen_kernels().name} (this processor runs {', '.join(supported_instruction_sets())})"


def _threads() -> str:
    from pyort.kernels.threads import cpu_quota, default_thread_count

    quota = f", and a quota of {cpu_quota()}" if cpu_quota() else ""
    return f"{default_thread_count()} ({len(os.sched_getaffinity(0))} processors{quota})"


def _engine() -> str:
    """Runs a small matrix product, and raises if it is wrong."""
    import numpy as np

    from pyort.graph.drafts import DraftGraph, DraftModel, DraftNode
    from pyort.graph.ir import Port
    from pyort.graph.writer import serialized
    from pyort.runtime.session import Session

    node = DraftNode("MatMul", "", "", ["x", "x"], ["y"])
    model = DraftModel({"": 21}, DraftGraph(nodes=[node], inputs=[Port("x", None)], outputs=[Port("y", None)]))
    (y,) = Session(b"".join(serialized(model))).run({"x": np.ones((99, 99), np.float32)}, ["y"])
    if (y != 99).any():
        raise Fail("a matrix product is wrong; try PYORT_ISA=portable, and report it")
    return "computes correctly"


def _c_program() -> str:
    """Runs a C program that loads the library, and raises if that fails."""
    process = subprocess.run(
        [_installed("pyort_probe"), _installed("libonnxruntime.so")], capture_output=True, errors="replace"
    )
    if process.returncode:
        raise Fail(process.stderr.strip() or f"it ended with status {process.returncode}; {_REINSTALL}")
    return "starts Python through the library"


def _redirection() -> str:
    """Checks that the dynamic loader can redirect a program to the library."""
    import platform

    _installed("alias", "onnxruntime", "capi", "libonnxruntime.so")
    if platform.libc_ver()[0] != "glibc":
        return "redirects only `import onnxruntime`, since the rest needs glibc's loader"
    variables = os.environ | {"LD_AUDIT": _installed("libpyort_redirect.so")}
    command = [_installed("pyort_probe"), "/nowhere/libonnxruntime.so.1"]
    process = subprocess.run(command, env=variables, capture_output=True, errors="replace")
    if process.returncode and "cannot start" not in process.stderr:
        raise Fail(f"the loader did not redirect the library: {process.stderr.strip()}")
    return "redirects programs to the library"


def _switch() -> str:
    from pyort.cli.switching import state

    return state()


_CHECKS: dict[str, Callable[[], str]] = {
    "pyort": _version,
    "interpreter": lambda: f"{sys.executable} (Python {sys.version.split()[0]})",
    "packages": _packages,
    "library": lambda: min(map(_installed, ("libonnxruntime.so", "libonnxruntime.so.1"))),
    "instruction set": _instruction_set,
    "threads": _threads,
    "engine": _engine,
    "a C program": _c_program,
    "pyort exec": _redirection,
    "pyort enable": _switch,
}


def _examine(arguments: argparse.Namespace) -> int:
    """Prints the finding of each check, and returns 1 if any found a problem."""
    problems = 0
    for name, check in _CHECKS.items():
        try:
            finding = check()
        except ImportError as error:
            finding, problems = f"PROBLEM: {error}; {_REINSTALL}", problems + 1
        except Exception as error:
            finding, problems = f"PROBLEM: {error}", problems + 1
        print(f"{name:17}{printable(finding)}")
    for name in filter(os.environ.get, _VARIABLES):
        print(f"{name:17}{printable(os.environ[name])}")
    return int(problems > 0)
