import os
import resource
import stat

import pytest

from pyort.base.errors import Fail
from pyort.base.files import replacing


def test_a_link_and_the_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target)
    with replacing(str(link)) as file:
        file.write(b"new")
    assert (link.is_symlink(), target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (True, b"new", 0o640)
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_a_write_that_fails_midway_leaves_the_old_file(tmp_path):
    path, limits = tmp_path / "file", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_bytes(b"old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(Fail, match=r"can't write .*too large"), replacing(str(path)) as file:
            file.write(bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(str(tmp_path / "pipe")) as file:
            file.write(b"through")
        assert reader.read() == b"through"


@pytest.mark.parametrize("name", ["", "absent/file", "nul\0"])
def test_a_path_that_cannot_be_written(tmp_path, name):
    with pytest.raises(Fail, match="can't write"), replacing(f"{tmp_path}/{name}"):
        pass
    assert list(tmp_path.iterdir()) == []
