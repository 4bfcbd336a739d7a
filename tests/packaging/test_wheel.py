"""One wheel serves old systems, old packages and uv's links; and the source suits musl."""

import os
import shutil
import sysconfig
import tomllib
import zipfile

import numpy as np
import pytest
from manylinux import MACHINE, PLATFORM, sysroot

from benchmarks.installs import cached_folder, conda_packages, python_packages
from support.installing import BASE_PYTHON, ROOT, assert_works
from support.native import affine_model, run_command

pytestmark = pytest.mark.real

# These reach the definitions, the planner's own arithmetic, caches and each native module.
ON_LOWEST_VERSIONS = [
    "tests/ops/test_promotion.py",
    "tests/ops/test_element_types.py",
    "tests/ops/standard/test_conversions.py",
    "tests/ops/standard/test_signals.py",
    "tests/ops/ml/test_features.py",
    "tests/optimize/test_quantized.py",
    "tests/cache/test_sessions.py",
    "tests/api/test_values.py",
]
CLIENT = """
import ctypes, numpy, pyort
version = ctypes.CDLL(None).gnu_get_libc_version
version.restype = ctypes.c_char_p
options = pyort.SessionOptions()
options.intra_op_num_threads = 2
(y,) = pyort.InferenceSession("model.onnx", options).run(None, {"x": numpy.ones((2**18, 4), "f")})
print(version().decode(), y.min(), y.max())
"""


def install_with_uv(folder, *arguments, python=BASE_PYTHON):
    """Installs into folder/venv, with a cache in folder/cache."""
    uv, venv = [python_packages("uv") / "bin/uv", "--cache-dir", folder / "cache"], folder / "venv"
    if not venv.exists():
        run_command(*uv, "venv", "--python", python, venv, cwd=folder)
    run_command(*uv, "pip", "install", "--python", venv / "bin/python", "--only-binary=:all:", *arguments, cwd=folder)
    return venv


def test_auditwheel_gives_the_tag_and_bundles_nothing(wheel):
    assert wheel.name.endswith(f"-{PLATFORM}.whl")
    assert [name for name in zipfile.ZipFile(wheel).namelist() if ".libs/" in name] == []


def test_it_runs_on_glibc_2_28(wheel, tmp_path):
    """auditwheel doesn't see a function that the old library lacks altogether. Its own loader does."""
    base, old = conda_packages("python=3.11"), sysroot() / "lib64"
    venv = install_with_uv(tmp_path, wheel, python=base / "bin/python")
    loader = [
        old / "ld-2.28.so",
        "--inhibit-cache",
        "--library-path",
        f"{old}:{conda_packages('libstdcxx') / 'lib'}:{base / 'lib'}",
    ]
    options = {"cwd": tmp_path, "env": {"LD_BIND_NOW": "1"}}
    (tmp_path / "model.onnx").write_bytes(affine_model().SerializeToString())
    assert run_command(*loader, venv / "bin/python", "-c", CLIENT, **options).stdout == "2.28 3.0 3.0\n"
    (lib,) = venv.glob("lib/python3.11/site-packages/pyort/lib")
    run_command(*loader, lib / "pyort_probe", lib / "libonnxruntime.so.1", **options)
    audit = ["--audit", lib / "libpyort_redirect.so"]
    run_command(*loader, *audit, lib / "pyort_probe", "/nowhere/libonnxruntime.so", **options)


@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_files_that_are_links_into_the_cache_of_uv(wheel, tmp_path, mode):
    venv = install_with_uv(tmp_path, f"--link-mode={mode}", wheel)
    (library,) = venv.glob("lib/*/site-packages/pyort/lib/libonnxruntime.so")
    assert library.is_symlink() if mode == "symlink" else library.stat().st_nlink > 1
    assert_works(venv / "bin/pyort", tmp_path)
    run_command(venv / "bin/pyort", "doctor", cwd=tmp_path)
    # A user's own link leads to the environment too, even from a folder that is named like the package's.
    link = tmp_path / "opt/pyort/lib/libonnxruntime.so"
    link.parent.mkdir(parents=True)
    link.symlink_to(os.path.relpath(library, link.parent))
    run_command(library.with_name("pyort_probe"), "./libonnxruntime.so", cwd=link.parent, env={})
    run_command(library.with_name("pyort_probe"), library.parent / "alias/onnxruntime/capi/libonnxruntime.so", env={})


def test_the_lowest_versions_that_are_declared(wheel, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    venv = install_with_uv(tmp_path, "--resolution=lowest", f"pyort[image] @ {wheel.as_uri()}")
    install_with_uv(tmp_path, "pytest", "hypothesis")
    (peer,) = (line for line in project["optional-dependencies"]["test"] if line.startswith("onnxruntime"))
    install_with_uv(tmp_path, "--no-deps", peer)  # It would ask for a later release of protobuf 4.
    installed = dict(path.stem.split("-") for path in venv.glob("lib/*/site-packages/*.dist-info"))
    for name, lowest in (line.split(">=") for line in [*project["dependencies"], "numpy>=1.26", "protobuf>=4"]):
        assert f"{installed[name]}.".startswith(f"{lowest}.")
    assert_works(venv / "bin/pyort", tmp_path)
    run_command(venv / "bin/pytest", "-q", "-p", "no:cacheprovider", "--sample=1", *ON_LOWEST_VERSIONS, cwd=ROOT)


def musl_headers():
    """Debian's, with those of Linux itself beside them, as on Alpine."""

    def unpack(folder):
        (folder / "lists/partial").mkdir(parents=True)  # A fresh machine has no lists of packages.
        apt = ["apt-get", "-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
        run_command(*apt, "update")
        run_command(*apt, "download", "musl-dev", cwd=folder)
        shutil.rmtree(folder / "lists")
        run_command("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)
        for name in ("linux", "asm", "asm-generic"):
            shutil.copytree(sysroot() / "usr/include" / name, folder / f"usr/include/{MACHINE}-linux-musl" / name)

    return cached_folder("musl-dev", unpack) / f"usr/include/{MACHINE}-linux-musl"


@pytest.mark.skipif(not shutil.which("apt-get"), reason="takes musl from Debian")
def test_every_c_file_suits_musl():
    build, own = ROOT / "build/native", run_command("cc", "-print-file-name=include").stdout.strip()
    sources = [*ROOT.glob("capi/*.c"), *ROOT.glob("pyort/**/*.c"), *build.glob("abi/*.c"), *build.glob("kernels/*.c")]
    left_out = ("redirect.c", "conformance")  # The first is built only for glibc.
    sources = [source for source in sources if not set(left_out) & set(source.parts)]
    system = [musl_headers(), own, sysconfig.get_path("include"), np.get_include()]
    folders = [ROOT / "include", ROOT / "capi", ROOT / "pyort/kernels", build / "abi", build / "kernels"]
    flags = ["-nostdinc", *(f"-isystem{folder}" for folder in system), *(f"-I{folder}" for folder in folders)]
    flags += ["-D_GNU_SOURCE=1", "-DINSTRUCTION_SET=portable"]
    flags += [f'-D{name}=""' for name in ("PYORT_VERSION", "PYTHON_ABI_FLAGS", "REAL_LIBRARY")]
    run_command("cc", "-fsyntax-only", "-Werror=implicit-function-declaration", *flags, *sources)
