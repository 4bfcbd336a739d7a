"""Takes private copies of files that others may be overwriting.

Services replace models in place. A mapping of such a file would end the process with SIGBUS, and a plain read could
give half of each version. So a file is read into memory of our own, and refused if it changed meanwhile.
"""

from __future__ import annotations

import mmap
import os
import stat
import time
from _thread import allocate_lock, start_new_thread
from contextlib import suppress
from itertools import pairwise
from typing import BinaryIO

from pyort.base.addresses import address_of
from pyort.base.interrupts import pass_on_interrupt

_HUGE_PAGE = 2 << 20
_MAP_NORESERVE, _CLOCK_REALTIME_COARSE = 0x4000, 5  # These are Linux's numbers, for which Python 3.11 has no names.
_LONGEST_TICK_NS = 20_000_000
_LEAST_SHARE, _MOST_THREADS = 4 << 20, 4  # One core copies a few GB a second, and a few cores fill the memory bus.


class FileChanged(OSError):
    def __init__(self) -> None:
        super().__init__(0, "it changed while it was being read; load it again once it is complete")


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    """Returns numbers that stay equal for the same file with the same content."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class _Share:
    """A range of a file. Whatever a helper leaves unread, because it failed or never started, `finish` reads."""

    def __init__(self, file: BinaryIO, target: memoryview, offset: int) -> None:
        self._file = file
        self._target = target
        self._offset = offset
        self._done = 0
        self._lock = allocate_lock()

    def start_helper(self) -> None:
        """Starts a thread that reads the range, if one can be started."""
        try:
            start_new_thread(self._help, ())
        except RuntimeError as error:  # The process may have no more threads.
            pass_on_interrupt(error)

    def _help(self) -> None:
        with suppress(OSError, ValueError):  # The latter is raised if an interrupt has closed the file.
            self.finish()

    def finish(self) -> None:
        """Reads what is left of the range, after waiting for any helper that is at work."""
        with self._lock:
            while self._done < len(self._target):
                count = os.preadv(self._file.fileno(), [self._target[self._done :]], self._offset + self._done)
                if not count:
                    raise FileChanged
                self._done += count


class Snapshot:
    """A private copy of a file.

    `data` is as long as the file, but holds only the ranges that have been fetched, and takes memory only there.

    A pipe is read to its end at once. Any other file that is not regular counts as empty. Up to `threads` threads
    share the reading of a long range.
    """

    def __init__(self, file: BinaryIO, threads: int = 1) -> None:
        self._threads = min(threads, _MOST_THREADS)
        self.status = status = os.fstat(file.fileno())
        self.is_regular = stat.S_ISREG(status.st_mode)
        self._pages: mmap.mmap | None = None
        if not self.is_regular:
            self._buffer = memoryview(file.read() if stat.S_ISFIFO(status.st_mode) else b"")
        elif status.st_size < _HUGE_PAGE:
            self._buffer = memoryview(bytearray(status.st_size))
        else:
            self._pages = pages = mmap.mmap(-1, status.st_size + _HUGE_PAGE, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
            self._skipped = -address_of(pages) % _HUGE_PAGE
            self._buffer = memoryview(pages)[self._skipped : self._skipped + status.st_size]
            advise(pages, mmap.MADV_HUGEPAGE, self._skipped, status.st_size)
        self.data = self._buffer.toreadonly()
        self.address = address_of(self.data)
        if self.is_regular:
            _let_writes_show(file, status)

    def fetch(self, file: BinaryIO, start: int = 0, end: int | None = None) -> None:
        """Reads a range into `data`. `file` is the one that the snapshot was made from, or the same opened again."""
        if not self.is_regular:
            return
        end = len(self.data) if end is None else end
        count = max(1, min(self._threads, (end - start) // _LEAST_SHARE))
        bounds = [start + (end - start) * index // count for index in range(count + 1)]
        own, *others = (_Share(file, self._buffer[low:high], low) for low, high in pairwise(bounds))
        for share in others:
            share.start_helper()
        for share in (own, *others):
            share.finish()
        self.check(os.fstat(file.fileno()))

    def check(self, now: os.stat_result) -> None:
        """Raises `FileChanged` if the file's status shows a change.

        A writer can set the time of modification back, but not that of change, which unlinking also moves.
        """
        then = self.status
        if stamp_of(now) != stamp_of(then) or (now.st_ctime_ns != then.st_ctime_ns and now.st_nlink == then.st_nlink):
            raise FileChanged

    def discard(self, low: int, high: int) -> None:
        """Gives back the whole pages between two addresses, if those are in `data`. They read as zeros afterwards."""
        if self._pages and self.address <= low and high <= self.address + len(self.data):
            first, last = low + -low % mmap.PAGESIZE, high - high % mmap.PAGESIZE
            if first < last:
                advise(self._pages, mmap.MADV_DONTNEED, self._skipped + first - self.address, last - first)


def advise(pages: mmap.mmap, advice: int, start: int, size: int) -> None:
    """Calls `madvise`, and ignores a refusal, as by a kernel without huge pages or for pages that are locked."""
    try:
        pages.madvise(advice, start, size)
    except OSError as error:
        pass_on_interrupt(error)


def _let_writes_show(file: BinaryIO, status: os.stat_result) -> None:
    """Waits until any write that could still reach the file would give it another status.

    A write stamps the file as it begins, by a clock that ticks only every few milliseconds.
    """
    while 0 <= status.st_ctime_ns - time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) < _LONGEST_TICK_NS:
        time.sleep(0.0005)
    try:
        os.lseek(file.fileno(), 0, os.SEEK_DATA)  # This takes the file's lock, which a write in progress holds.
    except OSError as error:
        pass_on_interrupt(error)
