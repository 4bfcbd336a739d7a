"""`pyort config` prints where the library and its headers are, and the flags that build a program with them."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from typing import Any

from pyort.abi.library import installed_path, library_path

# This is not `shlex.quote`'s own list, since quotes around a non-ASCII path would break an unquoted $(...).
_SHELL_SYNTAX = set(" \t\n'\"\\$`;&|<>()*?#")


def include_path() -> str:
    return installed_path("include")


def pkg_config_path() -> str:
    return installed_path("lib", "pkgconfig")


def cmake_path() -> str:
    return installed_path("lib", "cmake", "onnxruntime")


def compiler_flags() -> list[str]:
    return [f"-I{include_path()}"]


def linker_flags() -> list[str]:
    folder = installed_path("lib")
    # -Wl would split a folder's name at its commas.
    rpath = ["-Xlinker", f"-rpath={folder}"] if "," in folder else [f"-Wl,-rpath,{folder}"]
    return [f"-L{folder}", *rpath, "-lonnxruntime"]


_PATHS = {
    "--lib": (library_path, "the path of libonnxruntime.so"),
    "--include": (include_path, "the folder of the headers"),
    "--pkg-config-dir": (pkg_config_path, "the folder of libonnxruntime.pc, for PKG_CONFIG_PATH"),
    "--cmake-dir": (cmake_path, "the folder of the CMake package, for -Donnxruntime_DIR"),
}
_FLAGS = {
    "--cflags": (compiler_flags, "the compiler's flags"),
    "--libs": (linker_flags, "the linker's flags, with the run-time path"),
}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "config",
        help="print the paths and flags that build a C program with pyort",
        description="Prints the answers in the order asked, on one line. With no option, lists them all.",
        epilog="example: cc app.c $(pyort config --cflags --libs)",
    )
    for option, (_, meaning) in (_PATHS | _FLAGS).items():
        parser.add_argument(option, dest="asked", action="append_const", const=option, help=meaning)
    parser.set_defaults(handler=_print_config)


def _answer(option: str) -> str:
    """Returns the text for one option.

    A path is bare, for "$(...)". Flags are quoted if they need it, for make and `eval`.
    """
    if option in _PATHS:
        return _PATHS[option][0]()
    return " ".join(shlex.quote(flag) if _SHELL_SYNTAX & set(flag) else flag for flag in _FLAGS[option][0]())


def _print_config(arguments: argparse.Namespace) -> int:
    if arguments.asked:
        text = " ".join(map(_answer, arguments.asked))
    else:
        text = "\n".join(f"{option:<18}{_answer(option)}" for option in _PATHS | _FLAGS)
    sys.stdout.flush()
    sys.stdout.buffer.write(os.fsencode(text) + b"\n")  # A path need not be text in this locale.
    return 0
