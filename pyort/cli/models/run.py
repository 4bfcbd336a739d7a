"""`pyort run` runs a model once, and prints or saves its outputs."""

from __future__ import annotations

import argparse
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from pyort.base.logging import printable
from pyort.cli.models.array_files import check_destination, write_arrays
from pyort.cli.models.inputs import Inputs, require_known
from pyort.cli.models.options import add_model_parser, open_session, output_names
from pyort.cli.printing import Progress
from pyort.memory.values import Data
from pyort.plan.replay.python_step import describe

_SHOWN_ELEMENTS, _SHOWN_ITEMS = 100, 6
_MAX_SUMMARY = 1500  # This counts elements. numpy shows the ends of every axis, which is too much for many axes.


def add_parser(subparsers: Any) -> None:
    parser = add_model_parser(
        subparsers, "run", "run a model once", "pyort run model.onnx -i inputs.npz -o outputs.npz"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="save the outputs as .npz, or the only one as .npy")
    parser.add_argument("--select", action="append", metavar="NAME", help="an output or an inner value to return")
    parser.set_defaults(handler=_run)


def _run(arguments: argparse.Namespace) -> int:
    """Runs the model, and prints or saves the outputs that were selected."""
    if arguments.output is not None:
        check_destination(arguments.output)
    session = open_session(arguments)
    names = arguments.select or output_names(session)
    others = [name for name in names if name not in session.inner_names]
    require_known("output", others, output_names(session), "; --select also takes the output of any node")
    with Inputs(session, arguments).completed() as feeds, Progress("running"):
        results = dict(zip(names, session.run(feeds, names)))
    if arguments.output:
        write_arrays(arguments.output, results)
    for name, data in results.items():
        print(printable(f"{name}: {describe(data)}"))
        for line in [] if arguments.output else _lines(data):
            print(f"  {printable(line)}".rstrip())
    return 0


def _lines(data: Data) -> list[str]:
    """Formats an output for the terminal, and shortens it if it is large."""
    if isinstance(data, np.ndarray):
        if prod(min(size, _SHOWN_ITEMS) for size in data.shape) > _MAX_SUMMARY:
            data = data.reshape(-1)
        return np.array2string(data, max_line_width=116, threshold=_SHOWN_ELEMENTS).split("\n")
    if isinstance(data, list):
        lines = [line for item in data[:_SHOWN_ITEMS] for line in _lines(item)]
        return lines + ([f"... and {len(data) - _SHOWN_ITEMS} more"] if len(data) > _SHOWN_ITEMS else [])
    if isinstance(data, dict):
        more = f" and {len(data) - _SHOWN_ELEMENTS} more" if len(data) > _SHOWN_ELEMENTS else ""
        return [f"{dict(islice(data.items(), _SHOWN_ELEMENTS))}{more}"]
    return []
