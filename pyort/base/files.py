"""Writes a file whole or not at all, and reads the system's small ones."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

from pyort.base.errors import Fail


def text_or_nothing(path: str) -> str:
    """Returns the file's text, or "" if it can't be read."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` if the block succeeds.

    Links are followed, and permissions are kept.
    """
    try:
        existing = os.stat(path) if os.path.exists(path) else None
        if existing and not stat.S_ISREG(existing.st_mode):  # A pipe or a device must stay what it is.
            with open(path, "wb") as file:
                yield file
            return
        if existing and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        target = os.path.realpath(path)
        temporary = os.path.join(os.path.dirname(target), f".pyort-{os.urandom(8).hex()}.part")
        try:
            with open(temporary, "xb") as file:
                if existing:
                    os.fchmod(file.fileno(), stat.S_IMODE(existing.st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        except BaseException:
            with contextlib.suppress(OSError):
                os.remove(temporary)
            raise
    except (OSError, ValueError) as error:
        raise Fail(f"can't write {path!r}: {getattr(error, 'strerror', None) or error}") from None
