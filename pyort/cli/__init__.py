"""This package is the `pyort` command.

Each subcommand is a module with `add_parser`, which sets the parser's `handler`.
"""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from pyort.base import ORT_VERSION
from pyort.base.errors import as_ort_error
from pyort.cli.interrupts import Stopped, ending_at_once
from pyort.cli.printing import note

FAILED, MISUSED = 1, 2
_KILLED_BY = 128  # A shell reports this plus the number of the signal that ended a process.
_MODULES = {
    "compare": "models.compare",
    "exec": "execution.command",
    "enable": "switching",
    "disable": "switching",
    "bundle": "bundle.command",
    "config": "config",
    "run": "models.run",
    "inspect": "models.inspection",
    "bench": "models.bench",
    "compile": "models.compiling",
    "doctor": "doctor",
    "conformance": "conformance",
}


class _Parser(argparse.ArgumentParser):
    """A parser that reports misuse in one line."""

    def error(self, message: str) -> NoReturn:
        note(f"error: {message} (see `{self.prog} --help`)")
        sys.exit(MISUSED)


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    """Builds the parser, with only the subcommand that `argv` names if it names one."""
    parser = _Parser(prog="pyort", description="Runs ONNX models, and programs that use ONNX Runtime.")
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    # A makefile calls `pyort config` for each file, and should not wait for the engine's import.
    for module in [_MODULES[argv[0]]] if argv and argv[0] in _MODULES else dict.fromkeys(_MODULES.values()):
        import_module(f"pyort.cli.{module}").add_parser(subparsers)
    return parser


def _print_version() -> int:
    from importlib.metadata import version

    print(f"pyort {version('pyort')}, for ONNX Runtime {ORT_VERSION}")
    return 0


def _prepare_streams() -> None:
    """Makes printing safe if a stream is closed, or can't encode a character."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller closed the stream.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A model's names need not fit the locale.


def _flush_or_discard() -> None:
    """Flushes both streams, and discards what one can't take.

    Python flushes once more at exit, and would complain of what can't be written.
    """
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _dispatch(argv: Sequence[str]) -> int:
    """Parses the arguments, runs the subcommand and returns its exit status."""
    parser = _parser(argv)
    arguments = parser.parse_args(argv)
    if not arguments.version and "handler" not in arguments:
        parser.error("name a command: " + ", ".join(_MODULES))
    status = _print_version() if arguments.version else arguments.handler(arguments)
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status. An error becomes one line on stderr."""
    _prepare_streams()
    try:
        with ending_at_once():
            return _dispatch(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        return _KILLED_BY + signal.SIGPIPE
    except KeyboardInterrupt as interrupt:
        return _KILLED_BY + (interrupt.number if isinstance(interrupt, Stopped) else signal.SIGINT)
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        note(f"error: {error if isinstance(error, OSError) else as_ort_error(error)}")
        return FAILED
    finally:
        _flush_or_discard()
