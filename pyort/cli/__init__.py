"""The `pyort` command. Each subcommand is a module with `add_parser`, which sets the parser's `handler`."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from pyort.base import ORT_VERSION
from pyort.base.errors import OrtError, as_ort_error
from pyort.cli import bench, config, inspection, run
from pyort.cli.printing import note

FAILED, MISUSED = 1, 2
_KILLED_BY = 128  # plus a signal's number, as a shell reports it


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        note(f"error: {message} (see `{self.prog} --help`)")
        sys.exit(MISUSED)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="pyort", description="Runs ONNX models, and builds C programs with libonnxruntime.so.")
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for command in (config, run, inspection, bench):
        command.add_parser(subparsers)
    return parser


def _print_version() -> int:
    from importlib.metadata import version

    print(f"pyort {version('pyort')}, for ONNX Runtime {ORT_VERSION}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model's names need not fit the locale
    parser = _parser()
    arguments = parser.parse_args(argv)
    if not arguments.version and "handler" not in arguments:
        parser.error("name a command")
    try:
        status = _print_version() if arguments.version else arguments.handler(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        return _KILLED_BY + signal.SIGPIPE
    except KeyboardInterrupt:
        return _KILLED_BY + signal.SIGINT
    except (OrtError, OSError, MemoryError) as error:
        note(f"error: {error if isinstance(error, OSError) else as_ort_error(error)}")
        return FAILED
    return status
