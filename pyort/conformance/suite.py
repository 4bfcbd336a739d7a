"""Builds the families' C programs, and runs their cases against any library."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf import text_format

from pyort.base.errors import Fail

FOLDER = Path(__file__).parent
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

    def __str__(self) -> str:
        ending = f"killed by {signal.Signals(-self.status).name}" if self.status < 0 else f"exit status {self.status}"
        return f"{self.log}({ending})"


def declared_cases() -> list[Case]:
    """From the sources, so that listing compiles nothing."""
    return [
        Case(family, kind.lower(), name)
        for family, source in FAMILIES.items()
        for kind, name in re.findall(r"^(ABI|PYORT)\((\w+)\)", source.read_text(), re.MULTILINE)
    ]


def _output_of(*command: object, folder: Path) -> str:
    try:
        process = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, errors="replace")
    except OSError as error:
        raise Fail(
            f"can't run {command[0]}: {error.strerror}; the cases need a C compiler, which CC may name"
        ) from None
    if process.returncode:
        raise Fail(f"{command[0]} failed: {Result(process.returncode, process.stderr)}")
    return process.stdout


class Suite:
    """The programs for one set of headers. Each is compiled on first use, and serves every library."""

    def __init__(self, folder: Path, include: object, flags: Sequence[str] = ()) -> None:
        self._folder = folder
        compiler = shlex.split(os.environ.get("CC") or "cc")
        self._compiler = [*compiler, *flags, "-pthread", f"-I{include}", f"-I{FOLDER / 'harness'}"]
        self._programs: dict[str, tuple[Path, list[Case], dict[str, bytes]]] = {}
        self._compile("-c", *(FOLDER / "harness").glob("*.c"))

    def _compile(self, *arguments: object) -> None:
        _output_of(*self._compiler, *arguments, folder=self._folder)

    @cached_property
    def plugin(self) -> Path:
        path = self._folder / "libplugin.so"
        self._compile("-shared", "-fPIC", "-fvisibility=hidden", *(FOLDER / "plugin").glob("*.c"), "-o", path)
        return path

    def cases(self, family: str) -> list[Case]:
        """Those that these headers let the family compile."""
        return self._program(family)[1]

    def run(self, family: str, library: object, names: Sequence[str]) -> dict[str, Result]:
        """The result of each case. One alone has a new process; several share the library's start, and fork."""
        program, _, models = self._program(family)
        with tempfile.TemporaryDirectory(dir=self._folder) as name:
            folder = Path(name)
            for model, content in models.items():
                (folder / f"{model}.onnx").write_bytes(content)
            if b"times_noted" in program.read_bytes():
                (folder / "plugin.so").symlink_to(self.plugin)
            command = [str(part) for part in (program, library, folder, *names)]
            if len(names) == 1:
                process = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
                return {names[0]: Result(process.returncode, process.stdout + process.stderr)}
            statuses = [line.split() for line in _output_of(*command, folder=folder).splitlines()]
            return {
                case: Result(int(status), (folder / f"{case}.log").read_text(errors="replace"))
                for status, case in statuses
            }

    def _program(self, family: str) -> tuple[Path, list[Case], dict[str, bytes]]:
        if family not in self._programs:
            program, cases, models = self._folder / family, [], {}
            self._compile(FAMILIES[family], *self._folder.glob("*.o"), "-o", program, "-rdynamic", "-ldl", "-lm")
            for line in _output_of(program, "--list", folder=self._folder).splitlines():
                match line.split(" ", 3):
                    case ["case", kind, name]:
                        cases.append(Case(family, kind, name))
                    case ["model", syntax, name, text]:
                        models[name] = _parse_model(syntax, text).SerializeToString()
            self._programs[family] = program, cases, models
        return self._programs[family]


def _parse_model(syntax: str, text: str) -> onnx.ModelProto:
    if syntax == "protobuf":
        return text_format.Parse(text, onnx.ModelProto())
    return onnx.parser.parse_model(text if text.startswith("<") else _MODEL_HEADER + text)
