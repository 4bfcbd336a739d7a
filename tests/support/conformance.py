"""Builds the C programs of tests/conformance, and runs their cases against any library."""

import importlib.util
import re
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf import text_format

from support.native import STRICT, run_command

FOLDER = Path(__file__).parents[1] / "conformance"
FAMILIES = {source.stem: source for source in sorted((FOLDER / "families").glob("*.c"))}
PASSED, SKIPPED = 0, 77
_MODEL_HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>'


class Case(NamedTuple):
    family: str
    kind: str  # "abi" or "pyort"
    name: str


class Result(NamedTuple):
    status: int
    log: str

    def __str__(self):
        ending = f"killed by {signal.Signals(-self.status).name}" if self.status < 0 else f"exit status {self.status}"
        return f"{self.log}({ending})"


def declared_cases():
    """From the sources, so that listing compiles nothing."""
    return [
        Case(family, kind.lower(), name)
        for family, source in FAMILIES.items()
        for kind, name in re.findall(r"^(ABI|PYORT)\((\w+)\)", source.read_text(), re.MULTILINE)
    ]


def onnxruntime_library():
    """The real one, in the `onnxruntime` wheel."""
    (path,) = (Path(importlib.util.find_spec("onnxruntime").origin).parent / "capi").glob("libonnxruntime.so*")
    return path


class Suite:
    """The programs for one set of headers. Each is compiled on first use, and serves every library."""

    def __init__(self, folder, include):
        self._folder = Path(folder)
        self._compiler = ["cc", *STRICT, "-pthread", f"-I{include}", f"-I{FOLDER / 'harness'}"]
        self._programs = {}
        run_command(*self._compiler, "-c", *(FOLDER / "harness").glob("*.c"), cwd=folder)

    def cases(self, family):
        """Those that these headers let the family compile."""
        return self._program(family)[1]

    def run(self, family, library, names):
        """The result of each case. One alone has a new process; several share the library's start, and fork."""
        program, _, models = self._program(family)
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            for name, model in models.items():
                Path(folder, f"{name}.onnx").write_bytes(model)
            command = [program, library, folder, *names]
            if len(names) == 1:
                process = subprocess.run(command, capture_output=True, errors="replace")
                return {names[0]: Result(process.returncode, process.stdout + process.stderr)}
            statuses = [line.split() for line in run_command(*command).stdout.splitlines()]
            return {
                name: Result(int(status), Path(folder, f"{name}.log").read_text(errors="replace"))
                for status, name in statuses
            }

    def _program(self, family):
        if family not in self._programs:
            program, cases, models = self._folder / family, [], {}
            run_command(*self._compiler, FAMILIES[family], *self._folder.glob("*.o"), "-o", program, "-ldl", "-lm")
            for line in run_command(program, "--list").stdout.splitlines():
                match line.split(" ", 3):
                    case ["case", kind, name]:
                        cases.append(Case(family, kind, name))
                    case ["model", syntax, name, text]:
                        models[name] = _parse_model(syntax, text).SerializeToString()
            self._programs[family] = program, cases, models
        return self._programs[family]


def _parse_model(syntax, text):
    if syntax == "protobuf":
        return text_format.Parse(text, onnx.ModelProto())
    return onnx.parser.parse_model(text if text.startswith("<") else _MODEL_HEADER + text)
