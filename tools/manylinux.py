"""Builds a wheel against conda-forge's copy of glibc 2.28, and has auditwheel check it and give it its tag."""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.installs import conda_packages, python_packages

MACHINE = platform.machine()
PLATFORM = f"manylinux_2_28_{MACHINE}"


def sysroot() -> Path:
    prefix = conda_packages(f"sysroot_linux-{MACHINE.removeprefix('x86_')}=2.28")
    return prefix / f"{MACHINE}-conda-linux-gnu/sysroot"


def auditwheel(*arguments: str | Path) -> None:
    tools = python_packages("auditwheel", "patchelf", with_dependencies=True)
    variables = {"PYTHONPATH": str(tools), "PATH": f"{tools / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([sys.executable, "-m", "auditwheel", *arguments], env=os.environ | variables, check=True)


def build_wheel(source: Path, folder: Path, *options: str) -> None:
    """Writes the wheel into the folder, unless it needs more of the system than its tag allows."""
    with tempfile.TemporaryDirectory() as scratch:
        options = (f"--outdir={scratch}", f"--config-setting=cmake.define.PYORT_SYSROOT={sysroot()}", *options)
        subprocess.run([sys.executable, "-m", "build", *options, source], check=True)
        auditwheel("repair", "--plat", PLATFORM, "--only-plat", "--wheel-dir", folder, *Path(scratch).glob("*.whl"))


if __name__ == "__main__":
    build_wheel(Path.cwd(), Path("dist"), *sys.argv[1:])
