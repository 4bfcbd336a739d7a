"""Defines the options that the commands on models share, and opens the session that they describe."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Callable
from typing import Any

from pyort.cli.printing import Progress
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session


def natural(text: str) -> int:
    """Parses a whole number, 0 or more."""
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, and got {text!r}")
    return int(text)


def positive(text: str) -> float:
    """Parses a finite number above 0."""
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, and got {text!r}")


def _shape(text: str) -> tuple[int, ...]:
    """Parses 1x3x8, 1,3,8 or [1, 3, 8]. An empty text is a scalar's shape."""
    sizes = text.strip("[](), ")
    return tuple(map(natural, re.split(r"[,xX×]", sizes))) if sizes else ()


def _named(parse: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    """Makes a parser of NAME=VALUE from a parser of the value."""

    def assignment(text: str) -> tuple[str, Any]:
        name, equals, value = text.partition("=")
        if not name or not equals:
            raise argparse.ArgumentTypeError(f"expected a name, '=' and a value, and got {text!r}")
        return name, parse(value)

    return assignment


def add_model_parser(subparsers: Any, name: str, purpose: str, example: str) -> argparse.ArgumentParser:
    """Adds a subcommand that takes a model, its inputs and the session's settings."""
    parser = subparsers.add_parser(
        name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.", epilog=f"example: {example}"
    )
    parser.add_argument("model", metavar="MODEL", help="an .onnx file")
    inputs = parser.add_argument_group("inputs", "Inputs that you don't give are invented from the model's shapes.")
    inputs.add_argument(
        "-i", "--input", action="append", default=[], metavar="[NAME=]FILE", help="a .npy file, or a .npz of inputs"
    )
    session = parser.add_argument_group("session")
    for group, option, parse, form, meaning in (
        (inputs, "--value", str, "NAME=JSON", "an input's elements, or one number to fill it with"),
        (inputs, "--dim", natural, "NAME=SIZE", "the size of a named dimension"),
        (inputs, "--shape", _shape, "NAME=1x3x8", "the whole shape of an input"),
        (session, "--config", str, "KEY=VALUE", "a session config entry"),
    ):
        group.add_argument(option, action="append", default=[], type=_named(parse), metavar=form, help=meaning)
    inputs.add_argument("--seed", type=natural, default=0, metavar="N", help="for invented values (default: 0)")
    session.add_argument("--threads", type=natural, default=0, metavar="N", help="default: as many as allowed")
    return parser


def session_options(arguments: argparse.Namespace) -> SessionOptions:
    options = SessionOptions()
    options.intra_op_num_threads = arguments.threads
    for key, value in arguments.config:
        options.add_config_entry(key, value)
    return options


def open_session(arguments: argparse.Namespace) -> Session:
    with Progress("loading the model"):
        return Session(arguments.model, session_options(arguments))


def output_names(session: Session) -> list[str]:
    return [port.name for port in session.outputs]
