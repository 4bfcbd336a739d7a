"""Every way of installing gives a library that works outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from benchmarks.installs import conda_packages, python_packages
from support import journey
from support.installing import BASE_PYTHON, ROOT, assert_works, install_into_venv
from support.native import run_command

pytestmark = pytest.mark.real


def interpreters():
    """The system's and pyenv's, as far as they are supported and can make a venv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = set(map(os.path.realpath, ["/usr/bin/python3", *pyenv.glob("versions/3.1[1-9]*/bin/python")]))
    return sorted(filter(os.path.exists, found - {BASE_PYTHON}))  # The journey takes that one.


def test_editable(checkout, tmp_path, portable_kernels_only):
    assert_works(install_into_venv(tmp_path / "venv", "--editable", checkout), tmp_path)


def test_the_journey_from_a_wheel_beside_onnxruntime(wheel, tmp_path):
    command = install_into_venv(tmp_path / "venv", wheel, "onnxruntime==1.32.0")
    assert_works(command, tmp_path)
    user = journey.User(tmp_path)
    assert user.compare()["peer"]["kind"] == "package"
    before, expected = user.installed_files(), user.run_client("onnxruntime")
    user.pyort("enable")
    assert before.items() <= user.installed_files().items()
    user.check_requirements()
    journey.assert_same_scores(user.run_client("pyort"), expected)
    user.pyort("disable")
    assert user.installed_files() == before
    assert user.run_client("onnxruntime") == expected
    user.pyort("bundle", "bundle")
    user.pyort("enable")
    user.pip("uninstall", "--yes", "pyort")
    assert user.run_client("onnxruntime") == expected
    user.ship_bundle()


def test_the_journey_from_a_git_url_without_onnxruntime(checkout, tmp_path, portable_kernels_only):
    command = install_into_venv(tmp_path / "venv", f"git+{checkout.as_uri()}", "pillow")
    assert_works(command, tmp_path)
    user = journey.User(tmp_path)
    assert user.compare()["peer"]["kind"] == "definitions"
    user.pyort("enable")
    user.pip("install", "--no-compile", journey.FASTEMBED)
    user.check_requirements()
    user.run_fastembed()
    user.pyort("disable")
    assert list(user.site_packages.glob("onnxruntime*")) == []
    user.pyort("bundle", "bundle")
    user.pyort("enable")
    user.pip("uninstall", "--yes", "pyort")
    assert list(user.site_packages.glob("onnxruntime*")) == []
    user.ship_bundle()


def test_uv_installs_a_client_without_onnxruntime(wheel, tmp_path):
    """The packages' files are links into uv's cache here, which a bundle must not depend on."""
    user, settings = journey.User(tmp_path), {"UV_CACHE_DIR": str(tmp_path / "cache"), "UV_LINK_MODE": "symlink"}
    settings["VIRTUAL_ENV"] = str(tmp_path / "venv")

    def uv(*arguments):
        run_command(python_packages("uv") / "bin/uv", *arguments, cwd=tmp_path, env=os.environ | settings)

    uv("venv", "--python", BASE_PYTHON, "venv")
    uv("pip", "install", wheel)
    user.pyort("enable")
    uv("pip", "install", journey.FASTEMBED)
    uv("pip", "check")
    user.run_fastembed()
    user.pyort("bundle", "bundle")
    uv("pip", "uninstall", "pyort")
    assert list(user.site_packages.glob("onnxruntime*")) == []

    (override,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/migration.md").read_text(), re.DOTALL)
    project = f'name = "app"\nversion = "1"\ndependencies = ["{journey.FASTEMBED}", "pyort @ {wheel.as_uri()}"]'
    (tmp_path / "pyproject.toml").write_text(f"[project]\n{project}\n{override}")
    uv("sync", "--active")
    uv("run", "--active", "pyort", "enable")
    uv("pip", "check")
    assert not (user.site_packages / "onnxruntime").exists()
    shutil.rmtree(tmp_path / "cache")
    user.ship_bundle()


def test_the_wheel_serves_every_version_and_holds_only_the_package(wheel):
    assert "-cp311-abi3-" in wheel.name
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"pyort"}
    assert any(name.endswith(".dist-info/licenses/NOTICE") for name in names)
    for header in ("onnxruntime_c_api/types.h", "onnxruntime_cxx_api/values.h", "onnxruntime/onnxruntime_cxx_api.h"):
        assert f"pyort/include/{header}" in names


@pytest.mark.parametrize("python", interpreters())
def test_wheel(wheel, tmp_path, python):
    if subprocess.run([python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]).returncode:
        pytest.skip("too old")
    assert_works(install_into_venv(tmp_path / "venv", wheel, python=python), tmp_path)


def test_free_threaded_python_keeps_its_gil_off(checkout, tmp_path, portable_kernels_only):
    """It also stands for any install from a path."""
    base, python = conda_packages("python-freethreading=3.14") / "bin/python", tmp_path / "venv/bin/python"
    run_command(base, "-m", "venv", "--without-pip", tmp_path / "venv")
    # An older pip than this Python's would take the wheels that are meant for one with a GIL.
    run_command(base, "-m", "pip", "--python", python, "install", "--no-compile", checkout)
    assert_works(python.with_name("pyort"), tmp_path)
    client = Path(__file__).with_name("free_threaded_client.py")
    run_command(python, "-W", "error::RuntimeWarning", client, "model.onnx", cwd=tmp_path)


def test_venv_of_copies_in_an_awkward_folder(wheel, tmp_path):
    assert_works(install_into_venv(tmp_path / "a b, é", wheel, options=["--copies"]), tmp_path)


def test_user_install(wheel, tmp_path):
    env = os.environ | {"PYTHONUSERBASE": str(tmp_path / "user"), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    install = ["install", "--no-compile", "--user", "--ignore-installed", wheel]
    run_command(sys.executable, "-m", "pip", "--python", BASE_PYTHON, *install, env=env)
    assert_works(tmp_path / "user/bin/pyort", tmp_path, env)


def test_target_install(wheel, tmp_path):
    install = ["install", "--no-compile", "--target", tmp_path / "target", wheel]
    run_command(sys.executable, "-m", "pip", "--python", BASE_PYTHON, *install)
    assert_works(tmp_path / "target/bin/pyort", tmp_path, os.environ | {"PYTHONPATH": str(tmp_path / "target")})
