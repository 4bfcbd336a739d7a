"""Chooses the parts of a bundle: the interpreter, pyort, the packages that it requires, and their native libraries."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from pyort.abi.library import installed_path
from pyort.base.errors import Fail

STDLIB, PACKAGES, LIBRARIES = "python/stdlib", "python/packages", "python/libraries"

# No model needs these. A pattern that matches a folder leaves out all that is in it.
_UNUSED_ANYWHERE = ["*__pycache__", "*/tests", "*.pyi", "*.pyx", "*.pxd", "*.[cha]", "*.cc", "*.cpp", "*.proto*"]
_UNUSED_STDLIB = [
    *("site-packages", "dist-packages", "lib-dynload", "config-*", "sitecustomize.py", "test", "_test*", "xx*", "_xx*"),
    *("idlelib", "*tkinter*", "turtle*", "ensurepip", "venv", "lib2to3", "distutils", "pydoc_data", "unittest"),
    *("*sqlite3*", "*curses*", "*dbm*", "readline*", "_ssl*", "_hashlib*", "_uuid*", "_crypt*", "nis.*", "_zstd*"),
    *("_bz2*", "_lzma*", "_codecs_*", "_ctypes_test*", "xmlrpc", "wsgiref", "ossaudiodev*", "audioop*"),
]
_UNUSED_IN_PACKAGES = [
    *("..", "*.pth", "*.dist-info/RECORD", "*.dist-info/direct_url.json", "*.dist-info/sboms"),
    *("numpy/distutils", "numpy/f2py", "numpy/testing", "numpy/_pyinstaller", "numpy/*/include", "numpy/*_tests.*.so"),
    *("onnx/backend/test", "onnx/reference", "onnx/test", "onnx/bin"),
    *("PIL/_avif*", "PIL/_imagingft*", "PIL/_imagingtk*", "PIL/_imagingcms*"),
    *("pyort/cli", "pyort/conformance", "pyort/lib", "pyort/include"),
]
# Every program on glibc has these, and ONNX Runtime needs them too.
_SYSTEM_LIBRARY = re.compile(r"(ld-.*|lib(c|m|mvec|dl|rt|util|pthread|gcc_s|stdc\+\+))\.so")
_LIBRARY_LICENCES = {"libffi": "MIT", "libexpat": "MIT", "libz": "Zlib", "libmpdec": "BSD-2-Clause", "libb2": "CC0-1.0"}


class Part(NamedTuple):
    """A work with a licence of its own. `files` maps paths in the bundle to their sources."""

    name: str
    licence: str
    files: dict[str, Path]
    licence_texts: list[str]  # These are paths in the bundle.


class Contents(NamedTuple):
    parts: list[Part]  # The first is pyort.
    load_order: list[str]  # These are the names of the files in `LIBRARIES`. The last is the interpreter's.


def choose_contents() -> Contents:
    interpreter = _libpython()
    parts = [*map(_distribution_part, _required_distributions()), _python_part(interpreter)]
    parts[0].files.update(_own_files())
    sources = {name: source for part in parts for name, source in part.files.items()}
    # A wheel keeps the libraries that it brings in such a folder. Only those of the remaining modules are needed.
    vendored = {name for name in sources if ".libs/" in name}
    needed = _needed_libraries(source for name, source in sources.items() if ".so" in name and name not in vendored)
    for part in parts:
        for name in vendored.intersection(part.files):
            if os.path.basename(name) not in needed:
                del part.files[name]
    carried = set(map(os.path.basename, sources))
    outside = {name: path for name, path in needed.items() if name not in carried}
    for name, path in outside.items():
        licence = _LIBRARY_LICENCES.get(name.partition(".")[0], f"that of the package which installed {path}")
        parts.append(Part(name, licence, {f"{LIBRARIES}/{name}": path}, []))
    # A library needs all that its dependencies need, and those too, so it sorts after them.
    load_order = sorted(outside, key=lambda name: len(_needed_libraries([outside[name]])))
    return Contents(parts, [*load_order, interpreter.name])


def _is_unused(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) or fnmatch(name, f"{pattern}/*") for pattern in patterns)


def _files_under(root: Path, place: str, unused: list[str], prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Yields each file's path in the bundle, and its source. The patterns see `prefix` and the path below `root`."""
    for entry in sorted(root.iterdir()):
        name = prefix + entry.name
        if _is_unused(name, unused):
            continue
        if entry.is_dir():
            yield from _files_under(entry, place, unused, f"{name}/")
        elif entry.is_file():
            yield f"{place}/{name}", entry


