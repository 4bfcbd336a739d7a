"""Describes what a worker is to load. These records travel to it as pickles."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Runtime(NamedTuple):
    """Something that runs models. `definitions` is pyort without its kernels."""

    kind: Literal["pyort", "definitions", "package", "library"]
    path: str = ""  # It is the folder of the package, or the library's file.

    @property
    def label(self) -> str:
        return {"pyort": "pyort", "definitions": "numpy definitions"}.get(self.kind, "ONNX Runtime")


PYORT = Runtime("pyort")


class Job(NamedTuple):
    """A model, as a path or as bytes, with those settings of its session that every runtime has."""

    model: str | bytes
    threads: int
    optimization_level: int
    config: dict[str, str]
    operator_libraries: tuple[str, ...] = ()
