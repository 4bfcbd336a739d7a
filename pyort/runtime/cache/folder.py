"""The cache folder, in which the first load of a model leaves a cache for all later ones."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyort.base.errors import Fail, OrtError
from pyort.base.interrupts import pass_on_interrupt
from pyort.base.logging import Logger
from pyort.runtime.cache.file import build_digest, checksum
from pyort.runtime.cache.identity import Source, deciding_options, obstacle, processor
from pyort.runtime.cache.reading import parts_from_cache
from pyort.runtime.capture import whole_number
from pyort.runtime.options import CACHE_LIMIT_KEY, CACHE_SUFFIX, SessionOptions
from pyort.runtime.parts import SessionParts

DEFAULT_LIMIT_MB = 8192
_NAME_DIGITS = 32
_MOST_WAITED_SECONDS, _WAITING_INTERVAL = 120, 0.02
_ABANDONED_SECONDS = 3600  # A partial file that has not grown for so long is that of a process that was killed.


def parts_through_folder(folder: str, model: Any, options: SessionOptions, logger: Logger) -> SessionParts | None:
    """Gives a session's parts from the model's cache, which it writes if need be, or None for an ordinary load."""
    limit = whole_number(CACHE_LIMIT_KEY, options.setting(CACHE_LIMIT_KEY) or str(DEFAULT_LIMIT_MB), 0) << 20
    if reason := obstacle(options):
        logger.info(f"the cache folder is not used, since {reason}")
        return None
    entry = _Entry(folder, model, options, logger)
    parts = entry.read()
    if parts:
        return parts
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "it is read-only")
        with _turn_to_write(folder, options):
            return entry.read() or entry.write(limit)
    except (OSError, ValueError) as error:
        pass_on_interrupt(error)
        logger.warning(f"the cache folder {folder!r} can't be written: {getattr(error, 'strerror', None) or error}")
        return None


class _Entry:
    """The place of one model's cache. A model in a file goes by its path, so its new version replaces the old."""

    def __init__(self, folder: str, model: Any, options: SessionOptions, logger: Logger) -> None:
        self._folder, self._model, self._options, self._logger = folder, model, options, logger
        self._source = source = Source(model, options)
        subject = source.mark_of_bytes or os.path.abspath(model)
        key = ascii((build_digest(), processor(), deciding_options(options), subject))
        self._path = os.path.join(folder, checksum(memoryview(key.encode())).hex() + CACHE_SUFFIX)
        self._refused_inode: int | None = None

    def read(self) -> SessionParts | None:
        """Gives None if there is no cache that fits. One that doesn't is tried, and logged, only once."""
        try:
            inode = os.stat(self._path).st_ino
        except (OSError, ValueError) as error:  # Another process may remove a cache at any moment.
            pass_on_interrupt(error)
            return None
        if inode == self._refused_inode:
            return None
        parts = parts_from_cache(self._path, self._source, self._options, self._logger)
        if parts is None:
            self._refused_inode = inode
        else:
            with suppress(OSError):  # The time of modification tells the latest use.
                os.utime(self._path)
        return parts

    def write(self, limit: int) -> SessionParts | None:
        """Loads the model and writes its cache. The session then maps that, so that it shares from the start."""
        from pyort.runtime.cache.recording import Unstorable
        from pyort.runtime.cache.writing import CacheWriter

        source, logger = self._source, self._logger
        if not self._has_room(source.mark_of_bytes[0] if source.mark_of_bytes else os.path.getsize(self._model), limit):
            return None
        writer = CacheWriter(self._model, source, self._options)
        if writer.obstacle:
            logger.info(f"the model gets no cache, since {writer.obstacle}")
            return writer.parts
        if not self._has_room(writer.source_size, limit):  # Only the load has found the external data.
            return writer.parts
        target = writer.parts.provisions.cpu.target
        try:
            writer.add_plans([target.pool.size])
            if self._options.load_cancellation.raised:
                return None
            writer.write(self._path, lambda size: _make_room(self._path, size, limit))
        except (Unstorable, OrtError, OSError, MemoryError) as error:
            pass_on_interrupt(error)
            logger.warning(f"the model gets no cache in {self._folder!r}: {error}")
            return None
        except Exception as error:
            target.faults.report("writing a cache", error)
            return None
        del writer, target
        self._refused_inode = None
        return self.read()

    def _has_room(self, size: int, limit: int) -> bool:
        """Warns if a model of this size can't fit. Without this check, each start would compile it in vain."""
        disk = os.statvfs(self._folder)
        free = disk.f_bavail * disk.f_frsize if disk.f_blocks else limit  # Some file systems report no sizes.
        if size > min(limit, free):
            bound = f"the folder's limit of {limit >> 20} MB" if size > limit else f"the disk's free {free >> 20} MB"
            self._logger.warning(f"the model gets no cache in {self._folder!r}, since it is larger than {bound}")
        return size <= min(limit, free)


@contextmanager
def _turn_to_write(folder: str, options: SessionOptions) -> Iterator[None]:
    """Lets one process at a time write, so that workers which start together compile once and map one file."""
    import fcntl

    descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + _MOST_WAITED_SECONDS
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline or options.load_cancellation.raised:
                    raise BlockingIOError(0, "another process is still writing there") from None
                time.sleep(_WAITING_INTERVAL)
            except OSError as error:  # Some network file systems have no locks. Each write is atomic without one.
                pass_on_interrupt(error)
                break
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child that was forked meanwhile would keep the lock.
        os.close(descriptor)


def _make_room(path: str, size: int, limit: int) -> None:
    """Removes the caches that were used longest ago, until the new one at `path` fits. Other files are left alone."""
    if size > limit:
        raise Fail(f"it would take {size >> 20} MB, and the folder's limit is {limit >> 20} MB")
    caches = []
    with os.scandir(os.path.dirname(path)) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                if _is_cache_name(entry.name) and stat.S_ISREG(status.st_mode) and entry.path != path:
                    caches.append((status.st_mtime_ns, status.st_size, entry.path))
                elif _is_partial_name(entry.name) and time.time() - status.st_mtime > _ABANDONED_SECONDS:
                    os.remove(entry.path)
    for _, own_size, other in sorted(caches, reverse=True):
        size += own_size
        if size > limit:
            with suppress(FileNotFoundError):
                os.remove(other)


def _is_cache_name(name: str) -> bool:
    digits = name.removesuffix(CACHE_SUFFIX)
    return digits != name and len(digits) == _NAME_DIGITS and not digits.strip("0123456789abcdef")


def _is_partial_name(name: str) -> bool:
    return name.startswith(".pyort-") and name.endswith(".part")
