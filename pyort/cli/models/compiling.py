"""`pyort compile` writes a model, and beside it the cache from which sessions start at once."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyort.base.errors import InvalidArgument
from pyort.base.logging import printable
from pyort.cli.destinations import check_writable
from pyort.cli.interrupts import ending_by_exception
from pyort.cli.models.inputs import Inputs
from pyort.cli.models.options import add_model_parser, output_names, session_options
from pyort.cli.printing import Progress, note
from pyort.graph.files import EXTERNAL_FOLDER_KEY
from pyort.memory.values import Data
from pyort.runtime.cache.identity import obstacle
from pyort.runtime.compiling import CacheSummary, Compilation, write_cache_beside
from pyort.runtime.options import CACHE_KEY, CACHE_SUFFIX, SessionOptions
from pyort.runtime.session import Session

_DATA_SUFFIX = ".data"


def add_parser(subparsers: Any) -> None:
    purpose = "write a model with a cache, so that it starts at once and processes share its weights"
    parser = add_model_parser(subparsers, "compile", purpose, "pyort compile model.onnx -o compiled.onnx")
    parser.add_argument("-o", "--output", metavar="OUT", help="the new model (default: only add a cache to MODEL)")
    parser.set_defaults(handler=_compile)


def _compile(arguments: argparse.Namespace) -> int:
    """Finds the user's mistakes before it writes anything. After a failure, it removes the files that it has added."""
    output = arguments.model if arguments.output is None else arguments.output
    options = session_options(arguments)
    if reason := obstacle(options):
        raise InvalidArgument(f"there can be no cache, since {reason}")
    is_in_place = os.path.realpath(output) == os.path.realpath(arguments.model)
    if not is_in_place:
        _check_destination(output)
    if os.path.isfile(arguments.model):  # Otherwise that is the mistake to report.
        check_writable(output + CACHE_SUFFIX)
    new_files = [path for path in (output, output + _DATA_SUFFIX) if not is_in_place and not os.path.lexists(path)]
    with Progress("loading the model") as progress:
        feeds, external_paths = _tried(arguments, options)
        if not is_in_place:
            _check_overlap([output, output + _DATA_SUFFIX], external_paths)
        with ending_by_exception():
            try:
                if not is_in_place:
                    progress.state = "writing the model"
                    _write_model(arguments.model, output, options, has_external_data=bool(external_paths))
                    options.config.pop(EXTERNAL_FOLDER_KEY, None)  # The new model has its data beside it.
                summary = write_cache_beside(output, options, feeds, _reporter(progress))
            except BaseException:
                for path in new_files:
                    with suppress(OSError):
                        os.remove(path)
                raise
    _print_summary(output, summary)
    return 0


def _reporter(progress: Progress) -> Callable[[str], None]:
    return lambda state: setattr(progress, "state", state)


def _check_destination(path: str) -> None:
    if not os.path.splitext(path)[1] and not os.path.isdir(path):
        raise InvalidArgument(f"can't write {path!r}: the name needs an extension, such as .onnx")
    check_writable(path)


def _check_overlap(written: list[str], external_paths: list[str]) -> None:
    for path in written:
        if os.path.realpath(path) in map(os.path.realpath, external_paths):
            raise InvalidArgument(f"can't write {path!r}: the model keeps its weights there")


def _tried(arguments: argparse.Namespace, options: SessionOptions) -> tuple[list[dict[str, Data]], list[str]]:
    """Loads the model and runs it on the user's inputs, if any. Gives those, and the files of its external data."""
    if os.path.exists(arguments.model) and not os.path.isfile(arguments.model):
        raise InvalidArgument(f"can't compile {arguments.model!r}: it is not a regular file")
    options = options.copy()
    options.add_config_entry(CACHE_KEY, "0")
    session = Session(arguments.model, options)
    if not (arguments.input or arguments.value or arguments.dim or arguments.shape):
        return [], session.origin.external_paths
    with Inputs(session, arguments, reports_inventions=False).completed() as feeds:
        session.run(feeds, output_names(session))
    return [{name: x for name, x in feeds.items() if name not in session.feeds.frozen}], session.origin.external_paths


def _write_model(model: str, output: str, options: SessionOptions, *, has_external_data: bool) -> None:
    compilation = Compilation(options)
    compilation.source = model
    compilation.set_path(output)
    compilation.output.data_path = os.path.basename(output) + _DATA_SUFFIX if has_external_data else ""
    compilation.write_model()


def _print_summary(output: str, summary: CacheSummary) -> None:
    threads = ", ".join(map(str, summary.thread_counts))
    plans = f"{summary.plan_count} plan{'s' * (summary.plan_count != 1)} for {threads} thread{'s' * (threads != '1')}"
    contents = f"the weights and {plans}" if summary.plan_count else "the weights"
    print(printable(f"{output}{CACHE_SUFFIX}: {summary.size / 1e6:.1f} MB, with {contents}"))
    if not summary.plan_count:
        note(
            "no invented input suits this model, so its first run will plan; give one with --input, --value or --shape"
        )