def _libpython() -> Path:
    """Finds the interpreter's shared library where capi/installation.c does, or where Debian keeps it."""
    name = f"libpython{sysconfig.get_python_version()}{sys.abiflags}.so.1.0"
    for folder in ("lib", "lib64", f"lib/{sysconfig.get_config_var('MULTIARCH')}"):
        if (path := Path(sys.base_prefix, folder, name)).is_file():
            return path
    raise Fail(f"a bundle needs {name}, which {sys.base_prefix} lacks; `pyort doctor` says how to get it")


def _python_part(interpreter: Path) -> Part:
    stdlib, unused = Path(sysconfig.get_path("stdlib")), _UNUSED_ANYWHERE + _UNUSED_STDLIB
    files = {f"{LIBRARIES}/{interpreter.name}": interpreter, **dict(_files_under(stdlib, STDLIB, unused))}
    if (stdlib / "lib-dynload").is_dir():
        files.update(_files_under(stdlib / "lib-dynload", STDLIB, unused))
    texts = [name for name in (f"{STDLIB}/LICENSE.txt",) if name in files]
    return Part(f"Python {sys.version.split()[0]}", "PSF-2.0", files, texts)


def _own_files() -> Iterator[tuple[str, Path]]:
    """An editable install lists no sources, and keeps them apart from what the build made."""
    for root in (Path(__file__).parents[2], Path(installed_path())):
        yield from _files_under(root, PACKAGES, _UNUSED_ANYWHERE + _UNUSED_IN_PACKAGES, "pyort/")
    yield from _files_under(Path(installed_path("include")), "include", [])
    yield from _files_under(Path(installed_path("lib")), "lib", ["alias", "pyort_probe", "libpyort_redirect.so"])


def _required_distributions() -> list[metadata.Distribution]:
    """Lists pyort and all that it requires, with those of its extras for operators that are installed."""
    found: dict[str, metadata.Distribution] = {}
    waiting = ["pyort", "pillow; optional", "google-re2; optional"]
    for requirement in waiting:
        name, is_conditional = re.split(r"[^\w.-]", requirement)[0], ";" in requirement
        try:
            distribution = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            if is_conditional:
                continue
            raise Fail(f"pyort requires {name}, which is not installed; install pyort again") from None
        if found.setdefault(distribution.name, distribution) is distribution:
            waiting += [other for other in distribution.requires or () if not re.search(r"\bextra *==", other)]
    return list(found.values())


def _distribution_part(distribution: metadata.Distribution) -> Part:
    if not distribution.files:
        raise Fail(f"the package {distribution.name} has no list of its files; bundle from a virtual environment")
    unused = _UNUSED_ANYWHERE + _UNUSED_IN_PACKAGES
    if distribution.name == "pyort":
        unused += ["_editable*", "onnxruntime-*"]
    sources = {str(file): Path(file.locate()) for file in distribution.files if not _is_unused(str(file), unused)}
    files = {f"{PACKAGES}/{name}": source for name, source in sources.items() if source.is_file()}
    texts = [name for name in files if re.search(r"\.dist-info/(licenses/|LICEN[CS]E|COPYING|NOTICE)", name)]
    return Part(f"{distribution.name} {distribution.version}", _licence_of(distribution), files, texts)


def _licence_of(distribution: metadata.Distribution) -> str:
    """Packages state their licence in one of three fields."""
    fields = distribution.metadata
    classifiers = [
        text.rpartition(" :: ")[2] for text in fields.get_all("Classifier", []) if text.startswith("License")
    ]
    stated = [*fields.get_all("License-Expression", []), *classifiers, *fields.get_all("License", []), "not stated"]
    return stated[0].strip().partition("\n")[0]


def _needed_libraries(files: Iterable[Path]) -> dict[str, Path]:
    """Asks the loader which libraries these files need, apart from the system's. The keys are their sonames."""
    environment = os.environ | {"LC_ALL": "C"}
    listing = subprocess.run(["ldd", *files], capture_output=True, env=environment).stdout
    found = re.findall(r"^\t(\S+) => (/.*) \(0x\w+\)$", os.fsdecode(listing), re.MULTILINE)
    return {name: Path(path) for name, path in found if not _SYSTEM_LIBRARY.match(os.path.basename(name))}
