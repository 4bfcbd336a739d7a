"""Runs the scripts in PYORT_WITH, whose operators and providers then serve a program that knows nothing of them."""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType

from pyort.base.errors import Fail
from pyort.base.fork import fork_safe_lock

VARIABLE = "PYORT_WITH"

_lock = fork_safe_lock()
_outcomes: dict[str, str] = {}  # For each path, this holds why the script failed, or "".


def load_extensions() -> None:
    """Runs each script that has not run yet. One that failed fails every load, so no session lacks it silently."""
    for path in filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)):
        with _lock:
            if path not in _outcomes:
                _outcomes[path] = ""  # The script may load a session itself.
                _outcomes[path] = _run(path)
        if _outcomes[path]:
            raise Fail(f"the script {path!r} of {VARIABLE} failed:\n{_outcomes[path]}")


class _UncachedLoader(SourceFileLoader):
    """Neither reads nor writes bytecode, so an edit always counts and the script's folder stays as it is."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _run(path: str) -> str:
    """Runs a script as a module, unless it is imported already. Returns the traceback of its failure, or ""."""
    import importlib.util
    import traceback

    folder, file = os.path.split(os.path.abspath(path))
    name = os.path.splitext(file)[0]
    if getattr(sys.modules.get(name), "__file__", None) == os.path.join(folder, file):
        return ""
    loader = _UncachedLoader(name, os.path.join(folder, file))
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(name, loader))  # type: ignore[arg-type]
    sys.modules.setdefault(name, module)
    sys.path.append(folder)  # The script may import the modules beside it.
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        frames = error.__traceback__  # The frames that lead to the script are left out. A syntax error has no others.
        while frames and frames.tb_frame.f_globals is not vars(module):
            frames = frames.tb_next
        return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    return ""
