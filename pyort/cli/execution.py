"""`pyort exec`: runs any program on pyort, and changes no file."""

from __future__ import annotations

import argparse
import os
import tempfile
from typing import Any

from pyort.abi.library import installed_path
from pyort.base import exec_report
from pyort.cli.printing import note
from pyort.cli.supervision import end_like, run_child

_NEVER_STARTED = (126, 127)


def redirector_path() -> str:
    return installed_path("lib", "libpyort_redirect.so")


def alias_path() -> str:
    return installed_path("lib", "alias")


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "exec",
        help="run any program on pyort in place of ONNX Runtime",
        description="Runs a program, and the programs that it starts, on pyort: whether it links libonnxruntime.so, "
        "bundles it, opens it by path or imports onnxruntime. No file is changed.",
        usage="pyort exec [OPTION...] -- PROGRAM [ARGUMENT...]",
        epilog="example: pyort exec -- node server.js",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    parser.set_defaults(handler=_execute, usage_error=parser.error)


def _original_environment() -> dict[str, str]:
    """Python sets LC_CTYPE for itself where the locale is C."""
    environment = dict(os.environ)
    environment.pop("LC_CTYPE", None)
    with open("/proc/self/environ", "rb") as file:
        for entry in file.read().split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry).partition("=")[2]
    return environment


def _put_first(environment: dict[str, str], name: str, path: str, scratch: str) -> None:
    if os.pathsep in path:  # such a list has no way to escape one
        link = os.path.join(scratch, name)
        os.symlink(path, link)
        path = link
    others = environment[name].split(os.pathsep) if environment.get(name) else []
    environment[name] = os.pathsep.join([path, *(other for other in others if other != path)])


def _execute(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        arguments.usage_error("name a program, as in `pyort exec -- node app.js`")
    environment = _original_environment()
    with tempfile.TemporaryDirectory(prefix="pyort-exec-", ignore_cleanup_errors=True) as scratch:
        _put_first(environment, "LD_AUDIT", redirector_path(), scratch)
        _put_first(environment, "PYTHONPATH", alias_path(), scratch)
        environment[exec_report.VARIABLE] = report = os.path.join(scratch, "report")
        open(report, "x").close()
        status = run_child(command, environment)
        events = exec_report.read(report)
    for event in events:  # to an outer `pyort exec`
        exec_report.report(event)
    if status not in _NEVER_STARTED:
        _warn(events, os.path.basename(command[0]))
    return end_like(status)


def _warn(events: set[str], program: str) -> None:
    if exec_report.BYPASSED in events:
        note(
            f"warning: {program} imported the real onnxruntime package: a Python that ignores PYTHONPATH (-I, -E) or "
            "has that package earlier on its path cannot be redirected"
        )
    elif exec_report.USED in events:
        return
    elif exec_report.LOADED in events:
        note(f"warning: {program} loaded pyort but never used it; if it failed to start, try `pyort doctor`")
    else:
        note(f"warning: {program} never used pyort: it loaded no ONNX Runtime, or has one linked in statically")
