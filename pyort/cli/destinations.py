"""Finds the usual mistakes in the name of an output before the work, which may be long."""

from __future__ import annotations

import os
import tempfile

from pyort.base.errors import InvalidArgument


def check_writable(path: str) -> None:
    """Raises unless a regular file can be made or replaced at this path."""
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise InvalidArgument(f"can't write {path!r}: it is not a regular file")
    if not os.path.isdir(folder):
        raise InvalidArgument(f"can't write {path!r}: its folder doesn't exist")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InvalidArgument(f"can't write {path!r}: its folder takes no new file ({error.strerror})") from None
