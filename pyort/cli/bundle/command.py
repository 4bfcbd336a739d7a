"""`pyort bundle` writes the library, its headers and the Python that it needs into a folder that may be moved."""

from __future__ import annotations

import argparse
import marshal
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType
from typing import Any

from pyort.abi.library import installed_path
from pyort.base.errors import Fail, InvalidArgument
from pyort.base.logging import printable
from pyort.cli.bundle.contents import LIBRARIES, STDLIB, Contents, Part, choose_contents
from pyort.cli.interrupts import ending_by_exception
from pyort.cli.printing import Progress, note
from pyort.datasets import get_example

_USUAL_LIMIT = 110e6  # This counts bytes.
_PYC_HEADER = MAGIC_NUMBER + bytes(12)  # Python checks nothing else in bytecode that has no source.


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "bundle",
        help="write a folder with the library, its headers and the Python that it needs",
        description="Writes a folder that runs C programs on a machine without Python. It may be moved or copied.",
        epilog="example: pyort bundle runtime && cc app.c -Iruntime/include -Lruntime/lib -lonnxruntime",
    )
    parser.add_argument("folder", metavar="DIR", help="a folder that is empty or doesn't exist yet")
    parser.set_defaults(handler=_bundle)


def _bundle(arguments: argparse.Namespace) -> int:
    """Writes the bundle under another name, tries it, and only then moves it into place."""
    target = Path(os.path.realpath(arguments.folder))
    if not arguments.folder:
        raise InvalidArgument("the folder's name is empty")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InvalidArgument(f"can't write {arguments.folder!r}: it exists, and is not an empty folder")
    if not target.parent.is_dir():
        raise InvalidArgument(f"can't write {arguments.folder!r}: its folder doesn't exist")
    with Progress("choosing the files") as progress, ending_by_exception():
        contents = choose_contents()
        try:
            with tempfile.TemporaryDirectory(
                prefix=".pyort-", dir=target if target.exists() else target.parent
            ) as scratch:
                draft = Path(scratch, "bundle")
                _write(contents, draft, progress)
                progress.state = "trying the bundle"
                _try(draft)
                _move(draft, target)
        except OSError as error:
            raise Fail(f"can't write {arguments.folder!r}: {error.strerror or error}") from None
    size = sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
    print(printable(f"{arguments.folder}: {size / 1e6:.0f} MB, with the library in lib/ and the headers in include/"))
    if not any(part.name.lower().startswith("pillow ") for part in contents.parts):
        note("the operator ImageDecoder won't run in this bundle; if a model has it, install pillow and bundle again")
    if size > _USUAL_LIMIT:
        note("it is larger than usual; it is smallest with `strip` installed, and with numpy from PyPI")
    return 0


def _move(draft: Path, target: Path) -> None:
    """A folder that exists is filled and not replaced, as it may be a mount point or somebody's current folder."""
    if not target.exists():
        draft.rename(target)
        return
    for entry in list(draft.iterdir()):
        entry.rename(target / entry.name)


def _write(contents: Contents, draft: Path, progress: Progress) -> None:
    for part in contents.parts:
        progress.state = f"copying {part.name}"
        for name, source in part.files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            if name.endswith(".py"):
                (draft / f"{name}c").write_bytes(_bytecode(source, name))
            else:
                shutil.copyfile(source, draft / name)
    # A Python that was built from source is mostly debugging information. The libraries of wheels have none.
    if strip := shutil.which("strip"):
        native = [draft / LIBRARIES / contents.load_order[-1], *(draft / STDLIB).glob("*.so")]
        subprocess.run([strip, "--strip-unneeded", *native], check=True, capture_output=True)
    # capi/installation.c reads the first of these, and Python takes its whole path from the second.
    (draft / "python/libraries.txt").write_text("".join(f"{name}\n" for name in contents.load_order))
    (draft / "python/python._pth").write_text("stdlib\npackages\n")
    (draft / "NOTICE").write_text(_notice(contents.parts), "utf-8")


class _ReadOnlyLoader(SourceFileLoader):
    """Uses the bytecode that Python has cached, and adds none to the environment."""

    def set_data(self, *_: Any, **__: Any) -> None:
        pass


def _bytecode(source: Path, name: str) -> bytes:
    """A bundle has no sources: they would double its size, and a copy's new dates would outdate their bytecode."""
    code = _ReadOnlyLoader(name, str(source)).get_code(name)
    assert code
    return _PYC_HEADER + marshal.dumps(_renamed(code, name))


def _renamed(code: CodeType, name: str) -> CodeType:
    """Makes tracebacks name the file by its place in the bundle."""
    constants = tuple(_renamed(item, name) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_filename=name, co_consts=constants)


def _notice(parts: list[Part]) -> str:
    own, *others = parts
    lines = [f"This folder holds {own.name}. These files name the third-party code that is compiled into it:"]
    lines += [f"    {text}" for text in own.licence_texts]
    lines += ["", "It also carries the works below. A package's texts cover the libraries that the package brings."]
    for part in sorted(others, key=lambda part: part.name.lower()):
        lines += ["", part.name, f"    Licence: {part.licence}", *(f"    {text}" for text in part.licence_texts)]
    return "\n".join([*lines, ""])


def _try(draft: Path) -> None:
    """Loads a model on the bundle, from a C program that has no environment variables."""
    command = [installed_path("lib", "pyort_probe"), str(draft / "lib/libonnxruntime.so"), get_example("mul_1.onnx")]
    process = subprocess.run(command, env={}, capture_output=True, errors="replace")
    if process.returncode:
        raise Fail(f"a bundle of {sys.executable} doesn't start: {process.stderr.strip() or process.returncode}")
