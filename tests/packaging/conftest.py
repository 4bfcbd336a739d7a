import fcntl
import shutil

import pytest
from manylinux import build_wheel

from support.installing import ROOT
from support.native import run_command


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """The working tree as a repository of its own."""
    folder = tmp_path_factory.mktemp("checkout")
    listing = run_command("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run_command("git", "init", cwd=folder)
    run_command("git", "add", ".", cwd=folder)
    run_command("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def wheel(checkout, tmp_path_factory, worker_id):
    """Built from the source distribution, which therefore must be complete. The first worker builds it for all."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "dist"
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(folder.glob("*.whl")):
            build_wheel(checkout, folder)
    (wheel,) = folder.glob("*.whl")
    return wheel
