"""`pyort exec` runs any program on pyort, and changes no file."""

from __future__ import annotations

import argparse
import os
import tempfile
from typing import Any

from pyort.abi.library import installed_path
from pyort.api.alias import alias_path
from pyort.base import exec_report
from pyort.cli.execution.samples import Collector
from pyort.cli.execution.supervision import allow_stopping, end_like, run_child
from pyort.cli.peers.processes import Worker, find_peer
from pyort.cli.printing import note
from pyort.runtime import extensions

_NEVER_STARTED = (126, 127)
_SAMPLE_SIZE = 16
_LONGEST_FOLDER = 80  # A socket's address has 107 bytes, and pyort's own names take the rest.
# With an audit library, the loader sizes static thread-local storage before it has seen the program's libraries. Those
# that need some, as jemalloc does, then get only this spare room. A user's own setting comes later, and so wins.
_SPARE_STATIC_TLS = "glibc.rtld.optional_static_tls=16384"


def redirector_path() -> str:
    return installed_path("lib", "libpyort_redirect.so")


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "exec",
        help="run any program on pyort in place of ONNX Runtime",
        description="Runs a program, and the programs that it starts, on pyort: whether it links libonnxruntime.so, "
        "bundles it, opens it by path or imports onnxruntime. No file is changed.",
        usage="pyort exec [OPTION...] -- PROGRAM [ARGUMENT...]",
        epilog="example: pyort exec -- node server.js",
    )
    parser.add_argument(
        "--with",
        dest="scripts",
        metavar="SCRIPT",
        action="append",
        default=[],
        help="serve the operators and providers of this Python file to the program",
    )
    parser.add_argument("--trace", action="store_true", help="print each call of the C API to stderr")
    parser.add_argument("--check", action="store_true", help="report leaked, stale and twice-released handles")
    parser.add_argument(
        "--check-status",
        type=int,
        metavar="N",
        help="like --check, and exit with N if it finds any in a run that succeeded",
    )
    shadow = parser.add_argument_group("shadowing", "Each of these options turns it on.")
    shadow.add_argument(
        "--shadow", action="store_true", help="at the end, repeat a sample of the runs on ONNX Runtime, and report"
    )
    shadow.add_argument("--shadow-runs", type=int, metavar="N", help=f"runs of each model (default: {_SAMPLE_SIZE})")
    shadow.add_argument("--shadow-save", metavar="DIR", help="save the inputs of each model's worst run in this folder")
    shadow.add_argument("--against", metavar="LIBRARY", help="a libonnxruntime.so (default: the installed package)")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    parser.set_defaults(handler=_execute, usage_error=parser.error)


def _original_environment() -> dict[str, str]:
    """Returns the environment as the caller gave it. Python sets LC_CTYPE for itself where the locale is C."""
    environment = dict(os.environ)
    environment.pop("LC_CTYPE", None)
    with open("/proc/self/environ", "rb") as file:
        for entry in file.read().split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry).partition("=")[2]
    return environment


def _temporary_folder() -> str:
    """Returns the user's folder, unless its path suits neither a socket's address nor a list such as PYTHONPATH."""
    folder = tempfile.gettempdir()
    return folder if len(os.fsencode(folder)) <= _LONGEST_FOLDER and os.pathsep not in folder else "/tmp"


def _put_first(environment: dict[str, str], name: str, path: str, scratch: str) -> None:
    """Puts a path at the front of a list such as PYTHONPATH, by a link in `scratch` if it has the separator in it."""
    if os.pathsep in path:  # Such a list has no way to escape its separator.
        link = os.path.join(scratch, name)
        os.symlink(path, link)
        path = link
    others = environment[name].split(os.pathsep) if environment.get(name) else []
    environment[name] = os.pathsep.join([path, *(other for other in others if other != path)])


def _execute(arguments: argparse.Namespace) -> int:
    """Runs the program with the library redirected, reports what it did, and ends as it ended."""
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        arguments.usage_error("name a program, as in `pyort exec -- node app.js`")
    for script in arguments.scripts:
        if not os.path.isfile(script) or os.pathsep in os.path.abspath(script):
            arguments.usage_error(f"the script {script!r} is not a file, or has {os.pathsep!r} in its path")
    if arguments.check_status is not None and not 0 < arguments.check_status < 256:
        arguments.usage_error("--check-status takes a number from 1 to 255")
    peer = find_peer(arguments.against) if _wants_shadow(arguments) else None
    if peer:
        with Worker(peer) as worker:  # The program may run for hours before the peer is needed.
            worker.check()
    environment = _original_environment()
    if arguments.scripts:
        scripts = [environment.get(extensions.VARIABLE, ""), *map(os.path.abspath, arguments.scripts)]
        environment[extensions.VARIABLE] = os.pathsep.join(filter(None, scripts))
    if arguments.trace:
        environment[exec_report.TRACE] = "1"
    ledger, found = "", []
    with tempfile.TemporaryDirectory(
        prefix="pyort-exec-", dir=_temporary_folder(), ignore_cleanup_errors=True
    ) as scratch:
        _put_first(environment, "LD_AUDIT", redirector_path(), scratch)
        _put_first(environment, "GLIBC_TUNABLES", _SPARE_STATIC_TLS, scratch)
        _put_first(environment, "PYTHONPATH", alias_path(), scratch)
        environment[exec_report.VARIABLE] = report = os.path.join(scratch, "report")
        open(report, "x").close()
        if arguments.check or arguments.check_status:
            environment[exec_report.LEDGER] = ledger = os.path.join(scratch, "ledger")
            open(ledger, "x").close()
        collector = Collector(scratch, arguments.shadow_runs or _SAMPLE_SIZE) if peer else None
        if collector:
            environment[exec_report.SHADOW] = collector.setting
        status = run_child(command, environment, collector)
        if collector:
            collector.finish()
        if ledger:
            from pyort.cli.execution.findings import findings

            found = findings(ledger)
        events = exec_report.read(report)
    for event in events:  # An outer `pyort exec` gets the events too.
        exec_report.report(event)
    if status not in _NEVER_STARTED:
        _warn(events, os.path.basename(command[0]))
    if ledger:
        for line in "\n".join(found or ["the check found nothing"]).splitlines():
            note(line)
    if collector and peer and status not in _NEVER_STARTED:
        allow_stopping()
        from pyort.cli.execution import shadow_report

        shadow_report.report(collector, peer, arguments.shadow_save)
    return end_like(status or (arguments.check_status or 0) * bool(found))


def _wants_shadow(arguments: argparse.Namespace) -> bool:
    """Tells whether any option of shadowing was given, and finds their mistakes before the program starts."""
    runs, folder = arguments.shadow_runs, arguments.shadow_save
    if runs is not None and runs < 1:
        arguments.usage_error("--shadow-runs takes a number from 1")
    if folder is not None and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        arguments.usage_error(f"--shadow-save takes a folder that can be written, and {folder!r} is none")
    return arguments.shadow or any(option is not None for option in (runs, folder, arguments.against))


def _warn(events: set[str], program: str) -> None:
    """Warns if the events show that the program did not run on pyort."""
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
