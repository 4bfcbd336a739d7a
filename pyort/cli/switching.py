"""`pyort enable` makes `import onnxruntime` give pyort in this environment, and `pyort disable` undoes that.

They add and remove files of pyort's own, and never touch those of the real package.
"""

from __future__ import annotations

import argparse
import os
import shutil
import site
import sys
import sysconfig
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from pyort.api.alias import alias_path
from pyort.base import ORT_VERSION
from pyort.base.errors import Fail
from pyort.base.files import replacing
from pyort.base.logging import printable
from pyort.cli.interrupts import ending_by_exception

_HOOK = "_pyort_enabled"
_PLACEHOLDER_VERSION = f"{ORT_VERSION}+pyort"  # It satisfies the same requirements as the plain version.
_PLACEHOLDER_SUFFIX = "+pyort.dist-info"


def add_parser(subparsers: Any) -> None:
    for name, handler, purpose in (
        ("enable", _enable, "make `import onnxruntime` give pyort in this environment"),
        ("disable", _disable, "undo `pyort enable`"),
    ):
        description = f"{purpose[0].upper()}{purpose[1:]}. No file of another package is changed."
        subparsers.add_parser(name, help=purpose, description=description).set_defaults(handler=handler)


def _own_folder() -> Path:
    """Returns the folder that pyort was installed into."""
    return Path(str(metadata.distribution("pyort").locate_file(""))).resolve()


def _site_packages() -> Path:
    """Returns the folder whose .pth files this environment reads."""
    user = Path(site.getusersitepackages()).resolve()
    return user if _own_folder() == user else Path(sysconfig.get_path("purelib")).resolve()


def _search_path() -> list[str]:
    return [entry for entry in sys.path if entry != alias_path()]


def _installed_version() -> str | None:
    """Returns the version of `onnxruntime` that an installer would see."""
    return next((found.version for found in metadata.distributions(name="onnxruntime", path=_search_path())), None)


def _real_package() -> str | None:
    """Describes the installed ONNX Runtime. Builds such as `onnxruntime-gpu` bring the package under another name."""
    version = _installed_version()
    if version and not version.endswith("+pyort"):
        return f"ONNX Runtime {version}"
    for found in metadata.distributions(path=_search_path()):
        if "\nonnxruntime/__init__.py," in f"\n{found.read_text('RECORD')}":
            return f"ONNX Runtime {found.version} ({found.name})"
    return None


def state() -> str:
    """Describes what `import onnxruntime` gives in this environment."""
    version, real = _installed_version(), _real_package()
    if not (_site_packages() / f"{_HOOK}.pth").exists():
        return f"not enabled: `import onnxruntime` {f'gives {real}' if real else 'fails'}; see `pyort enable`"
    if real:
        return f"enabled: `import onnxruntime` gives pyort, in place of {real}"
    advice = "installers count it as installed" if version else "run `pyort enable` again for installers to see it"
    return f"enabled: `import onnxruntime` gives pyort, and {advice}"


def _placeholder_files() -> dict[str, str]:
    """Returns the files of a distribution named `onnxruntime` that has no content, by their paths in site-packages."""
    folder = f"onnxruntime-{ORT_VERSION}{_PLACEHOLDER_SUFFIX}"
    summary = "Stands for pyort, so that packages which require onnxruntime can be installed without it"
    files = {
        f"{folder}/METADATA": f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {_PLACEHOLDER_VERSION}\n"
        f"Summary: {summary}\n",
        f"{folder}/WHEEL": "Wheel-Version: 1.0\nGenerator: pyort\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{folder}/INSTALLER": "pyort\n",
    }
    return files | {f"{folder}/RECORD": "".join(f"{name},,\n" for name in (*files, f"{folder}/RECORD"))}


def _record_as_ours(folder: Path, names: list[str]) -> None:
    """Makes these the placeholder's entries in pyort's own list of files, so that uninstalling pyort removes it too."""
    for record in folder.glob("pyort-*.dist-info/RECORD"):
        before = record.read_bytes().splitlines()
        lines = [line for line in before if f"{_PLACEHOLDER_SUFFIX}/".encode() not in line]
        lines += [f"{name},,".encode() for name in names]
        if lines != before:
            draft = record.with_suffix(".part")  # The record may be a link into an installer's cache.
            with replacing(str(draft)) as file:
                file.write(b"\n".join([*lines, b""]))
            draft.replace(record)


def _enable(arguments: argparse.Namespace) -> int:
    folder = _site_packages()
    if folder != _own_folder() and _own_folder() in map(_resolved, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        raise Fail("pyort is on PYTHONPATH, and belongs to no environment; use `pyort exec` or `pyort.install()`")
    placeholder = _placeholder_files() if _installed_version() is None else {}
    hook = Path(__file__).with_name("startup_hook.py").read_text("utf-8")
    files = placeholder | {f"{_HOOK}.py": hook, f"{_HOOK}.pth": f"import {_HOOK}\n"}  # The last one switches.
    was_enabled = (folder / f"{_HOOK}.pth").exists()
    try:
        with ending_by_exception():
            for name, text in files.items():
                (folder / name).parent.mkdir(exist_ok=True)
                with replacing(str(folder / name)) as file:
                    file.write(text.encode())
            if placeholder:
                _record_as_ours(folder, list(placeholder))
    except BaseException:
        if not was_enabled:
            with suppress(OSError, Fail):
                _remove(folder)
        raise
    print(printable(state()))
    return 0


def _resolved(path: str) -> Path | None:
    return Path(path).resolve() if path else None


def _remove(folder: Path) -> None:
    for path in (folder / f"{_HOOK}.pth", folder / f"{_HOOK}.py", *folder.glob(f"__pycache__/{_HOOK}.*.pyc")):
        if path.is_file():
            path.unlink()
    for placeholder in folder.glob(f"onnxruntime-*{_PLACEHOLDER_SUFFIX}"):
        shutil.rmtree(placeholder)
    _record_as_ours(folder, [])


def _disable(arguments: argparse.Namespace) -> int:
    _remove(_site_packages())
    real = _real_package()
    outcome = f"gives {real}" if real else "fails until you `pip install onnxruntime`"
    print(printable(f"disabled: `import onnxruntime` {outcome}"))
    return 0
