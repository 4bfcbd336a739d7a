"""Writes which modules register each operator's definitions and its lowering. `tools/doc_tables` runs this.

It must be the first in its process to load the registries, so it imports pyort as an embedded interpreter does.
"""

import inspect
import sys
import textwrap
from collections import defaultdict
from importlib import import_module
from pathlib import Path

sys.orig_argv = []
definitions, lowerings = import_module("pyort.ops.registry"), import_module("pyort.plan.select.registry")

_HEAD = '''"""The modules that hold the {what} of each operator, so that a model imports only what it needs.

`tools/doc_tables` generates this file.
"""

# fmt: off
MODULES = {{
'''


class Watched(dict):
    """A registry's table, which notes the module that is being imported when an operator is entered."""

    def __init__(self):
        self.names = defaultdict(set)

    def _note(self, key):
        frame = inspect.currentframe()
        while frame.f_code.co_name != "<module>":
            frame = frame.f_back
        self.names[key[0], frame.f_globals["__name__"].rpartition(".")[2]].add(key[1])

    def __setitem__(self, key, value):
        self._note(key)
        super().__setitem__(key, value)

    def setdefault(self, key, value):
        self._note(key)
        return super().setdefault(key, value)


def source_of(what, names):
    text = _HEAD.format(what=what)
    for domain in sorted({domain for domain, _ in names}):
        text += f'    "{domain}": {{\n'
        for module in sorted(module for own, module in names if own == domain):
            lines = textwrap.wrap(" ".join(sorted(names[domain, module])), 84)
            text += f'        "{module}": "' + ' "\n            "'.join(lines) + '",\n'
        text += "    },\n"
    return text + "}\n"


def current_files():
    defined = definitions._operators = Watched()
    lowered = lowerings._lowerings = Watched()
    definitions.all_operators()
    lowerings.load_lowerings()
    for domain, name in defined.keys() - lowered.keys():
        if defined[domain, name][-1].on_objects or lowerings.fast_path_of(domain, name):
            lowered.names[domain, ""].add(name)
    return {
        Path(definitions.__file__).with_name("index.py"): source_of("definitions", defined.names),
        Path(lowerings.__file__).with_name("index.py"): source_of("lowering", lowered.names),
    }


if __name__ == "__main__":
    for path, source in current_files().items():
        if sys.argv[1:] != ["--check"]:
            path.write_text(source)
        elif path.read_text() != source:
            sys.exit(f"{path} is out of date: run tools/doc_tables")
